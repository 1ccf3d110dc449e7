//! Runs the binaries and reads their tables.

use std::path::PathBuf;
use std::process::Command;

#[derive(Clone, Copy, PartialEq)]
pub enum Machine {
    Cpu,
    Gpu,
}

pub struct Outcome {
    pub code: Option<i32>,
    /// Type, operator, and `#wrong` out of place and in place.
    pub rows: Vec<[String; 4]>,
    pub stderr: String,
    /// For a failed assertion.
    pub transcript: String,
}

/// Found beside this test, so that a copy of the build runs on a machine without Rust.
pub fn program(name: &str) -> Command {
    let test = std::env::current_exe().unwrap();
    let folder: PathBuf = test.ancestors().nth(2).unwrap().into();
    Command::new(folder.join(name))
}

impl Machine {
    pub fn run(self, command: &mut Command, arguments: &str) -> Outcome {
        let machine = match self {
            Self::Cpu => "--backend cpu",
            Self::Gpu => "--share-gpus",
        };
        let all = format!("{arguments} {machine} --standalone -T 60 --startup-timeout 120");
        let output = command.args(all.split_whitespace()).output().unwrap();
        let [stdout, stderr] =
            [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        let row = |line: &str| {
            let cells: Vec<_> = line.split_whitespace().collect();
            let last = cells
                .len()
                .checked_sub(1)
                .filter(|_| cells[0].parse::<u64>().is_ok())?;
            Some([2, 3, last - 4, last].map(|column| cells[column].to_owned()))
        };
        Outcome {
            code: output.status.code(),
            rows: stdout.lines().filter_map(row).collect(),
            transcript: format!("{command:?}\n{stdout}\n{stderr}"),
            stderr,
        }
    }
}
