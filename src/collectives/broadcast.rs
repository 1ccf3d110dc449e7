use super::{Builtin, Collective, Root, Source, USUAL};

pub static BROADCAST: Collective = Collective {
    name: "broadcast",
    root: Root::Sends,
    bus_factor: |_| 1.0,
    steps: |call| call.builtin(Builtin::Broadcast),
    expected: |call| vec![call.part_of(Source::Rank(call.root), 0)],
    ..USUAL
};
