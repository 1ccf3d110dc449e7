//! `nccl-perf report`.

use std::io::Write;
use std::path::PathBuf;

use super::files::{self, Inputs};
use super::{export, html, summary, table};
use crate::failure::Result;
use crate::tool;

#[derive(clap::Args, Debug)]
pub struct Args {
    /// Logs, JSON or CSV of nccl-perf or nccl-tests; - is standard input
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
    /// Write a self-contained page with plots; - is standard output
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Write every row as CSV; - is standard output
    #[arg(long, value_name = "FILE")]
    csv: Option<PathBuf>,
    #[command(flatten)]
    inputs: Inputs,
}

pub fn run(args: Args) -> Result<()> {
    let paths: Vec<_> = args.files.iter().map(PathBuf::as_path).collect();
    let runs: Vec<_> = args.inputs.read(&paths)?.into_iter().flatten().collect();
    if args.html.is_none() && args.csv.is_none() {
        return tool::print(&summary::text(&runs));
    }
    if let Some(path) = &args.html {
        files::write(path, |page| page.write_all(html::report(&runs).as_bytes()))?;
    }
    if let Some(path) = &args.csv {
        files::write(path, |output| export::write_csv(&runs, output))?;
    }
    // There is nowhere left to report that stderr is closed.
    let _ = std::io::stderr().write_all(table::paragraphs(&summary::problems(&runs)).as_bytes());
    Ok(())
}
