//! One run from start to end: options -> job -> plan -> harness -> reports.

use std::sync::Arc;

use crate::backend::{self, Backend, MemoryUse};
use crate::collectives::Collective;
use crate::failure::{Failure, Kind, Result};
use crate::harness;
use crate::job::Job;
use crate::options::Options;
use crate::plan::{self, Plan};
use crate::report::{self, Reporter, Setup, Sink, comment};
use crate::world::{Phase, World};

/// Lets a caller put something of its own round the back end.
pub type Wrap<'a> = &'a dyn Fn(Arc<dyn Backend>) -> Arc<dyn Backend>;

pub struct Session {
    pub job: Job,
    pub plan: Plan,
    pub backend: Arc<dyn Backend>,
    reporter: Arc<Reporter>,
}

/// Joins the job. From here on a panic, like any failure, ends every process.
pub fn join(options: &Options) -> Result<Arc<World>> {
    let world = World::join(&options.world)?;
    let (weak, describe) = (Arc::downgrade(&world), std::panic::take_hook());
    std::panic::set_hook(Box::new(move |panic| match weak.upgrade() {
        Some(world) => world.abort(Kind::Internal.because(format!("internal error: {panic}"))),
        None => describe(panic),
    }));
    Ok(world)
}

impl Session {
    /// Opens the result files and the back end, and agrees on a plan.
    pub fn prepare(
        options: Options,
        collectives: &[&'static Collective],
        world: &Arc<World>,
        wrap: Wrap,
    ) -> Result<Self> {
        let reporter = Arc::new(Reporter::default());
        let ending = reporter.clone();
        // The failure is announced anyway, and outranks any trouble in reporting it.
        world.on_abort(move |failure| drop(ending.end(Some(failure), None)));
        if world.process() == 0 {
            options
                .notices
                .iter()
                .for_each(|notice| comment::tell(&format!("notice: {notice}")));
            reporter.add(report::files(&options)?);
        }
        let notes = Job::agree(&options, collectives, world)?;
        plan::check_request(&options, collectives, world.processes())?;

        enter(world, &options, Phase::OpeningDevices);
        let backend = wrap(backend::open(&options, world)?);
        let aborting = backend.clone();
        world.on_abort(move |_| aborting.abort());
        let job = Job::assemble(options, world.clone(), &*backend, notes)?;
        let plan = Plan::new(&job, collectives, &*backend)?;
        Ok(Self {
            job,
            plan,
            backend,
            reporter,
        })
    }

    /// Runs the plan, showing it on process 0's `displays`, and leaves the job. The outer error
    /// calls for an abort. The inner one is the verdict on a finished run, the same everywhere.
    pub fn run(&self, displays: Vec<Box<dyn Sink>>) -> Result<Result<()>> {
        let memory_use = self.measure(displays)?;
        self.finish(memory_use, None)
    }

    /// The first half of `run`, for a caller with a finding of its own to add.
    pub fn measure(&self, displays: Vec<Box<dyn Sink>>) -> Result<Option<MemoryUse>> {
        let Self {
            job,
            plan,
            backend,
            reporter,
        } = self;
        let world = &job.world;
        if world.process() == 0 {
            reporter.show_on(displays);
            reporter.begin(self.setup())?;
        }
        enter(world, &job.options, Phase::Connecting);
        let teams = backend.connect(job, plan)?;
        world.fold((), |(), ()| (), |()| reporter.connected())?;

        harness::run(job, plan, &**backend, teams, &|record| {
            reporter.record(record)
        })?;

        let most = |a: [i64; 3], b: [i64; 3]| std::array::from_fn(|part| a[part].max(b[part]));
        let memory_use = job
            .options
            .memory
            .then(|| world.fold(backend.memory_use()?, most, Ok))
            .transpose()?;
        backend.disconnect()?;
        world.leave().map(|()| memory_use)
    }

    /// Completes the reports. Only process 0's `finding` counts.
    pub fn finish(
        &self,
        memory_use: Option<MemoryUse>,
        finding: Option<Failure>,
    ) -> Result<Result<()>> {
        let end = |()| {
            let verdict = self.reporter.end(finding.as_ref(), memory_use);
            Ok(verdict.and(finding.map_or(Ok(()), Err)))
        };
        self.job.world.fold((), |(), ()| (), end)
    }

    fn setup(&self) -> Setup {
        let Self { job, plan, .. } = self;
        let mut options = job.options.clone();
        if options.top_is_flexible {
            options.maxbytes = options.maxbytes.min(job.terms.largest_message);
        }
        Setup {
            options,
            identity: self.backend.identity(),
            roster: job.roster.clone(),
            terms: job.terms.clone(),
            first_collective: plan.series[0].collective.name,
            planned_rows: plan.rows(job),
            reduced_to: plan.reduced_to,
            notes: plan.notes.iter().chain(&job.notes).cloned().collect(),
        }
    }
}

/// For the phases that thread 0 goes through on behalf of the others.
fn enter(world: &World, options: &Options, phase: Phase) {
    (0..options.nthreads).for_each(|thread| world.pulse(thread).enter(phase, None));
}

/// Shows a finished run's verdict once, before any process exits and has the launcher kill the
/// rest, and gives the exit code.
pub fn conclude(world: &World, verdict: Result<()>) -> std::process::ExitCode {
    let announce = |()| {
        if let Err(failure) = &verdict {
            comment::announce(world.host(), failure);
        }
        Ok(verdict.err().map_or(0, |failure| failure.kind.exit_code()))
    };
    world
        .fold((), |(), ()| (), announce)
        .unwrap_or_else(|failure| world.abort(failure))
        .into()
}
