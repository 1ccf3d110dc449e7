//! `nccl-perf doctor`.

use std::collections::HashSet;
use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use super::checks::Status;
use super::machine::{Machine, Trial};
use super::summary::{Examination, Summary};
use super::survey::{self, probe};
use crate::failure::{Kind, Result};
use crate::options::between;
use crate::requested_file::RequestedFile;
use crate::scan::trial;
use crate::world::{Phase, Settings, World};
use crate::{child, tool};

/// How long the job may stand still. Every wait within it has a deadline of its own.
const PATIENCE: Duration = Duration::from_secs(900);

/// How `doctor` and `scan` form their job.
#[derive(clap::Args)]
pub struct Launch {
    /// Where process 0 listens, if the launcher does not say
    #[arg(long, value_name = "HOST:PORT")]
    rendezvous: Option<String>,
    /// Ignore the launcher, and run as a job of one process
    #[arg(long)]
    standalone: bool,
}

impl Launch {
    pub fn settings(&self, ranks: usize) -> Settings {
        Settings {
            standalone: self.standalone,
            rendezvous: self.rendezvous.clone(),
            startup_timeout: Some(PATIENCE),
            timeout: Some(PATIENCE),
            threads: 1,
            ranks_per_thread: ranks,
        }
    }
}

/// Leaves the job. `found` is process 0's word on whether there is a problem; every process then
/// exits with the same code, and only after process 0 has written everything.
pub fn conclude(world: &World, found: Result<Option<String>>) -> Result<()> {
    let found = match found {
        Err(failure) if world.processes() > 1 => world.abort(failure),
        found => found?,
    };
    world.leave()?;
    match world.fold((), |(), ()| (), |()| Ok(found))? {
        None => Ok(()),
        Some(problem) if world.process() == 0 => Err(Kind::Finding.because(problem)),
        Some(_) => std::process::exit(Kind::Finding.exit_code().into()),
    }
}

#[derive(clap::Args)]
pub struct Arguments {
    /// The NCCL library to try, or a folder that holds it
    #[arg(long, value_name = "PATH")]
    nccl_lib: Option<PathBuf>,
    /// Seconds allowed for each library's probe, and for the NCCL trial
    #[arg(long, value_name = "SECONDS", default_value = "60", value_parser = between(1, 600))]
    timeout: usize,
    #[command(flatten)]
    launch: Launch,
    /// Also write the findings as JSON
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
}

pub fn run(arguments: Arguments) -> Result<()> {
    let world = World::join(&arguments.launch.settings(1))?;
    conclude(&world, examine(&arguments, &world))
}

fn examine(arguments: &Arguments, world: &World) -> Result<Option<String>> {
    let json = RequestedFile::create(arguments.json.as_deref().filter(|_| world.process() == 0))?;
    let allowed = Duration::from_secs(arguments.timeout as u64);
    world.pulse(0).enter(Phase::OpeningDevices, None);
    let mut machine = survey::machine(arguments.nccl_lib.as_deref(), allowed)?;
    machine.local_process = world.is_launched().then(|| world.local_process());
    world.pulse(0).enter(Phase::Checking, None);
    if is_first_with_its_gpus(&machine, world)? && machine.can_try_nccl() {
        machine.trial = Some(try_nccl(&machine, arguments, allowed));
    }
    let mut problems = 0;
    world.deal(Examination::new(world.host(), &machine), |all| {
        let summary = Summary::new(&all);
        problems = summary.count(Status::Problem);
        tool::print(&summary.text())?;
        json.write_json(&summary)?;
        Ok(vec![(); all.len()])
    })?;
    Ok((problems > 0).then(|| format!("problems found: {problems}")))
}

/// One trial is enough for all the processes that see the same GPUs and load the same NCCL.
fn is_first_with_its_gpus(machine: &Machine, world: &World) -> Result<bool> {
    let gpus: Vec<_> = machine
        .visible_gpus()
        .iter()
        .map(|gpu| &gpu.address)
        .collect();
    let nccl = machine.loaded_nccl().map(|nccl| &nccl.path);
    world.deal(format!("{} {gpus:?} {nccl:?}", world.host()), |all| {
        let mut seen = HashSet::new();
        Ok(all.into_iter().map(|one| seen.insert(one)).collect())
    })
}

fn try_nccl(machine: &Machine, arguments: &Arguments, allowed: Duration) -> Trial {
    let gpus = machine.visible_gpus().len();
    // On one GPU a sum is a plain copy, which even an NCCL with no code for that GPU can do.
    let mut words = ["--standalone", "--sizes=1M", "-oavg", &format!("-g{gpus}")]
        .map(OsString::from)
        .to_vec();
    words.extend(
        arguments
            .nccl_lib
            .iter()
            .flat_map(|path| ["--nccl-lib".into(), path.into()]),
    );
    let mut command = trial::command(Duration::ZERO, &words);
    let (log, ending) = probe::run(command.env_remove("NCCL_TESTS_DEVICE"), allowed);
    let results: trial::Results = child::find_answer(&log).unwrap_or_default();
    let failure = ending.or(match (results.damage, results.groups.is_empty()) {
        (Some(damage), _) => Some(format!("gave wrong data: {damage}")),
        (None, true) => Some("gave no result".into()),
        (None, false) => None,
    });
    Trial {
        gpus,
        failure,
        error: trial::error_in(&log),
        transports: results.transports,
        log,
    }
}
