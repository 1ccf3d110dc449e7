//! The `nccl-perf` command: names the subcommands and turns their results into exit codes.

use std::io::{ErrorKind, Write};
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

use crate::fail;
use crate::failure::{Kind, Result};
use crate::session::Wrap;

/// Surveys, diagnoses and compares the performance of NCCL collectives
#[derive(Parser)]
#[command(name = "nccl-perf", version)]
struct Tool {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Measure every collective, or those named, in one launch
    Run(Box<crate::survey::Args>),
    /// Find the first real failure in a log, and give its cause and fix
    Explain(crate::explain::command::Arguments),
    /// Summarise, plot or convert results of nccl-perf or nccl-tests
    Report(crate::analysis::report::Args),
    /// Check new results against a baseline, and fail if they are worse
    Compare(crate::analysis::compare::Args),
    /// Check this machine, or under a launcher every machine, and say what is broken
    Doctor(crate::doctor::command::Arguments),
    /// Find the slow or corrupting node, GPU or rail
    Scan(crate::scan::command::Arguments),
    #[command(hide = true)]
    Probe(crate::doctor::survey::probe::Arguments),
    #[command(hide = true)]
    Trial(crate::scan::trial::Arguments),
    /// Print a completion script for a shell
    Completions { shell: clap_complete::Shell },
}

impl Command {
    fn run(self, wrap: Wrap) -> Result<ExitCode> {
        let outcome = match self {
            Self::Run(args) => return Ok(crate::survey::main(*args, wrap)),
            Self::Explain(arguments) => crate::explain::command::run(arguments),
            Self::Report(args) => crate::analysis::report::run(args),
            Self::Compare(args) => crate::analysis::compare::run(args),
            Self::Doctor(arguments) => crate::doctor::command::run(arguments),
            Self::Scan(arguments) => crate::scan::command::run(arguments, wrap),
            Self::Probe(arguments) => crate::doctor::survey::probe::answer(arguments),
            Self::Trial(arguments) => crate::scan::trial::run(arguments, wrap),
            Self::Completions { shell } => print_completions(shell),
        };
        outcome.map(|()| ExitCode::SUCCESS)
    }
}

pub fn main() -> ExitCode {
    main_with(&|backend| backend)
}

pub fn main_with(wrap: Wrap) -> ExitCode {
    let tool = match Tool::try_parse() {
        Ok(tool) => tool,
        Err(help_or_mistake) => {
            let _ = help_or_mistake.print();
            return match help_or_mistake.use_stderr() {
                true => Kind::Usage.exit_code().into(),
                false => ExitCode::SUCCESS,
            };
        }
    };
    match tool.command.run(wrap) {
        Ok(code) => code,
        Err(failure) => {
            // There is nowhere left to report that stderr is closed.
            let _ = std::io::stderr().write_all(format!("error: {failure}\n").as_bytes());
            failure.kind.exit_code().into()
        }
    }
}

/// Writes to stdout. Unlike `print!` it lets a reader such as `head` leave early, so that the
/// exit code still gives the verdict.
pub fn print(text: &str) -> Result<()> {
    let mut stdout = std::io::stdout().lock();
    let written = stdout.write_all(text.as_bytes());
    match written.and_then(|()| stdout.flush()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => {
            fail!(Usage, "cannot write to standard output: {error}")
        }
        _ => Ok(()),
    }
}

fn print_completions(shell: clap_complete::Shell) -> Result<()> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Tool::command(), "nccl-perf", &mut script);
    print(&String::from_utf8_lossy(&script))
}
