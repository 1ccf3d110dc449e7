//! The messages that a launch left, and which of them best explains it.

use std::collections::{HashMap, HashSet};

use serde::Serialize;

use super::exceptions::{Standing, excuse_survived};
use super::host_values::HostValues;
use super::matcher::{self, Hit};
use super::table::{Landmark, MessageRole, Rule, rules};
use crate::base::{printable, without_credentials};

/// The first occurrence of one kind of message.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct LogMessage {
    pub id: &'static str,
    pub role: MessageRole,
    pub line: usize,
    pub host: Option<String>,
    pub evidence: String,
    pub cause: &'static str,
    pub fix: &'static str,
    pub count: usize,
    /// Which of the log's launches it is from, counted from 0.
    #[serde(skip)]
    pub launch: usize,
    /// The text's only failures are what a job's survey of its node prints, such as a missing nvcc.
    #[serde(skip)]
    pub may_be_survey: bool,
    #[serde(skip)]
    pub(super) rule: &'static Rule,
    #[serde(skip)]
    pub(super) standing: Standing,
}

impl LogMessage {
    pub fn new(rule: &'static Rule, line: usize, evidence: &str) -> Self {
        Self {
            id: &rule.id,
            role: rule.role,
            line,
            host: matcher::host(evidence.as_bytes()),
            evidence: without_credentials(printable(evidence).trim()),
            cause: &rule.cause,
            fix: &rule.fix,
            count: 1,
            launch: 0,
            may_be_survey: false,
            rule,
            standing: Standing::Firm,
        }
    }

    /// The lower, the better it explains a failure.
    pub(super) fn rank(&self) -> (MessageRole, bool) {
        (self.role, self.rule.landmark == Some(Landmark::BareFailure))
    }

    fn ends_launch(&self) -> bool {
        self.rule.proves_failure() && !self.rule.may_be_survey()
    }

    pub(super) fn read_as(&mut self, rule: &'static Rule) {
        (self.id, self.role, self.rule) = (&rule.id, rule.role, rule);
        (self.cause, self.fix) = (&rule.cause, &rule.fix);
    }
}

#[derive(Debug, Default, PartialEq, Serialize)]
pub struct Explanation {
    /// The failure that best explains the log comes first. Empty for a healthy log.
    pub findings: Vec<LogMessage>,
    pub notes: Vec<LogMessage>,
    /// NCCL wrote some of the text, so that finding no failure in it means something.
    #[serde(skip)]
    pub has_nccl_lines: bool,
}

impl Explanation {
    /// Whether a run elsewhere in the job's output would show all its findings to be harmless.
    pub fn may_be_survey(&self) -> bool {
        !self.findings.iter().any(LogMessage::ends_launch)
    }

    /// For a text that is only part of a job's output, and so may lack the run that followed.
    pub fn first_finding(self) -> Option<LogMessage> {
        let may_be_survey = self.may_be_survey();
        let first = self.findings.into_iter().next()?;
        Some(LogMessage {
            may_be_survey,
            ..first
        })
    }
}

#[derive(Default)]
pub struct SeenMessages {
    seen: Vec<LogMessage>,
    compared: HashMap<&'static str, HostValues>,
    version: Option<Vec<u32>>,
}

impl SeenMessages {
    pub fn add(&mut self, hit: Hit, text: &[u8], line: usize) {
        let (rule, message) = (hit.rule, &text[hit.message]);
        if let Some((value, host)) = hit.value.and_then(|it| Some((it, matcher::host(message)?))) {
            let values = self.compared.entry(&rule.id).or_default();
            values.add(host, value, line);
        }
        if rule.landmark == Some(Landmark::Version) && self.version.is_none() {
            let cue = String::from_utf8_lossy(&text[hit.cue]);
            let numbers = cue.split(|letter: char| !letter.is_ascii_digit());
            self.version = Some(numbers.filter_map(|number| number.parse().ok()).collect());
        }
        let first = || LogMessage {
            standing: Standing::of(rule, message),
            ..LogMessage::new(rule, line, &String::from_utf8_lossy(message))
        };
        let Some(seen) = self.seen.iter_mut().find(|seen| seen.id == rule.id) else {
            return self.seen.push(first());
        };
        seen.count += 1;
        match seen.standing {
            Standing::Firm => {}
            Standing::Raised => seen.standing = Standing::of(rule, message),
            Standing::Survived => *seen = first(),
        }
    }

