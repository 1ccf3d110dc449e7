//! What we add to nccl-tests' output.

use std::collections::{BTreeMap, BTreeSet};

use super::{Setup, comment};
use crate::collectives::Placement;
use crate::harness::Record;
use crate::job::some_of;

/// Each group's total time and busbw, and how many measurements they cover.
#[derive(Default)]
pub struct GroupTimes(BTreeMap<usize, (f64, f64)>, u64);

impl GroupTimes {
    pub fn add(&mut self, record: &Record) {
        for (&group, figures) in &record.groups {
            let (seconds, busbw) = self.0.entry(group).or_default();
            (*seconds, *busbw) = (*seconds + figures.seconds, *busbw + figures.busbw);
        }
        self.1 += 1;
    }

    fn slowest(&self, setup: &Setup) -> Option<String> {
        let mut groups: Vec<_> = self.0.iter().collect();
        groups.sort_by(|(_, a), (_, b)| a.0.total_cmp(&b.0));
        let [(_, (least, _)), .., (group, (most, busbw))] = groups[..] else {
            return None;
        };
        let members = setup
            .roster
            .iter()
            .filter(|process| process.group == *group);
        let hosts: Vec<_> = members
            .map(|process| &process.host)
            .collect::<BTreeSet<_>>()
            .into_iter()
            .collect();
        Some(format!(
            "the slowest group is {group} (on {}), with an average busbw of {:.2} GB/s; it took {:.0}% longer than the fastest of {} groups",
            some_of(&hosts),
            busbw / self.1 as f64,
            100.0 * (most / least - 1.0),
            groups.len()
        ))
    }
}

/// The comments that follow the footer.
pub fn closing(setup: &Setup, group_times: &GroupTimes) -> String {
    let cautions = [
        (
            setup.identity.backend == "cpu",
            "the cpu back end ran in host memory; these figures say nothing about GPUs or NCCL",
        ),
        (
            setup.terms.shared_gpu,
            "ranks shared a GPU, so this run is not an interconnect measurement",
        ),
        (
            setup.terms.group_sizes.contains(&1),
            "one rank communicates nothing; use -g or a launcher to measure an interconnect",
        ),
    ];
    let cautions = cautions
        .into_iter()
        .filter(|(applies, _)| *applies)
        .map(|(_, caution)| caution.to_owned());
    let notes = cautions
        .chain(setup.notes.iter().cloned())
        .chain(group_times.slowest(setup));
    notes
        .map(|note| comment::lines(&format!("note: {note}")))
        .collect()
}

pub fn damage(record: &Record) -> String {
    let series = &record.series;
    let root = series
        .root
        .map_or(String::new(), |root| format!(", root {root}"));
    let operator = series
        .reduction()
        .map_or(String::new(), |operator| format!(" {}", operator.name()));
    format!(
        "wrong data: {} {}{operator}{root}, {} bytes, {}, {} element(s) in all\n  {}",
        series.collective.name,
        series.data_type.name(),
        record.overall.extent.size(),
        if record.placement == Placement::InPlace {
            "in place"
        } else {
            "out of place"
        },
        record.overall.wrong.unwrap_or(0),
        record.damage.join("\n  ")
    )
}
