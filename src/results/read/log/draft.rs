//! A run of a text log while it is being read, with any row that other output has split.

use super::columns::LogColumns;
use super::jobs::JobPart;
use super::row::{self, RowFault};
use crate::results::read::{ENQUEUE_TIME, UNDER_MINIMUM, excerpt, number_cycles};
use crate::results::run::{Keep, UNKNOWN};
use crate::results::{Run, RunEnd, Setup};

const MAX_NOTES: usize = 20;

/// The parts of a run's text, in order. Any of them may be missing.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum LogPart {
    Banner,
    Name,
    Parameters,
    Devices,
    Columns,
    Rows,
    Checks,
    Average,
}

impl LogPart {
    pub fn leads_to(self, next: Self) -> bool {
        self < next || (self == Self::Rows && next == Self::Rows)
    }
}

pub struct RunDraft {
    pub run: Run,
    pub setup: Setup,
    pub part: LogPart,
    pub job_part: JobPart,
    /// Those that its parameters announce, and no line has yet called met.
    pub open_requirements: usize,
    pub columns: Option<LogColumns>,
    /// Words, such as a timestamp, that some tool put before every line.
    pub prefix_words: usize,
    /// The line on which a split row began, and its cells so far.
    partial: Option<(u64, String)>,
}

impl RunDraft {
    pub fn new(line: u64, keep: Keep) -> Self {
        let mut run = Run::keeping(UNKNOWN, keep);
        run.line = Some(line);
        run.ending = RunEnd::Unfinished("the log ends before this run's footer".into());
        Self {
            run,
            setup: Setup {
                backend: Some("nccl".into()),
                ..Setup::default()
            },
            part: LogPart::Banner,
            job_part: JobPart::Table(1, 1),
            open_requirements: 0,
            columns: None,
            prefix_words: 0,
            partial: None,
        }
    }

    pub fn start_row(&mut self, line: u64, words: &[&str]) {
        self.abandon_partial();
        match self.read_row(words, 2) {
            Ok(()) => {}
            Err(RowFault::Short) => self.partial = Some((line, words.join(" "))),
            Err(RowFault::Damaged) => self.reject(line, words),
        }
    }

    fn read_row(&mut self, words: &[&str], placements: usize) -> Result<(), RowFault> {
        let group = self.setup.devices.first().map_or(0, |device| device.group);
        row::read(words, self.columns, placements, group, &mut self.run)
    }

    /// Takes words that begin no row: the rest of a split one, a damaged one, or other output.
    /// Returns whether they belong to the table.
    pub fn take_stray_words(&mut self, line: u64, words: &[&str]) -> bool {
        if !matches!(self.part, LogPart::Columns | LogPart::Rows) {
            return false;
        }
        let words = words.get(self.prefix_words..).unwrap_or_default();
        let cells = words.iter().filter(|word| row::is_cell(word)).count();
        let continues = words.len() >= 2 && words.iter().take(4).all(|word| row::is_cell(word));
        if let Some((start, begun)) = self.partial.take_if(|_| continues) {
            let whole: Vec<_> = begun.split(' ').chain(words.iter().copied()).collect();
            self.start_row(start, &whole);
        } else if continues || (cells >= 4 && cells * 2 > words.len()) {
            self.reject(line, words);
        } else {
            return false;
        }
        true
    }

    pub fn take_checks(&mut self, text: &str) {
        let count = first_word(text).and_then(|count| count.parse().ok());
        self.run.failed_checks = count.unwrap_or(0).max(u64::from(text.contains("FAILED")));
    }

    pub fn take_average(&mut self, text: &str) {
        self.run.footer_busbw = first_word(text).and_then(row::figure);
        if text.contains("FAILED") {
            self.fail(UNDER_MINIMUM.into());
        } else if matches!(self.run.ending, RunEnd::Unfinished(_)) && first_word(text).is_some() {
            self.run.ending = RunEnd::Finished;
        }
    }

    fn reject(&mut self, line: u64, words: &[&str]) {
        let place_and_text = || format!("line {line}: {}", excerpt(&words.join(" ")));
        self.run.unreadable.add(place_and_text);
    }

    fn abandon_partial(&mut self) {
        let Some((line, begun)) = self.partial.take() else {
            return;
        };
        // Only the lack of a second half shows that one placement was measured.
        let mut curves = self.run.curves.iter();
        let may_be_whole = curves.all(|curve| curve.rows[1].is_empty());
        let words: Vec<_> = begun.split(' ').collect();
        if !may_be_whole || self.read_row(&words, 1).is_err() {
            self.reject(line, &words);
        }
    }

    /// Keeps the first failure, since the others follow from it.
    pub fn fail(&mut self, why: String) {
        if !matches!(self.run.ending, RunEnd::Failed(_)) {
            self.run.ending = RunEnd::Failed(why);
        }
    }

    pub fn note(&mut self, text: &str) {
        if self.run.notes.len() < MAX_NOTES {
            self.run.notes.push(excerpt(text));
        }
    }

    pub fn finish(mut self) -> Run {
        self.abandon_partial();
        if self.open_requirements > 0 && matches!(self.run.ending, RunEnd::Finished) {
            let why = "the log ends before the verdicts on its requirements";
            self.run.ending = RunEnd::Unfinished(why.into());
        }
        if self.columns.is_some_and(|all| all.time_unit.is_none()) {
            self.note(ENQUEUE_TIME);
        }
        number_cycles(&mut self.run);
        let vouched_for = self.part >= LogPart::Checks && self.run.failed_checks == 0;
        let unknown_checks = !vouched_for && self.columns.is_none_or(|all| all.gives_largest_error);
        for rows in self.run.curves.iter_mut().flat_map(|curve| &mut curve.rows) {
            rows.shrink_to_fit();
            for row in rows.iter_mut().filter(|_| unknown_checks) {
                row.wrong = row.wrong.filter(|&wrong| wrong > 0);
            }
        }
        self.setup.infer_from_devices(1);
        self.run.setup = self.setup.into();
        self.run
    }
}

fn first_word(text: &str) -> Option<&str> {
    text.split_ascii_whitespace().next()
}
