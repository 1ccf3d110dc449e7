//! Runs a benchmark on the stand-in, in an environment that holds nothing else.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use tempfile::TempDir;

pub const NCCL: &str = "libnccl.so.2";

pub const COLLECTIVES: [&str; 11] = [
    "all_reduce",
    "all_gather",
    "reduce_scatter",
    "broadcast",
    "reduce",
    "gather",
    "scatter",
    "alltoall",
    "alltoallv",
    "sendrecv",
    "hypercube",
];

/// Three sizes, of which the first rounds to nothing where ranks divide it.
const SHORT_SWEEP: &str = "-b 8 -e 8K -f 32 -n 2";

/// Ends a run that even its own watchdog does not.
const PATIENCE: Duration = Duration::from_secs(60);

pub fn stand_in() -> PathBuf {
    let test = std::env::current_exe().unwrap();
    let profile = test.ancestors().nth(2).unwrap();
    let library = profile.join("examples/libstand_in.so");
    assert!(library.exists(), "run: cargo build --example stand_in");
    library
}

pub struct Rig {
    folder: TempDir,
    variables: Vec<(String, std::ffi::OsString)>,
}

impl Rig {
    /// Four GPUs and NCCL 2.30.7.
    pub fn new() -> Self {
        let rig = Self::without_nccl();
        symlink(stand_in(), rig.path("driver").join(NCCL)).unwrap();
        rig
    }

    pub fn without_nccl() -> Self {
        let folder = TempDir::new().unwrap();
        let driver = folder.path().join("driver");
        fs::create_dir(&driver).unwrap();
        for name in ["libcuda.so", "libcuda.so.1"] {
            symlink(stand_in(), driver.join(name)).unwrap();
        }
        let variables = Vec::new();
        Self { folder, variables }.with("LD_LIBRARY_PATH", driver)
    }

    pub fn with(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.variables.push((name.into(), value.as_ref().into()));
        self
    }

    pub fn with_nccl(self, minor: u32) -> Self {
        self.with("STAND_IN_NCCL", format!("2{minor:02}03"))
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// `line` is the collective, then options that follow and override a short sweep's.
    pub fn run(&self, line: &str) -> Run {
        let folder = TempDir::new_in(self.folder.path()).unwrap();
        let child = self.command(line, folder.path(), 0).spawn().unwrap();
        Run::of(line, folder.path(), vec![child])
    }

    /// One job on this host, with a process for each list of `NAME=VALUE` words.
    pub fn launch(&self, line: &str, processes: &[&str]) -> Run {
        let folder = TempDir::new_in(self.folder.path()).unwrap();
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        drop(listener);
        let start = |(process, own): (usize, &&str)| {
            self.command(line, folder.path(), process)
                .args(["--rendezvous", &address.to_string()])
                .env("WORLD_SIZE", processes.len().to_string())
                .envs(["RANK", "LOCAL_RANK"].map(|name| (name, process.to_string())))
                .envs(own.split(' ').filter_map(|word| word.split_once('=')))
                .spawn()
                .unwrap()
        };
        let children = processes.iter().enumerate().map(start).collect();
        Run::of(line, folder.path(), children)
    }

    fn command(&self, line: &str, folder: &Path, process: usize) -> Command {
        let (collective, options) = line.split_once(' ').unwrap_or((line, ""));
        let program = Path::new(env!("CARGO_BIN_EXE_all_reduce_perf"));
        let output = |name| File::create(folder.join(format!("{name}{process}"))).unwrap();
        let mut command = Command::new(program.with_file_name(format!("{collective}_perf")));
        command
            .args(SHORT_SWEEP.split(' ').chain(options.split_whitespace()))
            .current_dir(self.folder.path())
            .env_clear()
            .env("STAND_IN_FOLDER", folder)
            .envs(self.variables.iter().cloned())
            .stdout(output("stdout"))
            .stderr(output("stderr"));
        command
    }
}

/// What all the processes of a job did. The stand-in saw no violation.
pub struct Run {
    line: String,
    codes: Vec<Option<i32>>,
    pub stdout: String,
    pub stderr: String,
    pub trace: Vec<String>,
    unreceived: usize,
}

impl Run {
    fn of(line: &str, folder: &Path, mut children: Vec<Child>) -> Self {
        let start = Instant::now();
        let finish = |child: &mut Child| {
            while child.try_wait().unwrap().is_none() && start.elapsed() < PATIENCE {
                std::thread::sleep(Duration::from_millis(2));
            }
            child.kill().unwrap();
            child.wait().unwrap().code()
        };
        let codes: Vec<_> = children.iter_mut().map(finish).collect();
        let read = |name: &str| fs::read_to_string(folder.join(name)).unwrap_or_default();
        let of_all =
            |name| String::from_iter((0..codes.len()).map(|n| read(&format!("{name}{n}"))));
        let files = fs::read_dir(folder).unwrap().flatten();
        let run = Self {
            line: line.into(),
            stdout: of_all("stdout"),
            stderr: of_all("stderr"),
            trace: read("trace").lines().map(String::from).collect(),
            unreceived: files
                .filter(|file| file.file_name().as_encoded_bytes().starts_with(b"message"))
                .count(),
            codes,
        };
        assert!(!run.stderr.contains("stand-in violation"), "{run}");
        run
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert!(self.codes.iter().all(|&own| own == Some(code)), "{self}");
        self
    }

