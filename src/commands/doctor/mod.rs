//! `nccl-perf doctor`.

mod checks;
mod report;

use std::collections::HashSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::time::Duration;

pub use self::checks::{Severity, parse_expected};
pub use self::report::{DoctorReport, ProcessChecks};
use crate::base::{MetricsFile, Result, ResultFile, Verdict, console};
use crate::cluster::{Phase, World};
use crate::machine::{self, Expected, Machine, Trial, TrialFault};
use crate::options::{LaunchOptions, between, file_name};
use crate::os::child;
use crate::session::{Style, in_job, tie_to_job, trial};

#[derive(clap::Args)]
pub struct Args {
    /// What each node must have, as in gpus=8,nvlinks=18,rdma=8x400
    #[arg(long, value_name = "LIST", value_parser = parse_expected)]
    expect: Option<Expected>,
    /// Fail on warnings too
    #[arg(long)]
    strict: bool,
    /// The NCCL library to try, or a folder that holds it
    #[arg(long, value_name = "PATH")]
    nccl_lib: Option<PathBuf>,
    /// Seconds allowed for each library's probe, and for the NCCL trial
    #[arg(long, value_name = "SECONDS", default_value = "60", value_parser = between(1, 600))]
    timeout: usize,
    #[command(flatten)]
    launch: LaunchOptions,
    /// Also write the findings as JSON
    #[arg(long, value_name = "FILE", value_parser = file_name())]
    json: Option<PathBuf>,
    /// Keep the outcome and the counts of findings in this file, for node_exporter's textfile collector
    #[arg(long, value_name = "FILE", value_parser = file_name())]
    prometheus: Option<PathBuf>,
}

pub fn run(mut arguments: Args) -> Result<ExitCode> {
    let moved = arguments.launch.set_aside([&arguments.json]);
    let launch = &arguments.launch;
    let metrics = MetricsFile::begin(
        arguments.prometheus.as_deref(),
        "doctor",
        launch.is_first_process(),
    )?;
    let ended = moved.and_then(|()| {
        in_job(&launch.settings(1), Style::Plain, |world| {
            tie_to_job(&metrics, world);
            examine(&arguments, &metrics, world)
        })
    });
    ended.inspect_err(|failure| metrics.fail(failure))
}

fn examine(arguments: &Args, metrics: &MetricsFile, world: &World) -> Result<Verdict> {
    let mut json = ResultFile::plan(arguments.json.as_deref().filter(|_| world.process() == 0))?;
    let allowed = Duration::from_secs(arguments.timeout as u64);
    world.heartbeat(0).enter(Phase::OpeningDevices, None);
    let mut machine = machine::describe(arguments.nccl_lib.as_deref(), allowed)?;
    machine.local_process = world.is_launched().then(|| world.local_process());
    machine.has_other_hosts = has_other_hosts(world)?;
    machine.expected = arguments.expect.clone().unwrap_or_default();
    world.heartbeat(0).enter(Phase::Checking, None);
    if is_first_with_its_gpus(&machine, world)? && machine.can_try_nccl() {
        machine.trial = Some(try_nccl(&machine, arguments, allowed));
    }
    world.gather(ProcessChecks::new(world.host(), &machine), |all| {
        let report = DoctorReport::new(&all);
        console::print(report.text())?;
        json.write_json(&report)?;
        let verdict = report.verdict(arguments.strict);
        metrics.end(verdict.exit_code(), true, |all| report.add_metrics(all))?;
        Ok(verdict)
    })
}

fn has_other_hosts(world: &World) -> Result<bool> {
    world.scatter(world.host().to_owned(), |all| {
        Ok(vec![all.iter().any(|host| *host != all[0]); all.len()])
    })
}

/// One trial is enough for all the processes that see the same GPUs and load the same NCCL.
fn is_first_with_its_gpus(machine: &Machine, world: &World) -> Result<bool> {
    let gpus = Vec::from_iter(machine.visible_gpus().iter().map(|gpu| &gpu.address));
    let nccl = machine.loaded_nccl().map(|nccl| &nccl.path);
    world.scatter(format!("{} {gpus:?} {nccl:?}", world.host()), |all| {
        let mut seen = HashSet::new();
        Ok(all.into_iter().map(|one| seen.insert(one)).collect())
    })
}

pub fn trial_command(machine: &Machine, nccl_lib: Option<&Path>) -> Command {
    let gpus = machine.visible_gpus().len();
    // On one GPU a sum is a plain copy, which even an NCCL with no code for that GPU can do.
    let words = ["--standalone", "--sizes=1M", "-oavg", &format!("-g{gpus}")];
    let mut command = trial::command(Duration::ZERO, &words.map(OsString::from));
    if let Some(path) = nccl_lib {
        command.arg("--nccl-lib").arg(path);
    }
    if machine.can_try_imex() {
        command.env("NCCL_MNNVL_ENABLE", "1");
    }
    command.env_remove("NCCL_TESTS_DEVICE");
    command
}

fn try_nccl(machine: &Machine, arguments: &Args, allowed: Duration) -> Trial {
    let mut command = trial_command(machine, arguments.nccl_lib.as_deref());
    let output = child::run(&mut command, allowed);
    let (results, error) = match trial::answer(&output) {
        Some(Ok(results)) => (results, None),
        failed => (Default::default(), failed.and_then(Result::err)),
    };
    let fault = (output.fault.map(TrialFault::Process))
        .or(results.damage.map(TrialFault::WrongData))
        .or(results.groups.is_empty().then_some(TrialFault::NoResult));
    Trial {
        gpus: machine.visible_gpus().len(),
        fault,
        error,
        transports: results.transports,
        log: output.text,
    }
}
