//! Puts one question to a library in a child process, so that its crash or hang is only an answer.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use clap::ValueEnum;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{libraries, nvml};
use crate::child::{self, Child};
use crate::doctor::machine::Probed;
use crate::failure::{Kind, Result};

/// Libraries print too, so the answer is marked.
const ANSWER: &str = "nccl-perf answer: ";

#[derive(Clone, Copy, Debug, ValueEnum)]
pub enum Question {
    Cuda,
    Nvml,
    Nccl,
    Ucx,
    Ucc,
    Opencl,
    Loads,
}

#[derive(clap::Args)]
pub struct Arguments {
    question: Question,
    library: PathBuf,
}

pub fn print_answer(answer: &impl Serialize) -> Result<()> {
    let json = serde_json::to_string(answer).map_err(|e| Kind::Internal.because(e.to_string()))?;
    crate::tool::print(&format!("\n{ANSWER}{json}\n"))
}

pub fn find_answer<T: DeserializeOwned>(output: &str) -> Option<T> {
    let json = output
        .lines()
        .rev()
        .find_map(|line| line.strip_prefix(ANSWER))?;
    serde_json::from_str(json).ok()
}

/// The child's side.
pub fn answer(Arguments { question, library }: Arguments) -> Result<()> {
    match question {
        Question::Cuda => print_answer(&libraries::cuda(&library)),
        Question::Nvml => print_answer(&nvml::read()),
        Question::Nccl => print_answer(&Some(libraries::nccl_version(&library))),
        Question::Ucx => print_answer(&libraries::framework(&library, "ucp", "ucx", "libuct_cuda")),
        Question::Ucc => print_answer(&libraries::framework(
            &library,
            "ucc",
            "ucc",
            "libucc_mc_cuda",
        )),
        Question::Opencl => print_answer(&libraries::opencl_gpus(&library)),
        Question::Loads => print_answer(&libraries::loads(&library)),
    }
}

/// What the command printed, and how it ended if that was not well.
pub fn run(command: &mut Command, allowed: Duration) -> (String, Option<String>) {
    match Child::start(command) {
        Err(error) => (
            String::new(),
            Some(format!("could not be started: {error}")),
        ),
        Ok(mut child) => {
            let status = child.wait_until(Instant::now() + allowed);
            let failed = !status.is_some_and(|status| status.success());
            (
                child.output(),
                failed.then(|| child::ending(status, allowed)),
            )
        }
    }
}

/// `None` if the library is not there.
pub fn ask<T: DeserializeOwned>(
    question: Question,
    library: impl AsRef<Path>,
    allowed: Duration,
) -> Option<Probed<T>> {
    let mut command = child::own_program();
    let name = question.to_possible_value()?;
    command
        .args(["probe", name.get_name(), "--"])
        .arg(library.as_ref());
    let (output, failure) = run(&mut command, allowed);
    let unanswered = || {
        Some(Err(format!(
            "its probe {}",
            failure.unwrap_or("gave no answer".into())
        )))
    };
    find_answer(&output).unwrap_or_else(unanswered)
}
