//! Many logs at once: their failures grouped by cause.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::io;
use std::iter::zip;

use itertools::Itertools;
use rayon::prelude::*;
use serde::Serialize;

use super::examine::{Examined, examine, name_of, no_log};
use super::one_log::place;
use crate::advice::{Explanation, LogMessage};
use crate::base::{
    InputFile, Kind, Verdict, counted, first_few, grouped, printable, some_of, vacated_names,
};

/// The JSON names them all.
const FILES_SHOWN: usize = 5;

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Status {
    Failed,
    NoFailure,
    /// It may be a log, and was not judged.
    Unreadable,
    /// It is no log.
    PassedOver,
}

#[derive(Serialize)]
struct FileOutcome {
    file: String,
    status: Status,
    /// Why it was not judged.
    reason: Option<String>,
    /// Without them, `NoFailure` does not show that the job finished.
    has_results: bool,
    #[serde(flatten)]
    explanation: Explanation,
}

/// The files that share a first failure, or a note.
#[derive(Serialize)]
struct Group {
    id: &'static str,
    cause: &'static str,
    fix: &'static str,
    count: usize,
    files: Vec<String>,
    /// The hosts that the message is from, each with its number of files, the most frequent first.
    hosts: Vec<(String, usize)>,
    #[serde(skip)]
    example: LogMessage,
}

#[derive(Serialize)]
pub struct ManyLogs {
    causes: Vec<Group>,
    notes: Vec<Group>,
    files: Vec<FileOutcome>,
}

fn examine_input(input: &InputFile) -> io::Result<Examined> {
    if let Some(error) = &input.error {
        return Err(io::Error::other(error.clone()));
    }
    if input.is_found_document() {
        return Err(no_log("it is a script or a document"));
    }
    let log = examine(&input.path)?;
    // Such as the findings of an earlier `explain`, perhaps set aside as `FILE.json.0`.
    let name = input.path.file_name().unwrap_or_default().to_string_lossy();
    let is_data = |part| ["json", "csv", "tsv"].contains(&part);
    if !input.is_named && name.split('.').skip(1).any(is_data) && !log.has_runs {
        return Err(no_log("it is data without results"));
    }
    Ok(log)
}

fn outcome_of(input: &InputFile) -> FileOutcome {
    let log = examine_input(input);
    // An empty log may be all that a dead launch left.
    let may_be_empty = !input.is_meant_as_log() || (input.is_error_stream() && !input.is_named);
    let status = match &log {
        Ok(log) if log.explanation.findings.is_empty() => Status::NoFailure,
        Ok(_) => Status::Failed,
        Err(error) => match error.kind() {
            io::ErrorKind::Unsupported => Status::PassedOver,
            io::ErrorKind::UnexpectedEof if may_be_empty => Status::PassedOver,
            io::ErrorKind::InvalidData if !input.is_meant_as_log() => Status::PassedOver,
            _ => Status::Unreadable,
        },
    };
    FileOutcome {
        file: name_of(&input.path),
        status,
        reason: log.as_ref().err().map(io::Error::to_string),
        has_results: log.as_ref().is_ok_and(|log| log.has_runs),
        explanation: log.map(|log| log.explanation).unwrap_or_default(),
    }
}

/// Judges the files that have no results by those beside them that have.
fn weigh_together(inputs: &[InputFile], files: &mut Vec<FileOutcome>) {
    let with_results = zip(inputs, &*files).filter(|(_, file)| file.has_results);
    let with_results = with_results.map(|(input, _)| input);
    let jobs: HashSet<_> = with_results.clone().map(InputFile::stem).collect();
    let patterns: HashSet<_> = with_results.clone().map(InputFile::name_pattern).collect();
    let vacated = vacated_names(with_results);
    for (input, file) in zip(inputs, &mut *files).filter(|(_, file)| !file.has_results) {
        let (status, why) = match (file.status, input.is_error_stream()) {
            // Such as a missing nvcc.
            (Status::Failed, true)
                if file.explanation.may_be_survey() && jobs.contains(&input.stem()) =>
            {
                file.explanation.findings.clear();
                (Status::PassedOver, "its errors did not stop its job")
            }
            (Status::PassedOver, false)
                if input.is_meant_as_log() && patterns.contains(&input.name_pattern()) =>
            {
                let why =
                    "unlike the logs of like names it has no results, so its launch may have died";
                (Status::Unreadable, why)
            }
            _ => continue,
        };
        (file.status, file.reason) = (status, Some(why.into()));
    }
    files.extend(vacated.iter().map(outcome_of));
}

