//! How often to repeat a measurement, and what its samples say. Sees only numbers.

/// As many operations as nccl-tests times by default, so that the figures are comparable.
const LARGEST_BATCH: usize = 20;

/// A batch this long hides the cost of starting and waiting to about 1%.
const BATCH_SECONDS: f64 = 2e-3;

const FEWEST_SAMPLES: usize = 3;
const MOST_SAMPLES: usize = 31;

/// Sampling stops once the median is this precise, or has had this long.
const PRECISION: f64 = 0.01;
const BUDGET_SECONDS: f64 = 3e-3;

/// Student's t for a 95% interval, for 2 to 5 samples.
const STUDENT_T: [f64; 4] = [12.706, 4.303, 3.182, 2.776];

/// The standard error of a median over that of a mean.
const MEDIAN_ERROR: f64 = 1.253;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Spread {
    /// A 95% interval for the median, in seconds.
    pub low: f64,
    pub high: f64,
    /// The interquartile range as a percentage of the median.
    pub percent: f64,
}

/// Iterations for each sample, when one takes `seconds`.
pub fn batch_for(seconds: f64) -> usize {
    ((BATCH_SECONDS / seconds).ceil() as usize).clamp(1, LARGEST_BATCH)
}

pub fn is_enough(samples: &[f64], spent_seconds: f64) -> bool {
    let is_precise = |(median, spread): (f64, Option<Spread>)| {
        spread.is_some_and(|spread| spread.high - spread.low <= 2.0 * PRECISION * median)
    };
    samples.len() >= FEWEST_SAMPLES
        && (samples.len() >= MOST_SAMPLES
            || spent_seconds >= BUDGET_SECONDS
            || is_precise(summarise(samples)))
}

/// The median of at least one sample, and the spread of two or more.
pub fn summarise(samples: &[f64]) -> (f64, Option<Spread>) {
    let mut sorted = samples.to_vec();
    sorted.sort_by(f64::total_cmp);
    let count = sorted.len();
    let quantile = |fraction: f64| {
        let at = fraction * (count - 1) as f64;
        let (below, above) = (sorted[at.floor() as usize], sorted[at.ceil() as usize]);
        below + (above - below) * at.fract()
    };
    let median = quantile(0.5);
    let (low, high) = match count {
        1 => return (median, None),
        // Too few for any two samples to bracket the median with 95% certainty.
        2..=5 => {
            let mean = sorted.iter().sum::<f64>() / count as f64;
            let variance = sorted
                .iter()
                .map(|sample| (sample - mean).powi(2))
                .sum::<f64>()
                / (count - 1) as f64;
            let margin = STUDENT_T[count - 2] * MEDIAN_ERROR * (variance / count as f64).sqrt();
            ((median - margin).max(0.0), median + margin)
        }
        _ => {
            let outside = samples_outside_interval(count);
            (sorted[outside], sorted[count - 1 - outside])
        }
    };
    let percent = 100.0 * (quantile(0.75) - quantile(0.25)) / median;
    (median, Some(Spread { low, high, percent }))
}

/// The most samples that can be dropped from each end while the rest bracket the median with 95%
/// certainty, whatever their distribution.
fn samples_outside_interval(count: usize) -> usize {
    let mut term = 0.5f64.powi(count as i32);
    let (mut tail, mut outside) = (term, 0);
    loop {
        term *= (count - outside) as f64 / (outside + 1) as f64;
        tail += term;
        if tail > 0.025 {
            return outside;
        }
        outside += 1;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn intervals_use_the_textbook_order_statistics() {
        assert_eq!(
            [6, 9, 12, 20, 31].map(samples_outside_interval),
            [0, 1, 2, 5, 9]
        );
        let (median, spread) = summarise(&[9.0, 1.0, 8.0, 2.0, 7.0, 3.0, 6.0, 4.0, 5.0]);
        assert_eq!(
            (median, spread),
            (
                5.0,
                Some(Spread {
                    low: 2.0,
                    high: 8.0,
                    percent: 80.0
                })
            )
        );
    }

    #[test]
    fn small_sizes_get_many_repeats_and_large_ones_few() {
        assert_eq!([1e-5, 5e-4, 0.1].map(batch_for), [20, 4, 1]);
        let noisy = [1.0, 1.2, 0.9, 1.1];
        assert!(!is_enough(&noisy[..2], 60.0));
        assert!(!is_enough(&noisy, 1e-3));
        assert!(is_enough(&noisy, 1.0));
        assert!(is_enough(&[1.0, 1.001, 0.999], 1e-3));
    }
}
