//! Compares options, libraries and NCCL's settings across processes.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{DefaultHasher, Hash, Hasher};

use serde::{Deserialize, Serialize};

use super::some_of;
use crate::backend::Identity;
use crate::collectives::Collective;
use crate::failure::Result;
use crate::options::Options;
use crate::world::World;
use crate::{fail, variables};

/// Each rank derives its algorithms, channels, chunks or transports from its own value of these,
/// so ranks that differ wait for messages that never come.
const MUST_MATCH: &str = "NCCL_ALGO NCCL_PROTO NCCL_BUFFSIZE NCCL_LL_BUFFSIZE NCCL_LL128_BUFFSIZE \
    NCCL_NTHREADS NCCL_LL128_NTHREADS NCCL_THREAD_THRESHOLDS NCCL_MIN_NCHANNELS NCCL_MAX_NCHANNELS \
    NCCL_MIN_CTAS NCCL_MAX_CTAS NCCL_MIN_P2P_NCHANNELS NCCL_MAX_P2P_NCHANNELS NCCL_NCHANNELS_PER_NET_PEER \
    NCCL_P2P_NET_CHUNKSIZE NCCL_P2P_LL_THRESHOLD NCCL_NET NCCL_IB_DISABLE NCCL_NVLS_ENABLE \
    NCCL_COLLNET_ENABLE NCCL_PAT_ENABLE NCCL_MNNVL_ENABLE NCCL_WIN_ENABLE NCCL_CUMEM_ENABLE \
    NCCL_RUNTIME_CONNECT NCCL_TESTS_SPLIT NCCL_TESTS_SPLIT_MASK";

/// These choose the transport between ranks of one host.
const MUST_MATCH_WITHIN_HOST: &str = "NCCL_P2P_DISABLE NCCL_P2P_LEVEL NCCL_SHM_DISABLE";

/// Spelling out a default changes nothing, and a shell's export often reaches only its own host.
const DEFAULTS: &str = "NCCL_IB_DISABLE=0 NCCL_P2P_DISABLE=0 NCCL_SHM_DISABLE=0 NCCL_COLLNET_ENABLE=0 \
    NCCL_BUFFSIZE=4194304 NCCL_NVLS_ENABLE=2 NCCL_PAT_ENABLE=2 NCCL_MNNVL_ENABLE=2 NCCL_WIN_ENABLE=1 \
    NCCL_RUNTIME_CONNECT=1";

const UNSET: &str = "not set";

/// These are meant to differ.
const PERSONAL: &str = "NCCL_HOSTID NCCL_TESTS_DEVICE NCCL_DEBUG_FILE";

fn listed(list: &str, name: &str) -> bool {
    list.split(' ').any(|entry| entry == name)
}

#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Settings(BTreeMap<String, String>);

impl Settings {
    pub fn requested(options: &Options, collectives: &[&Collective]) -> Self {
        let fields = serde_json::to_value(options).unwrap_or_default();
        let fields = fields.as_object().into_iter().flatten();
        let mut settings: BTreeMap<_, _> = fields
            .map(|(name, value)| (format!("--{name}"), value.to_string().replace('"', "")))
            .collect();
        let names: Vec<_> = collectives
            .iter()
            .map(|collective| collective.name)
            .collect();
        settings.insert("the collective".into(), names.join(","));
        settings.insert(
            "nccl-perf's version".into(),
            env!("CARGO_PKG_VERSION").into(),
        );
        let traffic = match &options.environment.traffic {
            crate::collectives::Traffic::Spread(spread) => format!("spread {spread}"),
            crate::collectives::Traffic::Matrix(matrix) => {
                let mut digest = DefaultHasher::new();
                matrix.cells.hash(&mut digest);
                format!("matrix {:016x}", digest.finish())
            }
        };
        settings.insert("the alltoallv traffic".into(), traffic);
        let is_compared = |name: &str| name.starts_with("NCCL_") && !listed(PERSONAL, name);
        settings.extend(
            variables::tuning()
                .into_iter()
                .filter(|(name, _)| is_compared(name)),
        );
        Self(settings)
    }

    pub fn loaded(identity: &Identity) -> Self {
        let library = identity.library.clone().unwrap_or(identity.backend.into());
        Self([("the library's version".to_owned(), library)].into())
    }
}

