//! `nccl-perf explain`, `doctor` and `scan`.

mod checks;
mod machines;
mod messages;
mod simulations;
