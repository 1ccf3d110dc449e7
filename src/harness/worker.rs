//! One thread's part in measuring a case. Every thread of the job takes the same turns.

use std::time::Instant;

use super::checker::Checker;
use super::checking::COSTLY_BYTES;
use super::device_clock::{self, DeviceClock};
use super::line_up::line_up;
use super::loads::Loads;
use super::measurement::{Measurement, Timing};
use super::message::Message;
use super::sampling::Sampler;
use super::stopwatch::{Lap, Stopwatch};
use super::threads::JobThread;
use super::times::{Grouped, PerIteration, Times};
use super::workload::{Graph, Repeat, Workload};
use crate::backend::{Backend, Choice, Team};
use crate::base::Result;
use crate::cluster::Phase;
use crate::collectives::Placement;
use crate::job::Job;
use crate::options::{Average, Blocking};
use crate::plan::{Case, Plan, Series};
use crate::results::Overlap;

pub struct Worker<'a> {
    pub plan: &'a Plan,
    pub(super) job: &'a Job,
    backend: &'a dyn Backend,
    pub(super) thread: JobThread<'a>,
    pub(super) loads: &'a Loads,
    pub(super) stopwatch: Stopwatch<'a>,
    device_clock: Option<DeviceClock>,
    pub(super) checker: Checker<'a>,
}

impl<'a> Worker<'a> {
    pub(super) fn new(
        job: &'a Job,
        plan: &'a Plan,
        backend: &'a dyn Backend,
        thread: JobThread<'a>,
        team: &'a mut dyn Team,
        loads: &'a Loads,
    ) -> Result<Self> {
        let has_fast_barrier = plan.timing.blocking == Blocking::WaitAndBarrier && {
            let has_one = thread.thread > 0 || job.world.fast_barrier()?;
            thread.fold(has_one, |a, b| a && b, Ok)?
        };
        let mut stopwatch = Stopwatch {
            options: &plan.timing,
            thread,
            team,
            line_up: None,
            has_fast_barrier,
        };
        let device_clock = (plan.timing.holds_launches)
            .then(|| DeviceClock::new(&mut stopwatch, job.membership.group));
        Ok(Self {
            plan,
            job,
            backend,
            thread,
            loads,
            stopwatch,
            device_clock: device_clock.transpose()?,
            checker: Checker::new(job, backend, thread.thread),
        })
    }

    pub(super) fn finish(self) -> Result<()> {
        self.thread.heartbeat().enter(Phase::Teardown, None);
        self.thread.barrier()
    }

    /// The leading thread decides for all.
    pub fn decide(&self, decision: impl FnOnce() -> bool) -> Result<bool> {
        self.thread.decide(decision)
    }

    pub fn warm_up(&mut self, series: Series) -> Result<()> {
        let timing = &self.plan.timing;
        // An adaptive sweep's own untimed operation serves, just before the loop.
        let is_spared =
            timing.iters.is_none() && timing.warmup_iters <= 1 && self.plan.duration.is_none();
        let mut sizes = self.plan.warm_up_sizes(&series);
        sizes.retain(|&size| !is_spared || size < COSTLY_BYTES);
        for size in sizes {
            self.thread.heartbeat().enter(Phase::WarmUp, Some(size));
            let message = self.out_of_place(series, size);
            // Repeated passes are held against each other, so none may pay for connecting.
            let operations = self
                .plan
                .timing
                .warmup_iters
                .max(self.plan.duration.is_some().into());
            self.run(&mut Repeat::new(&message, operations, 1))?;
        }
        Ok(())
    }

    /// Only the leading thread gets the measurement.
    pub fn measure(&mut self, case: &Case) -> Result<Option<Measurement>> {
        let (job, plan) = (self.job, self.plan);
        let message = self.begin(case);
        let choice = self.find_choice(&message)?;
        let checks_the_loop = self.checks_the_loop(case, &message);
        let alone_seconds = self.ready_loop(&message, checks_the_loop)?;
        let mut timing = self.time(&message, alone_seconds)?;
        self.add_device_time(case, &message, &mut timing)?;
        self.thread
            .heartbeat()
            .enter(Phase::Checking, Some(case.size));
        let mut check = self.check_after(&message, checks_the_loop)?;
        if plan.timing.overlap.load.is_some() && self.size_of(case) > 0 {
            self.thread
                .heartbeat()
                .enter(Phase::Timing, Some(case.size));
            let is_right = self.decide(|| check.as_ref().is_some_and(|check| check.failed == 0))?;
            let (times, under_load) = self.beside_loads(&message, is_right)?;
            (timing.loaded, check) = (Some(times), under_load.or(check));
        }
        Ok((self.thread.leads())
            .then(|| Measurement::new((job, plan, case), timing, check, choice)))
    }

