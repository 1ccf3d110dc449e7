//! One measurement: what the harness makes, every writer takes and every reader gives.

use std::sync::Arc;

use super::columns::{Cell, Column, TIME_HIGH, TIME_LOW};
use super::iterations::IterationTimes;
use crate::collectives::Placement;

/// The axes, besides size, placement and cycle, that tell a collective's rows apart.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Label {
    pub data_type: String,
    /// "none" where the collective has no operator, however a file put that.
    pub redop: String,
    /// -1 where the collective has none.
    pub root: i64,
    pub group: i64,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Row {
    pub label: Arc<Label>,
    pub placement: Placement,
    pub cycle: u32,
    pub size: u64,
    pub count: u64,
    /// `None` where a file gives only the time to enqueue.
    pub time_us: Option<f64>,
    /// In 10^9 bytes a second.
    pub algbw: f64,
    pub busbw: f64,
    /// `None` when unchecked.
    pub wrong: Option<u64>,
    /// Boxed because the largest files, text logs, seldom have any.
    pub details: Option<Box<Details>>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Details {
    /// Timed iterations, over all samples.
    pub iterations: Option<u64>,
    /// Rank 0's time to enqueue one operation.
    pub enqueue_us: Option<f64>,
    pub per_iteration: Option<Box<IterationTimes>>,
    cells: Vec<(&'static Column, Cell)>,
}

impl Label {
    pub fn new(data_type: &str, redop: &str, root: i64, group: i64) -> Self {
        Self {
            data_type: data_type.to_lowercase(),
            redop: if redop.is_empty() { "none" } else { redop }.to_lowercase(),
            root,
            group,
        }
    }
}

impl std::fmt::Display for Label {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(&self.data_type)?;
        if self.redop != "none" {
            write!(formatter, " {}", self.redop)?;
        }
        if self.root >= 0 {
            write!(formatter, " root {}", self.root)?;
        }
        if self.group != 0 {
            write!(formatter, " group {}", self.group)?;
        }
        Ok(())
    }
}

impl Row {
    /// A size that rounds to 0 has no wrong elements, however broken the links.
    pub fn has_checked_data(&self) -> bool {
        self.wrong.is_some() && self.size > 0
    }

    pub fn details_mut(&mut self) -> &mut Details {
        self.details.get_or_insert_default()
    }

    pub fn set_iterations(&mut self, iterations: Option<u64>) {
        if iterations.is_some() {
            self.details_mut().iterations = iterations;
        }
    }

    pub fn iterations(&self) -> Option<u64> {
        self.details.as_ref()?.iterations
    }

    pub fn enqueue_us(&self) -> Option<f64> {
        self.details.as_ref()?.enqueue_us
    }

    pub fn per_iteration(&self) -> Option<&IterationTimes> {
        self.details.as_ref()?.per_iteration.as_deref()
    }

    pub fn set(&mut self, column: &'static Column, cell: impl Into<Cell>) {
        self.details_mut().cells.push((column, cell.into()));
    }

    pub fn get(&self, column: &Column) -> Option<&Cell> {
        let mut cells = self.details.as_ref()?.cells.iter();
        cells.find_map(|(held, cell)| (*held == column).then_some(cell))
    }

    /// The 95% interval of the median time.
    pub fn interval_us(&self) -> Option<(f64, f64)> {
        self.get(&TIME_LOW)?
            .figure()
            .zip(self.get(&TIME_HIGH)?.figure())
    }
}
