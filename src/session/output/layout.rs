//! The text of the table. Cloud health checks parse it, so every space is nccl-tests'.

use std::fmt::Display;

use itertools::Itertools;

use super::Header;
use super::figures::{self, TIME_FORMAT, Totals, fitted};
use crate::backend::MemoryUse;
use crate::base::comment;
use crate::collectives::{Placement, Traffic};
use crate::harness::Measurement;
use crate::job::{Identity, JobLayout};
use crate::options::{Blocking, Options};
use crate::results::columns::{CHOICE, Column};
use crate::results::setup::{ADDED_OPTIONS, LOAD_LABEL, REQUIREMENTS_LABEL, TABLE_LABEL};
use crate::results::{Row, TUNING};

pub fn header(header: &Header, collective: &str) -> String {
    let options = &header.options;
    let mut text = comment::lines(&identity(header));
    text += &format!("# Collective test starting: {collective}_perf\n");
    text += &parameters(header, collective);
    text += "\n";
    text += match options.timing.blocking {
        Blocking::Never => "",
        Blocking::WaitAndBarrier => {
            "# Blocking Enabled: wait and barrier after each inner iteration (-m) \n"
        }
        Blocking::Wait => "# Blocking Enabled: wait after each inner iteration (-m), no barrier \n",
        Blocking::EachIteration => {
            "# Blocking Enabled: wait and barrier after each outer iteration (-n); time excludes barrier \n"
        }
    };
    if options.timing.per_iter_timing {
        let clock = header
            .identity
            .nccl_version
            .map_or("host clock", |_| "CUDA event");
        text += &format!("# Per-Iteration Report: {clock} timing; i_* uses max over process rows");
        if options.timing.per_iter_skip > 0 {
            text += &format!(
                "; summary skips first {} iterations",
                options.timing.per_iter_skip
            );
        }
        text += " \n";
    }
    if options.backend.parallel_init {
        text += "# Parallel Init Enabled: threads call into NcclInitRank concurrently \n";
    }
    text + &devices(header)
}

pub fn devices(header: &Header) -> String {
    let mut text = "#\n# Using devices\n".to_owned();
    for (rank, (process, device)) in header.ranks().enumerate() {
        text += &format!(
            "#  Rank {rank:2} Group {:2} Pid {:6} on {:>10} device {:2} [{}] {}\n",
            process.group, process.pid, process.host, device.ordinal, device.bus_id, device.name
        );
    }
    if let Some(bytes) = header.reduced_to {
        text += &format!("#\n# Reducing maxBytes to {bytes} due to memory limitation\n");
    }
    text
}

pub fn identity(header: &Header) -> String {
    identity_of(&header.identity, &header.layout)
}

pub fn identity_of(identity: &Identity, layout: &JobLayout) -> String {
    let mut text = format!(
        "nccl-perf version {} backend={}",
        env!("CARGO_PKG_VERSION"),
        identity.backend
    );
    text.extend(
        identity
            .nccl_version
            .map(|version| format!(" nccl-library={}", version.0)),
    );
    text.extend(identity.memory_kind.map(|kind| format!(" memory={kind}")));
    text.extend(layout.shared_gpu.then_some(" shared-gpu=1"));
    // Last, because it may hold spaces.
    let path = identity
        .path
        .as_ref()
        .map(|path| format!(" path={}", path.display()));
    text.extend(
        path.or(identity
            .library
            .as_ref()
            .map(|name| format!(" library={name}"))),
    );
    text.replace('\n', " ")
}

