//! Runs as one CSV: the columns of a live run, then three that say where each row came from.

use serde::Serialize;

use super::csv_row::{COLUMNS, CsvRow, as_text};
use super::model::{Case, Point, Run};
use crate::collectives::Placement;

#[derive(Serialize)]
struct Provenance<'a> {
    #[serde(serialize_with = "as_text")]
    source: &'a str,
    run: usize,
    status: &'static str,
}

pub fn write_csv(runs: &[Run], output: impl std::io::Write) -> std::io::Result<()> {
    let statuses: Vec<_> = runs.iter().map(Run::status).collect();
    // A reader that knows only `planned_rows` must not take a broken run for a whole one.
    let all_sound = statuses.iter().all(|status| status.is_sound());
    let planned_rows = all_sound.then(|| runs.iter().map(|run| run.points().count() as u64).sum());
    let mut writer = csv::WriterBuilder::new()
        .has_headers(false)
        .from_writer(output);
    writer.write_record(COLUMNS.split(',').chain(["source", "run", "status"]))?;
    for ((run, status), number) in runs.iter().zip(statuses).zip(1..) {
        let provenance = Provenance {
            source: &run.source,
            run: number,
            status: status.word(),
        };
        for series in &run.series {
            for index in 0..series.points[0].len().max(series.points[1].len()) {
                for (placement, points) in Placement::BOTH.into_iter().zip(&series.points) {
                    if let Some(point) = points.get(index) {
                        let row = CsvRow {
                            placement,
                            planned_rows,
                            ..row(run, &series.case, point)
                        };
                        writer.serialize((row, &provenance))?;
                    }
                }
            }
        }
    }
    writer.flush()
}

fn row<'a>(run: &'a Run, case: &'a Case, point: &'a Point) -> CsvRow<'a> {
    let detail = point.detail.as_deref();
    let interval = detail.and_then(|detail| detail.interval_us);
    CsvRow {
        collective: &run.collective,
        backend: run.setup.backend.as_deref().unwrap_or_default(),
        ranks: run.setup.ranks,
        nodes: run.setup.nodes,
        group: case.group,
        cycle: point.cycle,
        data_type: &case.data_type,
        redop: if run.collective == "hypercube" {
            ""
        } else {
            &case.redop
        },
        root: case.root,
        size: point.size,
        count: point.count,
        time_us: point.time_us.unwrap_or(f64::NAN),
        algbw: point.algbw,
        busbw: point.busbw,
        wrong: point.wrong,
        iterations: detail
            .and_then(|detail| detail.iterations)
            .or(run.setup.iterations),
        shared_gpu: run.setup.shared_gpu,
        time_low_us: interval.map(|(low, _)| low),
        time_high_us: interval.map(|(_, high)| high),
        spread_pct: detail.and_then(|detail| detail.spread_pct),
        algorithm: detail.map_or("", |detail| &detail.algorithm),
        protocol: detail.map_or("", |detail| &detail.protocol),
        channels: detail.and_then(|detail| detail.channels),
        ..CsvRow::default()
    }
}