/// The commonest first.
fn groups(files: &[FileOutcome], pick: fn(&Explanation) -> &[LogMessage]) -> Vec<Group> {
    let messages = files.iter().flat_map(|file| {
        let messages = pick(&file.explanation).iter();
        messages.map(|message| (&file.file, message))
    });
    let group = |alike: Vec<(&String, &LogMessage)>| {
        let example = alike[0].1.clone();
        let hosts = alike.iter().filter_map(|(_, found)| found.host.clone());
        let mut hosts = Vec::from_iter(hosts.counts());
        hosts.sort_by_cached_key(|(host, count)| (Reverse(*count), host.clone()));
        Group {
            id: example.id,
            cause: example.cause,
            fix: example.fix,
            count: alike.len(),
            files: alike.iter().map(|&(file, _)| file.clone()).collect(),
            hosts,
            example,
        }
    };
    let groups = grouped(messages, |(_, message)| message.id).into_iter();
    Vec::from_iter(groups.map(group).sorted_by_key(|it| Reverse(it.count)))
}

fn file_list<'a>(files: impl IntoIterator<Item = &'a String>) -> String {
    let names = files.into_iter().map(|file| printable(file));
    first_few(names, FILES_SHOWN, "\n    ")
}

impl Group {
    fn text(&self, title: &str) -> String {
        let (count, example) = (counted(self.count, "log"), &self.example);
        let mut text = format!("{title} in {count}: {}\n  fix: {}\n", self.cause, self.fix);
        if !self.hosts.is_empty() {
            let hosts = (self.hosts.iter()).map(|(host, count)| format!("{host} ({count})"));
            text += &format!("  hosts: {}\n", some_of(hosts));
        }
        let (place, files) = (place(example), file_list(&self.files));
        let evidence = &example.evidence;
        text + &format!("  files:\n    {files}\n  in the first ({place}):\n    {evidence}\n")
    }
}

impl ManyLogs {
    pub fn examine(inputs: &[InputFile]) -> Self {
        let mut files: Vec<_> = inputs.par_iter().map(outcome_of).collect();
        weigh_together(inputs, &mut files);
        Self {
            causes: groups(&files, |found| found.findings.get(..1).unwrap_or_default()),
            notes: groups(&files, |found| &found.notes),
            files,
        }
    }

    fn with(&self, status: Status) -> impl Iterator<Item = &FileOutcome> {
        self.files.iter().filter(move |file| file.status == status)
    }

    fn count(&self, status: Status) -> usize {
        self.with(status).count()
    }

    pub fn text(&self) -> String {
        let (failed, sound) = (self.count(Status::Failed), self.count(Status::NoFailure));
        let logs = counted(failed + sound, "log");
        let mut parts = vec![format!(
            "{logs}: {failed} with a failure, {sound} with none found.\n"
        )];
        let open = self.with(Status::NoFailure).filter(|it| !it.has_results);
        let open = Vec::from_iter(open.map(|it| &it.file));
        if !open.is_empty() {
            let (count, files) = (counted(open.len(), "log"), file_list(open));
            parts.push(format!(
                "Without results, {count} cannot show whether the job finished:\n    {files}\n"
            ));
        }
        parts.extend(self.causes.iter().map(|group| group.text("Failure")));
        parts.extend(self.notes.iter().map(|group| group.text("Note")));
        for (status, title) in [
            (Status::Unreadable, "Could not read"),
            (Status::PassedOver, "Passed over"),
        ] {
            for alike in grouped(self.with(status), |file| file.reason.clone()) {
                let count = counted(alike.len(), "file");
                let why = printable(alike[0].reason.as_deref().unwrap_or_default());
                let files = file_list(alike.iter().map(|file| &file.file));
                parts.push(format!("{title} {count}: {why}\n    {files}\n"));
            }
        }
        parts.join("\n")
    }

    pub fn verdict(&self) -> Verdict {
        let [failed, sound, unreadable] =
            [Status::Failed, Status::NoFailure, Status::Unreadable].map(|it| self.count(it));
        let unjudged = |why: String| Verdict::Fail(Kind::Usage.because(why));
        match (failed, unreadable, sound) {
            (1.., ..) => {
                let logs = counted(failed + sound, "log");
                Verdict::finding(format!("a failure shows in {failed} of {logs}"))
            }
            (_, 1.., _) => unjudged(format!("cannot read {}", counted(unreadable, "file"))),
            (.., 0) => unjudged("there is no log among these files".into()),
            _ => Verdict::DONE,
        }
    }
}
