//! What a pair's speed is held against: its peers on the same class of link, and that link's rate.

use itertools::Itertools;
use serde::Serialize;

use super::pairs::{PairTest, PeerGroups};
use crate::base::{Change, Trend, figure_text, median};

/// Below this share of its ceiling a pair is slow, whatever its peers do. The least that NCCL's
/// maintainers expect of a healthy link is 38%, on PCIe; NVLink and RDMA reach 75% or more.
pub const LEAST_SHARE_OF_CEILING: f64 = 0.25;

#[derive(Debug, Serialize)]
pub struct Yardstick {
    /// Those that NCCL used in most of the tests; empty if they are not known.
    pub transports: Vec<String>,
    /// That of a healthy pair.
    pub busbw: f64,
    pub ceiling: Option<f64>,
    pub tests: usize,
    /// Members that are in every test, and so have no peers here.
    #[serde(skip)]
    pub peerless: Vec<usize>,
}

/// `tolerance` is a share of the speed, and a limit is a share of the time.
pub fn is_slow(busbw: f64, peers: f64, tolerance: f64) -> bool {
    Change::of_rates(peers, busbw, tolerance / (1.0 - tolerance)).trend() == Trend::Slower
}

/// By twice the tolerance, which noise does not reach.
pub fn is_far_slower(busbw: f64, peers: f64, tolerance: f64) -> bool {
    is_slow(busbw, peers, (2.0 * tolerance).min(0.999))
}

/// The median of the speeds near the fastest, of which `outliers` are passed over. A plain median
/// fails once half of the pairs hold a slow member, and a maximum grows with the noise.
pub fn fast_median(mut speeds: Vec<f64>, outliers: usize, tolerance: f64) -> Option<f64> {
    speeds.get(outliers)?;
    let top = *speeds
        .select_nth_unstable_by(outliers, |a, b| b.total_cmp(a))
        .1;
    let near = |top: f64| {
        median(
            speeds
                .iter()
                .copied()
                .filter(|&s| !is_slow(s, top, tolerance)),
        )
    };
    // The second step takes back what luck added to the first.
    near(near(top)?)
}

/// The same, where up to a tenth of the speeds may be flukes.
pub fn usual_speed(speeds: Vec<f64>, tolerance: f64) -> Option<f64> {
    let outliers = (speeds.len().max(1) - 1) / 10;
    fast_median(speeds, outliers, tolerance)
}

/// Tests with the same answer share a yardstick. Falling back from NVLink, or from RDMA to
/// sockets, is a fault, so it must not earn a member a yardstick of its own.
pub fn transport_family(peers: &PeerGroups, transports: &[String]) -> Option<&'static str> {
    let is_used = |family: &&str| transports.iter().any(|name| name.starts_with(family));
    let family = ["NET", "SHM", "P2P"].into_iter().find(is_used);
    family.filter(|_| !peers.class.is_nvlink() && !peers.is_network())
}

impl Yardstick {
    /// `tests` are of one family, and gave a speed.
    pub fn of(peers: &PeerGroups, tests: &[&PairTest], tolerance: f64) -> Option<Self> {
        let speeds = tests.iter().filter_map(|test| test.busbw).collect();
        // With every link tested, the fast ones may be far fewer than a tenth.
        let outliers = (tests.len().min(peers.members().count()).max(1) - 1) / 10;
        let used = tests
            .iter()
            .map(|test| &test.transports)
            .sorted()
            .dedup_with_count();
        let transports = used.max()?.1.clone();
        let is_in_all = |member: &usize| tests.iter().all(|test| test.members.contains(member));
        Some(Self {
            busbw: fast_median(speeds, outliers, tolerance)?,
            ceiling: peers
                .ceiling
                .filter(|_| peers.class.is_limit_for(&transports)),
            transports,
            tests: tests.len(),
            peerless: tests[0].members.into_iter().filter(is_in_all).collect(),
        })
    }

    pub fn description(&self) -> String {
        let mut text = match self.is_far_below_ceiling(self.busbw) {
            true => format!(
                "even a fast pair reaches only {} GB/s",
                figure_text(self.busbw)
            ),
            false => format!("a good pair reaches {} GB/s", figure_text(self.busbw)),
        };
        if !self.transports.is_empty() {
            text += &format!(" over {}", self.transports.join(" and "));
        }
        match self.ceiling {
            Some(most) => format!(
                "{text}, {:.0}% of the ceiling of {most:.0} GB/s",
                100.0 * self.busbw / most
            ),
            None => text + ", with no known ceiling",
        }
    }

    pub fn is_far_below_ceiling(&self, busbw: f64) -> bool {
        self.ceiling
            .is_some_and(|ceiling| busbw < LEAST_SHARE_OF_CEILING * ceiling)
    }

    /// Whether passing says anything about this member's speed.
    pub fn judges(&self, member: usize) -> bool {
        self.ceiling.is_some() || !self.peerless.contains(&member)
    }
}
