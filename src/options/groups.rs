//! The options, in a group for each layer that reads them. The short ones, and their long names,
//! are nccl-tests'. Aliases keep prefixes that are unambiguous there so beside our longer list.
//!
//! A group serialises to what must be the same in every process of a job.

use std::path::PathBuf;
use std::time::Duration;

use clap::{ArgAction, Args};
use serde::{Serialize, Serializer};

use super::file_name;
use super::modes::{
    Average, BackendChoice, Blocking, LoadKind, MemoryKind, Placements, Registration,
};
use super::requirement::Requirements;
use super::values::{self, Selection, at_least, between, coded, switch};
use crate::base::{Result, ResultFile};
use crate::cluster::{self, WorldSettings};
use crate::collectives::{DataType, Operator};

pub const MIB: usize = 1 << 20;
/// For `-D` without `-V`.
const USUAL_BLOCKS: usize = 16;
pub const SWEEP: &str = "What to run";
pub const METHOD: &str = "How to time it";
pub const MACHINE: &str = "Where to run it";
pub const OUTPUT: &str = "Output";

#[derive(Clone, Debug, Args, Serialize)]
#[command(next_help_heading = SWEEP)]
pub struct CaseOptions {
    /// int8 uint8 int32 uint32 int64 uint64 half float double bfloat16 f8e4m3 f8e5m2, or all
    #[arg(short = 'd', long, value_name = "TYPE", default_value = "float", value_parser = values::data_type)]
    pub datatype: Selection<DataType>,
    /// sum prod max min avg mulsum, or all
    #[arg(short = 'o', long, default_value = "sum", value_parser = values::operator)]
    pub op: Selection<Operator>,
    /// The root rank, or all
    #[arg(short = 'r', long, default_value = "0", value_parser = values::root)]
    pub root: Selection<usize>,
    /// Whether input and output share a buffer
    #[arg(long, default_value = "both", ignore_case = true)]
    pub placement: Placements,
    /// Repeats of the sweep; 0 is endless
    #[arg(short = 'N', long = "run_cycles", value_name = "N", default_value = "1", value_parser = at_least(0))]
    pub run_cycles: usize,
    /// Checked operations at each size, each on new data
    #[arg(short = 'c', long, value_name = "N", default_value = "1", value_parser = at_least(0))]
    pub check: usize,
    /// Shift both buffers by this many elements
    #[arg(short = 'u', long, value_name = "N", default_value = "0", value_parser = between(0, MIB))]
    pub unalign: usize,
}

#[derive(Clone, Debug, Args, Serialize)]
#[command(next_help_heading = METHOD)]
pub struct TimingOptions {
    /// Timed iterations [default: 20]
    // `None`, once the defaults are in, samples adaptively.
    #[arg(short = 'n', long, value_name = "N", value_parser = at_least(1))]
    pub iters: Option<usize>,
    /// Operations in each iteration's group
    #[arg(short = 'm', long = "agg_iters", value_name = "N", default_value = "1", value_parser = between(1, MIB))]
    pub agg_iters: usize,
    /// Warm-up operations at each doubling size
    #[arg(short = 'w', long = "warmup_iters", value_name = "N", default_value = "1", value_parser = at_least(0))]
    pub warmup_iters: usize,
    /// Report 0 rank 0's time, 1 the mean, 2 the minimum, 3 the maximum
    #[arg(short = 'a', long, value_name = "0-3", default_value = "1", value_parser = coded(&Average::BY_CODE))]
    pub average: Average,
    /// After each iteration: 1 wait and barrier, 2 wait, 3 wait and untimed barrier
    #[arg(short = 'z', long, alias = "b", value_name = "0-3", default_value = "0", value_parser = coded(&Blocking::BY_CODE))]
    pub blocking: Blocking,
    /// Capture the timed loop as a CUDA graph, and replay it this many times
    #[arg(short = 'G', long, value_name = "N", default_value = "0", value_parser = at_least(0))]
    pub cudagraph: usize,
    /// Add statistics of single iterations
    #[arg(short = 'I', long = "per_iter_timing", value_name = "0|1", default_value = "0", value_parser = switch, action = ArgAction::Set)]
    pub per_iter_timing: bool,
    /// Leave this many leading iterations out of those statistics
    #[arg(short = 'K', long = "per_iter_skip", value_name = "N", default_value = "0", value_parser = at_least(0))]
    pub per_iter_skip: usize,
    /// Whether to take device time too.
    #[arg(skip)]
    #[serde(skip)]
    pub holds_launches: bool,
    #[arg(skip)]
    #[serde(flatten)]
    pub overlap: OverlapOptions,
}

