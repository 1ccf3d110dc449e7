//! The options as clap sees them. The short ones, and their long names, are nccl-tests'.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use clap::{ArgAction, Parser, ValueEnum};
use serde::Serialize;

use super::values::{self, Selection, at_least, between, coded, size, switch};
use super::{Environment, Options};
use crate::collectives::Placement;
use crate::element::{DataType, Operator};
use crate::world;

const MIB: usize = 1 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum BackendChoice {
    Nccl,
    Cpu,
    Mpi,
    Auto,
}

impl std::fmt::Display for BackendChoice {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(formatter)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum MemoryKind {
    Host,
    Device,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum Average {
    First,
    Mean,
    Minimum,
    Maximum,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum Blocking {
    Never,
    WaitAndBarrier,
    Wait,
    /// Wait, then an untimed barrier.
    EachIteration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum Registration {
    None,
    Local,
    Symmetric,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Placements {
    #[value(alias = "out_of_place")]
    OutOfPlace,
    #[value(alias = "in_place")]
    InPlace,
    Both,
}

const SWEEP: &str = "What to run";
const METHOD: &str = "How to time it";
const MACHINE: &str = "Where to run it";
const OUTPUT: &str = "Output";

/// The aliases keep prefixes that are unambiguous in nccl-tests so beside our longer list.
#[derive(Clone, Debug, Parser)]
#[command(infer_long_args = true, args_override_self = true, about = None, long_about = None)]
#[command(mut_args(|argument| {
    let takes_value = argument.get_action().takes_values() && !argument.is_positional();
    argument.allow_negative_numbers(takes_value)
}))]
pub struct Arguments {
    /// Smallest size; K, M and G are powers of 1024 [default: 32M]
    #[arg(short = 'b', long, value_name = "SIZE", value_parser = size, help_heading = SWEEP)]
    pub minbytes: Option<usize>,
    /// Largest size [default: 32M]
    #[arg(short = 'e', long, value_name = "SIZE", value_parser = size, help_heading = SWEEP)]
    pub maxbytes: Option<usize>,
    /// Step between sizes [default: 1M]
    #[arg(short = 'i', long, value_name = "SIZE", value_parser = size, help_heading = SWEEP)]
    pub stepbytes: Option<usize>,
    /// Factor between sizes; above 1 it wins over the step [default: 1]
    #[arg(short = 'f', long, value_name = "N", value_parser = at_least(0), help_heading = SWEEP)]
    pub stepfactor: Option<usize>,
    /// These sizes instead of a sweep, as in 4K,1M,1G
    #[arg(long, value_name = "LIST", value_parser = size, value_delimiter = ',', action = ArgAction::Set,
        conflicts_with_all = ["minbytes", "maxbytes", "stepbytes", "stepfactor"], help_heading = SWEEP)]
    sizes: Vec<usize>,
    /// int8 uint8 int32 uint32 int64 uint64 half float double bfloat16 f8e4m3 f8e5m2, or all
    #[arg(short = 'd', long, value_name = "TYPE", default_value = "float", value_parser = values::data_type, help_heading = SWEEP)]
    datatype: Selection<DataType>,
    /// sum prod max min avg mulsum, or all
    #[arg(short = 'o', long, default_value = "sum", value_parser = values::operator, help_heading = SWEEP)]
    op: Selection<Operator>,
    /// The root rank, or all
    #[arg(short = 'r', long, default_value = "0", value_parser = values::root, help_heading = SWEEP)]
    root: Selection<usize>,
    /// Whether input and output share a buffer
    #[arg(long, default_value = "both", ignore_case = true, help_heading = SWEEP)]
    placement: Placements,
    /// Repeats of the sweep; 0 is endless
    #[arg(short = 'N', long = "run_cycles", value_name = "N", default_value = "1", value_parser = at_least(0), help_heading = SWEEP)]
    run_cycles: usize,
    /// Checked operations at each size, each on new data
    #[arg(short = 'c', long, value_name = "N", default_value = "1", value_parser = at_least(0), help_heading = SWEEP)]
    check: usize,
    /// Shift both buffers by this many elements
    #[arg(short = 'u', long, value_name = "N", default_value = "0", value_parser = between(0, MIB), help_heading = SWEEP)]
    unalign: usize,

    /// Timed iterations [default: 20]
    #[arg(short = 'n', long, value_name = "N", value_parser = at_least(1), help_heading = METHOD)]
    pub iters: Option<usize>,
    /// Operations in each iteration's group
    #[arg(short = 'm', long = "agg_iters", value_name = "N", default_value = "1", value_parser = between(1, MIB), help_heading = METHOD)]
    agg_iters: usize,
    /// Warm-up operations at each doubling size
    #[arg(short = 'w', long = "warmup_iters", value_name = "N", default_value = "1", value_parser = at_least(0), help_heading = METHOD)]
    warmup_iters: usize,
    /// Report 0 rank 0's time, 1 the mean, 2 the minimum, 3 the maximum
    #[arg(short = 'a', long, value_name = "0-3", default_value = "1", help_heading = METHOD,
        value_parser = coded(&[Average::First, Average::Mean, Average::Minimum, Average::Maximum]))]
    average: Average,
    /// After each iteration: 1 wait and barrier, 2 wait, 3 wait and untimed barrier
    #[arg(short = 'z', long, alias = "b", value_name = "0-3", default_value = "0", help_heading = METHOD,
        value_parser = coded(&[Blocking::Never, Blocking::WaitAndBarrier, Blocking::Wait, Blocking::EachIteration]))]
    blocking: Blocking,
    /// Capture the timed loop as a CUDA graph, and replay it this many times
    #[arg(short = 'G', long, value_name = "N", default_value = "0", value_parser = at_least(0), help_heading = METHOD)]
    cudagraph: usize,
    /// Use the null stream
    #[arg(short = 'y', long = "stream_null", value_name = "0|1", default_value = "0", value_parser = switch, action = ArgAction::Set, help_heading = METHOD)]
    stream_null: bool,
    /// Register the buffers: 1 locally, 2 as symmetric windows
    #[arg(short = 'R', long = "local_register", value_name = "0-2", default_value = "0", help_heading = METHOD,
        value_parser = coded(&[Registration::None, Registration::Local, Registration::Symmetric]))]
    local_register: Registration,
    /// NCCL's CTA policy: 0 default, 1 efficiency, 2 zero
    #[arg(short = 'x', long = "cta_policy", value_name = "0-2", value_parser = coded(&[0u8, 1, 2]), help_heading = METHOD)]
    cta_policy: Option<u8>,
    /// Our own kernels on NCCL's device API: 1 load/store, 2 vectorised; needs -R 2
    #[arg(short = 'D', long = "device_implementation", value_name = "0-4", default_value = "0", value_parser = coded(&[0u8, 1, 2, 3, 4]), help_heading = METHOD)]
    device_implementation: u8,
    /// Blocks for -D [default: 16]
    #[arg(short = 'V', long = "device_cta_count", value_name = "N", value_parser = between(1, 128), help_heading = METHOD)]
    device_cta_count: Option<usize>,

    /// Threads in each process
    #[arg(short = 't', long, value_name = "N", default_value = "1", value_parser = at_least(1), help_heading = MACHINE)]
    pub nthreads: usize,
    /// GPUs for each thread [default: 1]
    #[arg(short = 'g', long, value_name = "N", value_parser = at_least(1), help_heading = MACHINE)]
    pub ngpus: Option<usize>,
    /// Each thread creates its own communicators
    #[arg(short = 'p', long = "parallel_init", value_name = "0|1", default_value = "0", value_parser = switch, action = ArgAction::Set, help_heading = MACHINE)]
    parallel_init: bool,
    /// What moves the data; auto takes cpu only where there is no NVIDIA device and no launcher
    #[arg(long, default_value = "nccl", ignore_case = true, help_heading = MACHINE)]
    backend: BackendChoice,
    /// Where the mpi back end keeps its buffers [default: host]
    #[arg(long, value_name = "KIND", ignore_case = true, help_heading = MACHINE)]
    memory_kind: Option<MemoryKind>,
    /// The NCCL library, or a folder that holds it
    #[arg(long, value_name = "PATH", help_heading = MACHINE)]
    nccl_lib: Option<PathBuf>,
    /// Let ranks outnumber GPUs; such a run measures no interconnect
    #[arg(long, help_heading = MACHINE)]
    share_gpus: bool,
    /// Where process 0 listens, if the launcher does not say
    #[arg(long, value_name = "HOST:PORT", help_heading = MACHINE)]
    rendezvous: Option<String>,
    /// Ignore the launcher, and run as a job of one process
    #[arg(long, help_heading = MACHINE)]
    standalone: bool,
    /// Seconds without progress before giving up; 0 waits for ever
    #[arg(short = 'T', long, value_name = "SECONDS", default_value = "1800", value_parser = at_least(0), help_heading = MACHINE)]
    timeout: usize,
    /// The same for start-up
    #[arg(long, value_name = "SECONDS", default_value = "900", value_parser = at_least(0), help_heading = MACHINE)]
    startup_timeout: usize,

    /// Write a CSV row for each measurement
    #[arg(long, value_name = "FILE", help_heading = OUTPUT)]
    csv: Option<PathBuf>,
    /// Write JSON
    #[arg(short = 'J', long = "output_file", value_name = "FILE", help_heading = OUTPUT)]
    output_file: Option<PathBuf>,
    /// Print the time to enqueue, instead of the time to finish
    #[arg(short = 'C', long = "report_cputime", value_name = "0|1", default_value = "0", value_parser = switch, action = ArgAction::Set, help_heading = OUTPUT)]
    report_cputime: bool,
    /// Add statistics of single iterations
    #[arg(short = 'I', long = "per_iter_timing", value_name = "0|1", default_value = "0", value_parser = switch, action = ArgAction::Set, help_heading = OUTPUT)]
    per_iter_timing: bool,
    /// Leave this many leading iterations out of those statistics
    #[arg(short = 'K', long = "per_iter_skip", value_name = "N", default_value = "0", value_parser = at_least(0), help_heading = OUTPUT)]
    per_iter_skip: usize,
    /// Add a timestamp to each row
    #[arg(short = 'S', long = "report_timestamps", value_name = "0|1", default_value = "0", value_parser = switch, action = ArgAction::Set, help_heading = OUTPUT)]
    report_timestamps: bool,
    /// Add GPU memory use to the footer
    #[arg(short = 'M', long, aliases = ["me", "mem", "memo", "memor"], value_name = "0|1", default_value = "0", value_parser = switch, action = ArgAction::Set, help_heading = OUTPUT)]
    memory: bool,
    /// Add the algorithm, protocol and channel count that NCCL chose for each size
    #[arg(long, help_heading = OUTPUT)]
    show_algorithm: bool,
}

