//! A scan's result as text.

use itertools::Itertools;

use super::plan::ScanUnit;
use super::result::{ScanConclusion, ScanResult};
use crate::base::{counted, figure_text, first_few};
use crate::blame::{BadLink, LEAST_SHARE_OF_CEILING, Yardstick};

/// The JSON has the rest.
const MAX_LISTED: usize = 20;

fn shortened(mut lines: Vec<String>) -> Vec<String> {
    if lines.len() > MAX_LISTED {
        let more = format!("and {} more, which --json lists", lines.len() - MAX_LISTED);
        lines.splice(MAX_LISTED.., [more]);
    }
    lines
}

impl ScanResult {
    pub fn noun(&self) -> &'static str {
        match self.by {
            ScanUnit::Node => "node",
            ScanUnit::Rank | ScanUnit::Rail => "rank",
        }
    }

    pub fn headline(&self) -> String {
        let (noun, count) = (self.noun(), self.members.len());
        match self.verdict {
            ScanConclusion::Healthy if self.only_relative => format!(
                "healthy: all {count} {noun}s gave right data, within {:.0}% of their peers' speed; that is only relative, since no ceiling is known{}",
                self.tolerance_percent,
                if self.yardsticks().any(|y| y.ceiling.is_some()) {
                    " for some links"
                } else {
                    ""
                }
            ),
            ScanConclusion::Healthy => format!(
                "healthy: all {count} {noun}s gave right data, within {:.0}% of any peers' speed and above {:.0}% of their links' ceiling",
                self.tolerance_percent,
                100.0 * LEAST_SHARE_OF_CEILING
            ),
            ScanConclusion::Faulty => {
                let counts = [
                    (self.suspects.len(), format!("suspect {noun}")),
                    (
                        self.port_faults.values().map(|ports| ports.len()).sum(),
                        "bad port".into(),
                    ),
                    (self.bad_rails.len(), "bad rail".into()),
                    (self.bad_links.len(), "bad link".into()),
                ];
                let found = counts.iter().filter(|(count, _)| *count > 0);
                let found = found.map(|(count, what)| counted(count, what));
                let all_over = self
                    .is_slow_all_over()
                    .then(|| "links far below their ceiling".into());
                let unmet = (!self.meets_requirements).then(|| "an unmet requirement".into());
                let found = found.chain(all_over).chain(unmet).join(", ");
                format!("faulty: {found} among {count} {noun}s")
            }
            ScanConclusion::Inconclusive if self.has_groups() => format!(
                "inconclusive: the {noun}s form groups with slower links between them, which may be by design"
            ),
            ScanConclusion::Inconclusive
                if self.unresolved.is_empty() && self.unjudged.is_empty() =>
            {
                let doubt = match self.failed_pairs.len() {
                    0 => "a requirement matches no test".into(),
                    pairs => counted(pairs, "pair") + " failed once and then worked",
                };
                format!("inconclusive: no fault was found, but {doubt}")
            }
            ScanConclusion::Inconclusive if self.unresolved.is_empty() => format!(
                "inconclusive: {} of {count} {noun}s gave right data, but have no peers and no known ceiling to judge their speed by",
                self.unjudged.len()
            ),
            ScanConclusion::Inconclusive => format!(
                "inconclusive: {} of {count} {noun}s had too few partners known to be good",
                self.unresolved.len()
            ),
        }
    }

    /// Titled lists, of which any may be empty.
    pub fn sections(&self) -> [(&'static str, Vec<String>); 10] {
        let name = |member: usize| self.members[member].description();
        let suspects = self.suspects.iter();
        let suspects = suspects.map(|s| format!("{}: {}", name(s.member), s.symptom.description()));
        let ports = self.port_faults.iter().flat_map(|(host, ports)| {
            ports
                .iter()
                .map(move |(port, what)| format!("{port} on {host}: {what}"))
        });
        let rails = self.bad_rails.iter();
        let rails = rails.map(|rail| format!("rail {rail}: no pair passed, unlike on other rails"));
        let link = |link: &BadLink| {
            let [a, b] = link.members.map(name);
            format!("{a} with {b}: {}", link.symptom.description())
        };
        let links = |links: &[BadLink]| shortened(links.iter().map(link).collect());
        let shared = self.shared_ends.iter();
        let shared = shared.map(|end| format!("{}: {} of them", name(end.member), end.bad_links));
        let groups = self.stages.iter().flat_map(|stage| &stage.groups);
        let groups = groups.map(|group| {
            first_few(
                group.iter().map(|&m| &self.members[m].name),
                MAX_LISTED,
                ", ",
            )
        });
        let unresolved = self.unresolved.iter().copied().map(name).collect();

        [
            ("Suspects", suspects.collect()),
            (
                "RDMA ports with faults during the scan",
                shortened(ports.collect()),
            ),
            ("Bad rails", rails.collect()),
            ("Bad links", links(&self.bad_links)),
            ("Pairs that failed", links(&self.failed_pairs)),
            ("What bad links share", shortened(shared.collect())),
            (
                "Groups, each faster within than with the others",
                shortened(groups.collect()),
            ),
            ("Neither cleared nor blamed", shortened(unresolved)),
            (
                "Speed not judged",
                shortened(self.unjudged.iter().copied().map(name).collect()),
            ),
            ("Requirements", self.requirements.clone()),
        ]
    }

    pub fn stage_lines(&self) -> impl Iterator<Item = String> {
        self.stages.iter().map(|stage| {
            let (links, tests, rounds) = (&stage.links, stage.tests.len(), stage.rounds);
            let tiers = stage
                .tier_busbw
                .iter()
                .map(|&busbw| figure_text(busbw) + " GB/s between groups");
            let speed = match stage.yardsticks.is_empty() {
                true => "no pair worked".into(),
                false => stage
                    .yardsticks
                    .iter()
                    .map(Yardstick::description)
                    .chain(tiers)
                    .join("; "),
            };
            format!("Links {links}: {speed} (tests: {tests}, rounds: {rounds})")
        })
    }

    pub fn text(&self) -> String {
        let mut text: String = self.stage_lines().map(|line| line + "\n").collect();
        for (title, entries) in self.sections().iter().filter(|s| !s.1.is_empty()) {
            text += &format!("\n{title}:\n");
            for entry in entries {
                text += &format!("  {}\n", entry.replace('\n', "\n    "));
            }
        }
        let steps = self.next_steps.join("\n  ");
        text + &format!("\nVerdict: {}\n\nNext:\n  {steps}\n", self.headline())
    }
}
