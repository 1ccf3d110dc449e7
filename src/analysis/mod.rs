//! Reads finished results back, and summarises, plots and compares them.
//!
//! Data flows one way: files, runs, curves, then the summary, page or comparison.

pub mod compare;
pub mod csv_row;
mod curve;
mod export;
mod files;
pub mod html;

pub mod model;
pub mod read;
pub mod report;
pub mod setup;
mod status;
pub mod summary;
mod table;
