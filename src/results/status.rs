//! Whether a run is a pass, and if not, why.

use super::Row;
use super::run::{Curve, Run, RunEnd};
use crate::advice::{LogMessage, rule};
use crate::base::{counted, size_text, without_credentials};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RunStatus {
    Passed,
    /// Finished, but the data was never checked.
    Unchecked,
    /// Finished, but the file no longer holds all of it.
    Incomplete,
    Unfinished,
    Failed,
    WrongData,
}

impl RunStatus {
    pub const ALL: [Self; 6] = [
        Self::Passed,
        Self::Unchecked,
        Self::WrongData,
        Self::Failed,
        Self::Unfinished,
        Self::Incomplete,
    ];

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
    pub fn status(&self) -> RunStatus {
        match self.problems().first() {
            Some((worst, _)) => *worst,
            None if self.is_vouched_for || self.rows().any(Row::has_checked_data) => {
                RunStatus::Passed
            }
            None => RunStatus::Unchecked,
        }
    }

    /// That of each curve, or the run's own if it has none. Wrong data in one type or operator is
    /// no fault of the others.
    pub fn curve_statuses(&self) -> Vec<RunStatus> {
        let (is_placed, whole) = (self.wrong_elements() > 0, self.status());
        let others = match &self.ending {
            _ if !is_placed => whole,
            RunEnd::Unfinished(_) => RunStatus::Unfinished,
            RunEnd::Failed(why) if !is_exit_for_wrong_data(why) => RunStatus::Failed,
            _ if self.unreadable.count > 0 || self.lost_rows().is_some() => RunStatus::Incomplete,
            _ => RunStatus::Passed,
        };
        let status =
            |curve: &Curve| match curve.rows.iter().flatten().any(|row| row.wrong > Some(0)) {
                true => RunStatus::WrongData,
                false => others,
            };
        let rowless = self.curves.is_empty().then_some(whole);
        self.curves.iter().map(status).chain(rowless).collect()
    }

    /// Every reason why this is no pass, the gravest first.
    pub fn problems(&self) -> Vec<(RunStatus, String)> {
        let mut problems = Vec::new();
        problems.extend(self.wrong_data().map(|why| (RunStatus::WrongData, why)));
        match &self.ending {
            RunEnd::Failed(why) => problems.push((RunStatus::Failed, why.clone())),
            RunEnd::Unfinished(why) => problems.push((RunStatus::Unfinished, why.clone())),
            RunEnd::Finished => {}
        }
        if self.unreadable.count > 0 {
            let rows = counted(self.unreadable.count, "unreadable row");
            let named = self.unreadable.named.join("\n");
            problems.push((RunStatus::Incomplete, format!("{rows}\n{named}")));
        }
        if problems.is_empty() && !self.is_vouched_for {
            problems.extend(self.lost_rows().map(|why| (RunStatus::Incomplete, why)));
        }
        problems
    }

    /// Why this is no pass, for the table of known messages to weigh.
    pub fn fault(&self) -> Option<LogMessage> {
        let (status, why) = self.problems().into_iter().next()?;
        let rule = match status {
            RunStatus::WrongData => rule("wrong-data"),
            RunStatus::Unfinished => rule("unfinished"),
            RunStatus::Incomplete => rule("incomplete"),
            _ => rule("failed"),
        };
        let evidence = format!("run {} ({}): {why}", self.number, self.collective);
        Some(LogMessage::new(
            rule,
            self.line.unwrap_or(1) as usize,
            &evidence,
        ))
    }

    /// The line that best says why this is no pass, fit to be sent on.
    pub fn evidence(&self) -> String {
        let (status, why) = self.problems().into_iter().next().unzip();
        match self
            .cause
            .as_ref()
            .filter(|_| status != Some(RunStatus::WrongData))
        {
            Some(cause) => cause.evidence.clone(),
            None => without_credentials(why.unwrap_or_default().lines().next().unwrap_or_default()),
        }
    }

    fn wrong_data(&self) -> Option<String> {
        let first = self.curves.iter().find_map(|curve| {
            let rows = curve.rows.iter().flatten();
            let sizes = rows.filter(|row| row.wrong > Some(0)).map(|row| row.size);
            Some((&curve.label, size_text(sizes.min()?)))
        });
        let Some((label, size)) = first else {
            return (self.failed_checks > 0).then(|| counted(self.failed_checks, "failed check"));
        };
        let elements = counted(self.wrong_elements(), "wrong element");
        Some(format!("{elements}, first in {label} at {size}"))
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

/// Whether a failure is only how a run with wrong data ends: our exit code, nccl-tests' bare
/// failure line, or an export's status.
fn is_exit_for_wrong_data(why: &str) -> bool {
    let endings = ["(exit 7)", RunStatus::WrongData.word()];
    endings.iter().any(|ending| why.ends_with(ending)) || why.contains("Test failure common.cu")
}

/// The length of the folder that all the files' names begin with.
pub fn common_folder(runs: &[Run]) -> usize {
    let first = runs.first().map_or("", |run| &run.source);
    let mut ends = first.rmatch_indices('/').map(|(at, _)| at + 1);
    ends.find(|&end| runs.iter().all(|run| run.source.starts_with(&first[..end])))
        .unwrap_or(0)
}

/// Why any of the runs is no pass, a message for each reason.
pub fn problems(runs: &[Run]) -> Vec<String> {
    let (mut messages, folder) = (Vec::new(), common_folder(runs));
    let with_problems: Vec<_> = runs.iter().map(|run| (run, run.problems())).collect();
    // A job that stopped leaves the same message on each of its collectives.
    for alike in with_problems.chunk_by(|a, b| a.0.source == b.0.source && a.1 == b.1) {
        let (first, problems) = &alike[0];
        let file = &first.source[folder..];
        let title = match alike {
            [_, .., (last, _)] => format!("{file}, runs {} to {}", first.number, last.number),
            _ => format!("{file}, run {} ({})", first.number, first.collective),
        };
        for (status, why) in problems {
            let why = without_credentials(why);
            messages.push(format!("{title}: {}: {why}", status.word()));
        }
    }
    messages
}
