//! Benchmarks and checks for NCCL's collectives. `docs/architecture.md` is the map.

pub mod failure;

pub mod report;

pub mod world;
