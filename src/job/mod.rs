//! Who takes part: every process's devices and group, agreed before any back end connects.

mod agreement;
mod seating;

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use self::agreement::Settings;
use crate::backend::{Backend, Device};
use crate::collectives::Collective;
use crate::failure::Result;
use crate::options::Options;
use crate::world::World;

pub struct Job {
    pub options: Options,
    pub world: Arc<World>,
    pub seat: Seat,
    pub terms: Terms,
    /// Every process, in order; empty except on process 0.
    pub roster: Vec<Participant>,
    /// Differences between processes that need not stop the job; empty except on process 0.
    pub notes: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Participant {
    pub host: String,
    pub pid: u32,
    pub group: usize,
    pub devices: Vec<Device>,
    /// Whether the user has told NCCL, in its own variables, to accept a shared GPU.
    allows_sharing: bool,
}

/// This process's place in its group, which has one communicator.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Seat {
    pub group: usize,
    pub first_rank: usize,
    pub ranks: usize,
    pub shares_with_other_process: bool,
}

/// What holds for the whole job.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Terms {
    pub nodes: usize,
    pub groups: usize,
    /// Each number of ranks that some group has, rising.
    pub group_sizes: Vec<usize>,
    /// The largest message that every rank has room for.
    pub largest_message: usize,
    pub shared_gpu: bool,
    pub most_in_process_on_one_gpu: usize,
}

impl Job {
    /// Compares the options before the back end opens, since a difference could hang even that.
    pub fn agree(
        options: &Options,
        collectives: &[&Collective],
        world: &World,
    ) -> Result<Vec<String>> {
        agreement::compare(world, Settings::requested(options, collectives))
    }

    pub fn assemble(
        options: Options,
        world: Arc<World>,
        backend: &dyn Backend,
        mut notes: Vec<String>,
    ) -> Result<Self> {
        notes.extend(agreement::compare(
            &world,
            Settings::loaded(&backend.identity()),
        )?);
        let is_set =
            |name| std::env::var_os(name).is_some_and(|value| !value.is_empty() && value != "0");
        let told_nccl =
            is_set("NCCL_MULTI_RANK_GPU_ENABLE") || std::env::var_os("NCCL_HOSTID").is_some();
        let environment = &options.environment;
        let mine = Participant {
            host: world.host().to_owned(),
            pid: std::process::id(),
            group: environment
                .split
                .map_or(0, |split| split.group_of(world.process())),
            devices: backend.devices(),
            allows_sharing: options.share_gpus || (environment.first_device.is_some() && told_nccl),
        };
        let mut roster = Vec::new();
        let (seat, terms) = world.deal(mine, |everyone| {
            roster = everyone;
            let (seats, terms) = seating::arrange(&options, &roster)?;
            Ok(seats
                .into_iter()
                .map(|seat| (seat, terms.clone()))
                .collect())
        })?;
        Ok(Self {
            options,
            world,
            seat,
            terms,
            roster,
            notes,
        })
    }

    /// Of the whole job, over all groups.
    pub fn ranks(&self) -> usize {
        self.world.processes() * self.options.local_ranks()
    }

    /// The ranks in each group; empty except on process 0.
    pub fn group_ranks(&self) -> BTreeMap<usize, usize> {
        seating::group_ranks(&self.roster)
    }

    /// Gives each process the conclusion drawn from its own group's values, in rank order.
    pub fn within_group<T, R>(&self, mine: T, conclude: impl Fn(Vec<T>) -> R) -> Result<R>
    where
        T: Serialize + DeserializeOwned,
        R: Serialize + DeserializeOwned + Clone,
    {
        self.world.deal(mine, |values| {
            let mut groups = BTreeMap::<_, Vec<T>>::new();
            for (participant, value) in self.roster.iter().zip(values) {
                groups.entry(participant.group).or_default().push(value);
            }
            let conclusions: BTreeMap<_, _> = groups
                .into_iter()
                .map(|(group, values)| (group, conclude(values)))
                .collect();
            Ok(self
                .roster
                .iter()
                .map(|participant| conclusions[&participant.group].clone())
                .collect())
        })
    }
}

/// A few of `names`, and how many more there are.
pub fn some_of(names: &[impl AsRef<str>]) -> String {
    const SHOWN: usize = 8;
    let shown: Vec<_> = names.iter().take(SHOWN).map(AsRef::as_ref).collect();
    match names.len().saturating_sub(SHOWN) {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}