    /// `text` follows all messages so far.
    pub fn look_for_progress(&mut self, text: &[u8]) {
        let is_raised = |seen: &LogMessage| seen.standing == Standing::Raised;
        if self.seen.iter().any(is_raised) && matcher::shows_progress(text) {
            let raised = self.seen.iter_mut().filter(|seen| is_raised(seen));
            raised.for_each(|seen| seen.standing = Standing::Survived);
        }
    }

    /// `last_lines` are the log's, from its end backwards, each with its number.
    pub fn look_at_ending<'a>(&mut self, last_lines: impl Iterator<Item = (usize, &'a [u8])>) {
        let mut lines = last_lines.take_while(|(_, text)| !matcher::shows_progress(text));
        self.seen.extend(lines.find_map(|(line, text)| {
            let rule = matcher::ending(text)?;
            Some(LogMessage::new(rule, line, &String::from_utf8_lossy(text)))
        }));
    }

    pub fn look_for_markers(&mut self, text: &[u8]) {
        for (rule, marker) in matcher::markers() {
            if !self.has(&rule.id) && marker.is_match(text) {
                self.seen.push(LogMessage::new(rule, 0, ""));
            }
        }
    }

    fn has(&self, id: &str) -> bool {
        self.seen.iter().any(|seen| seen.id == id)
    }

    fn has_failed(&self) -> bool {
        self.seen.iter().any(|seen| seen.rule.proves_failure())
    }

    /// Whether another heading opens another launch. Copies started together print theirs first.
    pub fn is_under_way(&self) -> bool {
        self.has("launch")
            && (self.has("table-heading") || self.seen.iter().any(LogMessage::ends_launch))
    }

    /// A fault that the log's messages already tell of adds nothing.
    pub fn add_fault(&mut self, fault: LogMessage) {
        let is_told = match fault.role {
            MessageRole::Cause => self.has(fault.id),
            _ => self.has_failed(),
        };
        if !is_told {
            self.seen.push(fault);
        }
    }

    /// Keeps a rule that compares hosts only where they differ, and then points at the odd one.
    fn compare_hosts(&mut self) {
        self.seen.retain_mut(|seen| {
            let Some(odd) = self.compared.get(seen.id).and_then(HostValues::difference) else {
                return seen.rule.compare.is_none();
            };
            *seen = LogMessage::new(seen.rule, odd.line, &odd.evidence);
            seen.host = Some(odd.host);
            true
        });
    }

    /// Reads each message by the first rule that refines it in this log's context.
    fn refine(&mut self) {
        let facts: HashSet<_> = (self.seen.iter().flat_map(|seen| seen.rule.facts())).collect();
        let holds = |fact: &String| facts.contains(fact.as_str());
        let version = self.version.as_ref();
        let applies = |rule: &&Rule| {
            rule.when.iter().all(holds)
                && !rule.when_not.iter().any(holds)
                && (rule.nccl_from.iter()).all(|from| version.is_some_and(|is| is >= from))
                && (rule.nccl_before.iter()).all(|end| version.is_some_and(|is| is < end))
        };
        let refining = rules().filter(|rule| !rule.refines.is_empty());
        let refining = Vec::from_iter(refining.filter(applies));
        let mut used = HashSet::new();
        self.seen.retain_mut(|seen| {
            let refines = |rule: &&&Rule| rule.refines.iter().any(|id| id == seen.id);
            if let Some(rule) = refining.iter().find(refines) {
                seen.read_as(rule);
            }
            used.insert(seen.id)
        });
    }

    pub fn conclude(mut self) -> Explanation {
        use MessageRole::{Cause, Note};
        let has_nccl_lines = self.has("nccl-log");
        self.compare_hosts();
        self.seen.sort_by_key(|seen| seen.line);
        excuse_survived(&mut self.seen);
        self.refine();
        let failed = self.has_failed();
        let (mut notes, mut findings) = (self.seen, Vec::new());
        notes.retain(|seen| seen.role <= Note);
        findings.extend(notes.extract_if(.., |seen| failed && seen.role != Note));
        findings.sort_by_key(LogMessage::rank);
        // One message has one cause.
        let mut quoted = HashSet::new();
        findings.retain(|found| {
            quoted.insert(found.evidence.clone())
                || !(found.role == Cause || found.rule.landmark == Some(Landmark::OwnError))
        });
        Explanation {
            findings,
            notes,
            has_nccl_lines,
        }
    }
}
