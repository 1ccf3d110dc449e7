//! Arguments and environment to validated, typed values.

mod arguments;
mod environment;
mod matrix;
mod split;
#[cfg(test)]
mod tests;
mod values;

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use clap::{CommandFactory, FromArgMatches};
use serde::Serialize;

pub use self::arguments::{Arguments, Average, BackendChoice, Blocking, MemoryKind, Registration};
pub use self::environment::Environment;
pub use self::split::Split;
pub use self::values::{Selection, between, duration, size};
use crate::collectives::{Collective, Placement};
use crate::element::{DataType, Operator};
use crate::failure::{Kind, Result};
use crate::{fail, world};

/// Ranks in one process.
const MOST_LOCAL_RANKS: usize = 1024;

/// `-I` keeps two events and a time for each.
const MOST_TIMED_ITERATIONS: usize = 1_000_000;

/// Serialises to what must be the same in every process of a job, under the options' long names.
#[derive(Clone, Debug, Serialize)]
pub struct Options {
    pub nthreads: usize,
    pub ngpus: usize,
    pub minbytes: usize,
    pub maxbytes: usize,
    pub stepbytes: usize,
    pub stepfactor: usize,
    /// Replaces the four above when not empty.
    pub sizes: Vec<usize>,
    /// `None` samples adaptively.
    pub iters: Option<usize>,
    pub agg_iters: usize,
    pub warmup_iters: usize,
    pub run_cycles: usize,
    /// Repeat everything for this long.
    pub duration: Option<Duration>,
    pub check: usize,
    pub op: Selection<Operator>,
    pub datatype: Selection<DataType>,
    pub root: Selection<usize>,
    pub placement: Vec<Placement>,
    pub average: Average,
    pub parallel_init: bool,
    pub blocking: Blocking,
    pub stream_null: bool,
    pub cudagraph: usize,
    pub report_cputime: bool,
    pub per_iter_timing: bool,
    pub per_iter_skip: usize,
    pub local_register: Registration,
    pub cta_policy: Option<u8>,
    pub device_implementation: u8,
    pub device_cta_count: u32,
    pub unalign: usize,
    pub memory: bool,
    #[serde(rename = "show-algorithm")]
    pub show_algorithm: bool,
    #[serde(rename = "share-gpus")]
    pub share_gpus: bool,
    pub backend: BackendChoice,
    #[serde(rename = "memory-kind")]
    pub memory_kind: Option<MemoryKind>,
    #[serde(skip)]
    pub report_timestamps: bool,
    #[serde(skip)]
    pub json: Option<PathBuf>,
    #[serde(skip)]
    pub csv: Option<PathBuf>,
    #[serde(skip)]
    pub nccl_lib: Option<PathBuf>,
    #[serde(skip)]
    pub world: world::Settings,
    #[serde(skip)]
    pub environment: Environment,
    /// Whether to learn from NCCL which transports it connects with.
    #[serde(skip)]
    pub find_transports: bool,
    /// Whether `maxbytes` is only "what fits, up to this".
    #[serde(skip)]
    pub top_is_flexible: bool,
    /// What was switched off, and why.
    #[serde(skip)]
    pub notices: Vec<String>,
    #[serde(skip)]
    pub words: Vec<String>,
}

/// What a command line asks for.
pub enum Request {
    Run(Box<Options>),
    /// Help or the version.
    Print(String),
}

/// Reads the command line of `collective`'s binary; `words` starts with the program.
pub fn parse(
    collective: &Collective,
    words: &[OsString],
    variable: environment::Lookup,
) -> Result<Request> {
    let command = Arguments::command()
        .name(format!("{}_perf", collective.name))
        .about(format!(
            "Times and checks {} over a sweep of message sizes",
            collective.name
        ))
        .version(env!("CARGO_PKG_VERSION"))
        .disable_version_flag(true)
        .arg(clap::arg!(--version "Print the version").action(clap::ArgAction::Version))
        .arg(
            clap::Arg::new("stray")
                .num_args(0..)
                .action(clap::ArgAction::Append)
                .hide(true),
        );
    let matches = match command.try_get_matches_from(words) {
        Ok(matches) => matches,
        Err(help) if !help.use_stderr() => return Ok(Request::Print(help.to_string())),
        Err(mistake) => return Err(misuse(&mistake)),
    };
    if let Some(word) = matches
        .get_many::<String>("stray")
        .and_then(|mut words| words.next())
    {
        fail!(Usage, "unexpected word '{word}'\n{}", likely_intent(word));
    }
    let arguments = Arguments::from_arg_matches(&matches).map_err(|mistake| misuse(&mistake))?;
    let environment = Environment::read(&[collective], variable)?;
    let options = arguments.into_options(words, environment).validated()?;
    Ok(Request::Run(Box::new(options)))
}

fn misuse(mistake: &clap::Error) -> crate::failure::Failure {
    let text = mistake.to_string();
    let lines = text.trim_start_matches("error: ").lines().map(str::trim);
    // The `--` tip is about positional arguments, of which there are none.
    let telling = lines.filter(|line| {
        !line.is_empty() && !line.starts_with("Usage:") && !line.contains("as a value, use")
    });
    Kind::Usage.because(telling.collect::<Vec<_>>().join("\n"))
}

