//! The files that the paths on a command line stand for.

use std::collections::HashSet;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use itertools::Itertools;
use walkdir::{DirEntry, WalkDir};

use super::{is_standard_stream, numbers_masked};

/// These quote tables and errors without being logs.
const DOCUMENTS: [&str; 18] = [
    "md", "rst", "html", "svg", "ipynb", "py", "sh", "sbatch", "yaml", "yml", "toml", "c", "cc",
    "cpp", "cu", "h", "rs", "prom",
];

#[derive(Clone, Debug, PartialEq)]
pub struct InputFile {
    pub path: PathBuf,
    /// The user gave this very path. Otherwise it was found in a folder, and may be anything.
    pub is_named: bool,
    /// Why it cannot be listed or looked at. It is then not worth opening.
    pub error: Option<String>,
}

impl InputFile {
    fn ends_with(&self, extensions: &[&str]) -> bool {
        let is_listed = |end| extensions.iter().any(|one| one.eq_ignore_ascii_case(end));
        (self.path.extension().and_then(|end| end.to_str())).is_some_and(is_listed)
    }

    /// If it cannot be read it is reported, where any other file is passed over.
    pub fn is_meant_as_log(&self) -> bool {
        self.is_named || self.ends_with(&["log", "out", "err", "txt"])
    }

    /// It holds a job's standard error, and so is empty when all is well.
    pub fn is_error_stream(&self) -> bool {
        self.ends_with(&["err", "stderr"])
    }

    /// What a job's output and its file of errors share.
    pub fn stem(&self) -> PathBuf {
        self.path.with_extension("")
    }

    /// What the logs of one job script share: the path but for its numbers.
    pub fn name_pattern(&self) -> String {
        numbers_masked(&self.path.to_string_lossy(), 1)
    }

    /// A document or a program that the user did not name.
    pub fn is_found_document(&self) -> bool {
        !self.is_named && self.ends_with(&DOCUMENTS)
    }
}

/// Each path in turn, a folder as the regular files below it in order of name. Any other path, such
/// as `-`, a pipe or one that does not exist, is left for its reader.
///
/// Links are followed, and what several lead to is found once. Pipes and devices in a folder are
/// left out, since reading one may never end, and so are hidden entries such as `.git`, and the file
/// that our own output is redirected to.
pub fn input_files(paths: &[PathBuf]) -> Vec<InputFile> {
    let is_folder = |path: &Path| !is_standard_stream(path) && path.is_dir();
    let named = paths.iter().filter(|path| !is_folder(path));
    let mut seen: HashSet<_> = named.filter_map(|path| identity(path)).collect();
    seen.extend(
        ["/dev/stdout", "/dev/stderr"]
            .iter()
            .filter_map(|own| identity(own.as_ref())),
    );
    let mut files = Vec::new();
    for path in paths {
        match is_folder(path) {
            true => files.extend(files_below(path, &mut seen)),
            false => files.push(InputFile {
                path: path.clone(),
                is_named: true,
                error: None,
            }),
        }
    }
    files
}

/// The names that some of `results` were moved aside from, and that no run has written since.
/// Without these, a folder would pass on the run before one that never started.
pub fn vacated_names<'a>(results: impl Iterator<Item = &'a InputFile>) -> Vec<InputFile> {
    const WHY: &str = "the latest run moved earlier results aside, and left none";
    let is_numbered = |file: &&InputFile| {
        let end = file.path.extension().and_then(|end| end.to_str());
        !file.is_named && end.is_some_and(|end| end.parse::<u64>().is_ok())
    };
    let names = results.filter(is_numbered).map(InputFile::stem).unique();
    let files = names.map(|path| InputFile {
        path,
        is_named: false,
        error: Some(WHY.into()),
    });
    Vec::from_iter(files.filter(|file| file.ends_with(&["csv", "json"]) && !file.path.exists()))
}

fn identity(path: &Path) -> Option<(u64, u64)> {
    path.metadata().ok().map(|known| (known.dev(), known.ino()))
}

fn files_below(folder: &Path, seen: &mut HashSet<(u64, u64)>) -> Vec<InputFile> {
    let (mut files, mut roots) = (Vec::new(), vec![folder.to_owned()]);
    // Links wait their turn, so that a file keeps its own name and not that of a link like `latest`.
    while !roots.is_empty() {
        for root in std::mem::take(&mut roots) {
            let is_wanted = |entry: &DirEntry| {
                let is_below = entry.depth() > 0;
                if is_below && entry.file_name().as_encoded_bytes().starts_with(b".") {
                    return false;
                }
                (is_below && entry.path_is_symlink())
                    || identity(entry.path()).is_none_or(|known| seen.insert(known))
            };
            let entries = WalkDir::new(&root).sort_by_file_name().into_iter();
            for entry in entries.filter_entry(is_wanted) {
                let (path, error) = match entry {
                    Ok(link) if link.depth() > 0 && link.path_is_symlink() => {
                        roots.push(link.into_path());
                        continue;
                    }
                    Ok(entry) if entry.path().is_file() => (entry.into_path(), None),
                    Ok(_) => continue,
                    Err(error) => {
                        let cause = error
                            .io_error()
                            .map_or(error.to_string(), |io| io.to_string());
                        (error.path().unwrap_or(&root).to_owned(), Some(cause))
                    }
                };
                let is_named = path == folder;
                files.push(InputFile {
                    path,
                    is_named,
                    error,
                });
            }
        }
    }
    files.sort_by(|a, b| a.path.cmp(&b.path));
    files
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn a_folder_gives_each_regular_file_once_in_order() {
        let (folder, other) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        let at = |name: &str| folder.path().join(name);
        for name in ["runs", ".git"] {
            fs::create_dir(at(name)).unwrap();
        }
        for name in ["z.log", "runs/b.log", "runs/a.log", ".git/index"] {
            fs::write(at(name), "").unwrap();
        }
        fs::write(other.path().join("far.log"), "").unwrap();
        for (target, link) in [("runs", "latest"), ("..", "runs/up"), ("nothing", "gone")] {
            symlink(target, at(link)).unwrap();
        }
        symlink("/dev/zero", at("zero")).unwrap();
        symlink(other.path(), at("other")).unwrap();
        rustix::fs::mkfifoat(rustix::fs::CWD, at("pipe"), 0o600.into()).unwrap();
        let files = input_files(&["-".into(), at(""), at("z.log"), at("missing")]);
        let seen = files.iter().map(|file| {
            let name = file.path.strip_prefix(&folder).unwrap_or(&file.path);
            (name.to_str().unwrap(), file.is_named, file.error.is_some())
        });
        let expected = [
            ("-", true, false),
            ("gone", false, true),
            ("other/far.log", false, false),
            ("runs/a.log", false, false),
            ("runs/b.log", false, false),
            ("z.log", true, false),
            ("missing", true, false),
        ];
        assert_eq!(Vec::from_iter(seen), expected);
    }
}
