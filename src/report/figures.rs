//! The numbers of a report, and how they are printed.

use serde::Serialize;

use crate::harness::Record;

/// What a footer sums up.
#[derive(Clone, Copy, Debug, Default)]
pub struct Totals {
    pub failed_checks: u64,
    busbw_sum: f64,
    busbw_count: u64,
}

impl Totals {
    pub fn add_busbw(&mut self, row: &[Record]) {
        self.busbw_sum += row.iter().map(|record| record.overall.busbw).sum::<f64>();
        self.busbw_count += row.len() as u64;
    }

    pub fn average_busbw(self) -> f64 {
        self.busbw_sum / self.busbw_count.max(1) as f64
    }

    pub fn meets(self, minimum: Option<f64>) -> Option<bool> {
        minimum.map(|minimum| self.average_busbw() >= 0.9 * minimum)
    }
}

/// Two decimals, else one, else none, whichever fits `width`; never an exponent, which several
/// parsers drop.
pub fn fitted(value: f64, width: usize) -> String {
    let with = |decimals: usize| format!("{value:width$.decimals$}");
    [2, 1]
        .into_iter()
        .map(with)
        .find(|text| text.len() <= width)
        .unwrap_or_else(|| with(0))
}

/// As C's `%g`, but without an exponent.
pub fn six_digits(value: f64) -> String {
    format!("{value:.5e}")
        .parse::<f64>()
        .unwrap_or(value)
        .to_string()
}

/// Three digits, in powers of 1024.
pub fn memory_amount(bytes: i64) -> String {
    let units = [(30, "GB"), (20, "MB"), (10, "KB")];
    let (shift, unit) = units
        .into_iter()
        .find(|(shift, _)| bytes.unsigned_abs() >> shift > 0)
        .unwrap_or((0, "B"));
    let amount = bytes as f64 / (1u64 << shift) as f64;
    let decimals = usize::from(amount.abs() < 10.0) + usize::from(amount.abs() < 100.0);
    format!("{amount:.decimals$} {unit}")
}

pub fn local_time() -> String {
    chrono::Local::now().format(TIME_FORMAT).to_string()
}

pub const TIME_FORMAT: &str = "%Y-%m-%d %H:%M:%S";

/// What `-I` reports, under the names that the JSON gives it.
#[derive(Debug, PartialEq, Serialize)]
pub struct IterationStatistics {
    pub skipped_iterations: usize,
    pub min_us: f64,
    pub max_us: f64,
    pub avg_us: f64,
    pub p50_us: f64,
    pub p95_us: f64,
    pub p99_us: f64,
    pub stdev_us: f64,
    pub cv_pct: f64,
    pub times_us: Vec<f64>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub per_process_max_times_us: Vec<Vec<f64>>,
}

impl IterationStatistics {
    pub fn of(record: &Record, skipped: usize) -> Option<Self> {
        let processes = record.per_iteration.as_ref()?;
        let several = processes.0.values().filter(|_| processes.0.len() > 1);
        Some(Self {
            per_process_max_times_us: several.map(|times| microseconds(times)).collect(),
            ..Self::summarise(microseconds(&processes.longest()), skipped)
        })
    }

    fn summarise(times_us: Vec<f64>, skipped: usize) -> Self {
        let mut sorted = times_us[skipped..].to_vec();
        sorted.sort_by(f64::total_cmp);
        let count = sorted.len();
        let nearest_rank = |percent: usize| sorted[(count * percent).div_ceil(100) - 1];
        let mean = sorted.iter().sum::<f64>() / count as f64;
        let deviation =
            (sorted.iter().map(|time| (time - mean).powi(2)).sum::<f64>() / count as f64).sqrt();
        Self {
            skipped_iterations: skipped,
            min_us: sorted[0],
            max_us: sorted[count - 1],
            avg_us: mean,
            p50_us: sorted[count / 2],
            p95_us: nearest_rank(95),
            p99_us: nearest_rank(99),
            stdev_us: deviation,
            cv_pct: if mean > 0.0 {
                100.0 * deviation / mean
            } else {
                0.0
            },
            times_us,
            per_process_max_times_us: Vec::new(),
        }
    }
}

fn microseconds(seconds: &[f64]) -> Vec<f64> {
    seconds.iter().map(|seconds| seconds * 1e6).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn figures_lose_decimals_before_they_lose_their_column() {
        let texts =
            [0.0, 999.994, 999.996, 9999.96, 117_323.4, 12_345_678.0].map(|value| fitted(value, 6));
        assert_eq!(
            texts,
            ["  0.00", "999.99", "1000.0", " 10000", "117323", "12345678"]
        );
        let averages = [0.0, 78.532_51, 0.079_242, 0.000_012_345_678, 250.0].map(six_digits);
        assert_eq!(
            averages,
            ["0", "78.5325", "0.079242", "0.0000123457", "250"]
        );
        assert_eq!(
            [0, 12 << 20, 976 << 20, 1_803_886_264].map(memory_amount),
            ["0.00 B", "12.0 MB", "976 MB", "1.68 GB"]
        );
    }

    #[test]
    fn iteration_statistics_skip_only_in_the_summary() {
        let times: Vec<f64> = [900]
            .into_iter()
            .chain((1..=100).rev())
            .map(f64::from)
            .collect();
        let got = IterationStatistics::summarise(times, 1);
        let summary = [
            got.min_us, got.max_us, got.avg_us, got.p50_us, got.p95_us, got.p99_us,
        ];
        assert_eq!(
            (summary, got.times_us.len()),
            ([1.0, 100.0, 50.5, 51.0, 95.0, 99.0], 101)
        );
        assert!((got.stdev_us - 28.866).abs() < 1e-3);
    }
}
