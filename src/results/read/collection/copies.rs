//! One run that was saved in several formats counts once.

use std::collections::{HashMap, HashSet};
use std::mem::discriminant;

use itertools::Itertools;

use super::file::{Contents, ReadFile};
use crate::results::compare::Groups;
use crate::results::read::Format;
use crate::results::{Run, Typical};

/// A log rounds a time to two decimals, or to three digits once it needs an exponent.
fn rounding(time: f64) -> f64 {
    0.0501 + time * if time < 1e7 { 1e-4 } else { 0.05 }
}

/// As a log shows them: a split run has one row for all its groups.
fn figures(run: &Run) -> Vec<Typical> {
    let labels = Groups::merged([run]).figures(run);
    labels.into_values().flatten().flatten().collect()
}

fn is_same((a, b): (&Typical, &Typical)) -> bool {
    let [time, other] = [a, b].map(|row| row.time_us().unwrap_or_default());
    a.size == b.size && (a.busbw - b.busbw).abs() < 0.0051 && (time - other).abs() < rounding(time)
}

/// A run with rows, in a file that the user did not name.
struct Saved<'a> {
    /// Its file, and its place there.
    at: (usize, usize),
    format: Format,
    run: &'a Run,
    rows: usize,
    mean_busbw: f64,
}

impl Saved<'_> {
    fn is_copy_of(&self, other: &Self) -> bool {
        let agree_on_hosts = || {
            let [ours, theirs] = [self, other].map(|saved| saved.run.setup.hosts());
            ours == theirs || ours.is_empty() || theirs.is_empty()
        };
        discriminant(&self.format) != discriminant(&other.format)
            && (figures(self.run).iter().zip(&figures(other.run))).all(is_same)
            && agree_on_hosts()
    }
}

/// Of each run's copies, one that is no pass stays if there is any; otherwise the fullest format.
pub fn drop_copies(files: &mut [ReadFile]) {
    if found_runs(files).map(|(_, format, _)| format).all_equal() {
        return;
    }
    let mut dropped = rowless_copies(files);
    let saved = found_runs(files).filter_map(|(at, format, run)| {
        let figures = Some(figures(run)).filter(|all| !all.is_empty())?;
        let mean_busbw = figures.iter().map(|row| row.busbw).sum::<f64>() / figures.len() as f64;
        Some(Saved {
            at,
            format,
            run,
            rows: figures.len(),
            mean_busbw,
        })
    });
    let kinds = saved.into_group_map_by(|saved| (&saved.run.collective, saved.rows));
    for mut alike in kinds.into_values() {
        if alike
            .iter()
            .map(|saved| discriminant(&saved.format))
            .all_equal()
        {
            continue;
        }
        alike.sort_by(|a, b| a.mean_busbw.total_cmp(&b.mean_busbw));
        let mut matched = HashSet::new();
        for (place, first) in alike.iter().enumerate() {
            if matched.contains(&first.at) {
                continue;
            }
            let near = (alike[place + 1..].iter())
                .take_while(|other| other.mean_busbw - first.mean_busbw < 0.0051);
            let copies =
                near.filter(|other| other.is_copy_of(first) && !matched.contains(&other.at));
            let mut copies = copies
                .unique_by(|other| discriminant(&other.format))
                .take(2)
                .collect_vec();
            copies.push(first);
            matched.extend(copies.iter().map(|saved| saved.at));
            copies.sort_by_key(|saved| (saved.run.status().is_sound(), saved.format));
            dropped.extend(copies[1..].iter().map(|saved| saved.at));
        }
    }
    for (place, file) in files.iter_mut().enumerate() {
        if let Contents::Runs(_, runs) = &mut file.contents {
            runs.retain(|run| !dropped.contains(&(place, run.number)));
            if runs.is_empty() {
                file.contents = Contents::Other("the same runs as another file");
            }
        }
    }
}

fn found_runs(files: &[ReadFile]) -> impl Iterator<Item = ((usize, usize), Format, &Run)> {
    let found = files
        .iter()
        .enumerate()
        .filter(|(_, file)| !file.input.is_named);
    found.flat_map(|(place, file)| {
        let (format, runs) = match &file.contents {
            Contents::Runs(format, runs) => (*format, &runs[..]),
            _ => (Format::Log, &[][..]),
        };
        runs.iter()
            .map(move |run| ((place, run.number), format, run))
    })
}

/// Without rows, only the name shows that `a.csv` and `a.json` failed together.
fn rowless_copies(files: &[ReadFile]) -> HashSet<(usize, usize)> {
    let rowless =
        found_runs(files).filter(|(.., run)| run.curves.is_empty() && !run.is_vouched_for);
    let by_stem: HashMap<_, _> =
        rowless.into_group_map_by(|((place, _), ..)| files[*place].input.stem());
    let copies = by_stem.values().flat_map(|alike| {
        let fullest = alike.iter().map(|(_, format, _)| *format).min();
        alike
            .iter()
            .filter(move |(_, format, _)| Some(*format) != fullest)
    });
    copies.map(|(at, ..)| *at).collect()
}
