//! Takes back the results that a mistaken command line names, so that no earlier pass stands in
//! for a command that never ran.

use std::collections::HashMap;
use std::ffi::OsString;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use itertools::chain;

use super::LaunchOptions;
use crate::base::{Kind, MetricsFile, ResultFile};

/// What `run --out` writes.
pub const RUN_FILES: [&str; 3] = ["results.csv", "results.json", "report.html"];

/// The commands whose options may have been given an input by mistake, as in `report --json FILE`.
const READERS: [&str; 3] = ["report", "compare", "explain"];
/// How those of their outputs begin that can never be an input.
const CONCLUSIONS: [&str; 4] = [
    "<!DOCTYPE html>",
    "{\n  \"report_version\"",
    "{\n  \"findings\"",
    "{\n  \"causes\"",
];

/// `words` are those after the command's name. The mistake is shown anyway, and outranks any
/// trouble here.
pub fn withdraw_results(command: clap::Command, words: &[OsString]) {
    let name = command.get_name().to_owned();
    let Some(mut paths) = named_paths(command, words) else {
        return;
    };
    let launch = LaunchOptions {
        rendezvous: None,
        standalone: words.iter().any(|word| word == "--standalone"),
        result_files: Vec::new(),
    };
    let is_reader = READERS.contains(&&*name);
    let is_writer = is_reader || launch.is_first_process();
    if let Some((_, path)) = paths.remove("prometheus")
        && let Ok(metrics) = MetricsFile::begin(Some(&path), &name, is_writer)
    {
        metrics.fail(&Kind::Usage.because("the command line has a mistake"));
    }
    for (option, (at, path)) in paths.into_iter().filter(|_| is_writer) {
        let files = match option {
            "out" if name == "run" => RUN_FILES.map(|file| path.join(file)).into(),
            // The settings that `tune` wrote may be in use, and stay until it has others.
            "out" => Vec::new(),
            _ => vec![path],
        };
        let others = chain(&words[..at], words.iter().skip(at + 2));
        // As in `--workload=FILE`.
        let value = |word: &OsString| Some(word.to_str()?.split_once('=')?.1.into());
        let others = Vec::from_iter(others.flat_map(|word| chain([word.into()], value(word))));
        for file in files {
            if !is_reader || holds_conclusions(&file) {
                let _ = ResultFile::set_aside_unless_read(Some(&file), &others);
            }
        }
    }
}

/// For each option that names an output, its place among the words and its last value. `None` if
/// help or the version was asked for too. Clap stops at the first mistake even when it ignores
/// errors, so it is given one option at a time.
fn named_paths(
    command: clap::Command,
    words: &[OsString],
) -> Option<HashMap<&'static str, (usize, PathBuf)>> {
    let mut command = command.ignore_errors(true).no_binary_name(true);
    let options = words.iter().take_while(|word| *word != "--").enumerate();
    let mut paths = HashMap::new();
    for (at, word) in options.filter(|(_, word)| word.as_encoded_bytes().starts_with(b"-")) {
        let found = command.try_get_matches_from_mut(words[at..].iter().take(2));
        let found = found.ok().filter(|_| word != "--version")?;
        for option in ["csv", "json", "html", "out", "prometheus"] {
            if let Ok(Some(path)) = found.try_get_one::<PathBuf>(option) {
                paths.insert(option, (at, path.clone()));
            }
        }
    }
    Some(paths)
}

fn holds_conclusions(path: &Path) -> bool {
    let mut opening = Vec::new();
    let read = |file: File| file.take(32).read_to_end(&mut opening);
    // Opening a pipe could wait for ever.
    let is_read = path.is_file() && File::open(path).and_then(read).is_ok();
    is_read && (CONCLUSIONS.iter()).any(|start| opening.starts_with(start.as_bytes()))
}
