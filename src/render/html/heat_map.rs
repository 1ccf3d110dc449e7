//! The tests of one kind of link, as a tile for each member and a matrix of their pairs.

use std::collections::BTreeMap;

use itertools::Itertools;
use maud::{Markup, html};

use super::page::aside;
use crate::base::figure_text;
use crate::blame::{PairFault, PairTest, ScanMember, ScanStage, Suspect};

/// With more members than this, one cell of the matrix stands for several links.
const MAX_CELLS: usize = 48;
/// A larger matrix has small cells.
const MAX_ROOMY_CELLS: usize = 24;
/// With more members than this, only the tiles of those that are not well have a name.
const MAX_NAMED_TILES: usize = 128;
const MAX_LABEL: usize = 24;
/// Classes of `style.css`. The shades go from the fastest to the slowest.
const BROKEN: &str = "broken";
const UNTESTED: &str = "untested";
const BETWEEN_GROUPS: &str = "between";
const SHADES: [&str; 5] = ["h0", "h1", "h2", "h3", "h4"];

/// How many percent below its peers each shade but the last reaches. The blues end at the
/// tolerance, and the others divide what is left.
fn shade_bounds(tolerance: f64) -> [f64; 4] {
    let beyond = |share: f64| tolerance + share * (100.0 - tolerance);
    [
        tolerance / 2.0,
        tolerance,
        beyond(1.0 / 9.0),
        beyond(1.0 / 3.0),
    ]
}

pub struct HeatMap<'a> {
    pub stage: &'a ScanStage,
    pub members: &'a [ScanMember],
    pub suspects: &'a [Suspect],
    /// What a member is, such as "node".
    pub noun: &'a str,
    pub tolerance_percent: f64,
}

/// Orders tests from the best to the worst.
fn badness(test: &PairTest) -> f64 {
    test.busbw.map_or(f64::INFINITY, |busbw| -busbw)
}

/// Its busbw in about three digits, or how it broke.
fn figure(test: &PairTest) -> String {
    match (test.busbw, test.fault) {
        (Some(busbw @ ..9.995), _) => format!("{busbw:.2}"),
        (Some(busbw @ ..99.95), _) => format!("{busbw:.1}"),
        (Some(busbw), _) => format!("{busbw:.0}"),
        (None, Some(PairFault::Hung)) => "hung".into(),
        (None, Some(PairFault::WrongData)) => "wrong".into(),
        (None, _) => "fail".into(),
    }
}

/// Keeps the end, where the names of hosts differ.
fn label(name: &str) -> String {
    match name.char_indices().rev().nth(MAX_LABEL - 1) {
        Some((start @ 1.., _)) => format!("…{}", &name[start..]),
        _ => name.into(),
    }
}

