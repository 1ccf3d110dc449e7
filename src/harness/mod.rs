//! Warms up, times and checks. It emits records and prints nothing.

mod checker;
mod crew;
mod message;
mod record;
mod sampling;
mod stopwatch;
mod worker;

pub use self::record::{Figures, PerIteration, Record};
pub use self::sampling::{Spread, summarise};

use self::crew::Crew;
use self::worker::Worker;
use crate::backend::{Backend, Team, in_parallel};
use crate::failure::Result;
use crate::job::Job;
use crate::plan::Plan;

/// Gets each record on process 0, between timed loops.
pub type Observer<'a> = &'a (dyn Fn(Record) -> Result<()> + Sync);

/// Runs the plan, with a thread for each team. An error aborts the job at once, since other
/// threads may be waiting for the one that failed.
pub fn run(
    job: &Job,
    plan: &Plan,
    backend: &dyn Backend,
    teams: Vec<Box<dyn Team>>,
    observer: Observer,
) -> Result<()> {
    let crew = Crew::new(&job.world, teams.len());
    let work = |(thread, team)| {
        let worker = Worker::new(job, plan, backend, crew.member(thread), team, observer);
        worker.run().or_else(|failure| job.world.abort(failure))
    };
    in_parallel(teams.into_iter().enumerate(), work).map(drop)
}
