//! Reads files and folders so that no file stops the rest, and none goes unmentioned.

mod causes;
mod copies;
mod file;
mod inference;

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use serde::Serialize;

use self::file::{Contents, FROM_TORCH, ReadFile, has_rows, is_dead_launch};
use super::{Format, check_standard_input_once, no_results};
use crate::base::{InputFile, Kind, Result, Verdict, input_files, paragraphs, vacated_names};
use crate::results::Run;

/// So many files that cannot be read are named in an error.
const MOST_NAMED: usize = 20;

#[derive(Default)]
pub struct Collection {
    pub runs: Vec<Run>,
    /// Some path was a folder.
    pub is_from_folder: bool,
    /// Files in a folder that hold no runs, or only those of another file.
    pub passed_over: Vec<LeftOut>,
    /// Files that may hold runs. Their `why` names them.
    pub unreadable: Vec<LeftOut>,
}

#[derive(Serialize)]
pub struct LeftOut {
    pub file: String,
    pub why: String,
    #[serde(skip)]
    is_named: bool,
}

impl Collection {
    /// There is at least one run. `collective` names those whose log is too old to.
    pub fn read(paths: &[PathBuf], collective: Option<&str>) -> Result<Self> {
        check_standard_input_once(paths)?;
        let read = |input| file::read(input, collective);
        let mut files: Vec<_> = input_files(paths).into_par_iter().map(read).collect();
        let results = (files.iter()).filter(|file| matches!(file.contents, Contents::Runs(..)));
        let vacated = vacated_names(results.map(|file| &file.input));
        files.extend(vacated.into_iter().map(read));
        pass_over_dead_torch_jobs(&mut files);
        join_error_streams(&mut files);
        find_silent_launches(&mut files);
        copies::drop_copies(&mut files);
        let mut all = Self::default();
        for ReadFile { input, contents } in files {
            all.is_from_folder |= !input.is_named;
            let (file, is_named) = (input.path.display().to_string(), input.is_named);
            let (list, why) = match contents {
                Contents::Runs(_, runs) => {
                    all.runs.extend(runs);
                    continue;
                }
                Contents::Unreadable(why) => (&mut all.unreadable, why),
                Contents::NoTable { .. } if is_named => {
                    (&mut all.unreadable, no_results(&file).message)
                }
                Contents::NoTable { .. } => (&mut all.passed_over, "no results".into()),
                Contents::Other(why) => (&mut all.passed_over, why.into()),
            };
            list.push(LeftOut {
                file,
                why,
                is_named,
            });
        }
        if all.runs.is_empty() {
            let nothing = || no_results(&paths[0].display().to_string());
            return Err(refusal(all.unreadable.iter())
                .failure()
                .unwrap_or_else(nothing));
        }
        Ok(all)
    }

    /// A failure if a path that the user gave could not be read.
    pub fn verdict(&self) -> Verdict {
        refusal(self.unreadable.iter().filter(|file| file.is_named))
    }
}

fn refusal<'a>(mut files: impl Iterator<Item = &'a LeftOut>) -> Verdict {
    let mut reasons = Vec::from_iter(files.by_ref().take(MOST_NAMED).map(|file| file.why.clone()));
    reasons.extend(
        Some(files.count())
            .filter(|&more| more > 0)
            .map(|more| format!("and {more} more")),
    );
    match paragraphs(&reasons).trim_end() {
        "" => Verdict::DONE,
        reasons => Verdict::Fail(Kind::Usage.because(reasons)),
    }
}

/// One that died early may not mention PyTorch, but has the name of logs that do, and of no benchmark's.
fn pass_over_dead_torch_jobs(files: &mut [ReadFile]) {
    let name = |file: &ReadFile| file.input.path.file_name().map(ToOwned::to_owned);
    let is_dead = |file: &ReadFile| matches!(&file.contents, Contents::Runs(Format::Log, runs) if runs.iter().all(is_dead_launch));
    let from_torch =
        (files.iter()).filter(|file| matches!(file.contents, Contents::Other(FROM_TORCH)));
    let mut names: HashSet<_> = from_torch.map(name).collect();
    for file in files.iter() {
        if matches!(file.contents, Contents::Runs(..)) && !is_dead(file) {
            names.remove(&name(file));
        }
    }
    for file in files {
        if !file.input.is_named && is_dead(file) && names.contains(&name(file)) {
            file.contents = Contents::Other(FROM_TORCH);
        }
    }
}

/// `job.err` tells why the run in `job.out` failed, and is no launch of its own.
fn join_error_streams(files: &mut [ReadFile]) {
    const ERRORS: &str = "the errors of another file's run";
    let may_be_survey =
        |run: &Run| is_dead_launch(run) && run.cause.as_ref().is_some_and(|it| it.may_be_survey);
    let streams = (0..files.len()).filter(|&at| files[at].input.is_error_stream());
    let streams: HashMap<_, _> = streams.map(|at| (files[at].input.stem(), at)).collect();
    for at in 0..files.len() {
        let Some(&stream) = streams.get(&files[at].input.stem()) else {
            continue;
        };
        let Ok([output, errors]) = files.get_disjoint_mut([at, stream]) else {
            continue;
        };
        let (cause, may_be_survey) = match &errors.contents {
            Contents::Runs(_, launches) if !has_rows(launches) => (
                launches[0].cause.clone(),
                launches.iter().all(may_be_survey),
            ),
            _ => continue,
        };
        match &mut output.contents {
            Contents::Runs(_, runs) if may_be_survey && has_rows(runs) => {
                errors.contents = Contents::Other(ERRORS);
            }
            Contents::Runs(_, runs) => {
                if let Some(run) = runs.iter_mut().find(|run| !run.status().is_sound()) {
                    run.cause = cause.or(run.cause.take());
                    errors.contents = Contents::Other(ERRORS);
                }
            }
            Contents::NoTable { .. } => {
                output.contents = Contents::Other("the output of another file's launch");
            }
            _ => {}
        }
    }
}

/// A launch may die without a known message, or any. Its file is still named like the logs round it.
fn find_silent_launches(files: &mut [ReadFile]) {
    // Not a file of errors, whose like are empty when all is well.
    let is_log = |file: &&ReadFile| match &file.contents {
        Contents::Runs(Format::Log, runs) => runs
            .iter()
            .any(|run| run.setup.ranks.is_some() || !run.curves.is_empty()),
        _ => false,
    };
    let logs = files.iter().filter(is_log).map(|file| &file.input);
    let patterns: HashSet<_> = logs.clone().map(InputFile::name_pattern).collect();
    let ending = |path: &Path| Some(path.with_file_name("*").with_extension(path.extension()?));
    let endings: HashSet<_> = logs.filter_map(|log| ending(&log.path)).collect();
    for ReadFile { input, contents } in files.iter_mut().filter(|file| !file.input.is_named) {
        let Contents::NoTable { last_line } = contents else {
            continue;
        };
        let is_like_logs = patterns.contains(&input.name_pattern())
            || (last_line.is_empty()
                && ending(&input.path).is_some_and(|own| endings.contains(&own)));
        if is_like_logs {
            let mut launch = causes::silent_launch(last_line);
            (launch.source, launch.number) = (input.path.display().to_string(), 1);
            inference::from_path(&mut launch);
            *contents = Contents::Runs(Format::Log, vec![launch]);
        }
    }
}
