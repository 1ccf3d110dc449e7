//! `--csv`: a row for each measurement and group, flushed as it is made.

use std::fs::File;
use std::path::{Path, PathBuf};

use super::{Setup, Sink};
use crate::analysis::csv_row::{CsvRow, CsvWriter};
use crate::failure::Result;
use crate::harness::Record;
use crate::output_file::{self, cannot_write};

pub struct Csv {
    path: PathBuf,
    writer: CsvWriter<File>,
}

impl Csv {
    pub fn create(path: &Path) -> Result<Self> {
        let writer = CsvWriter::new(output_file::create(path)?)
            .map_err(|error| cannot_write(path, &error))?;
        Ok(Self {
            path: path.to_owned(),
            writer,
        })
    }
}

impl Sink for Csv {
    fn record(&mut self, setup: &Setup, record: &Record) -> Result<()> {
        let (series, choice) = (&record.series, record.choice.as_ref());
        let per_table_row = (setup.options.placement.len() * setup.terms.groups) as u64;
        for (&group, figures) in &record.groups {
            let row = CsvRow {
                collective: series.collective.name,
                backend: setup.identity.backend,
                ranks: Some(setup.ranks() as u64),
                nodes: Some(setup.terms.nodes as u64),
                group: group as i64,
                cycle: record.cycle,
                data_type: series.data_type.name(),
                redop: series.redop(),
                root: series.root_number(),
                size: figures.extent.size() as u64,
                count: figures.extent.count as u64,
                placement: record.placement,
                time_us: figures.seconds * 1e6,
                algbw: figures.algbw,
                busbw: figures.busbw,
                wrong: figures.wrong,
                iterations: Some(record.iterations as u64),
                shared_gpu: Some(setup.terms.shared_gpu),
                planned_rows: setup
                    .planned_rows
                    .map(|rows| rows.saturating_mul(per_table_row)),
                time_low_us: figures.spread.map(|spread| spread.low * 1e6),
                time_high_us: figures.spread.map(|spread| spread.high * 1e6),
                spread_pct: figures.spread.map(|spread| spread.percent),
                algorithm: choice.map_or("", |choice| &choice.algorithm),
                protocol: choice.map_or("", |choice| &choice.protocol),
                channels: choice.map(|choice| choice.channels as u64),
            };
            self.writer
                .write(&row)
                .map_err(|error| cannot_write(&self.path, &error))?;
        }
        Ok(())
    }
}
