//! The machine and options of a run, as far as its file tells.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use itertools::chain;

use crate::base::{NcclVersion, first_few};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Setup {
    pub backend: Option<String>,
    pub ranks: Option<u64>,
    pub nodes: Option<u64>,
    pub shared_gpu: Option<bool>,
    /// Of every row that does not give its own.
    pub iterations: Option<u64>,
    pub devices: Vec<ListedDevice>,
    /// From a file that names hosts but no devices.
    pub bare_hosts: Vec<String>,
    /// Facts that are only shown and compared, by the name they are shown under.
    pub described: BTreeMap<&'static str, String>,
    /// NCCL's variables; `None` where the file does not record them.
    pub environment: Option<BTreeMap<String, String>>,
    pub started: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ListedDevice {
    pub rank: u64,
    pub group: i64,
    pub host: String,
    pub index: String,
    pub address: String,
    pub name: String,
}

pub const PROGRAM: &str = "Program";
pub const LIBRARY: &str = "Library";
pub const LIBRARY_PATH: &str = "Library path";
pub const MEMORY: &str = "Memory";
pub const LOAD: &str = "Overlap";
pub const BLOCKING: &str = "Waits after each iteration";

/// An option that changes timings.
#[derive(Clone, Copy)]
pub struct Setting {
    pub name: &'static str,
    /// What comes before its value in a log's line of parameters.
    pub log: &'static str,
    /// Its key under `config` or `nccl_perf.options`, and its name in the CSV.
    pub json: &'static str,
    pub default: &'static str,
}

const fn setting(
    name: &'static str,
    log: &'static str,
    json: &'static str,
    default: &'static str,
) -> Setting {
    Setting {
        name,
        log,
        json,
        default,
    }
}

pub const THREADS: Setting = setting("Threads per process", "nThread ", "nthreads", "1");
pub const GPUS: Setting = setting("GPUs per thread", "nGpus ", "ngpus", "1");
pub const WARM_UP: Setting = setting("Warm-up iterations", "warmup iters: ", "warmup_iters", "1");
pub const AGGREGATED: Setting = setting(
    "Operations per group",
    "agg iters: ",
    "aggregated_iterations",
    "1",
);
pub const CHECKS: Setting = setting("Checks", "validation: ", "validation", "1");
pub const GRAPH: Setting = setting("Graph launches", "graph: ", "graph", "0");
pub const UNALIGN: Setting = setting("Unaligned by", "unalign: ", "unalign", "0");
/// Those that every line of parameters has.
pub const OPTIONS: [Setting; 7] = [THREADS, GPUS, WARM_UP, AGGREGATED, CHECKS, GRAPH, UNALIGN];

pub const AVERAGE: Setting = setting("Average (-a)", " average: ", "average", "1");
pub const BLOCKING_MODE: Setting = setting("Blocking mode (-z)", " blocking: ", "blocking", "0");
pub const REGISTRATION: Setting =
    setting("Registration (-R)", " register: ", "local_register", "0");
pub const KERNEL: Setting = setting(
    "Device kernel (-D)",
    " kernel: ",
    "device_implementation",
    "0",
);
pub const BLOCKS: Setting = setting(
    "Device kernel's blocks (-V)",
    " blocks: ",
    "device_cta_count",
    "16",
);
pub const CTA_POLICY: Setting = setting("CTA policy (-x)", " policy: ", "cta_policy", "unset");
pub const NULL_STREAM: Setting = setting("Null stream (-y)", " null stream: ", "stream_null", "0");
pub const PUTS: Setting = setting(
    "Contexts of puts (-H)",
    " puts: ",
    "host_rma_implementation",
    "0",
);
/// Those that only our line of parameters has, and only where they are not the default.
pub const ADDED_OPTIONS: [Setting; 8] = [
    AVERAGE,
    BLOCKING_MODE,
    REGISTRATION,
    KERNEL,
    BLOCKS,
    CTA_POLICY,
    NULL_STREAM,
    PUTS,
];

/// Ends a line of parameters, because the load's description may hold spaces.
pub const LOAD_LABEL: &str = " overlap: ";
/// On a line of parameters, before which of its job's tables this is, as in `2/11`.
pub const TABLE_LABEL: &str = " table: ";
/// There too, before the number of `require` lines that end the log.
pub const REQUIREMENTS_LABEL: &str = " requirements: ";

/// The options that two runs must agree on to be compared.
pub fn timing_options() -> impl Iterator<Item = Setting> {
    let waits = setting(BLOCKING, "", "blocking_collectives", "false");
    chain(
        [THREADS, GPUS, AGGREGATED, GRAPH, UNALIGN, waits],
        ADDED_OPTIONS,
    )
}

pub fn nccl_version_text(code: u64) -> String {
    format!("NCCL {}", NcclVersion(code as u32))
}

impl Setup {
    pub fn describe(&mut self, name: &'static str, value: Option<String>) {
        self.described.extend(value.map(|value| (name, value)));
    }

    /// Its value, if that is known and is not the default.
    pub fn unusual(&self, option: Setting) -> Option<&String> {
        (self.described.get(option.name)).filter(|value| *value != option.default)
    }

    /// Fills in, from the list of devices, what the file did not state.
    pub fn infer_from_devices(&mut self, ranks_per_entry: u64) {
        let Some(last) = self.devices.iter().map(|device| device.rank).max() else {
            return;
        };
        let ranks = match ranks_per_entry {
            1 => last.saturating_add(1),
            _ => ranks_per_entry.saturating_mul(self.devices.len() as u64),
        };
        self.ranks = self.ranks.or(Some(ranks));
        self.nodes = self.nodes.or(Some(self.hosts().len() as u64));
        self.shared_gpu = self.shared_gpu.or_else(|| self.sharing(ranks));
    }

    fn sharing(&self, ranks: u64) -> Option<bool> {
        let mut seen = HashSet::new();
        let mut certain = ranks == self.devices.len() as u64;
        for device in &self.devices {
            // Old logs give only the bus, which on virtual machines is 0x00 for every GPU.
            let whole_address = device.address.contains(':');
            let index = (!whole_address).then_some(&device.index);
            if !seen.insert((&device.host, &device.address, index)) {
                if whole_address {
                    return Some(true);
                }
                certain = false;
            }
        }
        certain.then_some(false)
    }

    pub fn host_of_each(&self) -> impl Iterator<Item = &str> {
        self.devices.iter().map(|device| &*device.host)
    }

    pub fn hosts(&self) -> BTreeSet<&str> {
        chain(
            self.host_of_each(),
            self.bare_hosts.iter().map(String::as_str),
        )
        .collect()
    }

    pub fn models(&self) -> Option<String> {
        listed(self.devices.iter().map(|device| &*device.name).collect())
    }

    /// What every format can record, and two runs must agree on; `None` where it is not known.
    pub fn essentials(&self) -> [(&'static str, Option<String>); 3] {
        let yes_or_no = |is_so| if is_so { "yes" } else { "no" }.into();
        [
            ("Back end", self.backend.clone()),
            ("Ranks", self.ranks.map(|ranks| ranks.to_string())),
            ("Ranks share a GPU", self.shared_gpu.map(yes_or_no)),
        ]
    }

    /// Everything known but the environment, as names and values.
    pub fn facts(&self) -> Vec<(&'static str, String)> {
        let others = [
            ("Nodes", self.nodes.map(|nodes| nodes.to_string())),
            ("Hosts", listed(self.hosts())),
            ("Devices", self.models()),
            ("Iterations", self.iterations.map(|count| count.to_string())),
        ];
        let options = OPTIONS.map(|option| option.name);
        let names = chain([PROGRAM, LIBRARY, LIBRARY_PATH, MEMORY], options);
        let described = names.map(|name| (name, self.described.get(name).cloned()));
        let added = ADDED_OPTIONS.map(|option| (option.name, self.unusual(option).cloned()));
        let all = chain!(self.essentials(), others, described, added);
        (all.filter_map(|(name, value)| Some((name, value?)))).collect()
    }

    /// Name, this value and the other's, for each fact that both record and that differs.
    pub fn differences(&self, other: &Self) -> Vec<[String; 3]> {
        let mut theirs: BTreeMap<_, _> = other.facts().into_iter().collect();
        let mut pairs: Vec<[String; 3]> = (self.facts().into_iter())
            .filter_map(|(name, value)| Some([name.into(), value, theirs.remove(name)?]))
            .collect();
        if let (Some(ours), Some(theirs)) = (&self.environment, &other.environment) {
            for name in ours.keys().chain(theirs.keys()).collect::<BTreeSet<_>>() {
                let [a, b] =
                    [ours, theirs].map(|side| side.get(name).map_or("(unset)", |value| value));
                pairs.push([name.clone(), a.into(), b.into()]);
            }
        }
        pairs.retain(|[_, ours, theirs]| ours != theirs);
        pairs
    }
}

fn listed(names: BTreeSet<&str>) -> Option<String> {
    Some(first_few(names, 16, ", ")).filter(|text| !text.is_empty())
}
