//! A run of one collective, whichever kind of file it was read from.

use std::collections::HashMap;
use std::sync::Arc;

use super::setup::Setup;
pub use super::status::Status;

/// Stands for the collective where a file does not name it.
pub const UNKNOWN: &str = "unknown";

#[derive(Clone, Debug, Default)]
pub struct Run {
    /// The file's name.
    pub source: String,
    /// Counts from 1 within the file.
    pub number: usize,
    pub collective: String,
    pub setup: Arc<Setup>,
    pub series: Vec<Series>,
    pub ending: Ending,
    /// Failed checks, as the footer counts them.
    pub failed_checks: u64,
    pub footer_busbw: Option<f64>,
    pub unreadable: Unreadable,
    pub notes: Vec<String>,
    series_of_case: HashMap<Case, usize>,
}

/// Everything but size and placement that tells one row from another.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Case<Text = String> {
    pub data_type: Text,
    /// "none" where the collective has no operator, however the file put that.
    pub redop: Text,
    pub root: i64,
    pub group: i64,
}

#[derive(Clone, Debug)]
pub struct Series {
    pub case: Case,
    /// In the order of `Placement::BOTH`, each in the order measured.
    pub points: [Vec<Point>; 2],
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Point {
    pub size: u64,
    pub count: u64,
    pub cycle: u64,
    /// `None` where the file gives only the time to enqueue.
    pub time_us: Option<f64>,
    pub algbw: f64,
    pub busbw: f64,
    pub wrong: Option<u64>,
    /// Boxed because the largest files, text logs, seldom have any.
    pub detail: Option<Box<Detail>>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Detail {
    pub iterations: Option<u64>,
    /// The 95% interval of the median time.
    pub interval_us: Option<(f64, f64)>,
    pub spread_pct: Option<f64>,
    pub algorithm: String,
    pub protocol: String,
    pub channels: Option<u64>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Ending {
    #[default]
    Finished,
    Unfinished(String),
    Failed(String),
}

#[derive(Clone, Debug, Default)]
pub struct Unreadable {
    pub count: u64,
    /// Where the first few are, and why.
    pub named: Vec<String>,
}

impl Detail {
    pub fn boxed(self) -> Option<Box<Self>> {
        (self != Self::default()).then(|| Box::new(self))
    }
}

impl Unreadable {
    const NAMED: usize = 10;

    pub fn add(&mut self, place_and_cause: impl FnOnce() -> String) {
        self.count += 1;
        if self.named.len() < Self::NAMED {
            self.named.push(place_and_cause());
        }
    }
}

impl std::fmt::Display for Case {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(&self.data_type)?;
        if self.redop != "none" {
            write!(formatter, " {}", self.redop)?;
        }
        if self.root >= 0 {
            write!(formatter, " root {}", self.root)?;
        }
        if self.group != 0 {
            write!(formatter, " group {}", self.group)?;
        }
        Ok(())
    }
}

impl Run {
    pub fn of(collective: &str) -> Self {
        Self {
            collective: collective_name(collective),
            ..Self::default()
        }
    }

    pub fn series_mut(&mut self, case: Case<&str>) -> &mut Series {
        let redop = if case.redop.is_empty() {
            "none"
        } else {
            case.redop
        };
        let continues = self.series.last().is_some_and(|Series { case: last, .. }| {
            (&*last.data_type, &*last.redop, last.root, last.group)
                == (case.data_type, redop, case.root, case.group)
        });
        let mut index = self.series.len().saturating_sub(1);
        if !continues {
            let case = Case {
                data_type: case.data_type.to_lowercase(),
                redop: redop.to_lowercase(),
                root: case.root,
                group: case.group,
            };
            index = *self.series_of_case.entry(case).or_insert_with_key(|case| {
                self.series.push(Series {
                    case: case.clone(),
                    points: Default::default(),
                });
                self.series.len() - 1
            });
        }
        &mut self.series[index]
    }

    pub fn points(&self) -> impl Iterator<Item = &Point> {
        self.series
            .iter()
            .flat_map(|series| series.points.iter().flatten())
    }

    pub fn wrong_elements(&self) -> u64 {
        self.points()
            .filter_map(|point| point.wrong)
            .fold(0, u64::saturating_add)
    }

    pub fn mean_busbw(&self) -> Option<f64> {
        let count = self.points().count();
        (count > 0).then(|| self.points().map(|point| point.busbw).sum::<f64>() / count as f64)
    }
}

/// "all_reduce" from that, or from a program's path such as "build/all_reduce_perf_mpi".
pub fn collective_name(program: &str) -> String {
    let name = match program.rsplit_once("_perf") {
        Some((path, _)) => path.rsplit('/').next().unwrap_or(path),
        None => program,
    };
    match name.trim() {
        "" => UNKNOWN.into(),
        name => name.to_lowercase(),
    }
}

/// "1 row", "2 rows".
pub fn counted<N: std::fmt::Display>(count: N, noun: &str) -> String {
    let count = count.to_string();
    format!("{count} {noun}{}", if count == "1" { "" } else { "s" })
}

/// Items with equal keys together, the groups in order of first appearance.
pub fn grouped<T, K: std::hash::Hash + Eq>(
    items: impl IntoIterator<Item = T>,
    key: impl Fn(&T) -> K,
) -> Vec<Vec<T>> {
    let (mut groups, mut group_of_key) = (Vec::<Vec<T>>::new(), HashMap::new());
    for item in items {
        let index = *group_of_key.entry(key(&item)).or_insert(groups.len());
        if index == groups.len() {
            groups.push(Vec::new());
        }
        groups[index].push(item);
    }
    groups
}
