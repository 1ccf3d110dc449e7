//! Turns the list of processes into ranks, and finds ranks that share a device.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::{Participant, Seat, Terms};
use crate::backend::{Device, gpus};
use crate::fail;
use crate::failure::Result;
use crate::options::Options;

/// A GPU is known by its UUID, whatever the host calls itself; host memory by its host.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Pool<'a> {
    Gpu([u8; 16]),
    Host(&'a str),
}

fn pool<'a>(participant: &'a Participant, device: &Device) -> Pool<'a> {
    device
        .gpu_uuid
        .map_or(Pool::Host(&participant.host), Pool::Gpu)
}

pub fn group_ranks(roster: &[Participant]) -> BTreeMap<usize, usize> {
    let mut ranks = BTreeMap::new();
    for participant in roster {
        *ranks.entry(participant.group).or_default() += participant.devices.len();
    }
    ranks
}

pub fn arrange(options: &Options, roster: &[Participant]) -> Result<(Vec<Seat>, Terms)> {
    let mut users = HashMap::<Pool, usize>::new();
    for participant in roster {
        for device in &participant.devices {
            *users.entry(pool(participant, device)).or_default() += 1;
        }
    }
    let group_ranks = group_ranks(roster);
    let mut terms = Terms {
        nodes: roster
            .iter()
            .map(|participant| &participant.host)
            .collect::<BTreeSet<_>>()
            .len(),
        groups: group_ranks.len(),
        group_sizes: group_ranks
            .values()
            .copied()
            .collect::<BTreeSet<_>>()
            .into_iter()
            .collect(),
        largest_message: usize::MAX,
        shared_gpu: false,
        most_in_process_on_one_gpu: 1,
    };
    let mut next_rank = BTreeMap::<usize, usize>::new();
    let mut seats = Vec::with_capacity(roster.len());
    for participant in roster {
        let mut shares_with_other_process = false;
        for device in &participant.devices {
            let users = users[&pool(participant, device)];
            terms.largest_message = terms.largest_message.min(device.usable_bytes / 2 / users);
            if device.gpu_uuid.is_none() || users == 1 {
                continue;
            }
            if !participant.allows_sharing {
                fail!(
                    Unsupported,
                    "{}",
                    collision(options, roster, participant, device)
                );
            }
            let own = participant
                .devices
                .iter()
                .filter(|other| other.gpu_uuid == device.gpu_uuid)
                .count();
            terms.shared_gpu = true;
            terms.most_in_process_on_one_gpu = terms.most_in_process_on_one_gpu.max(own);
            shares_with_other_process |= own < users;
        }
        let next = next_rank.entry(participant.group).or_default();
        seats.push(Seat {
            group: participant.group,
            first_rank: *next,
            ranks: group_ranks[&participant.group],
            shares_with_other_process,
        });
        *next += participant.devices.len();
    }
    Ok((seats, terms))
}

fn collision(
    options: &Options,
    roster: &[Participant],
    one: &Participant,
    device: &Device,
) -> String {
    let uses_it = |other: &Participant| {
        other
            .devices
            .iter()
            .any(|other| other.gpu_uuid == device.gpu_uuid)
    };
    let neighbours: Vec<_> = roster
        .iter()
        .filter(|other| other.host == one.host || uses_it(other))
        .collect();
    let in_use: BTreeSet<_> = neighbours
        .iter()
        .flat_map(|other| &other.devices)
        .map(|device| device.gpu_uuid)
        .collect();
    let shortage = gpus::shortage(options, &one.host, neighbours.len(), in_use.len());
    format!(
        "{shortage}\nseveral ranks would use GPU {} [{}]",
        device.ordinal, device.bus_id
    )
}
