//! Carries out a round of pair tests on the real job.
//!
//! Each rank of a pair is a child process, and the children form a job of their own. Nothing
//! short of ending a process recovers from a hung NCCL call.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::io;
use std::iter::zip;
use std::sync::Arc;
use std::time::Duration;

use itertools::Itertools;

use super::children::RankChildren;
use super::ranks::ScanRank;
use super::reuse::Reuse;
use crate::base::{Failure, Kind, Result, counted, median};
use crate::blame::{Pair, PairFault, PairOutcome, PeerGroups, ScanMember};
use crate::cluster::World;
use crate::options::Split;
use crate::os::child::{Child, ChildFault, ChildOutput};
use crate::session::trial::{self, GroupPasses};

/// Each rank that waits holds a context's memory on the shared GPU.
const MOST_PAIRS_WAITING: usize = 4;

/// One rank of a pair, held until its pair is measured.
struct PairChild {
    pair: Pair,
    rank: usize,
    child: io::Result<Child>,
    is_connected: bool,
}

pub struct PairRunner<'a> {
    pub world: &'a Arc<World>,
    pub children: RankChildren<'a>,
    pub ranks: &'a [ScanRank],
    pub members: &'a [ScanMember],
    pub words: &'a [OsString],
    pub lasting: Duration,
    pub allowed: Duration,
    pub allowed_to_start: Duration,
    /// Pairs compete for the same hardware, and would measure each other.
    pub is_shared: bool,
    pub reuse: Reuse,
    /// Pairs that failed or hung, and did not do so again in new children.
    pub stopped_once: Vec<(Pair, PairOutcome)>,
    /// Pair tests so far, which numbers the children's jobs.
    pub started: usize,
    /// Why pairs would not run at all, as with a missing library.
    pub refusals: Vec<Failure>,
}

fn failed(detail: String) -> PairOutcome {
    PairOutcome::Broken(PairFault::Failed, detail)
}

/// What one child gave. Only the first of a job has the figures, and each knows only its own
/// transports.
#[derive(serde::Serialize, serde::Deserialize)]
struct ChildReport {
    outcome: Option<PairOutcome>,
    transports: Vec<String>,
    has_crashed: bool,
}

/// The gravest outcome wins. Of two failures, a crash is the cause of the other; or else the one
/// that is explained.
fn combined(reports: Vec<ChildReport>) -> Option<PairOutcome> {
    let gravity = |report: &&ChildReport| match report.outcome.as_ref()? {
        PairOutcome::Measured(..) => Some(None),
        PairOutcome::NotStarted(_) => Some(Some((PairFault::Hung, true, usize::MAX))),
        PairOutcome::Broken(fault, detail) => {
            Some(Some((*fault, report.has_crashed, detail.len())))
        }
    };
    let mut worst = reports.iter().rev().max_by_key(gravity)?.outcome.clone()?;
    if let PairOutcome::Measured(_, used) = &mut worst {
        let transports = reports.into_iter().flat_map(|report| report.transports);
        *used = transports.sorted().dedup().collect();
    }
    Some(worst)
}

/// `summary`, then what the pair's own job said.
fn explained(summary: String, said: Option<String>) -> String {
    match said {
        Some(said) => format!("{summary}; with ranks counted within the pair:\n{said}"),
        None => summary,
    }
}

fn outcome(GroupPasses { busbw, wrong }: GroupPasses, damage: Option<String>) -> PairOutcome {
    if wrong > 0 {
        let detail = explained(counted(wrong, "wrong element"), damage);
        return PairOutcome::Broken(PairFault::WrongData, detail);
    }
    PairOutcome::Measured(median(busbw).unwrap_or_default(), Vec::new())
}

