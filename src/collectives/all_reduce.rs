use super::{Builtin, Collective, Redop, Source, USUAL};

pub static ALL_REDUCE: Collective = Collective {
    name: "all_reduce",
    redop: Redop::Applied,
    synchronises: true,
    bus_factor: |ranks| 2.0 * (ranks - 1.0) / ranks,
    steps: |call| call.builtin(Builtin::AllReduce),
    expected: |call| vec![call.part_of(Source::Reduction, 0)],
    ..USUAL
};
