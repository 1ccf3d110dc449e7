use super::{Builtin, Collective, Redop, Shape, Source, USUAL};

pub static REDUCE_SCATTER: Collective = Collective {
    name: "reduce_scatter",
    shape: Shape::WholeToPart,
    redop: Redop::Applied,
    synchronises: true,
    steps: |call| call.builtin(Builtin::ReduceScatter),
    expected: |call| vec![call.part_of(Source::Reduction, call.rank)],
    ..USUAL
};