impl HeatMap<'_> {
    fn colour(&self, test: &PairTest) -> &'static str {
        let Some((busbw, peers)) = test.busbw.zip(test.peer_busbw) else {
            return BROKEN;
        };
        let (below, tolerance) = (100.0 * (1.0 - busbw / peers), self.tolerance_percent);
        match test.fault {
            _ if test.between_groups => BETWEEN_GROUPS,
            // As slow as its peers, and all of them far below the ceiling.
            Some(_) if below <= tolerance => SHADES[SHADES.len() - 1],
            _ => SHADES[shade_bounds(tolerance).partition_point(|&most| most < below)],
        }
    }

    fn tip(&self, test: &PairTest) -> String {
        let [a, b] = test.members.map(|member| &self.members[member].name);
        let speed = test.busbw.map(|busbw| figure_text(busbw) + " GB/s");
        let result = speed.or(test.fault.map(|fault| fault.words().into()));
        let who = [a, b].iter().dedup().join(" with ");
        format!("{who}: {}", result.unwrap_or_default())
    }

    /// One tile for each member. It shows its best test, or its worst if it is blamed for worse
    /// than slowness.
    fn tiles(&self) -> Markup {
        let members = self.members;
        let mut signs = vec![-1.0; members.len()];
        for suspect in self
            .suspects
            .iter()
            .filter(|s| s.symptom.fault != PairFault::Slow)
        {
            signs[suspect.member] = 1.0;
        }
        let mut shown = vec![None::<&PairTest>; members.len()];
        for test in &self.stage.tests {
            for member in test.members {
                let merit = |test| signs[member] * badness(test);
                if shown[member].is_none_or(|old| merit(test) > merit(old)) {
                    shown[member] = Some(test);
                }
            }
        }
        html! {
            ul.tiles {
                @for (member, test) in members.iter().zip(shown) {
                    @let colour = test.map_or(UNTESTED, |test| self.colour(test));
                    @let tip = test.map_or("not tested".into(), |test| self.tip(test));
                    @let is_faulty = test.is_some_and(|test| test.fault.is_some());
                    li class=(colour) title={ (member.description()) "\n" (tip) } {
                        @if members.len() <= MAX_NAMED_TILES || is_faulty {
                            (member.name) " " b { (test.map(figure).unwrap_or_default()) }
                        }
                    }
                }
            }
        }
    }

    /// Members against members. A cell shows its worst link, and a link its best test, unless
    /// one of its tests broke.
    fn matrix(&self) -> Markup {
        let members = self.members;
        let per_cell = members.len().div_ceil(MAX_CELLS);
        let cells = members.len().div_ceil(per_cell);
        let name = |cell: usize| label(&members[cell * per_cell].name);
        let (mut links, mut worst) = (BTreeMap::new(), BTreeMap::new());
        for test in &self.stage.tests {
            let shown: &mut &PairTest = links.entry(test.members).or_insert(test);
            if shown.busbw.is_some() && test.busbw.is_none_or(|_| badness(test) < badness(shown)) {
                *shown = test;
            }
        }
        for (pair, test) in links {
            let shown: &mut &PairTest = worst.entry(pair.map(|m| m / per_cell)).or_insert(test);
            if (test.fault, badness(test)) > (shown.fault, badness(shown)) {
                *shown = test;
            }
        }
        html! {
            div.matrix.dense[cells > MAX_ROOMY_CELLS] style={ "--cells:" (cells) } { table {
                thead { tr { th {} @for cell in 0..cells { th { span { (name(cell)) } } } } }
                tbody {
                    @for a in 0..cells { tr {
                        th { (name(a)) }
                        @for b in 0..cells {
                            @match worst.get(&[a.min(b), a.max(b)]) {
                                Some(test) => td class=(self.colour(test)) title=(self.tip(test)) { (figure(test)) },
                                None => td {},
                            }
                        }
                    } }
                }
            } }
        }
    }

    fn legend(&self) -> Markup {
        let bounds = shade_bounds(self.tolerance_percent);
        let [.., last] = bounds;
        let percent = |bound: f64| (bound * 10.0).round() / 10.0;
        let entry = |colour: &str, words: &str| {
            html! { li { em class=(colour) {} (words) } }
        };
        html! {
            ul.legend {
                @for (most, colour) in bounds.into_iter().zip(SHADES) {
                    (entry(colour, &format!("up to {}% below peers", percent(most))))
                }
                (entry(SHADES[bounds.len()], &format!("over {}%, or far below the ceiling", percent(last))))
                @if self.stage.tests.iter().any(|test| test.between_groups) { (entry(BETWEEN_GROUPS, "between groups")) }
                (entry(BROKEN, "hung, failed or wrong data"))
                (entry(UNTESTED, "not tested"))
            }
        }
    }

    pub fn figures(&self) -> Markup {
        let (noun, members) = (self.noun, self.members.len());
        let is_of_pairs = self
            .stage
            .tests
            .iter()
            .any(|test| test.members[0] != test.members[1]);
        let test = if is_of_pairs { "pair" } else { "run" };
        html! {
            (self.legend())
            (aside(&format!("Each {noun}, with the busbw of its best {test} in GB/s, or how it broke.")))
            (self.tiles())
            @if !is_of_pairs {
            } @else if members <= MAX_CELLS {
                (aside("Each link, in GB/s."))
                (self.matrix())
            // A few rounds on a large cluster would fill only the diagonal.
            } @else if self.stage.tests.len() > 4 * members {
                @let block = members.div_ceil(MAX_CELLS);
                (aside(&format!("Blocks of {block} {noun}s, each named by its first. A cell shows its worst link, in GB/s.")))
                (self.matrix())
            } @else {
                (aside(&format!("Too few of the links were tested to draw them. A {noun}'s partner shows under the pointer.")))
            }
        }
    }
}