impl PairRunner<'_> {
    fn ranks_of(&self, [a, b]: Pair) -> Vec<usize> {
        [&self.members[a].ranks[..], &self.members[b].ranks].concat()
    }

    fn obstacle(&self, pair: Pair) -> Option<String> {
        let mut ranks = self.ranks_of(pair).into_iter().map(|at| &self.ranks[at]);
        ranks.find_map(|rank| Some(format!("on {}: {}", rank.host, rank.obstacle.as_ref()?)))
    }

    /// Called by every process, and all get the same outcomes.
    pub fn test(&mut self, peers: &PeerGroups, pairs: &[Pair]) -> Result<Vec<PairOutcome>> {
        self.children.uses_network = peers.is_network();
        self.reuse.turn_to(&peers.links);
        let are_old = Vec::from_iter(pairs.iter().map(|&pair| self.reuse.applies_to(pair)));
        let mut outcomes = self.test_once(pairs)?;
        // A process may be killed from outside, or fail for its age. A hang is costly to repeat.
        let is_in_doubt = |(outcome, is_old): (&PairOutcome, bool)| {
            (outcome.stoppage()).is_some_and(|(fault, _)| is_old || fault == PairFault::Failed)
        };
        let in_doubt = Vec::from_iter(zip(&outcomes, are_old).positions(is_in_doubt));
        if !in_doubt.is_empty() {
            let again = Vec::from_iter(in_doubt.iter().map(|&at| pairs[at]));
            for (at, second) in zip(in_doubt, self.test_once(&again)?) {
                let first = std::mem::replace(&mut outcomes[at], second);
                // A late start may be forgiven, and must not take the first failure with it.
                if !matches!(outcomes[at], PairOutcome::Broken(..)) {
                    self.stopped_once.push((pairs[at], first));
                }
            }
        }
        Ok(outcomes)
    }

    /// All at the same time; or where they share hardware, connected together and measured in turn.
    fn test_once(&mut self, pairs: &[Pair]) -> Result<Vec<PairOutcome>> {
        if !self.is_shared {
            let children = self.connect(pairs)?;
            return self.measure(pairs, children);
        }
        let mut outcomes = Vec::new();
        for pairs in pairs.chunks(MOST_PAIRS_WAITING) {
            let mut children = self.connect(pairs)?;
            for &pair in pairs {
                let own = children
                    .extract_if(.., |child| child.pair == pair)
                    .collect();
                outcomes.extend(self.measure(&[pair], own)?);
            }
        }
        Ok(outcomes)
    }

    /// Starts this process's ranks of the pairs, and waits until all in the job are connected or
    /// cannot be. So no pair measures while another starts, or waits for a rank that is still held.
    fn connect(&mut self, pairs: &[Pair]) -> Result<Vec<PairChild>> {
        let wanted = self.reuse.take(pairs).into_iter();
        let wanted = BTreeSet::from_iter(wanted.flat_map(|pair| self.ranks_of(pair)));
        self.children.keep_only(|rank| wanted.contains(&rank));
        let mut children = Vec::new();
        for &pair in pairs {
            self.started += 1;
            let ranks = self.ranks_of(pair);
            let is_own = |&at: &usize| self.ranks[at].process == self.world.process();
            if self.obstacle(pair).is_none() {
                children.extend(ranks.iter().positions(is_own).map(|own| PairChild {
                    pair,
                    rank: ranks[own],
                    child: self.children.enlist(self.started, &ranks, own),
                    is_connected: false,
                }));
            }
        }
        for it in &mut children {
            let connects = |child| trial::connects(child, self.allowed_to_start, || self.beat());
            it.is_connected = it.child.as_mut().is_ok_and(connects);
        }
        self.world.fold((), |(), ()| (), Ok).map(|()| children)
    }

    fn measure(
        &mut self,
        pairs: &[Pair],
        mut children: Vec<PairChild>,
    ) -> Result<Vec<PairOutcome>> {
        (children.iter_mut().flat_map(|it| &mut it.child)).for_each(trial::release);
        let mut refusals = Vec::new();
        let ended = children.iter_mut().map(|it| match &mut it.child {
            Ok(child) => {
                let allowed = if it.is_connected {
                    self.allowed
                } else {
                    Duration::ZERO
                };
                let output = trial::finish(child, allowed, || self.beat());
                refusals.extend(trial::refusal(&output).map(|refusal| (it.pair, refusal)));
                (it.pair, self.report_of(&output, it.is_connected))
            }
            Err(error) => {
                let output = ChildOutput::not_started(error);
                (it.pair, self.report_of(&output, false))
            }
        });
        let ended = Vec::from_iter(ended);
        // Hung children live until all have reported, or their partners would see a failure.
        let (outcomes, refusals) = self.world.gather((ended, refusals), |all| {
            let (ended, refusals): (Vec<_>, Vec<_>) = all.into_iter().unzip();
            let mut found = ended.into_iter().flatten().into_group_map();
            let outcome = |&pair: &Pair| {
                let unheard = || failed(self.obstacle(pair).unwrap_or("it gave no result".into()));
                found
                    .remove(&pair)
                    .and_then(combined)
                    .unwrap_or_else(unheard)
            };
            let refusals = refusals.into_iter().flatten().unique_by(|(pair, _)| *pair);
            let refusals = refusals.map(|(_, refusal)| refusal).collect_vec();
            Ok((pairs.iter().map(outcome).collect_vec(), refusals))
        })?;
        self.refusals.extend(refusals);
        self.reuse.learn(pairs, &outcomes);
        let worked = |pair| zip(pairs, &outcomes).any(|it| *it.0 == pair && it.1.busbw().is_some());
        for it in children.into_iter().filter(|it| worked(it.pair)) {
            if let Ok(child) = it.child {
                self.children.keep(it.rank, child);
            }
        }
        Ok(outcomes)
    }

    fn beat(&self) {
        self.world.heartbeat(0).beat();
    }

    /// What every pair so far has refused to do is a mistake in the set-up, not a fault to find.
    /// Called by every process.
    pub fn fail_if_all_refused(&self) -> Result<()> {
        self.world.decide(|| match self.refusals.first() {
            Some(first) if self.refusals.len() == self.started => Err(first
                .kind
                .because(format!("no pair could be tested: {first}"))),
            _ => Ok(()),
        })
    }

    fn report_of(&self, output: &ChildOutput, is_connected: bool) -> ChildReport {
        let answer = trial::answer(output);
        let broken = match &output.fault {
            None => {
                let mut results = answer.and_then(Result::ok).unwrap_or_default();
                let passes = results.groups.remove(&0);
                return ChildReport {
                    outcome: passes.map(|passes| outcome(passes, results.damage)),
                    transports: results.transports,
                    has_crashed: false,
                };
            }
            Some(ChildFault::Hung(_)) if is_connected => PairOutcome::Broken(
                PairFault::Hung,
                format!("it {}", ChildFault::Hung(self.allowed)),
            ),
            Some(ChildFault::Hung(_)) => {
                let seconds = self.allowed_to_start.as_secs();
                PairOutcome::NotStarted(format!("it did not connect within {seconds} s"))
            }
            Some(fault) => {
                let summary = format!("on {} it {fault}", self.world.host());
                failed(explained(summary, answer.and_then(Result::err)))
            }
        };
        ChildReport {
            outcome: Some(broken),
            transports: Vec::new(),
            has_crashed: matches!(output.fault, Some(ChildFault::Crashed { .. })),
        }
    }

    /// MPI cannot start in a child, so its pairs are groups of this job, and a hang ends the job.
    pub fn test_in_place(&self, pairs: &[Pair]) -> Result<Vec<PairOutcome>> {
        let process = self.world.process();
        let own = pairs
            .iter()
            .position(|&pair| self.ranks_of(pair).contains(&process));
        let mut options = trial::options(self.lasting, self.words)?;
        options.ranks.split = Some(Split::Given(own.unwrap_or(pairs.len() + process)));
        let mut results = trial::measure(options, self.world, || Ok(()))?;
        self.world.decide(|| {
            let of_group = |group| Some(outcome(results.groups.remove(&group)?, None));
            let outcomes: Option<_> = (0..pairs.len() as i64).map(of_group).collect();
            outcomes.ok_or_else(|| Kind::Internal.because("a pair was not measured"))
        })
    }
}
