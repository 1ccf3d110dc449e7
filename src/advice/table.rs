//! The one table of known messages, read by `nccl-perf explain` and by the benchmarks. It is parsed
//! when first asked for, which in a benchmark is only after a failure.

use std::sync::LazyLock;

use serde::{Deserialize, Serialize};

const FILES: &[&str] = &[
    include_str!("rules/harmless.toml"),
    include_str!("rules/libraries.toml"),
    include_str!("rules/builds.toml"),
    include_str!("rules/mpi.toml"),
    include_str!("rules/schedulers.toml"),
    include_str!("rules/usage.toml"),
    include_str!("rules/host.toml"),
    include_str!("rules/driver.toml"),
    include_str!("rules/nvlink.toml"),
    include_str!("rules/gpu_memory.toml"),
    include_str!("rules/cuda.toml"),
    include_str!("rules/cuda_failures.toml"),
    include_str!("rules/topology.toml"),
    include_str!("rules/rdma_setup.toml"),
    include_str!("rules/rdma_transfers.toml"),
    include_str!("rules/connecting.toml"),
    include_str!("rules/sockets.toml"),
    include_str!("rules/libfabric.toml"),
    include_str!("rules/platforms.toml"),
    include_str!("rules/engines.toml"),
    include_str!("rules/frameworks.toml"),
    include_str!("rules/pytorch.toml"),
    include_str!("rules/crashes.toml"),
    include_str!("rules/categories.toml"),
    include_str!("rules/traces.toml"),
    include_str!("rules/aftermath.toml"),
    include_str!("rules/endings.toml"),
    include_str!("rules/differences.toml"),
    include_str!("rules/context.toml"),
];

/// What a message says about a run. The first five are in order of how well they explain one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum MessageRole {
    Cause,
    /// A fault that a run can survive, so alone it is no failure.
    Suspect,
    /// A warning or crash whose cause the table does not know. Alone it is no failure either.
    Unlisted,
    /// The result of a failure elsewhere.
    FollowOn,
    /// Says that something failed, but not what.
    Category,
    /// Worth knowing, and no failure.
    Note,
    /// Looks like a failure, and is routine.
    Harmless,
    /// A fact about the job, which is never shown but which other rules ask for.
    Context,
}

/// Messages that are read in a way of their own.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Landmark {
    /// Precedes the category on nccl-tests' failure line, and says less.
    BareFailure,
    /// Our own error line, which adds nothing where another rule knows its words.
    OwnError,
    /// Opens a message, and gives way to a rule that knows the rest of it.
    Preamble,
    /// A preamble whose message may be on the next line.
    LastError,
    /// Gives NCCL's version.
    Version,
    /// Heads the output of a launch, or can only come before it.
    Launch,
    /// Heads a Python exception. Its `unless` also sees the line above.
    Traceback,
    /// A marker that shows the job going on. It is sought only after an exception, and at the end.
    Progress,
    /// A marker that counts only in the log's last lines.
    Ending,
}

/// The fact that something in the log proves a failure.
pub(super) const FAILURE: &str = "failure";

/// Patterns are regular expressions that ignore case; a space in one matches any white space.
///
/// A fact is the id of a rule whose message is anywhere in the launch, or a name that one `shows`.
#[derive(Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Rule {
    pub id: String,
    pub role: MessageRole,
    pub(super) landmark: Option<Landmark>,
    /// Absent where the rule has a marker, refines others, or the readers of results find the fault.
    pub(super) cue: Option<String>,
    /// A cue for what may be on every line. It minds case and spaces, and is sought only until found.
    pub(super) marker: Option<String>,
    /// Must also be in the message that holds the cue.
    pub(super) with: Option<String>,
    /// Must not be in that message.
    pub(super) unless: Option<String>,
    /// Captures a value from that message. The rule holds only if hosts differ in it.
    pub(super) compare: Option<String>,
    /// The rules that this one replaces, where the next four keys hold.
    #[serde(default)]
    pub refines: Vec<String>,
    /// Facts that must all hold.
    #[serde(default)]
    pub when: Vec<String>,
    /// Facts of which none may hold.
    #[serde(default)]
    pub when_not: Vec<String>,
    /// Bounds on NCCL's version, as in `[2, 19]`. A log that gives none meets neither.
    pub(super) nccl_from: Option<Vec<u32>>,
    pub(super) nccl_before: Option<Vec<u32>>,
    /// Facts that several rules share. With `failure`, a suspect or unlisted message proves one.
    #[serde(default)]
    pub shows: Vec<String>,
    #[serde(default)]
    pub cause: String,
    #[serde(default)]
    pub fix: String,
    /// Where the message or its cause is from: an address, `OWNER/REPO@TAG:PATH`, or a path here.
    pub source: String,
}

impl Rule {
    /// The facts that this rule's message establishes.
    pub fn facts(&self) -> impl Iterator<Item = &str> {
        use MessageRole::{Category, Cause, FollowOn};
        let failure = matches!(self.role, Cause | FollowOn | Category).then_some(FAILURE);
        let named = self.shows.iter().chain([&self.id]).map(String::as_str);
        named.chain(failure)
    }

    pub(super) fn proves_failure(&self) -> bool {
        self.facts().any(|fact| fact == FAILURE)
    }

    /// Whether a job's survey of its node may print this failure, and then run all the same.
    pub(super) fn may_be_survey(&self) -> bool {
        rule("survey-before-a-run").refines.contains(&self.id)
    }

    /// Whether it only gathers facts, and so leaves its words to another rule too.
    pub(super) fn is_observer(&self) -> bool {
        self.role == MessageRole::Context || self.compare.is_some()
    }
}

#[derive(Deserialize)]
struct RuleFile {
    rule: Vec<Rule>,
}

/// Where several rules fit the same words, the earliest wins.
pub fn rules() -> impl Iterator<Item = &'static Rule> {
    static PARSED: LazyLock<Vec<Rule>> = LazyLock::new(|| {
        let parse = |file| toml::from_str::<RuleFile>(file).expect("the table is valid");
        FILES.iter().flat_map(|file| parse(file).rule).collect()
    });
    PARSED.iter()
}

/// The rule with this id, for checks that find a known fault by other means than a log.
///
/// # Panics
/// If the table has no such id. A test looks up every id that the source names.
pub fn rule(id: &str) -> &'static Rule {
    rules().find(|rule| rule.id == id).expect("a rule's id")
}
