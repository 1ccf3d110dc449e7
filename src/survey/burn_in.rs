//! Watches a burn-in for corruption, drift and stalls, in constant memory.

use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use super::health::{self, Reading};
use super::trend::Trend;
use crate::failure::{Failure, Kind, Result};
use crate::harness::Record;
use crate::report::{self, Ending, Setup, Sink, comment};

/// From here up, times are steady enough to show a drift.
const STEADY_BYTES: usize = 2 << 20;

/// A measurement stalled if it took this many times its own best, and this much longer.
const STALL_FACTOR: u32 = 5;
const STALL_MARGIN: Duration = Duration::from_secs(1);

const STATUS_INTERVAL: Duration = Duration::from_secs(30);

#[derive(Clone, Default)]
pub struct BurnIn(Arc<Mutex<Watch>>);

#[derive(Default)]
struct Watch {
    /// When the sweep began, the last measurement ended, and the last status was printed.
    clock: Option<[Instant; 3]>,
    pass: u64,
    /// The shortest time that each measurement of a pass has taken, checks included.
    quickest: Vec<Duration>,
    /// The place in `quickest` of the next measurement.
    position: usize,
    /// The sum and count of the logarithms of this pass's steady times.
    steady: (f64, usize),
    trend: Trend,
    checked: u64,
    failed_checks: u64,
    stalls: u64,
    longest_stall: Duration,
}

impl BurnIn {
    fn watch(&self) -> MutexGuard<'_, Watch> {
        crate::system::lock(&self.0)
    }

    /// The GPUs' health and the verdict as text, and what was found.
    pub fn conclude(&self, readings: &[Reading]) -> (String, Option<Failure>) {
        let mut watch = self.watch();
        watch.end_pass();
        let faults = [
            (watch.failed_checks > 0, "corruption"),
            (
                watch
                    .trend
                    .drift()
                    .is_some_and(|drift| drift.is_significant),
                "drift",
            ),
            (watch.stalls > 0, "stalls"),
            (
                readings.iter().any(Reading::was_overheated),
                "thermal or hardware throttling",
            ),
            (
                readings.iter().any(Reading::lost_data),
                "uncorrected ECC errors",
            ),
        ];
        let found = Vec::from_iter(
            faults
                .iter()
                .filter(|(found, _)| *found)
                .map(|(_, fault)| *fault),
        )
        .join(", ");
        let verdict = if found.is_empty() {
            "passed".to_owned()
        } else {
            format!("failed: {found}")
        };
        let words = comment::lines(&format!("{}\nburn-in {verdict}", health::summary(readings)));
        let finding = (!found.is_empty())
            .then(|| Kind::Finding.because(format!("the burn-in found {found}")));
        (words, finding)
    }
}

impl Watch {
    fn end_pass(&mut self) {
        let (sum, count) = std::mem::take(&mut self.steady);
        // The first pass is still warming up, and one that was cut short has other rows.
        if self.pass > 0 && self.position == self.quickest.len() && count > 0 {
            self.trend.add(sum / count as f64);
        }
        self.position = 0;
    }

    /// Whether the measurement that just took `taken` stalled.
    fn has_stalled(&mut self, taken: Duration) -> bool {
        if self.position == self.quickest.len() {
            self.quickest.push(taken);
        }
        let quickest = &mut self.quickest[self.position];
        self.position += 1;
        *quickest = taken.min(*quickest);
        taken > *quickest * STALL_FACTOR + STALL_MARGIN
    }

    fn status(&self) -> String {
        let seconds = self
            .clock
            .map_or(0, |[start, ..]| start.elapsed().as_secs());
        let drift = match self.trend.drift() {
            Some(drift) => format!(
                "{:+.1}% in time, {} the tolerance and the noise",
                drift.percent,
                if drift.is_significant {
                    "beyond"
                } else {
                    "within"
                }
            ),
            None => "unknown, too few passes".to_owned(),
        };
        let longest = match self.stalls {
            0 => String::new(),
            _ => format!(", the longest {:.1} s", self.longest_stall.as_secs_f64()),
        };
        comment::lines(&format!(
            "after {seconds} s, in pass {}: corruption: {} failed of {} checks; stalls: {}{longest}; drift: {drift}",
            self.pass + 1,
            self.failed_checks,
            self.checked,
            self.stalls
        ))
    }
}

impl Sink for BurnIn {
    fn begin(&mut self, setup: &Setup) -> Result<()> {
        let seconds = setup.options.duration.unwrap_or_default().as_secs_f64();
        let opening = format!("{}\nburn-in of {seconds} s", report::identity(setup));
        report::print(&(comment::lines(&opening) + &report::devices(setup) + "#\n"))
    }

    fn connected(&mut self, _: &Setup) -> Result<()> {
        self.watch().clock = Some([Instant::now(); 3]);
        Ok(())
    }

    fn record(&mut self, setup: &Setup, record: &Record) -> Result<()> {
        let watch = &mut *self.watch();
        let [start, previous, mut printed] = watch.clock.unwrap_or([Instant::now(); 3]);
        if record.cycle != watch.pass {
            watch.end_pass();
            watch.pass = record.cycle;
        }
        let (taken, size) = (previous.elapsed(), record.overall.extent.size());
        if watch.has_stalled(taken) {
            watch.stalls += 1;
            watch.longest_stall = watch.longest_stall.max(taken);
            let (collective, at) = (record.series.collective.name, start.elapsed().as_secs());
            comment::tell(&format!(
                "stall: {collective} at {size} bytes took {:.1} s, {at} s into the burn-in",
                taken.as_secs_f64()
            ));
        }
        if size >= STEADY_BYTES.min(setup.options.maxbytes / 2) {
            watch.steady = (
                watch.steady.0 + record.overall.seconds.max(1e-12).ln(),
                watch.steady.1 + 1,
            );
        }
        watch.checked += record
            .overall
            .wrong
            .map_or(0, |_| setup.options.check as u64);
        if record.failed_checks > 0 {
            watch.failed_checks += 1;
            comment::tell(&report::damage(record));
        }
        if printed.elapsed() >= STATUS_INTERVAL {
            report::print(&watch.status())?;
            printed = Instant::now();
        }
        watch.clock = Some([start, Instant::now(), printed]);
        Ok(())
    }

    fn end(&mut self, setup: Option<&Setup>, _: &Ending) -> Result<()> {
        setup.map_or(Ok(()), |_| report::print(&self.watch().status()))
    }
}