    /// Seconds for each operation of one unchecked loop. Every thread gets the same figure.
    pub fn time_loop(&mut self, case: &Case, iterations: usize) -> Result<f64> {
        let message = self.begin(case);
        let mine = Times::of(self.lap(&message, iterations)?.seconds);
        Ok(self
            .agree(mine, Times::merge)?
            .combined(self.plan.timing.average))
    }

    /// The same with the launches held, just after [`Self::time_loop`] has given `host_seconds`.
    /// `None` where [`Self::measure`] would have no device time either.
    pub fn time_held_loop(
        &mut self,
        case: &Case,
        iterations: usize,
        host_seconds: f64,
    ) -> Result<Option<f64>> {
        let (message, is_wanted) = (self.begin(case), self.has_device_time(case));
        let Some(clock) = self.device_clock.as_mut().filter(|_| is_wanted) else {
            return Ok(None);
        };
        let times = clock.time(&mut self.stopwatch, &message, host_seconds, iterations)?;
        Ok(times.map(|times| times.overall.combined(self.plan.timing.average)))
    }

    /// Merges every thread's value, and gives all the result.
    pub fn agree<T>(&self, mine: T, merge: impl Fn(T, T) -> T) -> Result<T>
    where
        T: serde::Serialize + serde::de::DeserializeOwned + Send + Clone + 'static,
    {
        self.thread.fold(mine, merge, Ok)
    }

    pub fn is_first_of_process(&self) -> bool {
        self.thread.thread == 0
    }

    fn has_device_time(&self, case: &Case) -> bool {
        (1..device_clock::BELOW_BYTES).contains(&self.size_of(case))
    }

    /// Times `case` beside the load of `--overlap`, unchecked, and gives every thread the same
    /// figures. It has just taken `alone_us` by itself.
    pub fn overlap(&mut self, case: &Case, alone_us: f64) -> Result<Option<Overlap>> {
        if self.plan.timing.overlap.load.is_none() {
            return Ok(None);
        }
        let message = self.begin(case);
        let (times, _) = self.beside_loads(&message, false)?;
        Ok(Some(
            times.overall.overlap(alone_us, self.plan.timing.average),
        ))
    }

