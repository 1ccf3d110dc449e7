//! Whether a run is a pass, and if not, why.

use super::model::{Ending, Run, counted};
use crate::units::size_text;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    Passed,
    /// Finished, but the data was never checked.
    Unchecked,
    /// Finished, but the file no longer holds all of it.
    Incomplete,
    Unfinished,
    Failed,
    WrongData,
}

impl Status {
    pub fn word(self) -> &'static str {
        match self {
            Self::Passed => "ok",
            Self::Unchecked => "unchecked",
            Self::Incomplete => "incomplete",
            Self::Unfinished => "unfinished",
            Self::Failed => "failed",
            Self::WrongData => "wrong data",
        }
    }

    pub fn is_sound(self) -> bool {
        matches!(self, Self::Passed | Self::Unchecked)
    }
}

impl Run {
    pub fn status(&self) -> Status {
        match self.problems().first() {
            Some((worst, _)) => *worst,
            None if self.points().any(|point| point.wrong.is_some()) => Status::Passed,
            None => Status::Unchecked,
        }
    }

    /// Every reason why this is no pass, the gravest first.
    pub fn problems(&self) -> Vec<(Status, String)> {
        let mut problems = Vec::new();
        problems.extend(self.wrong_data().map(|why| (Status::WrongData, why)));
        match &self.ending {
            Ending::Failed(why) => problems.push((Status::Failed, why.clone())),
            Ending::Unfinished(why) => problems.push((Status::Unfinished, why.clone())),
            Ending::Finished => {}
        }
        if self.unreadable.count > 0 {
            let rows = counted(self.unreadable.count, "unreadable row");
            let named = self.unreadable.named.join("\n");
            problems.push((Status::Incomplete, format!("{rows}\n{named}")));
        }
        if problems.is_empty() {
            problems.extend(self.lost_rows().map(|why| (Status::Incomplete, why)));
        }
        problems
    }

    fn wrong_data(&self) -> Option<String> {
        let first = self.series.iter().find_map(|series| {
            let wrong = series
                .points
                .iter()
                .flatten()
                .filter(|point| point.wrong > Some(0));
            Some((&series.case, wrong.map(|point| point.size).min()?))
        });
        let Some((case, size)) = first else {
            return (self.failed_checks > 0).then(|| counted(self.failed_checks, "failed check"));
        };
        let elements = counted(self.wrong_elements(), "wrong element");
        Some(format!(
            "{elements}, first in {case} at {}",
            size_text(size)
        ))
    }

    fn lost_rows(&self) -> Option<String> {
        let Some(mean) = self.mean_busbw() else {
            return Some("it has no rows".into());
        };
        let footer = self.footer_busbw?;
        let rounding = 0.0051 + footer * 1e-4;
        ((mean - footer).abs() > rounding).then(|| {
            format!(
                "rows are missing or altered: busbw averages {mean:.2}, the footer says {footer}"
            )
        })
    }
}
