//! How long each timed loop is, and how many there are. Sees only numbers.
//!
//! A loop of `n` operations takes `n * t + c`, where `c` is the cost of starting, waiting and
//! filling the pipeline. It grows with the ranks, so a loop may be shorter than nccl-tests' only
//! where two loops of different lengths have shown that `c` is small. Loops double until then.

use itertools::Itertools;

use crate::base::{Estimate, median};

/// As many operations as nccl-tests times by default.
const FULL_BATCH: usize = 20;
/// From here a loop costs too nearly as much as a full one to be worth cutting.
const NEARLY_FULL: usize = 14;
/// How much `c` may add to a shorter loop's time for each operation, beyond a full one's. NCCL's
/// own loops differ by about as much, so under a tighter limit its noise would pass for `c`.
const BIAS: f64 = 0.01;
/// A short loop must last this long to stand alone, which hides the host's tens of microseconds in
/// starting it.
const STANDING_SECONDS: f64 = 4e-3;
/// The loop that is to confirm it, and a full one, need less.
const LOOP_SECONDS: f64 = 2e-3;
/// A loop had no stall if it is no more than this much slower than the one before.
const MOST_LOSS: f64 = 0.015;
/// It may be this much quicker, which `c` could explain. More could hide a stall.
const MOST_GAIN: f64 = 0.03;
/// A full loop of this length outweighs a stall, however slow the shorter one was.
const LONG_SECONDS: f64 = 30e-3;
/// Single operations differ by a percent, so one that nearly confirms a loop is taken again, this often.
const MOST_RETAKES: usize = 2;
const FEWEST_SAMPLES: usize = 3;
const MOST_SAMPLES: usize = 31;
/// Sampling stops once the median is this precise, or has had this long.
const PRECISION: f64 = 0.01;
const BUDGET_SECONDS: f64 = 2e-3;
/// Small sizes shift by this much from run to run with the host's speed, which no number of samples
/// would average out. So it is enough that most samples are as near to their median.
const SMALL_SCATTER: f64 = 0.03;

/// A busy host disturbs all the loops of some milliseconds. Where they differ by this much, a size
/// that is judged by itself is sampled long enough to outlast that.
const DISTURBED: f64 = 0.1;
const DISTURBED_BUDGET_SECONDS: f64 = 25e-3;

/// A loop's iterations, and the seconds that each took.
type Batch = (usize, f64);

fn lasted(&(iterations, seconds): &Batch) -> f64 {
    iterations as f64 * seconds
}

fn full_if_nearly(iterations: usize) -> usize {
    match iterations {
        NEARLY_FULL.. => FULL_BATCH,
        fewer => fewer,
    }
}

/// The samples are the longest loops.
pub struct Sampler {
    is_large: bool,
    /// The latest single operation, and then each loop.
    batches: Vec<Batch>,
    retakes: usize,
}

impl Sampler {
    pub fn new(is_large: bool, alone_seconds: f64) -> Self {
        Self {
            is_large,
            batches: vec![(1, alone_seconds)],
            retakes: 0,
        }
    }

    /// The iterations of the first loop. Ranks may drift apart by an operation for each neighbour,
    /// which fewer operations than ranks could not show. Along a chain even that many are not
    /// known to stand for a full loop.
    pub fn first(&self, ranks: usize, is_chain: bool) -> usize {
        if is_chain && ranks > 2 {
            return FULL_BATCH;
        }
        let alone = self.batches[0].1;
        // Where the untimed operation could confirm a loop, that may as well be long enough to stand.
        let seconds = if alone >= LOOP_SECONDS / 2.0 {
            STANDING_SECONDS
        } else {
            LOOP_SECONDS
        };
        let by_time = (seconds / alone).ceil() as usize;
        full_if_nearly(by_time.max(ranks).max(2))
    }

    /// Takes a loop's result, and gives the iterations of the next one, if one is needed.
    pub fn next(&mut self, iterations: usize, seconds: f64) -> Option<usize> {
        match iterations {
            1 => (self.batches[0], self.retakes) = ((1, seconds), self.retakes + 1),
            _ => self.batches.push((iterations, seconds)),
        }
        let &[before, latest] = self.batches.last_chunk()?;
        let is_disturbed = self.is_disturbed();
        if (confirms(latest, before) && !is_disturbed) || self.is_enough(is_disturbed) {
            return None;
        }
        let is_near = (before.1 / latest.1 - 1.0).abs() <= MOST_GAIN;
        let could_stand = before.0 == 1 && is_near && lasted(&latest) >= STANDING_SECONDS;
        if could_stand && self.retakes < MOST_RETAKES {
            return Some(1);
        }
        let standing = (STANDING_SECONDS / latest.1).ceil() as usize;
        Some(full_if_nearly(standing.max(2 * latest.0)))
    }

    fn full_batches(&self) -> impl Iterator<Item = &Batch> {
        self.batches.iter().filter(|batch| batch.0 == FULL_BATCH)
    }

    fn is_disturbed(&self) -> bool {
        let times = self.full_batches().map(|batch| batch.1);
        let range = times.minmax().into_option();
        self.is_large && range.is_some_and(|(low, high)| high / low > 1.0 + DISTURBED)
    }

    fn is_enough(&self, is_disturbed: bool) -> bool {
        let mut times: Vec<_> = self.full_batches().map(|batch| batch.1).collect();
        let budget = match is_disturbed {
            true => DISTURBED_BUDGET_SECONDS,
            false => BUDGET_SECONDS,
        };
        match times.len() {
            ..FEWEST_SAMPLES => false,
            MOST_SAMPLES.. => true,
            _ if self.full_batches().map(lasted).sum::<f64>() >= budget => true,
            _ if self.is_large => is_precise(&mut times),
            _ => mostly_agree(&times),
        }
    }
}

