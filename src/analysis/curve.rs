//! One typical figure for each size, however often it was measured.

use std::collections::BTreeMap;

use super::model::{Point, Run};

#[derive(Clone, Copy, Debug, Default)]
pub struct Typical {
    pub size: u64,
    pub time_us: Option<f64>,
    pub algbw: f64,
    pub busbw: f64,
    /// Where the true median time probably lies; `None` after a single plain measurement.
    pub interval_us: Option<(f64, f64)>,
    pub wrong: u64,
}

/// The value that `share` of the sorted values lie below.
fn quantile(sorted: &[f64], share: f64) -> f64 {
    let position = (sorted.len() - 1) as f64 * share;
    let (below, above) = (
        sorted[position.floor() as usize],
        sorted[position.ceil() as usize],
    );
    below + (above - below) * position.fract()
}

fn sorted(values: impl IntoIterator<Item = f64>) -> Vec<f64> {
    let mut values: Vec<_> = values.into_iter().collect();
    values.sort_unstable_by(f64::total_cmp);
    values
}

pub fn median(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    let values = sorted(values);
    (!values.is_empty()).then(|| quantile(&values, 0.5))
}

/// Medians over the repeats of each size, smallest size first.
pub fn by_size<'a>(points: impl IntoIterator<Item = &'a Point>) -> Vec<Typical> {
    let mut repeats = BTreeMap::<_, Vec<_>>::new();
    for point in points {
        repeats.entry(point.size).or_default().push(point);
    }
    repeats.values().map(|repeats| typical(repeats)).collect()
}

fn typical(repeats: &[&Point]) -> Typical {
    let times = sorted(repeats.iter().filter_map(|point| point.time_us));
    let interval_us = match times.len() {
        0 => None,
        1 => repeats[0]
            .detail
            .as_ref()
            .and_then(|detail| detail.interval_us),
        count => {
            // The notch of a box plot, which is close to a 95% interval of the median.
            let reach =
                1.57 * (quantile(&times, 0.75) - quantile(&times, 0.25)) / (count as f64).sqrt();
            let middle = quantile(&times, 0.5);
            Some((
                (middle - reach).max(times[0]),
                (middle + reach).min(times[count - 1]),
            ))
        }
    };
    Typical {
        size: repeats[0].size,
        time_us: (!times.is_empty()).then(|| quantile(&times, 0.5)),
        algbw: median(repeats.iter().map(|point| point.algbw)).unwrap_or_default(),
        busbw: median(repeats.iter().map(|point| point.busbw)).unwrap_or_default(),
        interval_us,
        wrong: repeats
            .iter()
            .filter_map(|point| point.wrong)
            .fold(0, u64::saturating_add),
    }
}

/// The faster placement at each size that moves data.
pub fn faster_of(placements: &[Vec<Typical>]) -> Vec<Typical> {
    let mut faster = BTreeMap::new();
    for &next in placements
        .iter()
        .flatten()
        .filter(|typical| typical.size > 0)
    {
        let kept = faster.entry(next.size).or_insert(next);
        let wrong = kept.wrong.max(next.wrong);
        if (next.algbw, kept.time_us) > (kept.algbw, next.time_us) {
            *kept = next;
        }
        kept.wrong = wrong;
    }
    faster.into_values().collect()
}

/// The one curve that stands for a series: its faster placement, unless that is a call which
/// does nothing, as in place is with one rank.
pub fn representative(run: &Run, placements: &[Vec<Typical>; 2]) -> Vec<Typical> {
    match (run.setup.ranks, &placements[0][..]) {
        (Some(1), [_, ..]) => faster_of(&placements[..1]),
        _ => faster_of(placements),
    }
}

/// Which of the two rates describes a run.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Rate {
    Bus,
    /// With one rank nothing crosses a bus, so most collectives' busbw is 0.
    Algorithm,
}

impl Rate {
    pub fn of(run: &Run) -> Self {
        let idle_bus = run.setup.ranks == Some(1) && run.points().all(|point| point.busbw == 0.0);
        if idle_bus { Self::Algorithm } else { Self::Bus }
    }

    pub fn read(self, typical: &Typical) -> f64 {
        match self {
            Self::Bus => typical.busbw,
            Self::Algorithm => typical.algbw,
        }
    }
}
