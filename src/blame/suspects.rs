//! What is blamed and why, as text and as JSON.

use itertools::Itertools;
use serde::Serialize;

use super::{Pair, PairFault, PairTest, ScanStage};
use crate::base::{figure_text, median};

#[derive(Clone, Debug, Serialize)]
pub struct ScanMember {
    pub name: String,
    pub host: String,
    pub ranks: Vec<usize>,
    pub gpus: Vec<String>,
    /// A single rank's place on its node.
    pub rail: Option<usize>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Symptom {
    pub fault: PairFault,
    pub busbw: Option<f64>,
    pub percent_below_peers: Option<f64>,
    /// Those of a failed test, if most pairs used others.
    pub unusual_transports: Option<Vec<String>>,
    /// The first error of the gravest kind.
    pub detail: Option<String>,
    pub failed_tests: usize,
    pub tests: usize,
}

#[derive(Clone, Debug, Serialize)]
pub struct Suspect {
    pub member: usize,
    #[serde(flatten)]
    pub identity: ScanMember,
    #[serde(flatten)]
    pub symptom: Symptom,
}

#[derive(Clone, Debug, Serialize)]
pub struct BadLink {
    pub members: Pair,
    pub hosts: [String; 2],
    #[serde(flatten)]
    pub symptom: Symptom,
}

#[derive(Debug, Serialize)]
pub struct SharedEnd {
    pub member: usize,
    pub bad_links: usize,
}

/// The members that are an end of several of these.
pub fn shared_ends<'a>(
    links: impl IntoIterator<Item = &'a BadLink>,
) -> impl Iterator<Item = SharedEnd> {
    let ends = links.into_iter().flat_map(|link| link.members);
    let counted = ends.sorted().dedup_with_count().filter(|end| end.0 > 1);
    counted.map(|(bad_links, member)| SharedEnd { member, bad_links })
}

impl ScanStage {
    pub fn symptom<'a>(
        &self,
        fault: PairFault,
        tests: impl Iterator<Item = &'a PairTest>,
    ) -> Symptom {
        let tests: Vec<_> = tests.collect();
        let busbw = median(tests.iter().filter_map(|test| test.busbw));
        let speeds = busbw.zip(median(tests.iter().filter_map(|test| test.peer_busbw)));
        let gravest = tests.iter().find(|test| test.fault == Some(fault));
        let is_usual = |used: &Vec<String>| self.yardsticks.iter().any(|y| y.transports == *used);
        let used = gravest.map(|test| test.transports.clone());
        Symptom {
            fault,
            unusual_transports: used.filter(|used| !used.is_empty() && !is_usual(used)),
            busbw,
            percent_below_peers: speeds.map(|(own, peers)| 100.0 * (1.0 - own / peers)),
            detail: gravest.and_then(|test| test.detail.clone()),
            failed_tests: tests.iter().filter(|test| test.fault.is_some()).count(),
            tests: tests.len(),
        }
    }
}

impl ScanMember {
    /// A whole host, whose ranks and GPUs differ from job to job.
    pub fn host(name: &str) -> Self {
        Self {
            name: name.into(),
            host: name.into(),
            ranks: Vec::new(),
            gpus: Vec::new(),
            rail: None,
        }
    }

    pub fn description(&self) -> String {
        match (self.rail, self.gpus.as_slice()) {
            (Some(_), [gpu]) => format!("{} on {}, GPU {gpu}", self.name, self.host),
            (Some(_), _) => format!("{} on {}", self.name, self.host),
            (None, _) if self.ranks.is_empty() => self.name.clone(),
            (None, _) => format!("{} (ranks {})", self.name, self.ranks.iter().join(",")),
        }
    }
}

impl Symptom {
    pub fn description(&self) -> String {
        let (fault, failed) = (self.fault.words(), self.failed_tests);
        let text = format!("{fault} in {failed} of {} tests", self.tests);
        let speed = self.busbw.map(figure_text).zip(self.percent_below_peers);
        let text = match (&self.detail, speed) {
            (Some(detail), _) => text + ": " + detail,
            (None, Some((busbw, below @ 0.5..))) => {
                format!("{text}: {busbw} GB/s, {below:.0}% below its peers")
            }
            (None, Some((busbw, _))) => format!("{text}: {busbw} GB/s"),
            (None, None) => text,
        };
        match &self.unusual_transports {
            Some(used) => format!("{text}; unlike them it used {}", used.join(" and ")),
            None => text,
        }
    }
}
