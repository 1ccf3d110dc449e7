use super::{Builtin, Collective, Redop, Root, Source, USUAL};

pub static REDUCE: Collective = Collective {
    name: "reduce",
    redop: Redop::Applied,
    root: Root::Receives,
    bus_factor: |_| 1.0,
    steps: |call| call.builtin(Builtin::Reduce),
    expected: |call| call.on_root(|| vec![call.part_of(Source::Reduction, 0)]),
    ..USUAL
};
