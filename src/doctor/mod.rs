//! A read-only check of a machine: `survey` describes it, and `checks` judge the description.

pub mod ceiling;
pub mod checks;
pub mod command;
pub mod machine;
pub mod summary;
pub mod survey;
