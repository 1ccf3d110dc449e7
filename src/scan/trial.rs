//! A short, checked all-reduce on the harness. The doctor and a scan run it as a child process,
//! through the tool's hidden subcommand `trial`, so that they outlive its hang or crash.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::process::Command;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::collectives::{ALL_REDUCE, Placement};
use crate::failure::Result;
use crate::harness::{self, Record};

use crate::options::{self, Options, Request};
use crate::session::{self, Session, Wrap};
use crate::world::{Phase, World};
use crate::{child, fail};

#[derive(clap::Parser)]
pub struct Arguments {
    /// Repeat for this long
    milliseconds: u64,
    /// Options of all_reduce_perf
    #[arg(last = true)]
    words: Vec<OsString>,
}

/// What one group measured.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Passes {
    pub busbw: Vec<f64>,
    pub wrong: u64,
}

/// Complete only on process 0.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Results {
    pub groups: BTreeMap<usize, Passes>,
    /// The first fault in the data.
    pub damage: Option<String>,
    pub transports: Vec<String>,
}

/// The child, which gets `words` as the options of `all_reduce_perf`.
pub fn command(lasting: Duration, words: &[OsString]) -> Command {
    let mut command = child::own_program();
    command
        .args(["trial", &lasting.as_millis().to_string(), "--"])
        .args(words);
    command
        .env_remove("NCCL_TESTS_SPLIT")
        .env_remove("NCCL_TESTS_SPLIT_MASK");
    command
}

pub fn options(lasting: Duration, words: &[OsString]) -> Result<Options> {
    let words = [&["trial".into()], words].concat();
    let Request::Run(options) =
        options::parse(&ALL_REDUCE, &words, &options::Environment::of_process)?
    else {
        fail!(Usage, "a trial has no help of its own");
    };
    Ok(Options {
        iters: None,
        duration: Some(lasting),
        placement: vec![Placement::OutOfPlace],
        top_is_flexible: true,
        ..*options
    })
}

/// The child's side.
pub fn run(arguments: Arguments, wrap: Wrap) -> Result<()> {
    crate::cuda::driver::avoid_link_stubs();
    let mut options = options(
        Duration::from_millis(arguments.milliseconds),
        &arguments.words,
    )?;
    options.find_transports = true;
    let world = session::join(&options)?;
    let results = measure(options, &world, wrap).unwrap_or_else(|failure| world.abort(failure));
    child::print_answer(&results)?;
    world.leave()
}

/// Called by every process of `world`.
pub fn measure(options: Options, world: &Arc<World>, wrap: Wrap) -> Result<Results> {
    let Session {
        job, plan, backend, ..
    } = Session::prepare(options, &[&ALL_REDUCE], world, wrap)?;
    world.pulse(0).enter(Phase::Connecting, None);
    let teams = backend.connect(&job, &plan)?;
    let results = Mutex::new(Results::default());
    let observe = |record: Record| {
        let mut results = results.lock().unwrap_or_else(PoisonError::into_inner);
        for (group, figures) in record.groups {
            let passes = results.groups.entry(group).or_default();
            passes.busbw.push(figures.busbw);
            passes.wrong += figures.wrong.unwrap_or(0);
        }
        results.damage = results.damage.take().or(record.damage.into_iter().next());
        Ok(())
    };
    harness::run(&job, &plan, &*backend, teams, &observe)?;
    let transports = backend.transports();
    backend.disconnect()?;
    let results = results.into_inner().unwrap_or_else(PoisonError::into_inner);
    Ok(Results {
        transports,
        ..results
    })
}

/// The error that a failed trial printed, without its comment marks.
pub fn error_in(output: &str) -> Option<String> {
    let (_, error) = output.split_once("error: ")?;
    let (first, rest) = error.split_once('\n').unwrap_or((error, ""));
    let further = rest.lines().map_while(|line| line.strip_prefix("# "));
    Some(Vec::from_iter([first].into_iter().chain(further)).join("\n"))
}