/// The hosts and numbers of the processes that have each distinct set of settings.
type Camps = BTreeMap<Settings, Vec<(String, usize)>>;

/// Fails on a difference that would hang. Process 0 gets a note for each other difference.
pub fn compare(world: &World, mine: Settings) -> Result<Vec<String>> {
    let merge = |mut camps: Camps, more: Camps| {
        for (settings, processes) in more {
            camps.entry(settings).or_default().extend(processes);
        }
        camps
    };
    let mut notes = Vec::new();
    let mine = Camps::from([(mine, vec![(world.host().to_owned(), world.process())])]);
    world.fold(mine, merge, |camps| {
        notes = judge(&camps)?;
        Ok(())
    })?;
    Ok(notes)
}

fn judge(camps: &Camps) -> Result<Vec<String>> {
    let (mut fatal, mut notes) = (Vec::new(), Vec::new());
    for name in camps
        .keys()
        .flat_map(|settings| settings.0.keys())
        .collect::<BTreeSet<_>>()
    {
        let mut holders = BTreeMap::<&str, Vec<&(String, usize)>>::new();
        for (settings, processes) in camps {
            let value = settings.0.get(name).map_or(UNSET, String::as_str);
            holders.entry(value).or_default().extend(processes);
        }
        if holders.len() == 1 {
            continue;
        }
        let hosts = |processes: &Vec<&(String, usize)>| {
            processes
                .iter()
                .map(|(host, _)| host.clone())
                .collect::<BTreeSet<_>>()
        };
        let hosts_by_value: Vec<_> = holders.values().flat_map(hosts).collect();
        let divides_a_host =
            hosts_by_value.iter().collect::<BTreeSet<_>>().len() < hosts_by_value.len();
        let must_match = !name.starts_with("NCCL_")
            || listed(MUST_MATCH, name)
            || (divides_a_host && listed(MUST_MATCH_WITHIN_HOST, name));
        let is_default =
            |&value: &&str| value == UNSET || listed(DEFAULTS, &format!("{name}={value}"));
        let would_hang = must_match && !holders.keys().all(is_default);
        if would_hang { &mut fatal } else { &mut notes }.push(describe(name, holders));
    }
    if !fatal.is_empty() {
        fail!(
            Usage,
            "the processes differ in a way that would hang the job\n{}\n\
             fix: give every process the same; mpirun passes a variable to other hosts only with -x NAME",
            fatal.join("\n")
        );
    }
    Ok(notes)
}

fn describe(name: &str, holders: BTreeMap<&str, Vec<&(String, usize)>>) -> String {
    let mut holders: Vec<_> = holders.into_iter().collect();
    holders
        .iter_mut()
        .for_each(|(_, processes)| processes.sort_by_key(|(_, process)| *process));
    // In a tie, process 0's value counts as the usual one.
    holders.sort_by_key(|(_, processes)| (std::cmp::Reverse(processes.len()), processes[0].1));
    let minority = |(value, processes): &(&str, Vec<&(String, usize)>)| {
        let mut by_host = BTreeMap::<&str, Vec<String>>::new();
        for (host, process) in processes {
            by_host.entry(host).or_default().push(process.to_string());
        }
        let hosts: Vec<_> = by_host
            .iter()
            .map(|(host, processes)| format!("{host} (process {})", some_of(processes)))
            .collect();
        format!("{value} on {}", some_of(&hosts))
    };
    let minorities: Vec<_> = holders[1..].iter().map(minority).collect();
    format!(
        "{name} differs: {}; {} on the other {} process(es)",
        some_of(&minorities),
        holders[0].0,
        holders[0].1.len()
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    fn set_on_one_host(name: &str, value: &str) -> Result<Vec<String>> {
        let set = Settings([(name.to_owned(), value.to_owned())].into());
        judge(&Camps::from([
            (set, vec![("login".to_owned(), 0)]),
            (Settings::default(), vec![("remote".to_owned(), 1)]),
        ]))
    }

    #[test]
    fn a_default_spelled_out_on_one_host_is_only_noted() {
        let notes = set_on_one_host("NCCL_IB_DISABLE", "0").unwrap();
        assert!(notes[0].contains("not set on remote"), "{notes:?}");
        assert!(set_on_one_host("NCCL_IB_DISABLE", "1").is_err());
        assert!(set_on_one_host("NCCL_NVLS_ENABLE", "0").is_err());
    }
}
