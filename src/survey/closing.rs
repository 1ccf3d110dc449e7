//! The summary and the page that end a survey, made from its JSON as `nccl-perf report` would.

use std::collections::BTreeSet;
use std::fs::File;
use std::os::fd::AsRawFd;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use crate::analysis::{html, read, summary};
use crate::doctor::ceiling::Ceiling;
use crate::failure::{Kind, Result};
use crate::harness::Record;
use crate::job::Job;
use crate::options::Options;
use crate::report::{self, Ending, Json, Setup, Sink};
use crate::requested_file::RequestedFile;
use crate::system;

/// An endless run is summed up from this many rows, so that its memory stays constant.
const ENDLESS_ROWS: usize = 10_000;

/// Shared with the abort hook; whoever comes first writes the summary.
#[derive(Clone)]
pub struct Closing(Arc<Mutex<Option<(File, RequestedFile)>>>);

fn path_of(file: &File) -> PathBuf {
    format!("/proc/self/fd/{}", file.as_raw_fd()).into()
}

impl Closing {
    /// Also gives the sink that keeps the results for it, since `-J` may name a pipe.
    pub fn new(options: &Options, page: Option<PathBuf>) -> Result<(Self, Box<dyn Sink>)> {
        let results = system::anonymous_file()
            .map_err(|error| Kind::Internal.because(format!("cannot keep the results: {error}")))?;
        let keeper = Keeper {
            json: Json::create(&path_of(&results), options)?,
            rows: 0,
        };
        let page = RequestedFile::create(page.as_deref())?;
        Ok((
            Self(Arc::new(Mutex::new(Some((results, page))))),
            Box::new(keeper),
        ))
    }

    /// Prints the summary and writes the page. Gives the highest busbw.
    pub fn summarise(&self) -> Result<f64> {
        let Some((results, page)) = system::lock(&self.0).take() else {
            return Ok(0.0);
        };
        let mut runs = read::file(&path_of(&results))?;
        for run in &mut runs {
            run.source = "results.json".into();
        }
        page.write(|| Ok(html::report(&runs)))?;
        report::print(&format!("\nSummary\n{}", summary::text(&runs)))?;
        Ok(runs
            .iter()
            .flat_map(|run| run.points())
            .map(|point| point.busbw)
            .fold(0.0, f64::max))
    }
}

struct Keeper {
    json: Json,
    rows: usize,
}

impl Sink for Keeper {
    fn begin(&mut self, setup: &Setup) -> Result<()> {
        self.json.begin(setup)
    }

    fn row(&mut self, setup: &Setup, row: &[Record]) -> Result<()> {
        if setup.planned_rows.is_none() && self.rows == ENDLESS_ROWS {
            return Ok(());
        }
        self.rows += 1;
        self.json.row(setup, row)
    }

    fn end(&mut self, setup: Option<&Setup>, ending: &Ending) -> Result<()> {
        self.json.end(setup, ending)
    }
}

/// How NCCL moved the data, and how its best compares with what the links allow.
pub fn print_context(job: &Job, transports: &BTreeSet<String>, peak: f64) -> Result<()> {
    let transport = match Vec::from_iter(transports.iter().map(String::as_str)) {
        _ if job.terms.group_sizes == [1] => "none, with one rank".to_owned(),
        names if names.is_empty() => {
            "unknown; it is read from NCCL's log unless NCCL_DEBUG or --show-algorithm has that"
                .to_owned()
        }
        names => names.join("; "),
    };
    let neighbours = job
        .roster
        .iter()
        .filter(|process| process.host == job.roster[0].host);
    let gpus: Vec<_> = neighbours
        .flat_map(|process| &process.devices)
        .map(|device| device.bus_id.clone())
        .collect();
    let unknown = |basis: &str| Ceiling {
        busbw: None,
        basis: basis.into(),
    };
    let ceiling = match (job.terms.shared_gpu, job.terms.groups) {
        (true, _) => unknown("ranks share a GPU, so no link is measured"),
        (_, 1) => Ceiling::of_this_node(&gpus, job.terms.nodes),
        _ => unknown("the groups of a split share their links"),
    };
    let share = ceiling.busbw.map_or(String::new(), |limit| {
        format!(
            "; the peak busbw, {peak:.1} GB/s, is {:.0}% of it",
            100.0 * peak / limit
        )
    });
    report::print(&format!(
        "Transport: {transport}\nLink ceiling: {ceiling}{share}\n"
    ))
}
