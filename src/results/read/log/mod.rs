//! Follows the runs in a text log, line by line, keeping nothing but their rows.

mod columns;
mod draft;
mod header;
mod jobs;
pub(super) mod line;
mod row;

use std::collections::{HashMap, HashSet};
use std::io::{self, BufRead};
use std::sync::LazyLock;

use memchr::memmem::Finder;

use self::columns::LogColumns;
use self::draft::{LogPart, RunDraft};
use self::jobs::JobPart;
use super::{RunList, excerpt, mixture};
use crate::base::word_after;
use crate::results::RunEnd;
use crate::results::run::{Keep, collective_name};
use crate::results::setup::REQUIREMENTS_LABEL;

/// Where only verdicts are kept, a run is over once this many others have begun since.
const MOST_OPEN_RUNS: usize = 10_000;

const FAILURE_MARKERS: [&str; 4] = [
    "Test failure",
    "Test NCCL failure",
    "Test CUDA failure",
    "Test timeout",
];

pub fn read(input: impl BufRead, runs: &mut RunList) -> io::Result<()> {
    let mut log = LogReader {
        keep: runs.keep,
        ..LogReader::default()
    };
    let mut follows_return = false;
    line::for_each_piece(input, |piece, starts_line| {
        log.line_number += u64::from(starts_line);
        // No line of results is longer than a piece. A return alone ends one too.
        let mut is_whole = starts_line || follows_return;
        let mut start = 0;
        for end in memchr::memchr_iter(b'\r', piece).chain([piece.len()]) {
            let line = piece[start..end].trim_ascii_end();
            if is_whole && !line.is_empty() {
                let text = line::without_docker_record(line);
                mixture::refuse_in_log(&text)?;
                log.take_line(text.trim_ascii_end());
            }
            (start, is_whole) = (end + 1, true);
        }
        follows_return = piece.ends_with(b"\r");
        if runs.keep == Keep::Verdicts && log.drafts.len() > 2 * MOST_OPEN_RUNS {
            runs.extend(jobs::finish(log.take_oldest()));
        }
        Ok(())
    })?;
    runs.extend(jobs::finish(log.drafts));
    Ok(())
}

#[derive(Default)]
struct LogReader {
    drafts: Vec<RunDraft>,
    /// Separate jobs may write to one log at once, each under its launcher's label.
    draft_of_label: HashMap<String, usize>,
    hosts: HashSet<String>,
    line_number: u64,
    /// Whether the latest heading of placements names only this one.
    is_under_in_place: bool,
    keep: Keep,
}

impl LogReader {
    fn take_oldest(&mut self) -> Vec<RunDraft> {
        let count = jobs::boundary_before(&self.drafts, MOST_OPEN_RUNS);
        self.draft_of_label.retain(|_, index| *index >= count);
        (self.draft_of_label.values_mut()).for_each(|index| *index -= count);
        self.drafts.drain(..count).collect()
    }

    /// The run that a line belongs to. An unknown label joins the latest run: it is a rank that
    /// prints no table, or pasting lost the first line's prefix.
    fn index_of(&self, label: &str) -> Option<usize> {
        let own = (self.draft_of_label.len() > 1).then(|| self.draft_of_label.get(label));
        own.flatten().copied().or(self.drafts.len().checked_sub(1))
    }

    fn current(&mut self, label: &str) -> Option<&mut RunDraft> {
        self.index_of(label).map(|index| &mut self.drafts[index])
    }

    /// The run that a line of this part continues, or a new one if that run is past it.
    fn reach(&mut self, label: &str, part: LogPart) -> &mut RunDraft {
        let index = self.index_of(label);
        let index = index.filter(|&index| self.drafts[index].part.leads_to(part));
        let index = index.unwrap_or(self.drafts.len());
        if index == self.drafts.len() {
            self.drafts.push(RunDraft::new(self.line_number, self.keep));
            self.draft_of_label.insert(label.into(), index);
        }
        self.drafts[index].part = part;
        &mut self.drafts[index]
    }

    fn take_line(&mut self, line: &[u8]) {
        static TEST: LazyLock<Finder> = LazyLock::new(|| Finder::new("Test "));
        let (own, nccl_message) = line::split_at_nccl_message(line);
        let own = line::plain_text(own);
        let (label, text) = line::split_label(&own);
        let mut text = &*text;
        if let Some(message) = nccl_message {
            if message.starts_with(b"INFO NCCL version") {
                self.take_comment(label, "", &line::plain_text(&message["INFO ".len()..]));
            }
            text = line::before_nccl_origin(text, &self.hosts);
        }
        if text.is_empty() {
            return;
        }
        if TEST.find(text.as_bytes()).is_some()
            && let Some(at) = FAILURE_MARKERS.iter().find_map(|marker| text.find(marker))
        {
            self.take_cells(label, &text[..at]);
            return self.take_failure(label, &own);
        }
        if text.starts_with("# require ") && text.contains(": not met: ") {
            return self.take_failure(label, &text["# ".len()..]);
        }
        let (cells, prefix, comment) = match text.split_once('#') {
            Some((before, comment)) => (before, before, comment),
            // The oldest logs have no `#` before their parameters and footer.
            None => (text, "", text),
        };
        if !self.take_cells(label, cells) {
            self.take_comment(label, prefix, comment.trim_start_matches(['#', ' ', '\t']));
        }
    }

