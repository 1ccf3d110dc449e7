//! Reads the JSON of nccl-tests and ours, a row at a time, so that a file cut short keeps its rows.

use std::collections::HashMap;
use std::fmt;
use std::io::{self, Read};
use std::sync::Arc;

use serde::de::{DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::Value;

use super::json_setup::read_setup;
use super::json_value::{figure, list, number, text, truth, whole};
use super::{excerpt, number_cycles};
use crate::analysis::model::{
    Case, Detail, Ending, Point, Run, UNKNOWN, Unreadable, collective_name,
};

pub fn opens(text: &str) -> bool {
    let keys = [
        "\"start_time\"",
        "\"results\"",
        "\"config\"",
        "\"nccl_perf\"",
    ];
    text.trim_start().starts_with('{') && keys.iter().any(|key| text.contains(key))
}

pub fn read(input: impl Read) -> io::Result<Vec<Run>> {
    let mut parser = serde_json::Deserializer::from_reader(input);
    let mut runs = Vec::new();
    // Files may have been joined with `cat`.
    loop {
        let mut document = Document::default();
        let damage = match parser.deserialize_map(&mut document) {
            Ok(()) => None,
            Err(error) if error.is_eof() => Some("the file is cut short".into()),
            Err(error) if error.is_io() => return Err(error.into()),
            Err(error) if document.entries == 0 => {
                return Err(io::Error::other(format!("the JSON is damaged: {error}")));
            }
            Err(error) => Some(format!("the JSON is damaged: {error}")),
        };
        let last = damage.is_some() || parser.end().is_ok();
        runs.extend(document.finish(damage));
        if last {
            return Ok(runs);
        }
    }
}

#[derive(Default)]
struct Document {
    /// Every top-level key but `results`.
    top: Value,
    runs: Vec<Run>,
    run_of_collective: HashMap<String, usize>,
    entries: u64,
    unreadable: Unreadable,
}

impl<'de> Visitor<'de> for &mut Document {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("an object with a list of results")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        while let Some(key) = map.next_key::<String>()? {
            match &*key {
                "results" => map.next_value_seed(&mut *self)?,
                // Files of 2025 misspell it.
                key => self.top[key.replace("bandwidith", "bandwidth")] = map.next_value()?,
            }
        }
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut results: A) -> Result<(), A::Error> {
        while let Some(entry) = results.next_element::<Value>()? {
            self.entries += 1;
            if let Err(key) = self.take_entry(&entry) {
                self.unreadable
                    .add(|| format!("result {}: no usable \"{key}\"", self.entries));
            }
        }
        Ok(())
    }
}

impl<'de> DeserializeSeed<'de> for &mut Document {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, results: D) -> Result<(), D::Error> {
        results.deserialize_seq(self)
    }
}

/// The error is the key at fault.
fn point(entry: &Value, placement: &Value) -> Result<Option<Point>, &'static str> {
    if placement.is_null() {
        return Ok(None);
    }
    let required = |key| figure(&placement[key]).ok_or(key);
    let only_enqueue_time = placement["time"].is_null() && !placement["cpu_time"].is_null();
    let checked = !placement["nwrong"].is_null();
    let detail = Detail {
        iterations: whole(&placement["iterations"]).or(whole(&entry["actual_iterations"])),
        interval_us: figure(&placement["time_low"]).zip(figure(&placement["time_high"])),
        spread_pct: figure(&placement["spread_pct"]),
        algorithm: text(&placement["algorithm"]).unwrap_or_default(),
        protocol: text(&placement["protocol"]).unwrap_or_default(),
        channels: whole(&placement["channels"]),
    };
    Ok(Some(Point {
        size: whole(&entry["size"]).ok_or("size")?,
        count: whole(&entry["count"]).ok_or("count")?,
        cycle: whole(&entry["cycle"]).unwrap_or(0),
        time_us: (!only_enqueue_time).then(|| required("time")).transpose()?,
        algbw: required("alg_bw")?,
        busbw: required("bus_bw")?,
        wrong: checked
            .then(|| whole(&placement["nwrong"]).ok_or("nwrong"))
            .transpose()?,
        detail: detail.boxed(),
    }))
}