    /// Every row was checked and right, and everything was put away.
    #[track_caller]
    pub fn passes(self) -> Self {
        let run = self.exits(0).prints("# Out of bounds values : 0 OK");
        let wrong_column = 8 - usize::from(run.line.starts_with("hypercube"));
        let is_right = |row: &Vec<&str>| row[wrong_column] == "0";
        assert!(!run.rows().is_empty(), "{run}");
        assert!(run.rows().iter().all(is_right), "{run}");
        assert_eq!(run.unreceived, 0, "{run}");
        for (begin, end) in [
            ("ncclCommInitRankConfig", "ncclCommDestroy"),
            ("ncclMemAlloc", "ncclMemFree"),
            ("ncclCommRegister", "ncclCommDeregister"),
            ("ncclCommWindowRegister", "ncclCommWindowDeregister"),
            ("ncclRedOpCreatePreMulSum", "ncclRedOpDestroy"),
        ] {
            assert_eq!(run.calls(begin), run.calls(end), "{end}: {run}");
        }
        run
    }

    #[track_caller]
    pub fn prints(self, text: &str) -> Self {
        assert!(self.stdout.contains(text), "no {text:?} on stdout: {self}");
        self
    }

    #[track_caller]
    pub fn explains(self, text: &str) -> Self {
        assert!(self.stderr.contains(text), "no {text:?} on stderr: {self}");
        self
    }

    pub fn rows(&self) -> Vec<Vec<&str>> {
        let is_row = |line: &&str| line.trim_start().starts_with(|c: char| c.is_ascii_digit());
        let rows = self.stdout.lines().filter(is_row);
        rows.map(|row| row.split_whitespace().collect()).collect()
    }

    pub fn calls(&self, function: &str) -> usize {
        self.trace.iter().filter(|line| *line == function).count()
    }

    /// The rest of each line of the trace that starts with `word`, sorted.
    pub fn traced(&self, word: &str) -> Vec<&str> {
        let lines = self.trace.iter();
        let rests = lines.filter_map(|line| line.strip_prefix(word)?.strip_prefix(' '));
        let mut rests: Vec<_> = rests.collect();
        rests.sort();
        rests
    }

    /// NCCL was given these GPUs of the host, in rank order.
    #[track_caller]
    pub fn uses_gpus(self, gpus: &[usize]) -> Self {
        let seat = |(rank, gpu)| format!("{rank}/{} gpu={gpu}", gpus.len());
        let seats: Vec<_> = gpus.iter().enumerate().map(seat).collect();
        assert_eq!(self.traced("rank"), seats, "{self}");
        self
    }
}

impl std::fmt::Display for Run {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let (line, codes) = (&self.line, &self.codes);
        let (stdout, stderr) = (&self.stdout, &self.stderr);
        write!(formatter, "{line} exited {codes:?}\n{stdout}\n{stderr}")
    }
}
