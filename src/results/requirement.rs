//! `--require`: figures held to absolute bounds.

use indexmap::IndexMap;
use itertools::{Itertools, chain};

use super::run::UNKNOWN;
use super::{Curve, Row, Run, RunStatus, Typical, latency_us, problems, typicals};
use crate::base::{Verdict, figure_text, grouped, paragraphs, size_text};
use crate::collectives::{Placement, VECTOR};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Metric {
    Busbw,
    Algbw,
    Time,
}

/// A rate must reach its bound, and a time must stay within it.
#[derive(Clone, Debug, serde::Serialize)]
#[serde(into = "String")]
pub struct Requirement {
    /// As it was typed.
    pub text: String,
    pub collective: Option<&'static str>,
    pub metric: Metric,
    /// `None` is the peak, or for time the latency.
    pub size: Option<u64>,
    pub bound: f64,
    /// Whether the bound itself falls short.
    pub is_strict: bool,
}

impl From<Requirement> for String {
    fn from(requirement: Requirement) -> Self {
        requirement.text
    }
}

impl Requirement {
    pub fn applies_to(&self, collective: &str) -> bool {
        self.collective.is_none_or(|own| own == collective)
    }

    /// How far `value` is on the right side of the bound, as a share of it.
    fn margin(&self, value: f64) -> f64 {
        match self.metric {
            Metric::Time => (self.bound - value) / self.bound,
            _ => (value - self.bound) / self.bound,
        }
    }

    fn is_met_by(&self, value: f64) -> bool {
        self.margin(value) > 0.0 || (value == self.bound && !self.is_strict)
    }

    /// The figure of one sweep, and its size unless it is the latency.
    fn read(&self, sweep: &[Typical], ranks: u64) -> Option<(f64, Option<u64>)> {
        let figure = |one: &Typical| match self.metric {
            Metric::Busbw => Some(one.busbw),
            Metric::Algbw => Some(one.algbw),
            Metric::Time => one.time_us(),
        };
        let sweep = &sweep[sweep.partition_point(|one| one.size == 0)..];
        let row = match (self.size, self.metric) {
            (None, Metric::Time) => return Some((latency_us(sweep)?, None)),
            (None, _) => sweep.iter().max_by(|a, b| a.algbw.total_cmp(&b.algbw))?,
            (Some(size), _) => {
                let sizes = size - most_rounding(size, ranks)..=size;
                sweep.iter().rfind(|one| sizes.contains(&one.size))?
            }
        };
        Some((figure(row)?, Some(row.size)))
    }

    /// Whether the collective rounded the size down too far to judge, even to 0.
    fn is_rounded_away(&self, sweep: &[Typical], ranks: u64) -> bool {
        let is_near = |size: u64| {
            let least = size.saturating_sub(ranks.saturating_mul(VECTOR as u64));
            let sizes = least..size - most_rounding(size, ranks);
            sweep.iter().any(|one| sizes.contains(&one.size))
        };
        self.size.is_some_and(is_near)
    }
}

/// How far a collective may round a size down, to give each rank an aligned share.
pub(super) fn most_rounding(size: u64, ranks: u64) -> u64 {
    ranks.saturating_mul(VECTOR as u64).min(size / 100)
}

/// Keeps only the worst figure for each requirement, however many runs it is shown.
pub struct RequirementJudge {
    standings: Vec<Standing>,
}

struct Standing {
    requirement: Requirement,
    /// With where it was measured.
    worst: Option<(f64, String)>,
    /// Whether each curve on each set of hosts had the row, and where it was first seen.
    coverage: IndexMap<(String, String), (bool, String)>,
    /// Why some run that it applies to is no pass.
    unsound: Option<String>,
}

impl RequirementJudge {
    pub fn new(requirements: &[Requirement]) -> Self {
        let standing = |requirement: &Requirement| Standing {
            requirement: requirement.clone(),
            worst: None,
            coverage: IndexMap::new(),
            unsound: None,
        };
        Self {
            standings: requirements.iter().map(standing).collect(),
        }
    }

    /// A run from a file, which meets nothing unless it is a pass. Its wrong data breaks even the
    /// rules of other collectives.
    pub fn take_run(&mut self, run: &Run) {
        let is_wrong = || run.status() == RunStatus::WrongData;
        for standing in &mut self.standings {
            let applies = standing.requirement.applies_to(&run.collective);
            let may_apply = run.collective == UNKNOWN || run.inferred_from.is_some();
            if standing.unsound.is_none() && (applies || may_apply || is_wrong()) {
                standing.unsound = problems(std::slice::from_ref(run)).into_iter().next();
            }
        }
        self.take_rows(run, &format!("{} {}", run.source, run.place()));
    }

