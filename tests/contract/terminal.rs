//! The progress bar: only on a terminal, and never in the table's way.

use std::fs::File;
use std::io::Read;
use std::os::fd::FromRawFd;
use std::process::Stdio;
use std::ptr::null_mut;

use regex::Regex;

use crate::run::{Bench, run};

const SWEEP: &str = "all_reduce -g 2 -b 8 -e 1K -f 2";

/// What reaches a terminal that is stderr and, unless `stdout` is given, stdout too.
fn on_terminal(bench: Bench, options: &str, stdout: Option<Stdio>) -> String {
    let (mut ours, mut theirs) = (0, 0);
    // SAFETY: the optional arguments are null, and the new descriptors have no other owner.
    let (mut screen, terminal) = unsafe {
        assert_eq!(
            libc::openpty(&mut ours, &mut theirs, null_mut(), null_mut(), null_mut()),
            0
        );
        // Other tests' children must not hold the terminal open.
        libc::fcntl(theirs, libc::F_SETFD, libc::FD_CLOEXEC);
        (File::from_raw_fd(ours), File::from_raw_fd(theirs))
    };
    let bench = bench.with("TERM", "xterm");
    let mut command = bench.command(&format!("{SWEEP} {options}"));
    command.stdout(stdout.unwrap_or_else(|| terminal.try_clone().unwrap().into()));
    let mut child = command.stderr(terminal).spawn().unwrap();
    drop(command);
    let mut bytes = Vec::new();
    // A terminal ends with an error, not with an end of file.
    let _ = screen.read_to_end(&mut bytes);
    assert!(child.wait().unwrap().success());
    String::from_utf8(bytes).unwrap()
}

/// What stays on the screen: of each line, the part after it was last erased.
fn left_visible(sent: &str) -> String {
    let after_erasing = |line: &str| line.rsplit("\r\x1b[2K").next().unwrap().to_owned();
    Vec::from_iter(sent.split("\r\n").map(after_erasing)).join("\n")
}

#[test]
fn the_bar_leaves_the_table_as_a_pipe_would_get_it() {
    let sent = on_terminal(Bench::new(), "", None);
    assert!(sent.contains("0/8 rows"), "{sent}");
    let figures = Regex::new(r" +[\d.]+").unwrap();
    assert_eq!(
        figures.replace_all(&left_visible(&sent), " N"),
        figures.replace_all(&run(SWEEP).stdout, " N")
    );
}

#[test]
fn the_bar_shows_and_clears_while_the_table_goes_to_a_file() {
    let sent = on_terminal(Bench::new(), "", Some(tempfile::tempfile().unwrap().into()));
    assert!(
        sent.contains("0/8 rows") && left_visible(&sent).is_empty(),
        "{sent:?}"
    );
}

#[test]
fn there_is_no_bar_where_others_write_to_the_terminal() {
    let launched = Bench::new().with("RANK", "0").with("WORLD_SIZE", "1");
    for sent in [
        on_terminal(launched, "", None),
        on_terminal(Bench::new(), "", Some(Stdio::piped())),
        on_terminal(Bench::new(), "--csv /dev/stdout", None),
        on_terminal(Bench::new().with("NCCL_DEBUG", "info"), "", None),
    ] {
        assert!(
            !sent.contains('\x1b') && !sent.contains(" rows"),
            "{sent:?}"
        );
    }
}
