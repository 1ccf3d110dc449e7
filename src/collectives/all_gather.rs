use super::{Builtin, Collective, Shape, USUAL};

pub static ALL_GATHER: Collective = Collective {
    name: "all_gather",
    shape: Shape::PartToWhole,
    synchronises: true,
    steps: |call| call.builtin(Builtin::AllGather),
    expected: |call| call.part_of_each(0),
    ..USUAL
};
