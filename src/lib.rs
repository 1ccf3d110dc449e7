//! Benchmarks and checks for NCCL's collectives. `docs/architecture.md` is the map.

pub mod analysis;

pub mod child;

pub mod doctor;

pub mod explain;

pub mod failure;

pub mod output_file;

pub mod report;

pub mod requested_file;

pub mod scan;

pub mod tool;

pub mod units;

pub mod world;
