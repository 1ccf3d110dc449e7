//! Reads finished results back, and summarises, plots and compares them.

pub mod csv_row;