fn is_precise(times: &mut [f64]) -> bool {
    Estimate::of(times).is_some_and(|Estimate { median, interval }| {
        interval.is_some_and(|(low, high)| high - low <= 2.0 * PRECISION * median)
    })
}

fn mostly_agree(times: &[f64]) -> bool {
    let middle = median(times.iter().copied()).unwrap_or_default();
    let is_near = |time: &&f64| (*time - middle).abs() <= SMALL_SCATTER * middle;
    2 * times.iter().filter(is_near).count() > times.len()
}

/// Whether the loop `before` shows that `latest` had no stall, and stands for a full one.
fn confirms(latest: Batch, before: Batch) -> bool {
    let (gain, seconds) = (before.1 / latest.1 - 1.0, lasted(&latest));
    let is_close = (-MOST_LOSS..=MOST_GAIN).contains(&gain);
    match (before.0, latest.0) {
        (FULL_BATCH, _) => gain.abs() <= MOST_LOSS && 2.0 * seconds >= BUDGET_SECONDS,
        (_, FULL_BATCH) if seconds >= LONG_SECONDS => gain >= -MOST_LOSS,
        (_, FULL_BATCH) => is_close && seconds >= LOOP_SECONDS,
        (shorter, longer) => {
            let [shorter, longer, full] = [shorter, longer, FULL_BATCH].map(|n| 1.0 / n as f64);
            let left_to_gain = gain * (longer - full) / (shorter - longer);
            is_close && left_to_gain <= BIAS && seconds >= STANDING_SECONDS
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The reported time over a full loop's, and the operations spent, where a loop has this overhead.
    fn sample(each: f64, overhead: f64, mut noise: impl FnMut() -> f64) -> (f64, usize) {
        let mut sampler = Sampler::new(each > 2e-5, each + overhead);
        let (mut batch, mut longest, mut spent) = (Some(sampler.first(2, false)), 0, 0);
        while let Some(iterations) = batch {
            batch = sampler.next(iterations, (each + overhead / iterations as f64) * noise());
            (longest, spent) = (longest.max(iterations), spent + iterations);
        }
        let samples = sampler.batches.iter().filter(|batch| batch.0 == longest);
        let time = median(samples.map(|batch| batch.1)).unwrap();
        (time / (each + overhead / FULL_BATCH as f64), spent)
    }

    #[test]
    fn the_time_is_that_of_a_full_batch_whatever_a_loop_costs() {
        let mut random = fastrand::Rng::with_seed(1);
        for each in [1e-5, 9e-5, 2e-4, 1e-3, 5e-3, 0.1] {
            for overhead in [0.0, 0.01, 0.05, 0.3, 3.0].map(|share| share * each) {
                let (ratio, _) = sample(each, overhead, || 1.0 + 0.002 * random.f64());
                assert!(
                    (0.99..1.003 + BIAS).contains(&ratio),
                    "{each} {overhead}: {ratio}"
                );
            }
        }
    }

    #[test]
    fn small_sizes_get_many_repeats_and_large_ones_few() {
        assert_eq!(sample(1e-5, 0.0, || 1.0).1, 3 * FULL_BATCH);
        let mut scattered = [1.0, 1.1, 1.2].into_iter().cycle();
        let (_, spent) = sample(1e-5, 0.0, || scattered.next().unwrap());
        assert!(spent as f64 * 1.2e-5 >= BUDGET_SECONDS, "{spent}");
        assert_eq!(sample(0.1, 2e-5, || 1.0).1, 2);
        assert_eq!(sample(0.1, 0.1, || 1.0).1, 2 + 4 + 8 + 20);
    }

    #[test]
    fn a_single_operation_that_is_a_little_off_is_taken_again() {
        for off in [0.98, 1.02] {
            let mut sampler = Sampler::new(true, 0.1 * off);
            assert_eq!(
                [sampler.next(2, 0.1), sampler.next(1, 0.1)],
                [Some(1), None]
            );
        }
        // What shows every time is the loop's own cost.
        assert_eq!(sample(0.1, 0.004, || 1.0).1, 2 + 1 + 1 + 4);
    }

    #[test]
    fn a_loop_has_an_operation_for_each_rank() {
        let first = |ranks| Sampler::new(true, 0.1).first(ranks, false);
        assert_eq!([1, 2, 8, 16, 4096].map(first), [2, 2, 8, 20, 20]);
    }

    #[test]
    fn a_chain_of_several_links_gets_a_full_loop() {
        let first = |ranks| Sampler::new(true, 0.1).first(ranks, true);
        assert_eq!([2, 3, 8].map(first), [2, 20, 20]);
        let chains = crate::collectives::ALL.iter().filter(|it| it.is_chain());
        let chains = Vec::from_iter(chains.map(|it| it.name));
        assert_eq!(chains, ["broadcast", "reduce"]);
    }

    #[test]
    fn a_stall_in_any_one_loop_is_not_reported() {
        let times = [1e-5, 6e-5, 1.2e-4, 2e-4, 5e-4, 1e-3, 5e-3];
        for (each, stalled, overhead) in itertools::iproduct!(times, 0..4, [0.0, 2e-5]) {
            let mut factors = (0..).map(|turn| if turn == stalled { 1.3 } else { 1.0 });
            let (ratio, _) = sample(each, overhead, || factors.next().unwrap());
            assert!((0.99..1.01).contains(&ratio), "{each} {stalled}: {ratio}");
        }
    }

    #[test]
    fn a_large_size_outlasts_a_busy_moment_of_the_host() {
        let mut factors = [1.9, 1.7, 2.0, 1.3].into_iter();
        assert_eq!(sample(4e-5, 0.0, || factors.next().unwrap_or(1.0)).0, 1.0);
    }
}