fn likely_intent(word: &str) -> String {
    let is_variable = |name: &str| {
        !name.is_empty()
            && name
                .bytes()
                .all(|byte| byte.is_ascii_uppercase() || byte.is_ascii_digit() || byte == b'_')
    };
    match word.split_once('=') {
        Some((name, _)) if is_variable(name) => {
            format!(
                "to set a variable, put {word} before the program's name, or give mpirun -x {word}"
            )
        }
        _ if word.starts_with(['\u{2013}', '\u{2014}', '\u{2212}']) => {
            "that dash came from a word processor; type - in its place".into()
        }
        _ => "every option takes one value, written without spaces, as in -e 8G; see --help".into(),
    }
}

impl Options {
    /// Refuses what cannot be meant, and switches off what nccl-tests switches off.
    pub fn validated(mut self) -> Result<Self> {
        if self.nthreads.saturating_mul(self.ngpus) > MOST_LOCAL_RANKS {
            fail!(
                Usage,
                "-t {} x -g {} is more than the {MOST_LOCAL_RANKS} ranks that one process can hold",
                self.nthreads,
                self.ngpus
            );
        }
        if self.minbytes > self.maxbytes {
            fail!(
                Usage,
                "-b (minbytes, {}) is above -e (maxbytes, {})\nboth default to 32M, so give both, as in -b 8 -e 1M -f 2",
                self.minbytes,
                self.maxbytes
            );
        }
        if self.stepbytes == 0
            && self.stepfactor <= 1
            && self.minbytes < self.maxbytes
            && self.sizes.is_empty()
        {
            fail!(
                Usage,
                "-i 0 would never get from -b to -e; give a step, or -f 2"
            );
        }
        if self.device_implementation > 0 && self.local_register != Registration::Symmetric {
            fail!(
                Usage,
                "-D {} needs symmetric windows: add -R 2",
                self.device_implementation
            );
        }
        if self.cudagraph > 0 {
            self.fit_to_graphs()?;
        }
        let iterations = self.iters.unwrap_or(0);
        if self.per_iter_timing && !(1..=MOST_TIMED_ITERATIONS).contains(&iterations) {
            fail!(Usage, "-I 1 needs -n, of at most {MOST_TIMED_ITERATIONS}");
        }
        if self.per_iter_skip > 0 && (!self.per_iter_timing || self.per_iter_skip >= iterations) {
            self.notices
                .push("-K is switched off: it needs -I 1 and must be below -n".into());
            self.per_iter_skip = 0;
        }
        (self.world.threads, self.world.ranks_per_thread) = (self.nthreads, self.ngpus);
        Ok(self)
    }

    fn fit_to_graphs(&mut self) -> Result<()> {
        if self.stream_null {
            fail!(Usage, "-G cannot capture the null stream; drop -y 1");
        }
        match self.blocking {
            Blocking::Never => {}
            Blocking::EachIteration => {
                self.notices
                    .push("-z 3 is switched off: a graph (-G) cannot wait for the host".into());
                self.blocking = Blocking::Never;
            }
            _ => fail!(Usage, "a graph (-G) cannot wait for the host; drop -z"),
        }
        if std::mem::take(&mut self.per_iter_timing) {
            self.notices
                .push("-I is switched off: a graph (-G) is timed as a whole".into());
        }
        Ok(())
    }

    pub fn local_ranks(&self) -> usize {
        self.nthreads * self.ngpus
    }

    /// The first option given that means nothing without NCCL.
    pub fn needing_nccl(&self) -> Option<&'static str> {
        let options = [
            ("-D", self.device_implementation > 0),
            ("-G", self.cudagraph > 0),
            ("-R", self.local_register != Registration::None),
            ("-x", self.cta_policy.is_some()),
            ("-y", self.stream_null),
            ("-M", self.memory),
            ("--show-algorithm", self.show_algorithm),
            ("--nccl-lib", self.nccl_lib.is_some()),
        ];
        options
            .into_iter()
            .find_map(|(option, given)| given.then_some(option))
    }

    /// How many points in time `-I` marks in one timed loop.
    pub fn timing_marks(&self) -> usize {
        match (self.per_iter_timing, self.iters, self.blocking) {
            (true, Some(iterations), Blocking::EachIteration) => 2 * iterations,
            (true, Some(iterations), _) => iterations + 1,
            _ => 0,
        }
    }

    /// The command line, fit to paste into a shell.
    pub fn command(&self) -> String {
        values::shell_words(self.words.iter())
    }

    /// The command line with `-t` and `-g` replaced by `-g ranks`.
    pub fn command_with_ranks(&self, ranks: usize) -> String {
        let (mut kept, mut words) = (Vec::new(), self.words.iter());
        while let Some(word) = words.next() {
            let name = word.split('=').next().unwrap_or_default();
            let is_long =
                name.len() > 3 && ("--ngpus".starts_with(name) || "--nthreads".starts_with(name));
            let is_short = word.starts_with("-g") || word.starts_with("-t");
            if !is_long && !is_short {
                kept.push(word);
            } else if word.len() == 2 || (is_long && name == word) {
                words.next();
            }
        }
        format!("{} -g {ranks}", values::shell_words(kept.into_iter()))
    }
}