fn parameters(header: &Header, collective: &str) -> String {
    let Header { options, setup, .. } = header;
    let (sizes, timing) = (&options.sizes, &options.timing);
    let step = match sizes.stepfactor {
        0 | 1 => format!("{}(bytes)", sizes.stepbytes),
        factor => format!("{factor}(factor)"),
    };
    let mut line = format!(
        "# nThread {} nGpus {} minBytes {} maxBytes {} step: {step} warmup iters: {} iters: {} agg iters: {} validation: {} graph: {} unalign: {}",
        options.ranks.nthreads,
        options.ranks.ngpus,
        sizes.minbytes,
        sizes.maxbytes,
        timing.warmup_iters,
        timing.iters.unwrap_or(0),
        timing.agg_iters,
        options.cases.check,
        timing.cudagraph,
        options.cases.unalign
    );
    if !sizes.listed.is_empty() {
        line += &format!(" sizes: {}", sizes.listed.iter().join(","));
    }
    line.extend(timing.iters.is_none().then_some(" sampling: adaptive"));
    for option in ADDED_OPTIONS {
        line.extend(
            setup
                .unusual(option)
                .map(|value| format!("{}{value}", option.log)),
        );
    }
    // So that a reader can tell a log that was cut off after a table's footer.
    if let all @ [_, _, ..] = &header.collectives[..] {
        let before = all.iter().take_while(|name| **name != collective);
        line += &format!("{TABLE_LABEL}{}/{}", before.count() + 1, all.len());
    }
    if let all @ [_, ..] = &options.output.requirements.require[..] {
        line += &format!("{REQUIREMENTS_LABEL}{}", all.len());
    }
    // Last, because it holds spaces.
    line.extend(
        timing
            .overlap
            .description()
            .map(|load| format!("{LOAD_LABEL}{load}")),
    );
    line
}

/// Of the cells of one placement.
const WIDTHS: [usize; 8] = [7, 6, 6, 6, 7, 7, 7, 7];
const WRONG: usize = 3;

/// One line of the table, headings or figures. Each placement has time, algbw, busbw and wrong,
/// then the four cells of `-I`.
fn aligned<T: Display + AsRef<str>>(
    options: &Options,
    size_width: usize,
    point: [T; 5],
    placements: [[T; 8]; 2],
) -> String {
    let [size, count, kind, redop, root] = point;
    let mut text = format!("{size:>size_width$}  {count:>12}  {kind:>8}  {redop:>6}  {root:>6}");
    let shown = if options.timing.per_iter_timing { 8 } else { 4 };
    for cells in placements {
        for (column, (cell, width)) in cells.iter().zip(WIDTHS).enumerate().take(shown) {
            // In nccl-tests an unchecked `#wrong` is one character narrower than a count.
            let width = width - usize::from(column == WRONG && cell.as_ref() == "N/A");
            text += &format!("  {cell:>width$}");
        }
    }
    text
}

fn choice_cells(options: &Options, cell: impl Fn(&Column, &str) -> String) -> String {
    let shown = CHOICE.iter().filter(|_| options.backend.show_algorithm);
    shown
        .map(|&(column, heading, width)| format!("  {:>width$}", cell(column, heading)))
        .collect()
}

fn tuning_cells(options: &Options, cells: [impl ToString; 8]) -> String {
    let shown = cells.iter().zip(TUNING).filter(|_| options.backend.tuning);
    shown
        .map(|(cell, (.., width))| format!("  {:width$}", cell.to_string()))
        .collect()
}

pub fn column_headings(options: &Options) -> String {
    let (tuning, has_timestamps) = (options.backend.tuning, options.output.report_timestamps);
    // With `-U` the spaces are those of nccl-tests 2.21, which trimmed the ends of these lines.
    let (gap, timestamp_width) = if tuning { ("", 21) } else { (" ", 19) };
    let heading = |point, cells, timestamp: &str, is_named: bool| {
        let mut text = aligned(options, 10, point, [cells; 2]) + gap;
        text.extend(has_timestamps.then(|| format!("{timestamp:>timestamp_width$}")));
        let name = |heading: &str| if is_named { heading } else { "" }.to_owned();
        text += &choice_cells(options, |_, heading| name(heading));
        text += &tuning_cells(options, TUNING.map(|(heading, ..)| name(heading)));
        format!("# {text}\n")
    };
    let time = ["time", "cputime"][usize::from(options.output.report_cputime)];
    let mut placements = match options.timing.per_iter_timing {
        true => format!(
            "{:>95}{:>58}",
            "out-of-place (+ per-iteration)", "in-place (+ per-iteration)"
        ),
        false => format!("{:>74}{:>31}{:10}", "out-of-place", "in-place", ""),
    };
    if tuning {
        let timestamp = usize::from(has_timestamps) * timestamp_width;
        let width = timestamp + [63, 87][usize::from(options.timing.per_iter_timing)];
        placements = format!("{}{:>width$}{:44}", placements.trim_end(), "tuning", "");
    }
    let names = heading(
        ["size", "count", "type", "redop", "root"],
        [
            time, "algbw", "busbw", "#wrong", "i_min", "i_max", "i_p99", "i_cv%",
        ],
        "timestamp",
        true,
    );
    let units = heading(
        ["(B)", "(elements)", "", "", ""],
        [
            "(us)", "(GB/s)", "(GB/s)", "", "(us)", "(us)", "(us)", "(%)",
        ],
        TIME_FORMAT,
        false,
    );
    format!("#\n#{placements}\n{names}{units}")
}

