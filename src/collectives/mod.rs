//! The collectives, as pure data: buffer shape, steps, expected output and bus factor.
//!
//! Each states its expected output apart from its steps, so that either checks the other.

mod all_gather;
mod all_reduce;
mod alltoall;
mod alltoallv;
mod broadcast;
mod element;
mod gather;
mod hypercube;
mod place;
mod reduce;
mod reduce_scatter;
mod scatter;
mod sendrecv;
mod shape;
mod step;
mod traffic;

pub use all_gather::ALL_GATHER;
pub use all_reduce::ALL_REDUCE;
pub use alltoall::ALLTOALL;
pub use broadcast::BROADCAST;
pub use element::{DataType, FloatFormat, Format, Operator, bits_of, pre_multiplier};
pub use place::{Buffer, Place, VECTOR};
pub use shape::{Extent, Placement, Shape};
pub use step::{Builtin, BuiltinCall, Direction, Operation, Step, Transfer};
pub use traffic::{Matrix, Traffic};

pub static ALL: [&Collective; 11] = [
    &all_reduce::ALL_REDUCE,
    &all_gather::ALL_GATHER,
    &reduce_scatter::REDUCE_SCATTER,
    &broadcast::BROADCAST,
    &reduce::REDUCE,
    &gather::GATHER,
    &scatter::SCATTER,
    &alltoall::ALLTOALL,
    &alltoallv::ALLTOALLV,
    &sendrecv::SENDRECV,
    &hypercube::HYPERCUBE,
];

pub fn named(name: &str) -> Option<&'static Collective> {
    ALL.into_iter().find(|collective| collective.name == name)
}

#[derive(Debug)]
pub struct Collective {
    /// The binary's name without `_perf`.
    pub name: &'static str,
    pub shape: Shape,
    pub redop: Redop,
    pub root: Root,
    /// False where input and output overlap in a way that leaves the result undefined.
    pub checked_in_place: bool,
    /// Whether no rank can finish before every rank has started.
    pub synchronises: bool,
    pub needs_power_of_two: bool,
    /// Whether NCCL carries it as sends and receives.
    pub is_point_to_point: bool,
    /// The most peers that a rank talks to, where that is known and small.
    pub peers: Option<usize>,
    /// The bytes that algbw counts, given the table's size and the rank count.
    pub counted_bytes: fn(usize, usize) -> usize,
    /// busbw over algbw, given the rank count.
    pub bus_factor: fn(f64) -> f64,
    /// Each step needs the one before it to have finished. All ranks have equally many.
    pub steps: fn(&Call) -> Vec<Step>,
    /// What the output holds afterwards, from its start. The rest must not change.
    pub expected: fn(&Call) -> Vec<Block>,
}

impl Collective {
    /// Whether ranks hand the data down a line, each running ahead of the next.
    pub fn is_chain(&self) -> bool {
        self.root != Root::None && !self.is_point_to_point
    }
}

impl PartialEq for Collective {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

/// What most collectives have in common.
const USUAL: Collective = Collective {
    name: "",
    shape: Shape::Whole,
    redop: Redop::Label("none"),
    root: Root::None,
    checked_in_place: true,
    synchronises: false,
    needs_power_of_two: false,
    is_point_to_point: false,
    peers: None,
    counted_bytes: |size, _| size,
    bus_factor: |ranks| (ranks - 1.0) / ranks,
    steps: |_| Vec::new(),
    expected: |_| Vec::new(),
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Redop {
    Applied,
    /// `-o` is looped over and printed, but reduces nothing.
    OnlyPrinted,
    Label(&'static str),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Root {
    None,
    Sends,
    Receives,
}

/// One rank's view of one operation.
#[derive(Clone, Copy)]
pub struct Call<'a> {
    pub rank: usize,
    pub ranks: usize,
    pub root: usize,
    pub width: usize,
    pub extent: Extent,
    pub input: Place,
    pub output: Place,
    pub traffic: &'a Traffic,
}

/// A stretch of output and where its data comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Block {
    pub bytes: usize,
    pub source: Source,
    /// In bytes from the start of the source's input.
    pub offset: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    /// The reduction of every rank's input.
    Reduction,
    Rank(usize),
}

impl Call<'_> {
    /// The bytes in `count` elements.
    fn part(&self) -> usize {
        self.extent.count * self.width
    }

    fn builtin(&self, builtin: Builtin) -> Vec<Step> {
        vec![Step::Builtin(BuiltinCall {
            builtin,
            input: self.input,
            output: self.output,
            count: self.extent.count,
            root: self.root,
        })]
    }

    /// The part numbered `index` of `source`'s input.
    fn part_of(&self, source: Source, index: usize) -> Block {
        Block {
            bytes: self.part(),
            source,
            offset: index * self.part(),
        }
    }

    /// The part numbered `index` of every rank's input, in rank order.
    fn part_of_each(&self, index: usize) -> Vec<Block> {
        let part_from = |rank| self.part_of(Source::Rank(rank), index);
        (0..self.ranks).map(part_from).collect()
    }

    fn on_root(&self, blocks: impl FnOnce() -> Vec<Block>) -> Vec<Block> {
        if self.rank == self.root {
            blocks()
        } else {
            Vec::new()
        }
    }
}