    /// Results that could not be read, which might have broken any rule.
    pub fn take_unreadable(&mut self, why: &str) {
        for standing in &mut self.standings {
            standing.unsound.get_or_insert_with(|| why.into());
        }
    }

    /// Whole sweeps. `origin` says where they are from, and may be empty.
    pub fn take_rows(&mut self, run: &Run, origin: &str) {
        for standing in &mut self.standings {
            if standing.requirement.applies_to(&run.collective) {
                standing.take(run, origin);
            }
        }
    }

    /// A line for each requirement, with its worst figure and its margin.
    pub fn text(&self) -> String {
        paragraphs(
            &self
                .standings
                .iter()
                .map(|one| one.judged().1)
                .collect_vec(),
        )
    }

    /// Whether a figure misses its rule, as opposed to there being none to judge.
    pub fn has_shortfall(&self) -> bool {
        let falls_short = |one: &Standing| {
            (one.worst.as_ref()).is_some_and(|worst| !one.requirement.is_met_by(worst.0))
        };
        self.standings.iter().any(falls_short)
    }

    pub fn verdict(&self) -> Verdict {
        let unmet = self.standings.iter().filter(|one| !one.judged().0);
        match &*unmet.map(|one| &one.requirement.text).join("; ") {
            "" => Verdict::DONE,
            unmet => Verdict::finding(format!("a requirement is not met: {unmet}")),
        }
    }
}

impl Standing {
    fn take(&mut self, run: &Run, origin: &str) {
        let (requirement, ranks) = (&self.requirement, run.setup.ranks.unwrap_or(0));
        let hosts = match run.setup.hosts() {
            hosts if hosts.is_empty() => origin.to_owned(),
            hosts => hosts.iter().join(","),
        };
        let origin = (!origin.is_empty()).then(|| origin.to_owned());
        for (curve, placement) in run.curves.iter().cartesian_product(Placement::BOTH) {
            let name = format!("{} {}", run.collective, curve.label);
            let covered = self.coverage.entry((name.clone(), hosts.clone()));
            let (has_row, _) =
                covered.or_insert_with(|| (false, chain!([&name], &origin).join(", ")));
            for rows in grouped(&curve.rows[placement as usize], |row| row.cycle) {
                let sweep = by_size(&rows);
                let figure = requirement.read(&sweep, ranks);
                *has_row |= figure.is_some() || requirement.is_rounded_away(&sweep, ranks);
                let Some((value, size)) = figure else {
                    continue;
                };
                let is_worse = |worst| requirement.margin(value) < requirement.margin(worst);
                if self.worst.as_ref().is_none_or(|worst| is_worse(worst.0)) {
                    let cycle = (rows[0].cycle > 0).then(|| format!("cycle {}", rows[0].cycle));
                    let placement = placement.name().replace('_', " ");
                    let mut place = chain!(
                        [name.clone()],
                        size.map(size_text),
                        [placement],
                        cycle,
                        origin.clone()
                    );
                    self.worst = Some((value, place.join(", ")));
                }
            }
        }
    }

    /// A curve that lacks a row which others have.
    fn gap(&self) -> Option<String> {
        self.worst.as_ref()?;
        let (_, place) = self.coverage.values().find(|(has_row, _)| !has_row)?;
        Some(format!("no row matches in {place}"))
    }

    /// Whether it is met, and the line that says so.
    fn judged(&self) -> (bool, String) {
        let Requirement { text, metric, .. } = &self.requirement;
        let unit = if *metric == Metric::Time {
            "us"
        } else {
            "GB/s"
        };
        let (is_met, evidence) = match (self.unsound.clone().or_else(|| self.gap()), &self.worst) {
            (Some(why), _) => (false, why),
            (None, None) => (false, "no row matches".into()),
            (None, Some((value, place))) => {
                let (figure, margin) = (figure_text(*value), self.requirement.margin(*value));
                let evidence = format!("{figure} {unit}, margin {:+.1}% ({place})", margin * 100.0);
                (self.requirement.is_met_by(*value), evidence)
            }
        };
        let word = if is_met { "met" } else { "not met" };
        (is_met, format!("require {text}: {word}: {evidence}"))
    }
}

/// The rows of one sweep, smallest first.
fn by_size(rows: &[&Row]) -> Vec<Typical> {
    let label = rows[0].label.clone();
    let rows = [rows.iter().copied().cloned().collect(), Vec::new()];
    let [sizes, _] = typicals(&[&Curve { label, rows }]);
    sizes
}
