//! `nccl-perf explain`, `doctor` and `scan`.

mod checks;
mod commands;
mod machines;
mod messages;
mod nodes;
mod scanning;
mod simulations;