/// Only for the commands that add it to their own.
#[derive(Clone, Copy, Debug, Default, Args, Serialize)]
pub struct OverlapOptions {
    /// Measure each size beside this load too: a matrix multiply, or a stream of memory
    #[arg(long = "overlap", value_name = "LOAD", ignore_case = true, help_heading = METHOD)]
    #[serde(rename = "overlap")]
    pub load: Option<LoadKind>,
    /// Give NCCL's streams priority over the load
    #[arg(long, requires = "load", help_heading = METHOD)]
    #[serde(rename = "high-priority")]
    pub high_priority: bool,
}

impl OverlapOptions {
    /// As result files record it.
    pub fn description(self) -> Option<String> {
        let priority = if self.high_priority {
            ", high priority"
        } else {
            ""
        };
        Some(format!("{}{priority}", self.load?))
    }
}

impl TimingOptions {
    /// How many points in time one timed loop marks: those of `-I`, or the two of device time.
    pub fn marks(&self) -> usize {
        match (self.per_iter_timing, self.iters, self.blocking) {
            (true, Some(iterations), Blocking::EachIteration) => 2 * iterations,
            (true, Some(iterations), _) => iterations + 1,
            _ if self.holds_launches => 2,
            _ => 0,
        }
    }
}

#[derive(Clone, Debug, Args, Serialize)]
#[command(next_help_heading = MACHINE)]
pub struct BackendOptions {
    /// What moves the data; auto takes cpu only where there is no NVIDIA device and no launcher
    #[arg(long, default_value = "nccl", ignore_case = true)]
    pub backend: BackendChoice,
    /// Where the mpi back end keeps its buffers [default: host]
    #[arg(long, value_name = "KIND", ignore_case = true)]
    #[serde(rename = "memory-kind")]
    pub memory_kind: Option<MemoryKind>,
    /// The NCCL library, or a folder that holds it
    #[arg(long, value_name = "PATH")]
    #[serde(skip)]
    pub nccl_lib: Option<PathBuf>,
    /// Each thread creates its own communicators
    #[arg(short = 'p', long = "parallel_init", value_name = "0|1", default_value = "0", value_parser = switch, action = ArgAction::Set)]
    pub parallel_init: bool,
    /// Use the null stream
    #[arg(short = 'y', long = "stream_null", value_name = "0|1", default_value = "0", value_parser = switch, action = ArgAction::Set, help_heading = METHOD)]
    pub stream_null: bool,
    /// Register the buffers: 1 locally, 2 as symmetric windows
    #[arg(short = 'R', long = "local_register", value_name = "0-2", default_value = "0", value_parser = coded(&Registration::BY_CODE), help_heading = METHOD)]
    pub local_register: Registration,
    /// NCCL's CTA policy: 0 default, 1 efficiency, 2 zero
    #[arg(short = 'x', long = "cta_policy", value_name = "0-2", value_parser = coded(&[0u8, 1, 2]), help_heading = METHOD)]
    pub cta_policy: Option<u8>,
    /// Our own kernels on NCCL's device API: 1 load/store, 2 vectorised; needs -R 2
    #[arg(short = 'D', long = "device_implementation", value_name = "0-4", default_value = "0", value_parser = coded(&[0u8, 1, 2, 3, 4]), help_heading = METHOD)]
    pub device_implementation: u8,
    /// Blocks for -D [default: 16]
    #[arg(short = 'V', long = "device_cta_count", value_name = "N", value_parser = between(1, 128), help_heading = METHOD)]
    #[serde(serialize_with = "serialize_blocks")]
    pub device_cta_count: Option<usize>,
    /// Build the collective from one-sided puts, over this many contexts; needs -R 2
    #[arg(short = 'H', long = "host_rma_implementation", value_name = "N", value_parser = between(1, 256), help_heading = METHOD)]
    #[serde(rename = "host_rma_implementation")]
    pub rma_contexts: Option<usize>,
    /// Add GPU memory use to the footer
    #[arg(short = 'M', long, aliases = ["me", "mem", "memo", "memor"], value_name = "0|1", default_value = "0", value_parser = switch, action = ArgAction::Set, help_heading = OUTPUT)]
    pub memory: bool,
    /// Add the algorithm, protocol and channel count that NCCL chose for each size
    #[arg(long, help_heading = OUTPUT)]
    #[serde(rename = "show-algorithm")]
    pub show_algorithm: bool,
    /// Add how NCCL carried out each size: kernel, algorithm, protocol, channels and more
    #[arg(short = 'U', long, value_name = "0|1", default_value = "0", value_parser = switch, action = ArgAction::Set, help_heading = OUTPUT)]
    pub tuning: bool,
    /// Whether to learn from NCCL which transports it connects with.
    #[arg(skip)]
    #[serde(skip)]
    pub finds_transports: bool,
    #[arg(skip)]
    #[serde(skip)]
    pub captures_graphs: bool,
    #[arg(skip)]
    #[serde(skip)]
    pub overlap: OverlapOptions,
}