    /// Readies the stopwatch for `case`.
    pub(super) fn begin(&mut self, case: &Case) -> Message<'a> {
        let (job, plan) = (self.job, self.plan);
        let message = Message::new(job, plan, self.thread.thread, case);
        self.stopwatch.line_up = (job.world.processes() > 1)
            .then(|| line_up(job, plan, self.thread.thread, case.series));
        self.thread
            .heartbeat()
            .enter(Phase::Timing, Some(case.size));
        message
    }

    /// In the smallest group. Groups round a size each their own way, and all must take the same turns.
    pub(super) fn size_of(&self, case: &Case) -> usize {
        self.plan
            .extent(case, self.job.layout.group_sizes[0])
            .size()
    }

    fn add_device_time(
        &mut self,
        case: &Case,
        message: &Message,
        timing: &mut Timing,
    ) -> Result<()> {
        let is_wanted = self.has_device_time(case);
        let Some(clock) = self.device_clock.as_mut().filter(|_| is_wanted) else {
            return Ok(());
        };
        let quickest = |()| {
            let samples = timing.samples.iter().map(|sample| sample.1.overall);
            Ok(samples
                .map(|times| times.combined(Average::Maximum))
                .fold(f64::MAX, f64::min))
        };
        let host_seconds = self.thread.fold((), |(), ()| (), quickest)?;
        timing.device = clock.time(&mut self.stopwatch, message, host_seconds, usize::MAX)?;
        timing.notice = clock.notice.take();
        Ok(())
    }

    fn out_of_place(&self, series: Series, size: usize) -> Message<'a> {
        let case = Case {
            series,
            size,
            placement: Placement::OutOfPlace,
            cycle: 0,
        };
        Message::new(self.job, self.plan, self.thread.thread, &case)
    }

    /// Queues all of a workload that has started, untimed, and waits for it.
    pub(super) fn run(&mut self, workload: &mut impl Workload) -> Result<()> {
        let team = &mut *self.stopwatch.team;
        for iteration in 0..workload.shape().0 {
            workload.enqueue(team, iteration)?;
            self.thread.heartbeat().beat();
        }
        team.wait()?;
        workload.stop(team)
    }

    /// Asks with an operation of its own, so that timed ones pay nothing.
    fn find_choice(&mut self, message: &Message) -> Result<Option<Choice>> {
        if !self.backend.shows_choices() {
            return Ok(None);
        }
        let (backend, leads) = (self.backend, self.thread.leads());
        let mut iteration = Repeat::new(message, 1, self.plan.timing.agg_iters);
        let mut run = || self.run(&mut iteration);
        match leads {
            true => backend.choice_during(&mut run),
            false => run().map(|()| None),
        }
    }

    pub(super) fn lap(&mut self, message: &Message, iterations: usize) -> Result<Lap> {
        let mut captured = Repeat::new(message, iterations, self.plan.timing.agg_iters);
        let launches = match self.plan.timing.cudagraph {
            0 => return self.stopwatch.time(&mut captured),
            launches => launches,
        };
        let mut lap = self.stopwatch.time(&mut Graph { captured, launches })?;
        // As in nccl-tests, the time to enqueue covers all of a graph's launches.
        lap.enqueue_seconds *= launches as f64;
        Ok(lap)
    }

    /// Gives the loop real data, and warms it up with one operation, whose seconds it returns.
    fn ready_loop(&mut self, message: &Message, is_checked: bool) -> Result<f64> {
        if !is_checked && self.plan.options.check > 0 && message.series.checkable {
            self.checker
                .fill_inputs(&mut *self.stopwatch.team, message)?;
        }
        let start = Instant::now();
        self.run(&mut Repeat::new(message, 1, 1))?;
        let seconds = start.elapsed().as_secs_f64();
        if is_checked {
            // Another thread's operation may still be reaching into these buffers.
            self.thread.barrier()?;
            self.checker.prepare(&mut *self.stopwatch.team, message)?;
        }
        Ok(seconds)
    }

    fn time(&mut self, message: &Message, alone_seconds: f64) -> Result<Timing> {
        let (job, options) = (self.job, &self.plan.timing);
        let alone_seconds = match options.iters {
            None => self.agree(alone_seconds * options.agg_iters as f64, f64::max)?,
            Some(_) => alone_seconds,
        };
        let ranks = job.layout.group_sizes.last().copied().unwrap_or(1);
        let is_large = message.extent.size() >= device_clock::BELOW_BYTES;
        let (mut timing, mut sampler) = (Timing::default(), Sampler::new(is_large, alone_seconds));
        let first = sampler.first(ranks, message.series.collective.is_chain());
        let mut batch = options.iters.or(Some(first));
        while let Some(iterations) = batch {
            let lap = self.lap(message, iterations)?;
            let mine = (
                Grouped::of(job.membership.group, Times::of(lap.seconds)),
                PerIteration::of(job.world.process(), lap.iterations),
            );
            let merge = |a: (Grouped<Times>, PerIteration), b: (_, _)| {
                (a.0.merge(b.0, Times::merge), a.1.merge(b.1))
            };
            // The leader alone decides whether to go on, so that all stop together.
            batch = self.thread.fold(mine, merge, |(times, per_iteration)| {
                let iteration = times.overall.combined(options.average) * options.agg_iters as f64;
                // Shorter loops only confirm the longest.
                timing.samples.retain(|sample| sample.0 >= iterations);
                if timing.samples.iter().all(|sample| sample.0 == iterations) {
                    timing.samples.push((iterations, times));
                    (timing.enqueue_seconds, timing.per_iteration) =
                        (lap.enqueue_seconds, per_iteration);
                }

                Ok(options
                    .iters
                    .is_none()
                    .then(|| sampler.next(iterations, iteration))
                    .flatten())
            })?;
        }

        Ok(timing)
    }
}
