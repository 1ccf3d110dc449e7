//! Turns the records of a live run into the table, CSV and JSON.

pub mod comment;
mod csv;
mod figures;
mod json;
mod layout;
mod notes;
mod progress;
mod table;

use std::sync::{Mutex, OnceLock};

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
use crate::system::lock;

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
pub struct Reporter {
    setup: OnceLock<Setup>,
    progress: Mutex<(Vec<Record>, Totals)>,
    files: Sinks,
    /// Apart from the files, so that a blocked stdout cannot keep them from being completed.
    displays: Sinks,
}

type Sinks = Mutex<Vec<Box<dyn Sink>>>;

impl Reporter {
    pub fn add(&self, files: impl IntoIterator<Item = Box<dyn Sink>>) {
        lock(&self.files).extend(files);
    }

    pub fn show_on(&self, displays: impl IntoIterator<Item = Box<dyn Sink>>) {
        lock(&self.displays).extend(displays);
    }

    pub fn begin(&self, setup: Setup) -> Result<()> {
        self.setup.get_or_init(|| setup);
        self.tell(|sink, setup| sink.begin(setup))
    }

    pub fn connected(&self) -> Result<()> {
        self.tell(|sink, setup| sink.connected(setup))
    }

    pub fn record(&self, record: Record) -> Result<()> {
        let Some(setup) = self.setup.get() else {
            return Ok(());
        };
        lock(&self.progress).1.failed_checks += record.failed_checks;
        self.tell(|sink, setup| sink.record(setup, &record))?;
        let row = {
            let (row, totals) = &mut *lock(&self.progress);
            row.push(record);
            if row.len() < setup.options.placement.len() {
                return Ok(());
            }
            totals.add_busbw(row);
            std::mem::take(row)
        };
        self.tell(|sink, setup| sink.row(setup, &row))
    }

    /// Ends every sink, and gives the verdict on what was measured.
    pub fn end(&self, failure: Option<&Failure>, memory_use: Option<MemoryUse>) -> Result<()> {
        let (setup, totals) = (self.setup.get(), lock(&self.progress).1);
        let ending = Ending {
            totals,
            failure,
            memory_use,
        };
        // One sink's trouble must not leave the others unfinished.
        let mut outcomes = Vec::new();
        for sinks in [&self.files, &self.displays] {
            outcomes.extend(
                lock(sinks)
                    .drain(..)
                    .map(|mut sink| sink.end(setup, &ending)),
            );
        }
        if let Some(setup) = setup {
            verdict(setup, totals)?;
        }
        outcomes.into_iter().collect()
    }

    fn tell(&self, event: impl Fn(&mut dyn Sink, &Setup) -> Result<()>) -> Result<()> {
        let Some(setup) = self.setup.get() else {
            return Ok(());
        };
        [&self.files, &self.displays]
            .into_iter()
            .try_for_each(|sinks| {
                let mut sinks = lock(sinks);
                sinks
                    .iter_mut()
                    .try_for_each(|sink| event(sink.as_mut(), setup))
            })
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
