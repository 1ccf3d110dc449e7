//! `-J`: nccl-tests' JSON, version 3, written as the run goes so that memory stays constant.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde_json::{Value, json};

use super::figures::{IterationStatistics, local_time};
use super::{Ending, Setup, Sink};
use crate::collectives::Placement;
use crate::failure::{Kind, Result};
use crate::harness::Record;
use crate::options::{Blocking, Options};
use crate::output_file::{self, cannot_write};
use crate::variables;

pub struct Json {
    path: PathBuf,
    file: File,
    has_results: bool,
}

impl Json {
    pub fn create(path: &Path, options: &Options) -> Result<Self> {
        let mut json = Self {
            path: path.to_owned(),
            file: output_file::create(path)?,
            has_results: false,
        };
        let env: Vec<_> = variables::tuning()
            .iter()
            .map(|(name, value)| format!("{name}={value}"))
            .collect();
        let opening =
            json!({"version": 3, "start_time": local_time(), "args": options.words, "env": env});
        json.write(format!("{{{}", members(&opening)))
            .map(|()| json)
    }

    fn write(&mut self, text: String) -> Result<()> {
        self.file
            .write_all(text.as_bytes())
            .map_err(|error| cannot_write(&self.path, &error))
    }
}

/// An object without its braces, to be part of the outer one.
fn members(object: &Value) -> String {
    let text = object.to_string();
    text[1..text.len() - 1].to_owned()
}

/// nccl-tests writes booleans as strings.
fn flag(value: bool) -> String {
    value.to_string()
}

fn put(object: &mut Value, key: &str, value: impl Serialize) {
    object[key] = json!(value);
}

impl Sink for Json {
    fn begin(&mut self, setup: &Setup) -> Result<()> {
        let (options, identity) = (&setup.options, &setup.identity);
        let devices = setup
            .roster
            .iter()
            .flat_map(|process| process.devices.iter().map(move |device| (process, device)));
        let ranks: Vec<_> = devices
            .enumerate()
            .map(|(rank, (process, device))| {
                json!({
                    "rank": rank, "group": process.group, "pid": process.pid, "hostname": process.host,
                    "device": device.ordinal, "device_hex": device.bus_id, "device_info": device.name,
                })
            })
            .collect();
        let (step_key, step) = match options.stepfactor {
            0 | 1 => ("step_bytes", options.stepbytes),
            factor => ("step_factor", factor),
        };
        let setting = json!({
            "nccl_version": identity.nccl_version.map_or(0, |version| version.0),
            "config": {
                "nthreads": options.nthreads,
                "ngpus": options.ngpus,
                "minimum_bytes": options.minbytes,
                "maximum_bytes": options.maxbytes,
                step_key: step,
                "warmup_iters": options.warmup_iters,
                "iterations": options.iters.unwrap_or(0),
                "aggregated_iterations": options.agg_iters,
                "validation": options.check,
                "graph": options.cudagraph,
                "blocking_collectives": flag(options.blocking != Blocking::Never),
                "per_iter_timing": flag(options.per_iter_timing),
                "per_iter_skip": options.per_iter_skip,
                "parallel_init": flag(options.parallel_init),
                "devices": ranks.iter().step_by(options.local_ranks()).collect::<Vec<_>>(),
            },
            "nccl_perf": {
                "version": env!("CARGO_PKG_VERSION"),
                "backend": identity.backend,
                "library": identity.library,
                "library_path": identity.path.as_ref().map(|path| path.to_string_lossy()),
                "memory_kind": identity.memory_kind,
                "shared_gpu": setup.terms.shared_gpu,
                "nodes": setup.terms.nodes,
                "planned_rows": setup.planned_rows,
                "ranks": ranks,
            },
        });
        self.write(format!(",{},\"results\":[", members(&setting)))
    }

    fn row(&mut self, setup: &Setup, row: &[Record]) -> Result<()> {
        let (first, options) = (&row[0], &setup.options);
        let mut entry = json!({
            "size": first.overall.extent.size(),
            "count": first.overall.extent.count,
            "type": first.series.data_type.name(),
            "redop": first.series.redop(),
            "root": format!("{:6}", first.series.root_number()),
        });
        for placement in Placement::BOTH {
            let record = row.iter().find(|record| record.placement == placement);
            put(
                &mut entry,
                placement.name(),
                record.map(|record| measurement(options, record)),
            );
            if let Some(statistics) =
                record.and_then(|record| IterationStatistics::of(record, options.per_iter_skip))
            {
                put(
                    &mut entry,
                    &format!("{}_per_iter", placement.name()),
                    statistics,
                );
            }
        }
        put(&mut entry, "actual_iterations", first.iterations);
        put(&mut entry, "experiment_name", "");
        put(&mut entry, "collective", first.series.collective.name);
        put(&mut entry, "cycle", first.cycle);
        let comma = if std::mem::replace(&mut self.has_results, true) {
            ","
        } else {
            ""
        };
        self.write(format!("{comma}{entry}"))
    }

    fn end(&mut self, setup: Option<&Setup>, ending: &Ending) -> Result<()> {
        let totals = ending.totals;
        let completed = ending
            .failure
            .is_none_or(|failure| failure.kind == Kind::Finding);
        let meets_minimum =
            totals.meets(setup.and_then(|setup| setup.options.environment.minimum_busbw));
        let closing = json!({
            // Readers take this for the verdict, so a run that was cut short is not okay.
            "out_of_bounds": {"count": totals.failed_checks, "okay": flag(completed && totals.failed_checks == 0)},
            "average_bus_bandwidth": {
                "bandwidth": totals.average_busbw(),
                "okay": meets_minimum.map_or("unchecked".to_owned(), flag),
            },
            "errors": [ending.failure.map_or("", |failure| &failure.message)],
            "completed": completed,
            "end_time": local_time(),
        });
        let results = if setup.is_some() {
            "]"
        } else {
            ",\"results\":[]"
        };
        self.write(format!("{results},{}}}\n", members(&closing)))
    }
}

fn measurement(options: &Options, record: &Record) -> Value {
    let figures = &record.overall;
    let (time_key, seconds) = match options.report_cputime {
        true => ("cpu_time", record.enqueue_seconds),
        false => ("time", figures.seconds),
    };
    let mut object = json!({
        time_key: seconds * 1e6,
        "alg_bw": figures.algbw,
        "bus_bw": figures.busbw,
        "nwrong": figures.wrong.map(|wrong| wrong as f64),
    });
    if let Some(spread) = figures.spread {
        put(&mut object, "time_low", spread.low * 1e6);
        put(&mut object, "time_high", spread.high * 1e6);
        put(&mut object, "spread_pct", spread.percent);
        put(&mut object, "iterations", record.iterations);
    }
    if let Some(choice) = &record.choice {
        put(&mut object, "algorithm", &choice.algorithm);
        put(&mut object, "protocol", &choice.protocol);
        put(&mut object, "channels", choice.channels);
    }
    object
}
