//! The table on standard output, and the faults behind its `#wrong` on standard error.

use std::io::{ErrorKind, Write};

use super::notes::{self, GroupTimes};
use super::{Ending, Progress, Setup, Sink, Totals, comment, layout};
use crate::collectives::Shape;
use crate::failure::{Kind, Result};
use crate::harness::Record;

/// Each collective gets a header, rows and a footer of its own.
pub struct Table {
    progress: Progress,
    collective: &'static str,
    /// Of the current collective.
    totals: Totals,
    group_times: GroupTimes,
}

impl Table {
    pub fn new(progress: Progress) -> Self {
        Self {
            progress,
            collective: "",
            totals: Totals::default(),
            group_times: GroupTimes::default(),
        }
    }

    fn print(&self, text: &str) -> Result<()> {
        self.progress.aside(|| print(text))
    }
}

/// One write, so that nothing from NCCL or another process lands inside a row.
pub fn print(text: &str) -> Result<()> {
    std::io::stdout()
        .write_all(text.as_bytes())
        .map_err(|error| match error.kind() {
            ErrorKind::BrokenPipe => Kind::Interrupted {
                signal: libc::SIGPIPE as u8,
            }
            .because("standard output was closed"),
            _ => Kind::Internal.because(format!("cannot write to standard output: {error}")),
        })
}

impl Sink for Table {
    fn begin(&mut self, setup: &Setup) -> Result<()> {
        self.collective = setup.first_collective;
        if let Some(path) = &setup.options.json {
            // nccl-tests' own line, so the name stays as it is.
            let name = path.to_string_lossy().replace(char::is_control, " ");
            print(&format!("# Writing JSON output to {name}\n"))?;
        }
        print(&layout::header(setup, self.collective))
    }

    fn connected(&mut self, setup: &Setup) -> Result<()> {
        print(&layout::column_headings(&setup.options))?;
        // A result "file" may be the terminal, and would be written across the bar.
        let mut files = setup.options.csv.iter().chain(&setup.options.json);
        if files.all(|path| path.is_file()) {
            self.progress.start(setup.planned_rows);
        }
        Ok(())
    }

    fn record(&mut self, setup: &Setup, record: &Record) -> Result<()> {
        let collective = record.series.collective.name;
        if collective != self.collective {
            let finished = std::mem::replace(&mut self.collective, collective);
            let footer = layout::footer(finished, std::mem::take(&mut self.totals), None, None);
            self.print(
                &(footer
                    + &layout::header(setup, collective)
                    + &layout::column_headings(&setup.options)),
            )?;
        }
        self.totals.failed_checks += record.failed_checks;
        self.group_times.add(record);
        if record.failed_checks > 0 {
            self.progress
                .aside(|| comment::tell(&notes::damage(record)));
        }
        Ok(())
    }

    fn row(&mut self, setup: &Setup, row: &[Record]) -> Result<()> {
        self.totals.add_busbw(row);
        let mut text = layout::row(&setup.options, row);
        let environment = &setup.options.environment;
        if environment.traffic_summary && row[0].series.collective.shape == Shape::Uneven {
            text.extend(row.iter().map(|record| {
                layout::traffic_summary(&environment.traffic, setup.table_ranks(), record)
            }));
        }
        self.progress.advance(&row[0]);
        self.print(&text)
    }

    /// A failed run gets no footer, whose `OK` a careless parser would believe.
    fn end(&mut self, setup: Option<&Setup>, ending: &Ending) -> Result<()> {
        self.progress.finish();
        let has_footer = ending
            .failure
            .is_none_or(|failure| matches!(failure.kind, Kind::Interrupted { .. }));
        let Some(setup) = setup.filter(|_| has_footer) else {
            return Ok(());
        };
        let meets_minimum = ending.totals.meets(setup.options.environment.minimum_busbw);
        let footer = layout::footer(
            self.collective,
            self.totals,
            meets_minimum,
            ending.memory_use,
        );
        print(&(footer + &notes::closing(setup, &self.group_times)))
    }
}
