//! One thread's way through the plan. Every thread of the job takes the same turns.

use std::time::Instant;

use serde::{Deserialize, Serialize};

use super::checker::Checker;
use super::crew::Member;
use super::message::Message;
use super::record::{Figures, Grouped, PerIteration, Record, Times};
use super::stopwatch::Stopwatch;
use super::{Observer, sampling};
use crate::backend::{Backend, Choice, Team};
use crate::collectives::{ALL_REDUCE, Operation, Placement, Shape};
use crate::element::{DataType, Operator};
use crate::failure::Result;
use crate::job::Job;
use crate::kernels::VECTOR;
use crate::options::Blocking;
use crate::plan::{Plan, Series};
use crate::world::Phase;

/// Faults described for one check; the rest are only counted.
const DESCRIBED_FAULTS: usize = 8;

pub struct Worker<'a> {
    job: &'a Job,
    plan: &'a Plan,
    backend: &'a dyn Backend,
    crew: Member<'a>,
    team: Box<dyn Team>,
    observer: Observer<'a>,
    checker: Checker<'a>,
    line_up: Option<Operation>,
    has_fast_barrier: bool,
}

/// Complete only on the leading thread.
#[derive(Default)]
struct Timing {
    samples: Vec<Grouped<Times>>,
    iterations: usize,
    enqueue_seconds: f64,
    per_iteration: PerIteration,
}

#[derive(Serialize, Deserialize)]
struct Verdict {
    wrong: Grouped<u64>,
    failed_checks: u64,
    damage: Vec<String>,
}

impl Verdict {
    fn merge(mut self, later: Self) -> Self {
        self.damage.extend(later.damage);
        self.damage.truncate(DESCRIBED_FAULTS);
        Self {
            wrong: self.wrong.merge(later.wrong, |a, b| a + b),
            failed_checks: self.failed_checks + later.failed_checks,
            damage: self.damage,
        }
    }
}

impl<'a> Worker<'a> {
    pub fn new(
        job: &'a Job,
        plan: &'a Plan,
        backend: &'a dyn Backend,
        crew: Member<'a>,
        team: Box<dyn Team>,
        observer: Observer<'a>,
    ) -> Self {
        let checker = Checker::new(job, backend, crew.thread);
        Self {
            job,
            plan,
            backend,
            crew,
            team,
            observer,
            checker,
            line_up: None,
            has_fast_barrier: false,
        }
    }

    pub fn run(mut self) -> Result<()> {
        let job = self.job;
        if job.options.blocking == Blocking::WaitAndBarrier {
            let has_one = self.crew.thread > 0 || job.world.fast_barrier()?;
            self.has_fast_barrier = self.crew.fold(has_one, |a, b| a && b, Ok)?;
        }
        let start = Instant::now();
        for pass in 0.. {
            for &series in &self.plan.series {
                self.sweep(series, pass)?;
                // A burn-in finishes its first pass, so that nothing goes untested.
                if pass > 0 && self.is_over(start)? {
                    return self.finish();
                }
            }
            if self.is_over(start)? {
                break;
            }
        }
        self.finish()
    }

    fn is_over(&self, start: Instant) -> Result<bool> {
        match self.job.options.duration {
            Some(duration) => self
                .crew
                .fold((), |(), ()| (), |()| Ok(start.elapsed() >= duration)),
            None => Ok(true),
        }
    }

    fn finish(self) -> Result<()> {
        self.crew.pulse().enter(Phase::Teardown, None);
        self.crew.barrier()
    }

