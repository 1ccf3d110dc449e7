//! Runs a benchmark in a folder of its own, and holds every run to the rules for both streams.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use serde_json::Value;
use tempfile::TempDir;

pub const TOOL: &str = env!("CARGO_BIN_EXE_nccl-perf");

const RESERVED: [&str; 6] = [
    "bandwidth",
    "out-of-place",
    "FAILED",
    "Out of bounds",
    "NCCL WARN",
    "Rank",
];

pub struct Bench {
    folder: TempDir,
    variables: Vec<(String, String)>,
}

pub struct Run {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

/// A run that must succeed. `line` is a collective and its options.
pub fn run(line: &str) -> Run {
    Bench::new().run(line).expect(0)
}

impl Bench {
    pub fn new() -> Self {
        Self {
            folder: tempfile::tempdir().unwrap(),
            variables: Vec::new(),
        }
    }

    pub fn with(mut self, name: &str, value: &str) -> Self {
        self.variables.push((name.into(), value.into()));
        self
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// The cpu back end comes first, so that `line` can name another.
    pub fn command(&self, line: &str) -> Command {
        let mut words = line.split_whitespace();
        let program = Path::new(TOOL).with_file_name(format!("{}_perf", words.next().unwrap()));
        let mut command = Command::new(program);
        command
            .args(["--backend", "cpu"])
            .args(words)
            .current_dir(&self.folder);
        command.env_clear().envs(self.variables.clone());
        // An MPI build may need it to start at all.
        command.envs(std::env::vars_os().filter(|(name, _)| name == "LD_LIBRARY_PATH"));
        command
    }

    pub fn run(&self, line: &str) -> Run {
        Run::of(self.command(line).output().unwrap())
    }

    pub fn text(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn json(&self, name: &str) -> Value {
        serde_json::from_str(&self.text(name)).unwrap()
    }

    pub fn csv(&self, name: &str) -> Vec<HashMap<String, String>> {
        let mut reader = csv::Reader::from_path(self.path(name)).unwrap();
        reader.deserialize().map(Result::unwrap).collect()
    }
}

impl Run {
    pub fn of(output: Output) -> Self {
        let run = Self {
            code: output.status.code().expect("an exit, not a signal"),
            stdout: String::from_utf8(output.stdout).unwrap(),
            stderr: String::from_utf8(output.stderr).unwrap(),
        };
        let after_footer = run
            .stdout
            .split_once("\n#\n\n")
            .map_or("", |(_, rest)| rest);
        let comments = after_footer
            .lines()
            .filter(|line| !line.starts_with(" .. "));
        for line in comments.chain(run.stderr.lines()) {
            assert!(
                line.starts_with('#') && !line.contains(char::is_control),
                "{line:?}"
            );
            assert!(!RESERVED.iter().any(|word| line.contains(word)), "{line}");
            assert_ne!(line.split_whitespace().count(), 13, "{line}");
        }
        assert!(!run.stdout.contains(['\x1b', '\r']));
        run
    }

    #[track_caller]
    pub fn expect(self, code: i32) -> Self {
        assert_eq!(self.code, code, "{}{}", self.stdout, self.stderr);
        let marker = match code {
            2 => "Test CUDA failure",
            3 => "Test NCCL failure",
            _ => "Test failure",
        };
        assert_eq!(
            self.stdout.matches(marker).count(),
            usize::from(code != 0),
            "{}",
            self.stdout
        );
        self
    }

    #[track_caller]
    pub fn telling(self, text: &str) -> Self {
        assert!(self.stderr.contains(text), "no {text:?} in {}", self.stderr);
        self
    }

    pub fn rows(&self) -> Vec<Vec<&str>> {
        let tokens = self
            .stdout
            .lines()
            .map(|line| Vec::from_iter(line.split_whitespace()));
        tokens
            .filter(|row| row.first().is_some_and(|size| size.parse::<u64>().is_ok()))
            .collect()
    }

    /// One column of every row, joined by spaces.
    pub fn column(&self, index: usize) -> String {
        Vec::from_iter(self.rows().iter().map(|row| row[index])).join(" ")
    }

    #[track_caller]
    pub fn line(&self, start: &str) -> &str {
        let found = self.stdout.lines().find(|line| line.starts_with(start));
        found.unwrap_or_else(|| panic!("no {start:?} in {}", self.stdout))
    }
}

pub fn number(text: &str) -> f64 {
    text.parse().unwrap()
}

#[track_caller]
pub fn assert_close(got: f64, expected: f64, tolerance: f64) {
    assert!(
        (got - expected).abs() <= tolerance * expected.abs(),
        "{got} is not {expected}"
    );
}
