//! Starts the processes of a job, meddles with them, and collects what they leave.

use std::fs::{self, File};
use std::net::TcpListener;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use tempfile::TempDir;

use crate::outcome::{Outcome, rows};

pub const ALL_REDUCE: &str = env!("CARGO_BIN_EXE_all_reduce_perf");

/// Four rows, quickly.
pub const SWEEP: &str = "--backend cpu -b 256 -e 2K -f 2 -n 2";
pub const ENDLESS: &str = "--backend cpu -b 1K -e 1K -n 2 -N 0";

/// Every process of a job inherits this, with the job's folder as its value.
const MARKER: &str = "TEST_JOB_FOLDER";
const PATIENCE: Duration = Duration::from_secs(100);

pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let began = Instant::now();
    while !holds() {
        assert!(began.elapsed() < PATIENCE, "waited in vain for {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// The all-reduce benchmark with a fault planted in its back end; `cargo test` builds it.
pub fn faulty(fault: &str, rank: usize) -> String {
    let program = ALL_REDUCE.replace("all_reduce_perf", "examples/faulty_perf");
    assert!(fs::exists(&program).unwrap(), "run: cargo build --examples");
    format!("env FAULT={fault} FAULT_RANK={rank} {program} all_reduce")
}

pub fn free_port() -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.local_addr().unwrap().port()
}

pub fn host() -> String {
    nccl_perf::world::host_name()
}

pub struct Job {
    folder: TempDir,
    children: Vec<Child>,
}

impl Job {
    pub fn new() -> Self {
        Self {
            folder: TempDir::new().unwrap(),
            children: Vec::new(),
        }
    }

    /// Runs one shell command line to its end.
    pub fn run(line: &str) -> Outcome {
        Self::new().start(line).finish()
    }

    /// Starts a shell command line, which may begin with variables, in the job's folder.
    pub fn start(&mut self, line: &str) -> &mut Self {
        let log = |name| {
            File::options()
                .create(true)
                .append(true)
                .open(self.path(name))
        };
        let child = Command::new("sh")
            .args(["-c", &format!("exec env {line}")])
            .current_dir(&self.folder)
            // The tests may themselves be running under a launcher.
            .env_clear()
            .envs(std::env::vars().filter(|(name, _)| name.ends_with("PATH") || name == "HOME"))
            .env(MARKER, self.folder.path())
            .env("NCCL_PERF_JOB_ID", self.folder.path())
            .env("TMPDIR", self.folder.path())
            .stdin(Stdio::null())
            .stdout(log("stdout").unwrap())
            .stderr(log("stderr").unwrap())
            .spawn();
        self.children.push(child.unwrap());
        self
    }

    /// Starts some of the processes of a job through plain variables.
    pub fn start_ranks(
        &mut self,
        ranks: impl IntoIterator<Item = usize>,
        processes: usize,
        line: &str,
    ) -> &mut Self {
        for rank in ranks {
            self.start(&format!("RANK={rank} WORLD_SIZE={processes} {line}"));
        }
        self
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_default()
    }

    fn has_ended(&mut self) -> bool {
        let mut children = self.children.iter_mut();
        children.all(|child| child.try_wait().unwrap().is_some())
    }

    pub fn await_rows(&mut self) -> &mut Self {
        eventually("rows", || {
            assert!(!self.has_ended(), "ended early: {}", self.read("stderr"));
            rows(&self.read("stdout")).len() >= 2
        });
        self
    }

    /// The job's live processes, each with its environment.
    fn processes(&self) -> Vec<(i32, Vec<String>)> {
        let marker = format!("{MARKER}={}", self.folder.path().display());
        let found = all_pids().filter_map(|pid| {
            let environment = fs::read_to_string(format!("/proc/{pid}/environ")).ok()?;
            let variables: Vec<_> = environment.split('\0').map(str::to_owned).collect();
            variables.contains(&marker).then_some((pid, variables))
        });
        found.collect()
    }

    fn pid_of(&self, rank: usize) -> i32 {
        let names = ["RANK", "OMPI_COMM_WORLD_RANK", "PMI_RANK", "SLURM_PROCID"];
        let wanted = names.map(|name| format!("{name}={rank}"));
        let mut pid = None;
        eventually("the rank to start", || {
            let mut all = self.processes().into_iter();
            pid = all.find(|(_, variables)| wanted.iter().any(|one| variables.contains(one)));
            pid.is_some()
        });
        pid.unwrap().0
    }

    /// Waits until the rank has its place in the job's tree, where it holds two links and a
    /// listener besides the sockets that carry signals.
    pub fn await_seat(&mut self, rank: usize) -> &mut Self {
        let folder = format!("/proc/{}/fd", self.pid_of(rank));
        eventually("the rank to take its seat", || {
            let files = fs::read_dir(&folder).unwrap().flatten();
            let targets = files.filter_map(|file| fs::read_link(file.path()).ok());
            let mut sockets: Vec<_> = targets.map(|to| to.display().to_string()).collect();
            sockets.retain(|target| target.starts_with("socket:"));
            sockets.sort();
            sockets.dedup();
            sockets.len() >= 5
        });
        self
    }

    pub fn signal(&mut self, rank: usize, signal: i32) -> &mut Self {
        send(self.pid_of(rank), signal);
        self
    }

    /// Signals everything that was started directly: a launcher, or each rank.
    pub fn signal_all(&mut self, signal: i32) -> &mut Self {
        for child in &self.children {
            send(child.id() as i32, signal);
        }
        self
    }

    /// Waits for the end, and checks that no process outlives it.
    pub fn finish(&mut self) -> Outcome {
        let began = Instant::now();
        while !self.has_ended() {
            assert!(began.elapsed() < PATIENCE, "hung: {}", self.read("stderr"));
            std::thread::sleep(Duration::from_millis(10));
        }
        let children = self.children.drain(..);
        let codes = children
            .map(|mut child| child.wait().unwrap().code())
            .collect();
        let took = began.elapsed();
        eventually("every process to end", || self.processes().is_empty());
        let outcome = Outcome {
            codes,
            took,
            stdout: self.read("stdout"),
            stderr: self.read("stderr"),
            csv: self.read("rows.csv"),
            json: self.read("run.json"),
        };
        // Shown if the test fails.
        let tail = outcome.stdout.lines().count().saturating_sub(30);
        let tail: Vec<_> = outcome.stdout.lines().skip(tail).collect();
        println!("{}\n{}{:?}", tail.join("\n"), outcome.stderr, outcome.codes);
        outcome
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        for (pid, _) in self.processes() {
            send(pid, libc::SIGKILL);
        }
        for child in &mut self.children {
            let _ = child.wait();
        }
    }
}

pub fn all_pids() -> impl Iterator<Item = i32> {
    let entries = fs::read_dir("/proc").unwrap().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok())
}

pub fn send(pid: i32, signal: i32) {
    // SAFETY: takes two integers, and the process is one of the test's own.
    unsafe { libc::kill(pid, signal) };
}
