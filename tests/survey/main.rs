//! `nccl-perf run` on the cpu back end.

use std::path::Path;
use std::process::{Command, Output};

use nccl_perf::analysis::read;

const TOOL: &str = env!("CARGO_BIN_EXE_nccl-perf");

fn survey(command: &mut Command, arguments: &str) -> (Option<i32>, String) {
    let Output {
        status,
        stdout,
        stderr,
    } = command
        .arg("run")
        .args(arguments.split(' '))
        .args(["--backend", "cpu"])
        .output()
        .unwrap();
    (
        status.code(),
        String::from_utf8([stdout, stderr].concat()).unwrap(),
    )
}

fn faulty(fault: &str) -> Command {
    let mut command = Command::new(Path::new(TOOL).with_file_name("examples/faulty_perf"));
    command.env("FAULT", fault);
    command
}

fn csv_column(path: &Path, name: &str) -> Vec<String> {
    let mut reader = csv::Reader::from_path(path).unwrap();
    let column = reader
        .headers()
        .unwrap()
        .iter()
        .position(|heading| heading == name)
        .unwrap();
    reader
        .records()
        .map(|row| row.unwrap()[column].to_owned())
        .collect()
}

#[test]
fn all_eleven_run_by_default_and_every_output_reads_back_as_a_pass() {
    let folder = tempfile::tempdir().unwrap();
    let (code, log) = survey(
        Command::new(TOOL).current_dir(&folder),
        "-e 4K --out new/results",
    );
    assert_eq!(code, Some(0), "{log}");
    let out = folder.path().join("new/results");
    let from_log = read::stream("log", &mut log.as_bytes());
    for runs in [
        from_log,
        read::file(&out.join("results.csv")),
        read::file(&out.join("results.json")),
    ] {
        let runs = runs.unwrap();
        let names: Vec<_> = runs.iter().map(|run| run.collective.as_str()).collect();
        assert_eq!(
            names,
            nccl_perf::collectives::ALL.map(|collective| collective.name)
        );
        assert!(
            runs.iter()
                .all(|run| run.status().word() == "ok" && run.points().count() == 20)
        );
        assert_eq!(runs[0].setup.ranks, Some(2));
    }
    let summary = log.split("\nSummary\n").nth(1).unwrap();
    assert!(
        summary.contains("half peak at") && summary.matches(" ok").count() == 11,
        "{summary}"
    );
    assert!(
        std::fs::read_to_string(out.join("report.html"))
            .unwrap()
            .contains("hypercube")
    );
    let [low, time, high] = ["time_low_us", "time_us", "time_high_us"]
        .map(|name| csv_column(&out.join("results.csv"), name));
    for row in 0..time.len() {
        assert!(
            [&low, &time, &high]
                .map(|column| column[row].parse::<f64>().unwrap())
                .is_sorted()
        );
    }
}

#[test]
fn a_second_survey_keeps_the_first_and_n_fixes_the_iterations() {
    let folder = tempfile::tempdir().unwrap();
    for arguments in [
        "allreduce -e 8 -n 7 --out .",
        "Gather_perf broadcast -e 8 -n 5 --out .",
    ] {
        assert_eq!(
            survey(Command::new(TOOL).current_dir(&folder), arguments).0,
            Some(0)
        );
    }
    let file = |name| folder.path().join(name);
    assert_eq!(csv_column(&file("results.csv.0"), "iterations"), ["7", "7"]);
    assert_eq!(
        csv_column(&file("results.csv"), "collective"),
        ["gather", "gather", "broadcast", "broadcast"]
    );
    assert_eq!(csv_column(&file("results.csv"), "spread_pct"), [""; 4]);
    assert!(file("results.json.0").exists() && file("report.html.0").exists());
}

#[test]
fn hypercube_is_left_out_at_three_ranks_with_a_note_and_a_misspelling_is_refused() {
    let (code, log) = survey(&mut Command::new(TOOL), "-g 3 -e 64");
    assert_eq!(
        (code, log.matches("Collective test concluded").count()),
        (Some(0), 10),
        "{log}"
    );
    assert!(log.contains("# note: left out: hypercube needs"), "{log}");
    let (code, log) = survey(&mut Command::new(TOOL), "all_redce");
    assert!(code == Some(6) && log.contains("all_reduce"), "{log}");
}

#[test]
fn processes_sample_adaptively_in_step() {
    let port = std::net::TcpListener::bind("127.0.0.1:0")
        .unwrap()
        .local_addr()
        .unwrap()
        .port();
    let process = |rank: usize| {
        let mut command = faulty("slow");
        command.envs([
            ("FAULT_RANK", "1"),
            ("FAULT_MICROSECONDS", "50"),
            ("WORLD_SIZE", "2"),
            ("MASTER_ADDR", "127.0.0.1"),
        ]);
        command
            .env("RANK", rank.to_string())
            .env("MASTER_PORT", port.to_string());
        std::thread::spawn(move || survey(&mut command, "all_reduce sendrecv -e 1K -T 60"))
    };
    let [first, second] = [process(0), process(1)].map(|thread| thread.join().unwrap());
    assert_eq!(second, (Some(0), String::new()));
    assert_eq!(
        (first.0, first.1.matches(" ok").count()),
        (Some(0), 2),
        "{}",
        first.1
    );
}

#[test]
fn wrong_data_fails_a_survey_and_a_burn_in() {
    let (code, log) = survey(&mut faulty("bit"), "all_reduce -e 64");
    assert!(
        code == Some(7) && log.contains("wrong data") && !log.contains(" ok"),
        "{log}"
    );
    let (code, log) = survey(&mut faulty("bit"), "all_reduce --sizes 64 --duration 0.05s");
    assert!(
        code == Some(7) && log.contains("burn-in failed: corruption"),
        "{log}"
    );
}

#[test]
fn a_burn_in_checks_every_pass_and_reports_a_stall() {
    let folder = tempfile::tempdir().unwrap();
    let (code, log) = survey(
        faulty("pause").current_dir(&folder),
        "all_reduce gather -b 1K -e 2K --duration 3s --csv rows -J all.json",
    );
    assert_eq!(code, Some(8), "{log}");
    assert!(
        log.contains("corruption: 0 failed") && log.contains("stall: "),
        "{log}"
    );
    assert!(
        log.lines()
            .any(|line| line.contains("burn-in failed:") && line.contains("stalls")),
        "{log}"
    );
    assert!(
        log.contains("failed: the burn-in found") && !log.contains(" ok\n"),
        "{log}"
    );
    let saved = read::file(&folder.path().join("all.json")).unwrap();
    assert_eq!(saved[0].status().word(), "failed");
    let rows = folder.path().join("rows");
    assert!(csv_column(&rows, "wrong").iter().all(|wrong| wrong == "0"));
    assert!(csv_column(&rows, "cycle").contains(&"2".to_owned()));
}
