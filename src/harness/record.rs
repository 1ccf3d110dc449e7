//! What one measurement found.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Spread;
use crate::backend::Choice;
use crate::collectives::{Extent, Placement};
use crate::options::Average;
use crate::plan::Series;

/// One size of a series, in one placement.
#[derive(Clone, Debug)]
pub struct Record {
    pub series: Series,
    pub cycle: u64,
    pub placement: Placement,
    /// Times and faults span all groups; sizes and rank counts are those of process 0's group.
    pub overall: Figures,
    pub groups: BTreeMap<usize, Figures>,
    /// Rank 0's time to enqueue one operation.
    pub enqueue_seconds: f64,
    /// Timed iterations, over all samples.
    pub iterations: usize,
    pub per_iteration: Option<PerIteration>,
    pub choice: Option<Choice>,
    /// Threads on which a check failed.
    pub failed_checks: u64,
    /// A line for each of the first few faults.
    pub damage: Vec<String>,
}

#[derive(Clone, Copy, Debug)]
pub struct Figures {
    pub extent: Extent,
    pub seconds: f64,
    /// In 10^9 bytes a second.
    pub algbw: f64,
    pub busbw: f64,
    /// `None` when unchecked.
    pub wrong: Option<u64>,
    /// Only when sampled adaptively.
    pub spread: Option<Spread>,
}

impl Figures {
    pub fn new(
        series: &Series,
        extent: Extent,
        ranks: usize,
        samples: &[f64],
        wrong: Option<u64>,
    ) -> Self {
        let (seconds, spread) = super::sampling::summarise(samples);
        // A loop too quick for the clock must not divide by zero.
        let algbw = (series.collective.counted_bytes)(extent.size(), ranks) as f64
            / 1e9
            / seconds.max(1e-12);
        let busbw = algbw * (series.collective.bus_factor)(ranks as f64);
        Self {
            extent,
            seconds,
            algbw,
            busbw,
            wrong,
            spread,
        }
    }
}

/// For each process, the longest that any of its ranks took in each iteration, in seconds.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct PerIteration(pub BTreeMap<usize, Vec<f64>>);

impl PerIteration {
    pub fn merge(mut self, other: Self) -> Self {
        for (process, times) in other.0 {
            keep_longest(self.0.entry(process).or_default(), &times);
        }
        self
    }

    /// The longest over all processes.
    pub fn longest(&self) -> Vec<f64> {
        let mut longest = Vec::new();
        self.0
            .values()
            .for_each(|times| keep_longest(&mut longest, times));
        longest
    }
}

fn keep_longest(longest: &mut Vec<f64>, times: &[f64]) {
    longest.resize(times.len(), 0.0);
    longest
        .iter_mut()
        .zip(times)
        .for_each(|(longest, time)| *longest = longest.max(*time));
}

/// Several threads' times for the same loop.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Times {
    first: f64,
    sum: f64,
    minimum: f64,
    maximum: f64,
    threads: usize,
}

impl Times {
    pub fn of(seconds: f64) -> Self {
        Self {
            first: seconds,
            sum: seconds,
            minimum: seconds,
            maximum: seconds,
            threads: 1,
        }
    }

    pub fn merge(self, later: Self) -> Self {
        Self {
            first: self.first,
            sum: self.sum + later.sum,
            minimum: self.minimum.min(later.minimum),
            maximum: self.maximum.max(later.maximum),
            threads: self.threads + later.threads,
        }
    }

    pub fn combined(self, average: Average) -> f64 {
        match average {
            Average::First => self.first,
            Average::Mean => self.sum / self.threads as f64,
            Average::Minimum => self.minimum,
            Average::Maximum => self.maximum,
        }
    }
}

/// A value over the whole job, and over each group.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Grouped<T> {
    pub overall: T,
    pub groups: BTreeMap<usize, T>,
}

impl<T: Copy> Grouped<T> {
    pub fn of(group: usize, value: T) -> Self {
        Self {
            overall: value,
            groups: [(group, value)].into(),
        }
    }

    pub fn merge(mut self, later: Self, merge: fn(T, T) -> T) -> Self {
        self.overall = merge(self.overall, later.overall);
        for (group, value) in later.groups {
            self.groups
                .entry(group)
                .and_modify(|held| *held = merge(*held, value))
                .or_insert(value);
        }
        self
    }

    /// One group's value, or with `None` the whole job's.
    pub fn get(&self, group: Option<usize>) -> T {
        group.map_or(self.overall, |group| self.groups[&group])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_combine_as_the_average_option_says() {
        let times = [2.0, 1.0, 6.0]
            .map(Times::of)
            .into_iter()
            .reduce(Times::merge)
            .unwrap();
        let averages = [
            Average::First,
            Average::Mean,
            Average::Minimum,
            Average::Maximum,
        ];
        assert_eq!(
            averages.map(|average| times.combined(average)),
            [2.0, 3.0, 1.0, 6.0]
        );
    }
}
