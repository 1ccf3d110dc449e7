//! Gives the tables of one `nccl-perf run` the one ending that its other files have.

use super::draft::RunDraft;
use crate::base::word_after;
use crate::results::setup::TABLE_LABEL;
use crate::results::{Run, RunEnd};

/// Which part of its job a table is.
#[derive(Clone, Copy, PartialEq)]
pub enum JobPart {
    /// Its number from 1, and how many there are.
    Table(usize, usize),
    /// The lines before any tables; they count as finished once the last word says so.
    BurnIn { has_passed: bool },
}

impl JobPart {
    /// From a line of parameters.
    pub fn of_table(line: &str) -> Self {
        let place = word_after(line, TABLE_LABEL).and_then(|place| place.split_once('/'));
        let place = place.and_then(|(number, all)| number.parse().ok().zip(all.parse().ok()));
        place.map_or(Self::Table(1, 1), |(number, all)| Self::Table(number, all))
    }

    fn continues_with(self, next: Self) -> bool {
        match (self, next) {
            (Self::Table(number, all), _) => next == Self::Table(number + 1, all),
            (Self::BurnIn { has_passed }, Self::Table(number, _)) => has_passed && number == 1,
            _ => false,
        }
    }
}

/// The last index up to `limit` at which a job starts.
pub fn boundary_before(drafts: &[RunDraft], limit: usize) -> usize {
    let starts_job = |&at: &usize| !drafts[at - 1].job_part.continues_with(drafts[at].job_part);
    (1..=limit).rfind(starts_job).unwrap_or(limit)
}

pub fn finish(drafts: Vec<RunDraft>) -> Vec<Run> {
    let mut parts: Vec<_> = (drafts.into_iter())
        .map(|draft| (draft.job_part, draft.finish()))
        .collect();
    for job in parts.chunk_by_mut(|before, next| before.0.continues_with(next.0)) {
        let (last_part, last) = &job[job.len() - 1];
        let is_wrong = job.iter().any(|(_, run)| run.failed_checks > 0);
        let ending = match (*last_part, &last.ending) {
            _ if job.len() == 1 && *last_part == JobPart::Table(1, 1) => continue,
            (JobPart::Table(number, all), RunEnd::Finished) if number < all => {
                RunEnd::Unfinished(format!("the log has {number} of {all} tables"))
            }
            // Wrong data in one collective is no fault of the others.
            (_, RunEnd::Failed(why)) if is_wrong && why.ends_with("(exit 7)") => RunEnd::Finished,
            (_, ending) => ending.clone(),
        };
        job.iter_mut()
            .for_each(|(_, run)| run.ending = ending.clone());
        if let [(JobPart::BurnIn { has_passed: true }, run)] = job {
            run.is_vouched_for = true;
        }
    }
    // The tables of a burn-in that passed say all that its opening does.
    let is_shown = |(part, run): &(JobPart, Run)| {
        run.is_vouched_for || *part != JobPart::BurnIn { has_passed: true }
    };
    parts
        .into_iter()
        .filter(is_shown)
        .map(|(_, run)| run)
        .collect()
}
