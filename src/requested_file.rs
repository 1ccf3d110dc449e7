//! A result file that the user may have asked for: opened before the work, filled after it.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

use serde::Serialize;

use crate::failure::{Kind, Result};
use crate::output_file;

pub struct RequestedFile(Option<(PathBuf, File)>);

impl RequestedFile {
    pub fn create(path: Option<&Path>) -> Result<Self> {
        let open = |path: &Path| Ok((path.to_owned(), output_file::create(path)?));
        path.map(open).transpose().map(Self)
    }

    /// Calls `contents` only if the file was asked for.
    pub fn write(self, contents: impl FnOnce() -> Result<String>) -> Result<()> {
        let Some((path, mut file)) = self.0 else {
            return Ok(());
        };
        file.write_all(contents()?.as_bytes())
            .map_err(|error| output_file::cannot_write(&path, &error))
    }

    pub fn write_json(self, value: &impl Serialize) -> Result<()> {
        self.write(|| match serde_json::to_string_pretty(value) {
            Ok(text) => Ok(text + "\n"),
            Err(error) => Err(Kind::Internal.because(error.to_string())),
        })
    }
}
