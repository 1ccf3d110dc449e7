//! `nccl-perf run`: many collectives on one communicator, summed up at the end.

mod burn_in;
mod closing;
mod defaults;
mod health;
mod trend;

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use self::burn_in::BurnIn;
use self::closing::Closing;
use self::health::Monitor;
use crate::collectives::{self, Collective};
use crate::failure::Result;
use crate::options::{self, Arguments, Environment, Options};
use crate::output_file::cannot_write;
use crate::report::{self, Progress, Sink, Table};
use crate::session::{self, Session, Wrap};
use crate::world::World;
use crate::{benchmark, cuda, fail};

#[derive(clap::Args)]
#[command(infer_long_args = true, args_override_self = true, long_about = None)]
#[command(mut_arg("minbytes", |b| b.help("Smallest size; K, M and G are powers of 1024 [default: 8]")))]
#[command(mut_arg("maxbytes", |e| e.help("Largest size [default: 8G or what fits; 64M in host memory]")))]
#[command(mut_arg("stepbytes", |i| i.help("Step between sizes, instead of a factor")))]
#[command(mut_arg("stepfactor", |f| f.help("Factor between sizes [default: 2]")))]
#[command(mut_arg("iters", |n| n.help("Timed iterations [default: sample adaptively]")))]
#[command(mut_arg("ngpus", |g| g.help("GPUs for each thread [default: all, if this is the node's only process]")))]
pub struct Args {
    /// The collectives to run [default: all eleven]
    #[arg(value_name = "COLLECTIVE", value_parser = collective_names(), ignore_case = true)]
    collectives: Vec<String>,
    /// Write results.csv, results.json and report.html here; earlier ones move aside
    #[arg(long, value_name = "DIR", conflicts_with_all = ["csv", "output_file"])]
    out: Option<PathBuf>,
    /// Burn in: repeat everything for this long, as in 30m or 2h
    #[arg(long, value_name = "TIME", value_parser = options::duration, conflicts_with = "run_cycles")]
    duration: Option<Duration>,
    #[command(flatten)]
    arguments: Arguments,
}

fn collective_names() -> clap::builder::PossibleValuesParser {
    let spellings = |name: &'static str| {
        let aliases = [
            format!("{name}_perf"),
            name.replace('_', ""),
            name.replace('_', "-"),
        ];
        clap::builder::PossibleValue::new(name).aliases(aliases)
    };
    collectives::ALL
        .map(|collective| spellings(collective.name))
        .into()
}

impl Args {
    fn chosen(&self) -> Vec<&'static Collective> {
        let plain = |name: &str| {
            name.to_ascii_lowercase()
                .replace("_perf", "")
                .replace(['_', '-'], "")
        };
        let find = |name: &String| {
            collectives::ALL
                .into_iter()
                .find(|known| plain(known.name) == plain(name))
        };
        let mut chosen = Vec::new();
        for collective in self.collectives.iter().filter_map(find) {
            if !chosen.contains(&collective) {
                chosen.push(collective);
            }
        }
        if chosen.is_empty() {
            collectives::ALL.to_vec()
        } else {
            chosen
        }
    }
}

pub fn main(args: Args, wrap: Wrap) -> ExitCode {
    start(args, wrap).unwrap_or_else(|failure| benchmark::refuse(&failure))
}

fn start(args: Args, wrap: Wrap) -> Result<ExitCode> {
    cuda::driver::avoid_link_stubs();
    let collectives = args.chosen();
    let environment = Environment::read(&collectives, &Environment::of_process)?;
    let words: Vec<_> = std::env::args_os().collect();
    let mut options = args.arguments.clone().into_options(&words, environment);
    options.duration = args.duration;
    options.find_transports = true;
    if args.duration.is_some() && options.check == 0 {
        fail!(Usage, "a burn-in checks every pass; drop -c 0");
    }
    if let Some(folder) = &args.out {
        (options.csv, options.json) = (
            Some(folder.join("results.csv")),
            Some(folder.join("results.json")),
        );
    }
    let options = defaults::for_sweep(options, &args.arguments).validated()?;
    let world = session::join(&options)?;
    let verdict = survey(options, &args, &collectives, &world, wrap);
    Ok(session::conclude(
        &world,
        verdict.unwrap_or_else(|failure| world.abort(failure)),
    ))
}

/// As [`Session::run`].
fn survey(
    options: Options,
    args: &Args,
    collectives: &[&'static Collective],
    world: &Arc<World>,
    wrap: Wrap,
) -> Result<Result<()>> {
    let options = defaults::for_machine(options, &args.arguments, world)?;
    let folder = args.out.as_ref().filter(|_| world.process() == 0);
    if let Some(folder) = folder {
        std::fs::create_dir_all(folder).map_err(|error| cannot_write(folder, &error))?;
    }
    let (closing, keeper) =
        Closing::new(&options, folder.map(|folder| folder.join("report.html")))?;
    let session = Session::prepare(options, collectives, world, wrap)?;
    if world.process() == 0 {
        let closing = closing.clone();
        world.on_abort(move |_| drop(closing.summarise()));
    }

    let burn_in = args.duration.map(|_| BurnIn::default());
    let monitor = args
        .duration
        .map(|_| Monitor::start(world.host(), &session.backend.devices()));
    let display: Box<dyn Sink> = match &burn_in {
        Some(burn_in) => Box::new(burn_in.clone()),
        None => Box::new(Table::new(Progress::for_world(world))),
    };
    let memory_use = session.measure(vec![display, keeper])?;

    let mine = (
        session.backend.transports(),
        monitor.map_or(Vec::new(), Monitor::finish),
    );
    let merge = |mut ours: (Vec<_>, Vec<_>), theirs: (Vec<_>, Vec<_>)| {
        ours.0.extend(theirs.0);
        ours.1.extend(theirs.1);
        ours
    };
    let mut gathered = None;
    world.fold(mine, merge, |all| {
        gathered = Some(all);
        Ok(())
    })?;
    let Some((transports, readings)) = gathered else {
        return session.finish(memory_use, None);
    };
    let conclusion = burn_in.map(|burn_in| burn_in.conclude(&readings));
    let (words, finding) = conclusion.unwrap_or_default();
    let verdict = session.finish(memory_use, finding)?;
    let peak = closing.summarise()?;
    if session.backend.identity().nccl_version.is_some() {
        closing::print_context(&session.job, &transports.into_iter().collect(), peak)?;
    }
    report::print(&words).map(|()| verdict)
}
