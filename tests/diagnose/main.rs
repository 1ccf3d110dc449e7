//! `nccl-perf explain`, `doctor` and `scan`.

mod messages;
mod simulations;
