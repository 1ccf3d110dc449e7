//! What `report` and `compare` share: reading the files named, and writing those asked for.

use std::io::{self, ErrorKind, Write};
use std::path::Path;

use rayon::prelude::*;

use super::model::{Run, UNKNOWN, collective_name};
use super::read;
use crate::failure::Result;
use crate::{fail, output_file};

#[derive(clap::Args, Debug)]
pub struct Inputs {
    /// The collective of runs whose log is too old to name it
    #[arg(long, value_name = "NAME")]
    collective: Option<String>,
}

impl Inputs {
    /// The runs of each file.
    pub fn read(&self, paths: &[&Path]) -> Result<Vec<Vec<Run>>> {
        if paths.iter().filter(|path| is_standard_stream(path)).count() > 1 {
            fail!(Usage, "standard input (-) can be read only once");
        }
        // Collected in two steps, so that the error is the first file's and not the quickest.
        let files: Vec<_> = paths.par_iter().map(|path| read::file(path)).collect();
        let mut files = files.into_iter().collect::<Result<Vec<_>>>()?;
        if let Some(name) = &self.collective {
            for run in files
                .iter_mut()
                .flatten()
                .filter(|run| run.collective == UNKNOWN)
            {
                run.collective = collective_name(name);
            }
        }
        Ok(files)
    }
}

pub fn is_standard_stream(path: &Path) -> bool {
    path == Path::new("-")
}

/// Fills a result file, or standard output for `-`.
pub fn write(path: &Path, fill: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    let written = match is_standard_stream(path) {
        true => fill(&mut io::stdout().lock()),
        false => fill(&mut output_file::create(path)?),
    };
    match written {
        Err(error) if !is_broken_pipe(&error) => Err(output_file::cannot_write(path, &error)),
        _ => Ok(()),
    }
}

fn is_broken_pipe(error: &io::Error) -> bool {
    let wrapped = error
        .get_ref()
        .and_then(|inner| inner.downcast_ref::<csv::Error>());
    match wrapped.map(csv::Error::kind) {
        Some(csv::ErrorKind::Io(cause)) => cause.kind() == ErrorKind::BrokenPipe,
        _ => error.kind() == ErrorKind::BrokenPipe,
    }
}