pub fn line(options: &Options, line: &[Measurement]) -> String {
    let (series, first) = (line[0].series, &line[0].overall);
    let cells = |placement| match line.iter().find(|one| one.overall.placement == placement) {
        Some(measurement) => placement_cells(options, &measurement.overall),
        None => std::array::from_fn(|_| "N/A".to_owned()),
    };
    let point = [
        first.size.to_string(),
        first.count.to_string(),
        series.data_type.name().to_owned(),
        series.redop().to_owned(),
        series.root_number().to_string(),
    ];
    let mut text = aligned(options, 12, point, Placement::BOTH.map(cells));
    if options.output.report_timestamps {
        text += &format!("{:>21}", figures::local_time());
    }
    let choice =
        |column: &Column, _: &str| first.get(column).map_or("N/A".into(), ToString::to_string);
    text + &choice_cells(options, choice) + &tuning_cells(options, figures::tuning(line)) + "\n"
}

fn placement_cells(options: &Options, row: &Row) -> [String; 8] {
    let time = match options.output.report_cputime {
        true => row.enqueue_us(),
        false => row.time_us,
    };
    let [least, most, p99, variation] = (row.per_iteration())
        .map_or([0.0; 4], |of| [of.min_us, of.max_us, of.p99_us, of.cv_pct])
        .map(|value| fitted(value, 7));
    let [algbw, busbw] = [row.algbw, row.busbw].map(|rate| fitted(rate, 6));
    let wrong = row.wrong.map_or("N/A".into(), |wrong| wrong.to_string());
    let time = fitted(time.unwrap_or(0.0), 7);
    [time, algbw, busbw, wrong, least, most, p99, variation]
}

/// What `NCCL_TESTS_ALLTOALLV_PRINT_SUMMARY` adds for one measurement.
pub fn traffic_summary(traffic: &Traffic, ranks: usize, measurement: &Measurement) -> String {
    let seconds = measurement.overall.time_us.unwrap_or(0.0) / 1e6;
    let part = measurement.overall.count as usize * measurement.series.data_type.width();
    let mode = match traffic {
        Traffic::Spread(spread) => format!(
            "generated nranks={ranks} total_bytes={} spread={spread:.3}",
            part * ranks
        ),
        Traffic::Matrix(matrix) => format!(
            "matrix nranks={ranks} matrix_dim={} scale={:.3}",
            matrix.side, matrix.scale
        ),
    };
    let mut text = format!(
        "# NCCL_TESTS_ALLTOALLV_PRINT_SUMMARY: mode={mode} time_usec={:.2}\n",
        seconds * 1e6
    );
    let alike = traffic
        .matrix()
        .is_none()
        .then(|| traffic.totals(0, ranks, part));
    for rank in 0..ranks {
        let (sent, received) = alike.unwrap_or_else(|| traffic.totals(rank, ranks, part));
        let algbw = sent.max(received) as f64 / 1e9 / seconds;
        let busbw = algbw * (measurement.series.collective.bus_factor)(ranks as f64);
        text += &format!(
            "#   rank={rank} send_bytes={sent} recv_bytes={received} alg_bw={algbw:.2} bus_bw={busbw:.2}\n"
        );
    }
    text
}

pub fn footer(
    collective: &str,
    totals: Totals,
    meets_minimum: Option<bool>,
    memory_use: Option<MemoryUse>,
) -> String {
    let judged = |passed| if passed { "OK" } else { "FAILED" };
    let mut text = format!(
        "# Out of bounds values : {} {}\n# Avg bus bandwidth    : {} {}\n#\n# Collective test concluded: {collective}_perf\n",
        totals.failed_checks,
        judged(totals.failed_checks == 0),
        figures::six_digits(totals.average_busbw()),
        meets_minimum.map_or("", judged),
    );
    if let Some(used) = memory_use {
        let [start, buffers, sweep] = used.map(figures::memory_amount);
        let total = figures::memory_amount(used.iter().sum());
        text += &format!(
            "# GPU memory usage     : Initialization {start} | User-Allocated {buffers} | Collective {sweep} | Total  {total}\n"
        );
    }
    text + "#\n\n"
}