    fn message(&self, series: Series, size: usize, placement: Placement) -> Message<'a> {
        Message::new(
            self.job,
            self.plan,
            self.crew.thread,
            series,
            size,
            placement,
        )
    }

    fn stopwatch(&mut self) -> Stopwatch<'_> {
        Stopwatch {
            options: &self.job.options,
            crew: self.crew,
            team: &mut *self.team,
            line_up: self.line_up.as_ref(),
            has_fast_barrier: self.has_fast_barrier,
        }
    }

    fn sweep(&mut self, series: Series, pass: u64) -> Result<()> {
        let options = &self.job.options;
        self.line_up = (self.job.world.processes() > 1).then(|| self.smallest_meeting(series));
        if pass == 0 {
            self.warm_up(series)?;
        }
        let sizes = self.plan.sizes(&series);
        let cycles = options.run_cycles as u64;
        for cycle in (0..).take_while(|&cycle| cycles == 0 || cycle < cycles) {
            for &size in &sizes {
                let choice = self.find_choice(series, size)?;
                for &placement in &options.placement {
                    self.measure(series, size, placement, pass * cycles + cycle, &choice)?;
                }
            }
        }
        Ok(())
    }

    /// The series' own collective where that will do, since `NCCL_ALGO` may rule others out.
    fn smallest_meeting(&self, series: Series) -> Operation {
        let series = match series.collective.synchronises {
            true => series,
            false => Series {
                collective: &ALL_REDUCE,
                data_type: DataType::Float,
                operator: Operator::Sum,
                ..series
            },
        };
        let parts = if series.collective.shape == Shape::Whole {
            1
        } else {
            self.job.seat.ranks
        };
        let origin = self.plan.origin(series.data_type.width());
        debug_assert!(origin + parts * VECTOR <= self.plan.buffer_bytes());
        self.message(series, parts * VECTOR, Placement::OutOfPlace)
            .operation
    }

    fn warm_up(&mut self, series: Series) -> Result<()> {
        for size in self.plan.warm_up_sizes(&series) {
            self.crew.pulse().enter(Phase::WarmUp, Some(size));
            let message = self.message(series, size, Placement::OutOfPlace);
            for operation in 0..self.job.options.warmup_iters {
                self.team
                    .enqueue(&message.operation, &[message.shift(operation)])?;
                self.crew.pulse().beat();
            }
            self.team.wait()?;
        }
        Ok(())
    }

    /// Asks with an operation of its own, since the library must log it.
    fn find_choice(&mut self, series: Series, size: usize) -> Result<Option<Choice>> {
        let options = &self.job.options;
        if !options.show_algorithm {
            return Ok(None);
        }
        self.crew.pulse().enter(Phase::WarmUp, Some(size));
        let message = self.message(series, size, options.placement[0]);
        let mut enqueue = || {
            self.team
                .enqueue(&message.operation, &vec![0; options.agg_iters])
        };
        let choice = match self.crew.leads() {
            true => self.backend.choice_during(&mut enqueue)?,
            false => enqueue().map(|()| None)?,
        };
        self.team.wait().map(|()| choice)
    }

    fn measure(
        &mut self,
        series: Series,
        size: usize,
        placement: Placement,
        cycle: u64,
        choice: &Option<Choice>,
    ) -> Result<()> {
        let job = self.job;
        let message = self.message(series, size, placement);
        self.crew.pulse().enter(Phase::Timing, Some(size));
        let timing = self.time(&message)?;
        self.crew.pulse().enter(Phase::Checking, Some(size));
        let verdict = self.check(&message)?;
        if !self.crew.leads() {
            return Ok(());
        }
        let figures = |group: Option<usize>, ranks: usize| {
            let traffic = &job.options.environment.traffic;
            let extent =
                series
                    .collective
                    .shape
                    .extent(size, series.data_type.width(), ranks, traffic);
            let combined =
                |sample: &Grouped<Times>| sample.get(group).combined(job.options.average);
            let samples: Vec<_> = timing.samples.iter().map(combined).collect();
            Figures::new(
                &series,
                extent,
                ranks,
                &samples,
                verdict.as_ref().map(|verdict| verdict.wrong.get(group)),
            )
        };
        let groups = job
            .group_ranks()
            .into_iter()
            .map(|(group, ranks)| (group, figures(Some(group), ranks)));
        (self.observer)(Record {
            series,
            cycle,
            placement,
            overall: figures(None, job.seat.ranks),
            groups: groups.collect(),
            enqueue_seconds: timing.enqueue_seconds,
            iterations: timing.iterations,
            per_iteration: job.options.per_iter_timing.then_some(timing.per_iteration),
            choice: choice.clone(),
            failed_checks: verdict.as_ref().map_or(0, |verdict| verdict.failed_checks),
            damage: verdict.map_or(Vec::new(), |verdict| verdict.damage),
        })
    }

    fn time(&mut self, message: &Message) -> Result<Timing> {
        let (job, options) = (self.job, &self.job.options);
        if options.check > 0 && message.series.checkable {
            self.checker.fill_inputs(&mut *self.team, message)?;
        }
        let start = Instant::now();
        self.team.enqueue(&message.operation, &[0])?;
        self.team.wait()?;
        let mut batch = match options.iters {
            Some(iterations) => Some(iterations),
            None => {
                let iteration = start.elapsed().as_secs_f64() * options.agg_iters as f64;
                Some(self.crew.fold(iteration, f64::max, |seconds| {
                    Ok(sampling::batch_for(seconds))
                })?)
            }
        };

        let (mut timing, mut samples, mut spent) = (Timing::default(), Vec::new(), 0.0);
        while let Some(iterations) = batch {
            let lap = self.stopwatch().time(message, iterations)?;
            let per_iteration = PerIteration(
                options
                    .per_iter_timing
                    .then(|| (job.world.process(), lap.iterations))
                    .into_iter()
                    .collect(),
            );
            let mine = (
                Grouped::of(job.seat.group, Times::of(lap.seconds)),
                per_iteration,
            );
            let merge = |a: (Grouped<Times>, PerIteration), b: (_, _)| {
                (a.0.merge(b.0, Times::merge), a.1.merge(b.1))
            };
            // The leader alone decides whether to go on, so that all stop together.
            batch = self.crew.fold(mine, merge, |(times, per_iteration)| {
                let iteration = times.overall.combined(options.average) * options.agg_iters as f64;
                let fitting = sampling::batch_for(iteration);
                if options.iters.is_none() && samples.is_empty() && fitting >= 2 * iterations {
                    // The untimed operation was slow, perhaps from connecting, and misled us.
                    return Ok(Some(fitting));
                }
                samples.push(iteration);
                spent += iteration * (iterations * options.cudagraph.max(1)) as f64;
                timing.samples.push(times);
                timing.iterations += iterations;
                (timing.enqueue_seconds, timing.per_iteration) =
                    (lap.enqueue_seconds, per_iteration);
                Ok(
                    (options.iters.is_none() && !sampling::is_enough(&samples, spent))
                        .then_some(iterations),
                )
            })?;
        }
        Ok(timing)
    }

    /// Stops at the first check that fails. Only the leading thread gets the verdict.
    fn check(&mut self, message: &Message) -> Result<Option<Verdict>> {
        let checks = if message.is_checkable() {
            self.job.options.check
        } else {
            0
        };
        let mut verdict = None;
        for _ in 0..checks {
            self.checker.prepare(&mut *self.team, message)?;
            self.stopwatch().run_once(message)?;
            let findings = self.checker.verify(&mut *self.team, message)?;
            self.crew.pulse().beat();
            let mine = Verdict {
                wrong: Grouped::of(self.job.seat.group, findings.wrong),
                failed_checks: (findings.wrong > 0).into(),
                damage: findings.damage.into_iter().take(DESCRIBED_FAULTS).collect(),
            };
            if self.crew.fold(mine, Verdict::merge, |all| {
                Ok(verdict.insert(all).failed_checks > 0)
            })? {
                break;
            }
        }
        Ok(verdict)
    }
}
