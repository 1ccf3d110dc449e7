//! Jobs of several real processes, on the cpu and mpi back ends.
//!
//! The ignored tests need launchers or root; `.ci/launchers` runs them.

mod agreement;
mod failures;
mod faults;
mod forming;
mod hosts;
mod job;
mod lab;
mod launchers;
#[cfg(feature = "mpi")]
mod mpi_backend;
mod outcome;
mod slurm;
mod splits;
