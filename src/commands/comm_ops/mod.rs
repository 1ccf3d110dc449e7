//! `comm_ops_perf`: how long communicators take to make and to end.

mod arguments;
mod rounds;
mod timers;

use std::ffi::OsString;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::{Duration, Instant};

use clap::{CommandFactory, Parser};

use self::arguments::CommOpsArguments;
use self::rounds::Rounds;
use self::timers::{Timer, Timers};
use crate::backend::{self, Lifecycle};
use crate::base::{Kind, Result, Verdict, comment, console, fail, first_few};
use crate::cluster::{Phase, World};
use crate::cuda;
use crate::job::{Job, agreement};
use crate::options::{self, Options};
use crate::session::{self, Style, output};

/// The `main` of `comm_ops_perf`. `words` is the command line, starting with the program.
pub fn comm_ops(words: impl IntoIterator<Item = OsString>) -> ExitCode {
    run(&Vec::from_iter(words)).unwrap_or_else(|failure| Style::NcclTests.refuse(failure))
}

fn run(words: &[OsString]) -> Result<ExitCode> {
    cuda::avoid_link_stubs();
    let parsed = match words {
        // As in nccl-tests.
        [program, mode, ..] if mode == "help" => {
            CommOpsArguments::try_parse_from([program.clone(), "--help".into()])
        }
        _ => CommOpsArguments::try_parse_from(words),
    };
    let mut arguments = match parsed {
        Ok(arguments) => arguments,
        Err(other) => {
            if other.use_stderr() {
                let words = words.get(1..).unwrap_or_default();
                options::withdraw_results(CommOpsArguments::command(), words);
            }
            return options::help_or_misuse(other).map(|()| ExitCode::SUCCESS);
        }
    };
    arguments.launch.set_aside([&arguments.csv])?;
    let options = arguments.options(words)?;
    backend::prepare_for_several_communicators()?;
    let start = Instant::now();
    session::in_measuring_job(&options, |world| {
        measure(&arguments, &options, world, start.elapsed())
    })
}

fn measure(
    arguments: &CommOpsArguments,
    options: &Options,
    world: &Arc<World>,
    joining: Duration,
) -> Result<Verdict> {
    let (test, processes) = (&arguments.test, world.processes());
    let mut notes = agreement::of_options(options, &[], world)?;
    agreement::of_own_options(test, world)?;
    let (sizes, mode) = (test.sizes(processes), test.mode.requirement());
    if sizes.is_empty() {
        fail!(
            Usage,
            "nothing to {} with {processes} process(es): it needs a size of 2 or more, of which -r leaves a part\n\
             fix: start several processes with mpirun, srun or torchrun, or change -b, -e or -r",
            mode.1
        );
    }
    if test.exceeds(processes) {
        notes.push(format!(
            "the sweep is limited to the job's {processes} process(es)"
        ));
    }
    let mut timers = Timers::new(world, arguments)?;
    timers.record(Timer::Join, Some(joining))?;
    world.enter_on_all_threads(Phase::OpeningDevices);
    let nccl = timers.time_in_all(Timer::OpenGpu, || {
        Lifecycle::open(options, world, mode, test.share)
    })?;
    agreement::of_library(&nccl.identity, world)?;
    let job = Job::assemble(&options.ranks, world, nccl.devices.clone())?;
    notes.extend(nccl.note(&job));
    world.decide(|| {
        console::stream(comment::lines(&output::identity_of(
            &nccl.identity,
            &job.layout,
        )))
    })?;
    let mut rounds = Rounds {
        space: timers.time_in_all(Timer::Allocate, || nccl.workspace(rounds::BYTES))?,
        world,
        test,
        nccl: &nccl,
        timers,
        checks: 0,
        has_checked: false,
        damage: None,
    };
    sizes
        .into_iter()
        .try_for_each(|size| rounds.measure(size))?;
    rounds.timers.flush()?;
    let findings = world.collect((rounds.has_checked, rounds.damage))?;
    let checked = findings.iter().filter(|finding| finding.0).count();
    let damage = Vec::from_iter(findings.into_iter().filter_map(|finding| finding.1));
    if world.process() == 0 {
        let data = match (test.work_iterations, damage.len()) {
            (0, _) => "not checked, with -W 0".into(),
            (_, 0) if checked == processes => "right on every rank".into(),
            (_, 0) => format!("right on {checked} of {processes} ranks; the rest carried none"),
            (_, ranks) => format!("wrong on {ranks} rank(s)"),
        };
        let notes = String::from_iter(notes.iter().map(|note| format!("\nnote: {note}")));
        let closing = comment::lines(&format!("Data: {data}{notes}"));
        console::stream(rounds.timers.summary() + &closing)?;
    }
    Ok(match damage.is_empty() {
        true => Verdict::DONE,
        false => Verdict::Fail(Kind::Wrong.because(first_few(damage, 8, "\n"))),
    })
}
