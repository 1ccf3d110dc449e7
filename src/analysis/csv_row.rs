//! The CSV that every writer emits. `docs/formats.md` describes its columns.

use std::borrow::Cow;
use std::io::{self, Write};

use serde::{Serialize, Serializer};

pub use crate::collectives::Placement;

/// One measurement. `None` and `""` are written as empty cells.
#[derive(Clone, Debug, Default, Serialize)]
pub struct CsvRow<'a> {
    #[serde(serialize_with = "as_text")]
    pub collective: &'a str,
    #[serde(serialize_with = "as_text")]
    pub backend: &'a str,
    /// Of the whole job, over all groups.
    pub ranks: Option<u64>,
    pub nodes: Option<u64>,
    pub group: i64,
    pub cycle: u64,
    #[serde(rename = "type", serialize_with = "as_text")]
    pub data_type: &'a str,
    #[serde(serialize_with = "as_text")]
    pub redop: &'a str,
    pub root: i64,
    pub size: u64,
    pub count: u64,
    pub placement: Placement,
    /// NaN, where it is not known, is written as an empty cell.
    #[serde(serialize_with = "if_known")]
    pub time_us: f64,
    pub algbw: f64,
    pub busbw: f64,
    pub wrong: Option<u64>,
    pub iterations: Option<u64>,
    pub shared_gpu: Option<bool>,
    pub planned_rows: Option<u64>,
    pub time_low_us: Option<f64>,
    pub time_high_us: Option<f64>,
    pub spread_pct: Option<f64>,
    #[serde(serialize_with = "as_text")]
    pub algorithm: &'a str,
    #[serde(serialize_with = "as_text")]
    pub protocol: &'a str,
    pub channels: Option<u64>,
}

/// Spreadsheets run a cell that starts like a formula, unless an apostrophe comes first.
pub fn formula_safe(text: &str) -> Cow<'_, str> {
    match text.trim_start().starts_with(['=', '+', '-', '@', '\'']) {
        true => format!("'{text}").into(),
        false => text.into(),
    }
}

pub(super) fn as_text<S: Serializer>(text: &&str, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&formula_safe(text))
}

fn if_known<S: Serializer>(time: &f64, serializer: S) -> Result<S::Ok, S::Error> {
    (!time.is_nan()).then_some(time).serialize(serializer)
}

/// The names of [`CsvRow`]'s fields, for a header that is written before any row exists.
pub const COLUMNS: &str = "collective,backend,ranks,nodes,group,cycle,type,redop,root,size,count,\
    placement,time_us,algbw,busbw,wrong,iterations,shared_gpu,planned_rows,\
    time_low_us,time_high_us,spread_pct,algorithm,protocol,channels";

/// Flushes the header and each row as it is made, so that a killed run leaves whole rows.
pub struct CsvWriter<W: Write>(csv::Writer<W>);

impl<W: Write> CsvWriter<W> {
    pub fn new(output: W) -> io::Result<Self> {
        let mut writer = csv::WriterBuilder::new()
            .has_headers(false)
            .from_writer(output);
        writer.write_record(COLUMNS.split(','))?;
        writer.flush()?;
        Ok(Self(writer))
    }

    pub fn write(&mut self, row: &CsvRow) -> io::Result<()> {
        self.0.serialize(row)?;
        self.0.flush()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_header_names_the_fields_and_formulas_stay_text() {
        let row = CsvRow {
            collective: "=1+1",
            root: -1,
            ..CsvRow::default()
        };
        let mut by_field_names = csv::Writer::from_writer(Vec::new());
        by_field_names.serialize(&row).unwrap();
        let mut ours = Vec::new();
        CsvWriter::new(&mut ours).unwrap().write(&row).unwrap();
        assert_eq!(ours, by_field_names.into_inner().unwrap());
        let text = String::from_utf8(ours).unwrap();
        assert!(
            text.contains("\n'=1+1,,,,0,0,,,-1,0,0,out_of_place,"),
            "{text}"
        );
    }
}