impl BackendOptions {
    /// The option that asks what NCCL chose, if any does.
    pub fn asking_for_choices(&self) -> Option<&'static str> {
        (self.tuning.then_some("-U")).or(self.show_algorithm.then_some("--show-algorithm"))
    }

    pub fn device_blocks(&self) -> usize {
        self.device_cta_count.unwrap_or(USUAL_BLOCKS)
    }
}

/// A process that spells out the default agrees with one that does not.
fn serialize_blocks<S: Serializer>(given: &Option<usize>, to: S) -> Result<S::Ok, S::Error> {
    given.unwrap_or(USUAL_BLOCKS).serialize(to)
}

#[derive(Clone, Debug, Args, Serialize)]
#[command(next_help_heading = OUTPUT)]
pub struct OutputOptions {
    /// Write a CSV row for each measurement
    #[arg(long, value_name = "FILE", value_parser = file_name())]
    #[serde(skip)]
    pub csv: Option<PathBuf>,
    /// Write JSON
    #[arg(short = 'J', long = "output_file", value_name = "FILE", value_parser = file_name())]
    #[serde(skip)]
    pub json: Option<PathBuf>,
    /// Print the time to enqueue, instead of the time to finish
    #[arg(short = 'C', long = "report_cputime", value_name = "0|1", default_value = "0", value_parser = switch, action = ArgAction::Set)]
    pub report_cputime: bool,
    /// Add a timestamp to each row
    #[arg(short = 'S', long = "report_timestamps", value_name = "0|1", default_value = "0", value_parser = switch, action = ArgAction::Set)]
    #[serde(skip)]
    pub report_timestamps: bool,
    #[command(flatten)]
    #[serde(flatten)]
    pub requirements: Requirements,
}

#[derive(Clone, Debug, Args)]
pub struct LaunchOptions {
    /// Where process 0 listens, if the launcher does not say
    #[arg(long, value_name = "HOST:PORT")]
    pub rendezvous: Option<String>,
    /// Ignore the launcher, and run as a job of one process
    #[arg(long)]
    pub standalone: bool,
    /// Those that [`Self::set_aside`] was given.
    #[arg(skip)]
    pub(super) result_files: Vec<PathBuf>,
}

impl LaunchOptions {
    /// As far as is known before the job forms.
    pub fn is_first_process(&self) -> bool {
        self.standalone || cluster::launched_as().is_none_or(|process| process == 0)
    }

    /// Moves earlier results aside, so that a job which never forms leaves no pass behind.
    pub fn set_aside<'a>(
        &mut self,
        results: impl IntoIterator<Item = &'a Option<PathBuf>>,
    ) -> Result<()> {
        self.result_files = results.into_iter().flatten().cloned().collect();
        let writes = self.is_first_process();
        let mut paths = self.result_files.iter().filter(|_| writes);
        paths.try_for_each(|path| ResultFile::set_aside(path))
    }

    /// For a command whose every wait has a deadline of its own, so that the job's is a backstop.
    pub fn settings(&self, ranks: usize) -> WorldSettings {
        WorldSettings {
            standalone: self.standalone,
            rendezvous: self.rendezvous.clone(),
            result_files: self.result_files.clone(),
            startup_timeout: Some(Duration::from_secs(900)),
            timeout: Some(Duration::from_secs(900)),
            threads: 1,
            ranks_per_thread: ranks,
            ..WorldSettings::default()
        }
    }
}
