//! What `report` makes of each file in a folder.

use serde_json::json;

use crate::fixtures::{Sweep, among_logs, each, on_hosts, report_json, tool};
use crate::runner::Sandbox;

const NO_LIBRARY: &str = "./all_reduce_perf: error while loading shared libraries: libnccl.so.2: \
    cannot open shared object file: No such file or directory\n";

fn log() -> String {
    Sweep::default().log()
}

fn unnamed() -> String {
    log().split_inclusive('\n').skip(2).collect()
}

#[test]
fn dead_launches_fail_with_their_cause_and_other_files_are_passed_over() {
    let script = format!("#!/bin/sh\n# {NO_LIBRARY}");
    let sandbox = among_logs([
        ("slurm-1.out", log()),
        ("slurm-2.out", NO_LIBRARY.into()),
        ("deep/er/other.txt", NO_LIBRARY.into()),
        ("slurm-3.out", "quota exceeded\n".into()),
        ("slurm-4.out", String::new()),
        ("slurm-1.err", String::new()),
        ("README.md", log() + NO_LIBRARY),
        ("job.sbatch", script),
        ("hosts", "ash\nelm\n".into()),
        ("config.json", r#"{"config": {"results": 3}}"#.into()),
        ("plot.png", "\u{1}PNG\0\0\0".into()),
    ]);
    let report = report_json(&sandbox);
    assert_eq!(
        (&report["totals"]["ok"], &report["totals"]["failed"]),
        (&json!(1), &json!(4))
    );
    assert_eq!(each(&report["failures"], "runs"), json!([[0, 2], [3], [4]]));
    assert!(
        report["failures"][0]["fix"]
            .as_str()
            .unwrap()
            .contains("LD_LIBRARY_PATH")
    );
    assert_eq!(report["passed_over"].as_array().unwrap().len(), 6);
    let text = sandbox.run("nccl-perf report logs").exits(0);
    let text = text
        .prints("5 runs in 5 files: 1 ok, 4 failed\n")
        .prints("quota exceeded");
    text.prints("Passed over:").prints("plot.png");
}

#[test]
fn each_launch_of_a_log_has_its_own_cause() {
    let cut = &log()[..log().find("        1024").unwrap()];
    let duplicate = "ash:1:1 [0] init.cc:9 NCCL WARN Duplicate GPU detected : rank 0 and rank 1\n";
    let all = [&log(), NO_LIBRARY, &log(), cut, duplicate, cut, &log()].concat();
    let report = report_json(&among_logs([("job.out", all)]));
    let statuses = json!(["ok", "failed", "ok", "unfinished", "unfinished", "ok"]);
    assert_eq!(each(&report["runs"], "status"), statuses);
    assert_eq!(each(&report["failures"], "runs"), json!([[1], [3], [4]]));
    assert_eq!(report["failures"][1]["evidence"], duplicate.trim());
    tool("report -", &[], NO_LIBRARY)
        .exits(0)
        .prints("failed")
        .prints("cause: ");
}

#[test]
fn a_launch_that_dies_after_a_good_run_is_no_aftermath_of_an_earlier_one() {
    let cut = &log()[..log().find("        1024").unwrap()];
    let late = "srun: error: ash: task 0: Exited with exit code 3\n";
    for (last, failed) in [(NO_LIBRARY, 1), (late, 0)] {
        let report = report_json(&among_logs([("job.out", [cut, &log(), last].concat())]));
        assert_eq!(report["totals"]["failed"], failed, "{last}");
    }
}

#[test]
fn a_log_that_opens_with_its_script_or_its_settings_is_read() {
    let wrong = log().replace("0 OK", "1 FAILED");
    for opening in ["#!/bin/bash\ncat $0\n", "{\"job\":3,\"nodes\":2}\n"] {
        for (name, rest) in [("b.out", &*wrong), ("b.o7", &wrong), ("b.out", NO_LIBRARY)] {
            among_logs([("a.out", log()), (name, [opening, rest].concat())])
                .run("nccl-perf report logs --require busbw>=1")
                .exits(8)
                .prints("2 runs in 2 files: 1 ok");
        }
    }
}

#[test]
fn an_error_that_a_job_goes_on_from_is_no_launch_and_hides_none() {
    for line in [
        "PMIX ERROR: ERROR in file gds_ds12_lock_pthread.c at line 168\n",
        "srun: error: WARNING: Multiple leaf switches contain nodes: ash\n",
        "job.sh: line 3: nvcc: command not found\n",
    ] {
        for (errors, code) in [(line.to_owned(), 0), ([line, NO_LIBRARY].concat(), 8)] {
            let gate = "nccl-perf report logs --require busbw>=1";
            let together = among_logs([("job.out", errors.clone() + &log())]);
            together.run(gate).exits(code);
            together.run("nccl-perf explain logs").exits(code);
            let apart = among_logs([("job.out", log()), ("job.err", errors)]);
            apart.run(gate).exits(code);
            apart.run("nccl-perf explain logs").exits(code);
        }
    }
}

#[test]
fn explain_passes_no_launch_that_report_finds_dead() {
    let unreachable = "ssh: connect to host elm port 22: No route to host\n";
    for (second, code) in [("Killed\n".into(), 6), (log() + unreachable, 8)] {
        let sandbox = among_logs([("gpu-1.log", log()), ("gpu-2.log", second)]);
        let gate = "nccl-perf report logs --require busbw>=1";
        sandbox.run(gate).exits(8);
        let explained = sandbox.run("nccl-perf explain logs");
        explained.exits(code).prints("gpu-2.log");
    }
}

#[test]
fn a_run_that_hung_gets_the_advice_that_explain_gives() {
    let sandbox = among_logs([("job.out", &log()[..log().find("# size").unwrap()])]);
    sandbox
        .run("nccl-perf explain logs/job.out --json why")
        .exits(8);
    let advice = &sandbox.json("why")["findings"][0]["fix"];
    assert!(advice.is_string() && *advice == report_json(&sandbox)["failures"][0]["fix"]);
}

#[test]
fn a_file_of_errors_belongs_to_the_output_beside_it() {
    let cut = log()[..log().find("        1024").unwrap()].to_owned();
    let files = [
        ("a.out", &*cut),
        ("a.err", NO_LIBRARY),
        ("b.out", ""),
        ("b.err", NO_LIBRARY),
        ("c.err", ""),
    ];
    let report = report_json(&among_logs(files));
    assert_eq!(
        each(&report["runs"], "file"),
        json!(["logs/a.out", "logs/b.err"])
    );
    assert_eq!(
        each(&report["failures"], "evidence"),
        json!([NO_LIBRARY.trim(), NO_LIBRARY.trim()])
    );
}

#[test]
fn an_unnamed_collective_is_inferred_and_marked() {
    let commands = format!(
        "+ srun build/alltoallv_perf -b 8\n{0}+ srun build/reduce_perf -b 8\n{0}",
        unnamed()
    );
    let sandbox = among_logs([
        ("a-AllReduce.1", unnamed()),
        ("b_reduce_scatter.log", unnamed()),
        ("c_all_gather.log", commands),
        ("d_gathered.log", unnamed()),
        ("e_broadcast.log", log()),
        ("f_gather_vs_scatter.log", unnamed()),
        ("sendrecv/out", unnamed()),
    ]);
    let runs = &report_json(&sandbox)["runs"];
    let names = [
        "all_reduce",
        "reduce_scatter",
        "alltoallv",
        "reduce",
        "unknown",
        "all_reduce",
        "unknown",
        "sendrecv",
    ];
    assert_eq!(each(runs, "collective"), json!(names));
    let (name, line) = ("file name", "command line");
    assert_eq!(
        each(runs, "inferred_from"),
        json!([name, name, line, line, null, null, null, name])
    );
    let one = "nccl-perf report logs/a-AllReduce.1";
    sandbox
        .run(one)
        .prints("all_reduce  ")
        .prints("from the file name");
    let told = sandbox
        .run(&format!("{one} --collective gather"))
        .prints("\ngather  ");
    assert!(!told.stdout.contains("Inferred"));
}

#[test]
fn a_file_that_cannot_be_read_stops_nothing_and_passes_no_gate() {
    let gate = "nccl-perf report logs --require busbw>=1";
    among_logs([("a.log", log()), ("notes", "words".into())])
        .run(gate)
        .exits(0);
    let cases: [(&str, &[u8]); 5] = [
        ("b.log", NO_LIBRARY.as_bytes()),
        ("b.log", b""),
        ("b.log", b"\x01\0\0\0"),
        ("b.log.gz", b"\x1f\x8b\x08"),
        ("b.json", br#"{"version": 4, "start_time": }"#),
    ];
    for (name, content) in cases {
        let sandbox = among_logs([("a.log", log().as_bytes()), (name, content)]);
        sandbox
            .run("nccl-perf report logs")
            .exits(0)
            .prints(name)
            .prints("199.26");
        sandbox.run(gate).exits(8).prints("not met");
    }
    let sandbox = among_logs([("a.log", log())]);
    let outcome = sandbox.run("nccl-perf report absent logs").exits(6);
    outcome.prints("199.26").explains("cannot read absent");
    sandbox
        .run("nccl-perf report absent logs --html -")
        .exits(6)
        .prints("cannot read absent");
    let sandbox = among_logs([("notes", "words")]);
    sandbox
        .run("nccl-perf report logs")
        .exits(6)
        .explains("logs holds no results");
}

#[test]
fn what_report_writes_into_the_folder_is_not_read_back() {
    let slow = on_hosts(&["ash", "elm"], 0.5).log()
        + "ash: Test NCCL failure common.cu:1 'unhandled system error'\n";
    let sandbox = among_logs([
        ("a.log", log()),
        ("b.log", slow),
        ("c.log", NO_LIBRARY.into()),
    ]);
    let mut command = sandbox.command("nccl-perf report logs");
    let redirected = std::fs::File::create(sandbox.path("logs/report.log")).unwrap();
    assert!(command.stdout(redirected).status().unwrap().success());
    assert!(
        sandbox
            .text("logs/report.log")
            .starts_with("3 runs in 3 files")
    );
    for round in 0..3 {
        sandbox
            .run("nccl-perf report logs --html logs/page --csv logs/rows --json logs/all")
            .exits(0);
        for options in ["", " --each-run"] {
            let text = sandbox
                .run(&format!("nccl-perf report logs{options}"))
                .stdout;
            std::fs::write(
                sandbox.path(&format!("logs/text{round}{}.log", options.len())),
                text,
            )
            .unwrap();
        }
        assert_eq!(
            each(&report_json(&sandbox)["runs"], "status"),
            json!(["ok", "failed", "failed"])
        );
    }
}

#[test]
fn a_run_saved_in_three_formats_counts_once() {
    let sandbox = Sandbox::new();
    std::fs::create_dir(sandbox.path("logs")).unwrap();
    let line =
        "all_reduce_perf --backend cpu -g 2 -b 8 -e 64K -f 2 --csv logs/rows -J logs/all.json";
    for name in ["logs/first", "logs/second"] {
        std::fs::write(sandbox.path(name), sandbox.run(line).exits(0).stdout).unwrap();
    }
    assert_eq!(
        each(&report_json(&sandbox)["runs"], "file"),
        json!(["logs/all.json", "logs/all.json.0"])
    );
    // The copy that shows a failure stays, and other hosts make another run.
    let (sweep, other) = (Sweep::default(), on_hosts(&["oak", "yew"], 1.0));
    let failed = sweep.log() + " .. ash pid 41: Test failure (exit 130)\n";
    let files = [
        ("a.json", sweep.json().to_string()),
        ("a.log", failed),
        ("b.log", other.log()),
    ];
    assert_eq!(
        each(&report_json(&among_logs(files))["runs"], "status"),
        json!(["failed", "ok"])
    );
}

#[test]
fn many_runs_give_conclusions_unless_each_is_asked_for() {
    let sandbox = among_logs((0..50).map(|job| (format!("slurm-{job}.out"), log())));
    let text = sandbox.run("nccl-perf report logs").exits(0).stdout;
    assert!(
        text.starts_with("50 runs in 50 files: 50 ok\n") && !text.contains("still rising"),
        "{text}"
    );
    let each_run = sandbox.run("nccl-perf report logs --each-run").exits(0);
    assert_eq!(each_run.stdout.lines().count(), 51);
}

#[test]
fn a_split_run_counts_once() {
    let log = ("split.log", include_str!("../released/files/split.log"));
    let csv = ("split.csv", include_str!("../released/files/split.csv"));
    let json = ("split.json", include_str!("../released/files/split.json"));
    for files in [vec![log, csv], vec![log, json], vec![log, csv, json]] {
        assert_eq!(report_json(&among_logs(files))["totals"]["ok"], 1);
    }
}

#[test]
fn a_dead_launch_that_is_named_like_a_pytorch_log_is_one_unless_a_benchmark_is_too() {
    let torch = "[rank0]:[W ProcessGroupNCCL.cpp:1] a warning\n";
    for (benchmark, failed) in [("1/bench.log", 0), ("1/job.log", 1)] {
        let log = log();
        let files = [
            (benchmark, &*log),
            ("2/job.log", torch),
            ("3/job.log", NO_LIBRARY),
        ];
        assert_eq!(report_json(&among_logs(files))["totals"]["failed"], failed);
    }
}

#[test]
fn a_named_dead_launch_passes_neither_gate() {
    let files = [("job.log", NO_LIBRARY)];
    tool("report job.log --require busbw>=1", &files, "").exits(8);
    tool("explain job.log", &files, "").exits(8);
}
