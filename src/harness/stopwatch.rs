//! The timed loop.

use std::time::{Duration, Instant};

use super::crew::Member;
use super::message::Message;
use crate::backend::Team;
use crate::collectives::Operation;
use crate::cuda::StreamSet;
use crate::failure::{Kind, Result};
use crate::options::{Blocking, Options};

/// One thread's times for one loop, in seconds for each operation.
pub struct Lap {
    pub seconds: f64,
    pub enqueue_seconds: f64,
    /// Empty without `-I`.
    pub iterations: Vec<f64>,
}

pub struct Stopwatch<'a> {
    pub options: &'a Options,
    pub crew: Member<'a>,
    pub team: &'a mut dyn Team,
    /// A tiny collective that no rank leaves before all have entered; only among processes.
    pub line_up: Option<&'a Operation>,
    pub has_fast_barrier: bool,
}

impl Stopwatch<'_> {
    /// Runs the operation once, as a graph if graphs are being timed.
    pub fn run_once(&mut self, message: &Message) -> Result<()> {
        let enqueue = |team: &mut dyn Team| team.enqueue(&message.operation, &[0]);
        if self.options.cudagraph == 0 {
            enqueue(self.team)?;
            return self.team.wait();
        }
        self.streams()?.begin_capture()?;
        enqueue(self.team)?;
        self.streams()?.end_capture()?;
        self.crew.barrier()?;
        self.streams()?.replay()?;
        self.finish_graphs()
    }

    pub fn time(&mut self, message: &Message, iterations: usize) -> Result<Lap> {
        let (launches, marks) = (
            self.options.cudagraph,
            &mut Vec::with_capacity(self.options.timing_marks()),
        );
        if launches > 0 {
            self.streams()?.begin_capture()?;
            self.iterate(message, iterations, marks)?;
            self.streams()?.end_capture()?;
        }
        self.start_together()?;
        let start = Instant::now();
        let mut excluded = Duration::ZERO;
        if launches == 0 {
            excluded = self.iterate(message, iterations, marks)?;
        }
        for _ in 0..launches {
            self.streams()?.replay()?;
            self.crew.pulse().beat();
        }
        let enqueued = start.elapsed();
        if self.options.blocking == Blocking::Never {
            self.team.wait()?;
        }
        let finished = start.elapsed();

        if launches > 0 {
            self.finish_graphs()?;
        }
        let operations = iterations as f64 * self.options.agg_iters as f64 * launches.max(1) as f64;
        // As in nccl-tests, the time to enqueue covers all of a graph's launches.
        let enqueue_operations = operations / launches.max(1) as f64;
        Ok(Lap {
            seconds: (finished - excluded).as_secs_f64() / operations,
            enqueue_seconds: (enqueued - excluded).as_secs_f64() / enqueue_operations,
            iterations: self.iteration_times(iterations, marks)?,
        })
    }

    /// Gives the time spent in barriers that do not count.
    fn iterate(
        &mut self,
        message: &Message,
        iterations: usize,
        marks: &mut Vec<Instant>,
    ) -> Result<Duration> {
        let blocking = self.options.blocking;
        let mut shifts = vec![0; self.options.agg_iters];
        let mut excluded = Duration::ZERO;
        for iteration in 0..iterations {
            for (operation, shift) in (iteration * shifts.len()..).zip(&mut shifts) {
                *shift = message.shift(operation);
            }
            self.mark(marks)?;
            self.team.enqueue(&message.operation, &shifts)?;
            self.crew.pulse().beat();
            if blocking != Blocking::Never {
                self.team.wait()?;
            }
            match blocking {
                Blocking::Never | Blocking::Wait => {}
                Blocking::WaitAndBarrier => self.timed_barrier()?,
                Blocking::EachIteration => {
                    self.mark(marks)?;
                    let pause = Instant::now();
                    self.start_together()?;
                    excluded += pause.elapsed();
                }
            }
        }
        if blocking != Blocking::EachIteration {
            self.mark(marks)?;
        }
        Ok(excluded)
    }

    /// A barrier between processes releases them unevenly; the collective after it does not.
    fn start_together(&mut self) -> Result<()> {
        self.crew.barrier()?;
        self.run_line_up()
    }

    fn timed_barrier(&mut self) -> Result<()> {
        match self.has_fast_barrier {
            true => self.crew.fast_barrier(),
            false => self.run_line_up(),
        }
    }

    fn run_line_up(&mut self) -> Result<()> {
        if let Some(operation) = self.line_up {
            self.team.enqueue(operation, &[0])?;
            self.team.wait()?;
        }
        Ok(())
    }

    /// Notes a point in time on the streams, or on the host where the back end has none.
    fn mark(&mut self, marks: &mut Vec<Instant>) -> Result<()> {
        if self.options.per_iter_timing {
            if let Some(streams) = self.team.streams() {
                streams.mark(marks.len())?;
            }
            marks.push(Instant::now());
        }
        Ok(())
    }

    fn iteration_times(&mut self, iterations: usize, marks: &[Instant]) -> Result<Vec<f64>> {
        if marks.is_empty() {
            return Ok(Vec::new());
        }
        self.team.wait()?;
        let stride = if self.options.blocking == Blocking::EachIteration {
            2
        } else {
            1
        };
        let time = |iteration| {
            let (from, to) = (stride * iteration, stride * iteration + 1);
            let seconds = match self.team.streams() {
                Some(streams) => streams.seconds_between(from, to)?,
                None => (marks[to] - marks[from]).as_secs_f64(),
            };
            Ok(seconds / self.options.agg_iters as f64)
        };
        (0..iterations).map(time).collect()
    }

    fn finish_graphs(&mut self) -> Result<()> {
        self.team.wait()?;
        self.streams()?.discard_graphs()
    }

    fn streams(&mut self) -> Result<&mut StreamSet> {
        self.team
            .streams()
            .ok_or_else(|| Kind::Unsupported.because("-G needs CUDA streams"))
    }
}
