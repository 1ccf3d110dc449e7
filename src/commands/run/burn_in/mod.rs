//! Watches a burn-in for corruption, drift and stalls.

mod drift;
mod pace;

use std::collections::VecDeque;

use itertools::Itertools;

use self::pace::{Pace, Timed};
use crate::base::{Change, Result, Trend, Verdict, comment, console};
use crate::harness::Measurement;
use crate::results::LARGE_BYTES;
use crate::session::output::{self, Ending, Header, LiveTable, Sink};

/// The closing tables give the medians of this many passes.
const KEPT_PASSES: usize = 31;
const STATUS_SECONDS: f64 = 30.0;

pub struct BurnIn {
    pace: Pace,
    checks: u64,
    failed_checks: u64,
    /// The lines of the latest passes.
    passes: VecDeque<Vec<Vec<Measurement>>>,
    table: LiveTable,
}

impl BurnIn {
    pub fn new(duration: std::time::Duration, table: LiveTable) -> Self {
        Self {
            pace: Pace::over(duration.as_secs_f64()),
            checks: 0,
            failed_checks: 0,
            passes: Default::default(),
            table,
        }
    }

    /// `faults` are those of the hardware.
    pub fn verdict(&self, faults: Vec<&str>) -> Verdict {
        let own = [
            (self.failed_checks > 0, "corruption"),
            (self.pace.drift().is_some_and(is_slower), "drift"),
            (!self.pace.stalls.is_empty(), "stalls"),
        ];
        let own = own.into_iter().filter(|(is_found, _)| *is_found);
        match own.map(|(_, fault)| fault).chain(faults).join(", ") {
            found if !found.is_empty() => Verdict::finding(format!("the burn-in found {found}")),
            _ if self.checks == 0 => Verdict::Inconclusive(
                "the burn-in could check no data\nfix: choose what can be checked, such as out of place or larger sizes".into(),
            ),
            _ if !self.pace.can_be_judged() => Verdict::Inconclusive(
                "the burn-in was too short to judge stalls and drift: it needs two passes, and 32 times its longest measurement\n\
                 fix: a longer --duration, or fewer collectives or sizes".into(),
            ),
            _ => Verdict::DONE,
        }
    }

    fn typical_pass(&self) -> Vec<Vec<Measurement>> {
        let median = |line: usize, placement: usize| {
            let repeats = self
                .passes
                .iter()
                .filter_map(|pass| pass.get(line)?.get(placement));
            let sorted = repeats.sorted_by(|a, b| a.overall.algbw.total_cmp(&b.overall.algbw));
            sorted.as_slice()[sorted.len() / 2].clone()
        };
        let lines = self.passes.front().into_iter().flatten().enumerate();
        lines
            .map(|(at, line)| {
                (0..line.len())
                    .map(|placement| median(at, placement))
                    .collect()
            })
            .collect()
    }

    fn status(&self) -> String {
        let Pace {
            seconds,
            pass,
            stalls,
            ..
        } = &self.pace;
        let drift = self.pace.drift().map_or("not yet known".into(), |change| {
            let side = if is_slower(change) {
                "beyond"
            } else {
                "within"
            };
            let (percent, limit) = (100.0 * change.fraction, 100.0 * change.limit);
            format!("{percent:+.1}% in time, {side} the limit of {limit:.0}%")
        });
        let longest = stalls.iter().map(|stall| stall.seconds).reduce(f64::max);
        let longest = longest.map_or(String::new(), |most| format!(", the longest {most:.1} s"));
        comment::lines(&format!(
            "after {seconds:.0} s, in pass {}: corruption: {} failed of {} checks; stalls: {}{longest}; drift: {drift}",
            pass + 1,
            self.failed_checks,
            self.checks,
            stalls.len()
        ))
    }
}

fn is_slower(change: Change) -> bool {
    change.trend() == Trend::Slower
}

/// The last line, from the verdict on the whole run.
pub fn last_word(own: &Verdict, whole: &Verdict) -> String {
    let first_line = |text: &str| text.lines().next().unwrap_or_default().to_owned();
    comment::lines(&match (own, whole) {
        (_, Verdict::Pass(_)) => "burn-in passed".into(),
        (_, Verdict::Inconclusive(_)) => "burn-in inconclusive".into(),
        (Verdict::Fail(failure), _) | (_, Verdict::Fail(failure)) => {
            format!(
                "burn-in failed: {}",
                first_line(failure.message.trim_start_matches("the burn-in found "))
            )
        }
    })
}

impl Sink for BurnIn {
    fn begin(&mut self, header: &Header) -> Result<()> {
        let seconds = header.options.duration.unwrap_or_default().as_secs_f64();
        let opening = format!("{}\nburn-in of {seconds} s", output::identity(header));
        console::stream(comment::lines(&opening) + &output::devices(header) + "#\n")
    }

    fn measured(&mut self, header: &Header, measurement: &Measurement) -> Result<()> {
        let (row, before) = (&measurement.overall, self.pace.seconds);
        let stall = self.pace.add(Timed {
            pass: row.cycle,
            is_large: row.size >= LARGE_BYTES,
            time_us: row.time_us.unwrap_or(0.0).max(1e-6),
            seconds: measurement.elapsed.as_secs_f64(),
        });
        if let Some(pace::Stall { seconds, at }) = stall {
            let (collective, size) = (measurement.series.collective.name, row.size);
            comment::tell(&format!(
                "stall: {collective} at {size} bytes took {seconds:.1} s, {at:.0} s into the burn-in"
            ));
        }
        if row.has_checked_data() {
            self.checks += header.options.cases.check as u64;
        }
        if measurement.failed_checks > 0 {
            self.failed_checks += 1;
            comment::tell(&output::damage(measurement));
        }
        match (before / STATUS_SECONDS).floor() < (self.pace.seconds / STATUS_SECONDS).floor() {
            true => console::stream(self.status()),
            false => Ok(()),
        }
    }

    fn line(&mut self, _: &Header, line: &[Measurement]) -> Result<()> {
        let is_same =
            |pass: &&mut Vec<Vec<Measurement>>| pass[0][0].overall.cycle == line[0].overall.cycle;
        match self.passes.back_mut().filter(is_same) {
            Some(pass) => pass.push(line.to_vec()),
            None => self.passes.push_back(vec![line.to_vec()]),
        }
        self.passes
            .drain(..self.passes.len().saturating_sub(KEPT_PASSES));
        Ok(())
    }

    /// Only a pass gets tables, since a careless parser would believe their footers.
    fn end(&mut self, header: Option<&Header>, ending: &Ending) -> Result<()> {
        let Some(header) = header else { return Ok(()) };
        console::stream(self.status())?;
        match ending.verdict(header).failure() {
            None => self.table.replay(header, &self.typical_pass(), ending),
            Some(_) => Ok(()),
        }
    }
}