    /// Returns whether the text was a row or part of one.
    fn take_cells(&mut self, label: &str, text: &str) -> bool {
        let mut words = Vec::with_capacity(24);
        words.extend(text.split_ascii_whitespace());
        let line_number = self.line_number;
        if let Some(start) = row::find_start(&words) {
            self.reach(label, LogPart::Rows)
                .start_row(line_number, &words[start..]);
            return true;
        }
        self.current(label)
            .is_some_and(|draft| draft.take_stray_words(line_number, &words))
    }

    fn take_failure(&mut self, label: &str, line: &str) {
        if self.drafts.is_empty() {
            self.reach(label, LogPart::Average);
        }
        if let Some(draft) = self.current(label) {
            draft.fail(excerpt(line.trim_start_matches([' ', '.'])));
        }
    }

    fn take_comment(&mut self, label: &str, prefix: &str, text: &str) {
        let starts = |opening: &str| text.starts_with(opening);
        let (name, value) = text.split_once(':').unwrap_or_default();
        let (name, keep) = (name.trim_end(), self.keep);
        if starts("nccl-tests version ") || starts("nccl-perf version ") {
            header::read_banner(text, &mut self.reach(label, LogPart::Banner).setup);
        } else if name == "Collective test starting" {
            self.reach(label, LogPart::Name).run.collective = collective_name(value);
        } else if starts("nThread ") && text.contains(" nGpus ") {
            let draft = self.reach(label, LogPart::Parameters);
            draft.job_part = JobPart::of_table(text);
            let count = word_after(text, REQUIREMENTS_LABEL).and_then(|count| count.parse().ok());
            draft.open_requirements = count.unwrap_or(0);
            header::read_parameters(text, &mut draft.setup);
        } else if text == "Using devices" {
            self.reach(label, LogPart::Devices);
        } else if starts("in-place") || starts("out-of-place") {
            self.is_under_in_place = starts("in-place");
        } else if let Some(columns) = LogColumns::from_header(text, self.is_under_in_place) {
            self.is_under_in_place = false;
            let draft = self.reach(label, LogPart::Columns);
            draft.columns = Some(columns);
            draft.prefix_words = prefix.split_ascii_whitespace().count();
        } else if name == "Out of bounds values" {
            self.reach(label, LogPart::Checks).take_checks(value);
        } else if name == "Avg bus bandwidth" {
            let line_number = self.line_number;
            let draft = self.reach(label, LogPart::Average);
            draft.run.footer_line = Some(line_number);
            draft.take_average(value);
        } else if text == "burn-in passed" {
            let is_open =
                |draft: &&mut RunDraft| draft.job_part == JobPart::BurnIn { has_passed: false };
            if let Some(draft) = self.drafts.iter_mut().rfind(is_open) {
                draft.job_part = JobPart::BurnIn { has_passed: true };
                draft.run.ending = RunEnd::Finished;
            }
        } else if let Some(draft) = self.current(label) {
            if starts("burn-in of ") {
                draft.job_part = JobPart::BurnIn { has_passed: false };
            } else if starts("require ") && text.contains(": met: ") {
                draft.open_requirements = draft.open_requirements.saturating_sub(1);
            } else if let Some(failed) = word_after(text, ": corruption: ") {
                draft.run.failed_checks = failed.parse().unwrap_or(0);
            } else if name == "Collective test concluded" {
                draft.run.name_if_unknown(value);
            } else if name == "Blocking Enabled" {
                header::set_blocking(&mut draft.setup, true);
            } else if name == "note" || name == "error" {
                draft.note(text.trim_start_matches("note: "));
            } else if starts("NCCL version ") && draft.part <= LogPart::Rows {
                header::read_nccl_version(text, &mut draft.setup);
            } else if name == "RCCL version" && draft.part <= LogPart::Rows {
                header::read_rccl_version(value, &mut draft.setup);
            // Other programs list their ranks too, but never at this point of a run.
            } else if let Some(device) = header::read_device(text)
                && draft.part < LogPart::Columns
            {
                if keep == Keep::Rows || draft.setup.devices.is_empty() {
                    draft.setup.devices.push(device.clone());
                }
                self.hosts.insert(device.host);
            }
        }
    }
}
