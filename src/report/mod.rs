//! Turns the records of a live run into the table, CSV and JSON.

pub mod comment;
mod csv;
mod figures;
mod json;
mod layout;
mod notes;
mod progress;
mod table;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use self::figures::Totals;
pub use self::json::Json;
pub use self::layout::{devices, identity};
pub use self::notes::damage;
pub use self::progress::Progress;
pub use self::table::{Table, print};
use crate::backend::{Identity, MemoryUse};
use crate::failure::{Failure, Kind, Result};
use crate::harness::Record;
use crate::job::{Participant, Terms};
use crate::options::Options;

/// All that is known before the first measurement.
#[derive(Clone)]
pub struct Setup {
    pub options: Options,
    pub identity: Identity,
    pub roster: Vec<Participant>,
    pub terms: Terms,
    pub first_collective: &'static str,
    /// Rows of the table, unless the run is endless.
    pub planned_rows: Option<u64>,
    pub reduced_to: Option<usize>,
    pub notes: Vec<String>,
}

impl Setup {
    pub fn ranks(&self) -> usize {
        self.roster.len() * self.options.local_ranks()
    }

    /// Ranks in process 0's group, which the table describes.
    pub fn table_ranks(&self) -> usize {
        let in_group = self
            .roster
            .iter()
            .filter(|process| process.group == self.roster[0].group);
        in_group.count() * self.options.local_ranks()
    }
}

/// How a run ended.
pub struct Ending<'a> {
    pub totals: Totals,
    /// What cut the run short, or a [`Kind::Finding`] about a whole one.
    pub failure: Option<&'a Failure>,
    pub memory_use: Option<MemoryUse>,
}

/// One form of output. `end` comes exactly once, perhaps without any of the others.
pub trait Sink: Send {
    fn begin(&mut self, _setup: &Setup) -> Result<()> {
        Ok(())
    }

    fn connected(&mut self, _setup: &Setup) -> Result<()> {
        Ok(())
    }

    fn record(&mut self, _setup: &Setup, _record: &Record) -> Result<()> {
        Ok(())
    }

    /// The records of one size, one for each placement.
    fn row(&mut self, _setup: &Setup, _row: &[Record]) -> Result<()> {
        Ok(())
    }

    fn end(&mut self, _setup: Option<&Setup>, _ending: &Ending) -> Result<()> {
        Ok(())
    }
}

/// The files that the options ask for, opened now so that a bad path costs no GPU time.
pub fn files(options: &Options) -> Result<Vec<Box<dyn Sink>>> {
    let mut sinks: Vec<Box<dyn Sink>> = Vec::new();
    if let (Some(csv), Some(json)) = (&options.csv, &options.json)
        && std::path::absolute(csv).ok() == std::path::absolute(json).ok()
    {
        crate::fail!(
            Usage,
            "--csv and -J both name {}; give each its own file",
            csv.display()
        );
    }
    if let Some(path) = &options.csv {
        sinks.push(Box::new(csv::Csv::create(path)?));
    }
    if let Some(path) = &options.json {
        sinks.push(Box::new(json::Json::create(path, options)?));
    }
    Ok(sinks)
}

/// Hands events to the sinks. It is shared with the abort hook, which may end it at any moment.
#[derive(Default)]
pub struct Reporter(Mutex<State>);

#[derive(Default)]
struct State {
    sinks: Vec<Box<dyn Sink>>,
    setup: Option<Setup>,
    row: Vec<Record>,
    totals: Totals,
}

impl Reporter {
    pub fn add(&self, sinks: impl IntoIterator<Item = Box<dyn Sink>>) {
        self.state().sinks.extend(sinks);
    }

    pub fn begin(&self, setup: Setup) -> Result<()> {
        let state = &mut *self.state();
        let setup = state.setup.insert(setup);
        state
            .sinks
            .iter_mut()
            .try_for_each(|sink| sink.begin(setup))
    }

    pub fn connected(&self) -> Result<()> {
        let State {
            sinks,
            setup: Some(setup),
            ..
        } = &mut *self.state()
        else {
            return Ok(());
        };
        sinks.iter_mut().try_for_each(|sink| sink.connected(setup))
    }

    pub fn record(&self, record: Record) -> Result<()> {
        let State {
            sinks,
            setup: Some(setup),
            row,
            totals,
        } = &mut *self.state()
        else {
            return Ok(());
        };
        totals.failed_checks += record.failed_checks;
        sinks
            .iter_mut()
            .try_for_each(|sink| sink.record(setup, &record))?;
        row.push(record);
        if row.len() < setup.options.placement.len() {
            return Ok(());
        }
        let row = std::mem::take(row);
        totals.add_busbw(&row);
        sinks.iter_mut().try_for_each(|sink| sink.row(setup, &row))
    }

    /// Ends every sink, and gives the verdict on what was measured.
    pub fn end(&self, failure: Option<&Failure>, memory_use: Option<MemoryUse>) -> Result<()> {
        let state = &mut *self.state();
        let ending = Ending {
            totals: state.totals,
            failure,
            memory_use,
        };
        let end = |mut sink: Box<dyn Sink>| sink.end(state.setup.as_ref(), &ending);
        // One sink's trouble must not leave the others unfinished.
        let outcomes: Vec<_> = std::mem::take(&mut state.sinks)
            .into_iter()
            .map(end)
            .collect();
        if let Some(setup) = &state.setup {
            verdict(setup, state.totals)?;
        }
        outcomes.into_iter().collect()
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn verdict(setup: &Setup, totals: Totals) -> Result<()> {
    let minimum = setup.options.environment.minimum_busbw;
    if totals.failed_checks > 0 {
        return Err(Kind::Wrong.because(format!(
            "wrong data in {} check(s), each described above",
            totals.failed_checks
        )));
    }
    if let (Some(minimum), Some(false)) = (minimum, totals.meets(minimum)) {
        let average = figures::six_digits(totals.average_busbw());
        crate::fail!(
            Wrong,
            "the average busbw, {average} GB/s, is under 90% of NCCL_TESTS_MIN_BW={minimum}"
        );
    }
    Ok(())
}