impl Document {
    fn take_entry(&mut self, entry: &Value) -> Result<(), &'static str> {
        let points = [
            point(entry, &entry["out_of_place"])?,
            point(entry, &entry["in_place"])?,
        ];
        if points == [None, None] {
            return Err("out_of_place");
        }
        let group = number(&entry["group"]).or(number(&self.top["config"]["devices"][0]["group"]));
        let case = Case {
            data_type: entry["type"].as_str().ok_or("type")?,
            redop: entry["redop"].as_str().unwrap_or_default().trim(),
            root: number(&entry["root"]).map_or(-1, |root| root as i64),
            group: group.map_or(0, |group| group as i64),
        };
        let collective = text(&entry["collective"]).unwrap_or_default();
        let index = *self
            .run_of_collective
            .entry(collective)
            .or_insert_with_key(|collective| {
                self.runs.push(Run::of(collective));
                self.runs.len() - 1
            });
        let series = self.runs[index].series_mut(case);
        series
            .points
            .iter_mut()
            .zip(points)
            .for_each(|(points, point)| points.extend(point));
        Ok(())
    }

    fn ending(&self, damage: Option<String>) -> Ending {
        let top = &self.top;
        // Upstream lists NCCL's last warning under `errors`, even after a sound run.
        let failure = self.errors().next().filter(|_| !top["nccl_perf"].is_null());
        let planned =
            whole(&top["nccl_perf"]["planned_rows"]).filter(|&planned| planned > self.entries);
        if let Some(why) = failure {
            Ending::Failed(why)
        } else if let Some(why) = damage {
            Ending::Unfinished(why)
        } else if let Some(planned) = planned {
            Ending::Unfinished(format!(
                "the file has {} of {planned} planned rows",
                self.entries
            ))
        } else if truth(&top["completed"]) == Some(false) || top["out_of_bounds"].is_null() {
            Ending::Unfinished("the job stopped early".into())
        } else if truth(&top["average_bus_bandwidth"]["okay"]) == Some(false) {
            Ending::Failed(super::UNDER_MINIMUM.into())
        } else {
            Ending::Finished
        }
    }

    fn errors(&self) -> impl Iterator<Item = String> {
        list(&self.top["errors"])
            .iter()
            .filter_map(text)
            .map(|error| excerpt(&error))
    }

    fn finish(mut self, damage: Option<String>) -> Vec<Run> {
        let mut runs = std::mem::take(&mut self.runs);
        if runs.is_empty() {
            runs.push(Run::of(""));
        }
        let (top, ending) = (&self.top, self.ending(damage));
        let setup = Arc::new(read_setup(top));
        let checks = &top["out_of_bounds"];
        // A job that stopped early is not okay either, whatever its data.
        let is_refused =
            truth(&checks["okay"]) == Some(false) && truth(&top["completed"]) != Some(false);
        let failed_checks = whole(&checks["count"]).unwrap_or(0).max(is_refused.into());
        let rows_show_the_fault = runs.iter().any(|run| run.wrong_elements() > 0);
        // Wrong data in one collective of a finished job is no fault of the others.
        let spares_others = rows_show_the_fault && truth(&top["completed"]) == Some(true);
        for run in &mut runs {
            run.setup = setup.clone();
            // Nothing says whose rows they were, so no run can be called whole.
            run.unreadable = self.unreadable.clone();
            run.failed_checks = if rows_show_the_fault {
                0
            } else {
                failed_checks
            };
            if !spares_others || run.wrong_elements() > 0 {
                run.ending = ending.clone();
            }
            if run.points().any(|point| point.time_us.is_none()) {
                run.notes.push(super::ENQUEUE_TIME.into());
            }
        }
        if let [run] = &mut runs[..] {
            let average = &top["average_bus_bandwidth"];
            run.footer_busbw = figure(&average["bandwidth"]).or(figure(&average["bandwidith"]));
            let program = top["args"][0]
                .as_str()
                .filter(|program| program.contains("_perf"));
            if let (true, Some(program)) = (run.collective == UNKNOWN, program) {
                run.collective = collective_name(program);
            }
            if top["nccl_perf"].is_null() {
                run.notes
                    .extend(self.errors().map(|error| format!("error: {error}")));
                run.series
                    .iter_mut()
                    .flat_map(|series| &mut series.points)
                    .for_each(|points| number_cycles(points));
            } else {
                // Ours says how many rows it has, which is the surer test.
                run.footer_busbw = None;
            }
        }

        runs
    }
}