impl Arguments {
    /// Applies nccl-tests' defaults. The result is not yet validated.
    pub fn into_options(self, words: &[OsString], environment: Environment) -> Options {
        let limit = |seconds: usize| (seconds > 0).then(|| Duration::from_secs(seconds as u64));
        let listed = (self.sizes.iter().min(), self.sizes.iter().max());
        let idle_cta_count = self.device_cta_count.is_some() && self.device_implementation == 0;
        Options {
            nthreads: self.nthreads,
            ngpus: self.ngpus.unwrap_or(1),
            minbytes: self.minbytes.or(listed.0.copied()).unwrap_or(32 * MIB),
            maxbytes: self.maxbytes.or(listed.1.copied()).unwrap_or(32 * MIB),
            stepbytes: self.stepbytes.unwrap_or(MIB),
            stepfactor: self.stepfactor.unwrap_or(1),
            sizes: self.sizes,
            iters: self.iters.or(Some(20)),
            agg_iters: self.agg_iters,
            warmup_iters: self.warmup_iters,
            run_cycles: self.run_cycles,
            duration: None,
            check: self.check,
            op: self.op,
            datatype: self.datatype,
            root: self.root,
            placement: match self.placement {
                Placements::OutOfPlace => vec![Placement::OutOfPlace],
                Placements::InPlace => vec![Placement::InPlace],
                Placements::Both => Placement::BOTH.to_vec(),
            },
            average: self.average,
            parallel_init: self.parallel_init,
            blocking: self.blocking,
            stream_null: self.stream_null,
            cudagraph: self.cudagraph,
            report_cputime: self.report_cputime,
            per_iter_timing: self.per_iter_timing,
            per_iter_skip: self.per_iter_skip,
            local_register: self.local_register,
            cta_policy: self.cta_policy,
            device_implementation: self.device_implementation,
            device_cta_count: self.device_cta_count.unwrap_or(16) as u32,
            unalign: self.unalign,
            memory: self.memory,
            show_algorithm: self.show_algorithm,
            share_gpus: self.share_gpus,
            backend: self.backend,
            memory_kind: self.memory_kind,
            report_timestamps: self.report_timestamps,
            json: self.output_file,
            csv: self.csv,
            nccl_lib: self.nccl_lib,
            world: world::Settings {
                standalone: self.standalone,
                rendezvous: self.rendezvous,
                startup_timeout: limit(self.startup_timeout),
                timeout: limit(self.timeout),
                ..world::Settings::default()
            },
            environment,
            find_transports: false,
            top_is_flexible: false,
            notices: Vec::from_iter(
                idle_cta_count.then(|| "-V is switched off: it needs -D".to_owned()),
            ),
            words: words
                .iter()
                .map(|word| word.to_string_lossy().into_owned())
                .collect(),
        }
    }
}
