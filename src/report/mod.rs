//! Turns the records of a live run into the table, CSV and JSON.

pub mod comment;
