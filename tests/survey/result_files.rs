//! What becomes of the names of result files.

use nccl_perf::testing::host_name;

use crate::runner::{Outcome, Sandbox, free_port};

#[test]
fn a_job_that_never_forms_leaves_no_earlier_pass_in_place() {
    let commands = [
        (
            "nccl-perf run --out . --startup-timeout 1",
            &["results.json", "results.csv", "report.html"][..],
        ),
        (
            "all_reduce_perf -J a.json --csv a.csv --startup-timeout 1",
            &["a.json", "a.csv"],
        ),
    ];
    for ((line, names), rank) in itertools::iproduct!(commands, ["0", "1"]) {
        let sandbox = Sandbox::new().with("RANK", rank).with("WORLD_SIZE", "2");
        let sandbox = names
            .iter()
            .fold(sandbox, |all, name| all.with_file(name, "earlier"));
        sandbox
            .run(&format!(
                "{line} --backend cpu --rendezvous 127.0.0.1:{}",
                free_port()
            ))
            .exits(4);
        for name in names {
            assert!(!sandbox.path(name).exists(), "{name}");
            assert_eq!(sandbox.text(&format!("{name}.0")), "earlier");
        }
    }
}

#[test]
fn a_folder_does_not_pass_on_what_a_failed_run_moved_aside() {
    let sandbox = Sandbox::new();
    let survey = "nccl-perf run all_reduce --backend cpu --sizes 1K -n 2 --out runs";
    for (mistake, gate, explain) in [("", 0, 0), ("--mistake", 8, 6), ("", 0, 0)] {
        sandbox.run(&format!("{survey} {mistake}")).exits(explain);
        let report = "nccl-perf report runs --require algbw>=1e-9 --json runs/own.json";
        sandbox.run(report).exits(gate);
        let why = "nccl-perf explain runs --json runs/why.json";
        sandbox.run(why).exits(explain);
    }
}

#[test]
fn separate_runs_under_a_launcher_lose_nothing() {
    let sandbox = Sandbox::new().with("WORLD_SIZE", "6");
    let line =
        "all_reduce_perf --backend cpu --standalone -b 8 -e 8 --csv same.csv -J %h-%r-100%%.json";
    let each = sandbox.run_each(line, 6, |rank, command| {
        command.env("RANK", rank.to_string());
    });
    Outcome::joined(each).exits(0);
    let files = std::fs::read_dir(sandbox.folder()).unwrap();
    let mut names =
        Vec::from_iter(files.map(|file| file.unwrap().file_name().into_string().unwrap()));
    assert!(
        (0..6).all(|rank| names.contains(&format!("{}-{rank}-100%.json", host_name()))),
        "{names:?}"
    );
    names.retain(|name| name.starts_with("same.csv"));
    let outcomes = names
        .iter()
        .map(|name| sandbox.csv(name)[1]["outcome"].clone());
    assert_eq!(Vec::from_iter(outcomes), ["passed"; 6]);
}

#[test]
fn a_dash_is_never_a_file() {
    for line in [
        "all_reduce_perf -J",
        "all_reduce_perf --csv",
        "nccl-perf run --out",
        "nccl-perf explain --json",
        "nccl-perf doctor --json",
        "nccl-perf scan --json",
        "nccl-perf scan --html",
        "nccl-perf tune --out",
    ] {
        let sandbox = Sandbox::new();
        sandbox
            .run(&format!("{line} -"))
            .exits(6)
            .explains("/dev/stdout");
        assert!(!sandbox.path("-").exists());
    }
}

#[test]
fn a_pipe_gets_every_row_and_the_outcome() {
    let run = Sandbox::new().run("all_reduce_perf --backend cpu --sizes 8,16 --csv /dev/stderr");
    let outcomes = crate::runner::csv_column(&run.exits(0).stderr, "outcome");
    assert_eq!(outcomes, ["", "", "", "passed"]);
}

#[test]
fn a_credential_in_a_value_reaches_no_output() {
    let sandbox = Sandbox::new().with("NCCL_OTEL_HEADERS", "Authorization: Basic hush");
    let sandbox = sandbox
        .with("NCCL_EXPORT_TO", "https://host/v1?token=hush")
        .with("NCCL_PROTO", "LL");
    let log = sandbox
        .run("nccl-perf run all_reduce --backend cpu -e 8 --out .")
        .exits(0)
        .text();
    let (json, page) = (sandbox.text("results.json"), sandbox.text("report.html"));
    assert!(json.contains("NCCL_PROTO=LL") && page.contains("NCCL_PROTO=LL"));
    assert!(!(log + &json + &page).contains("hush"));
}

#[test]
fn a_command_that_fails_early_leaves_no_earlier_pass_in_place() {
    for line in [
        "report absent --html",
        "report absent --csv",
        "compare absent absent --html",
        "explain absent --json",
        "scan --size 1 --json",
        "scan --size 1 --html",
    ] {
        let sandbox = Sandbox::new().with_file("out", "earlier");
        sandbox.run(&format!("nccl-perf {line} out")).exits(6);
        assert!(!sandbox.path("out").exists(), "{line}");
        assert_eq!(sandbox.text("out.0"), "earlier");
    }
    let sandbox = Sandbox::new();
    sandbox
        .run("all_reduce_perf --backend cpu --sizes 8 --csv a")
        .exits(0);
    sandbox.run("nccl-perf report a --csv ./a").exits(0);
}

#[test]
fn explain_quotes_no_credential() {
    let log = "elm:1:1 [0] NCCL WARN Cuda failure 'out of memory' at https://me:hush@host/x\n\
        elm: Test NCCL failure common.cu:1 'unhandled cuda error' HF_TOKEN=hush\n";
    let sandbox = Sandbox::new().with_file("log", log);
    let shown = sandbox
        .run("nccl-perf explain log --json out")
        .exits(8)
        .prints("[hidden]");
    assert!(!(shown.text() + &sandbox.text("out")).contains("hush"));
}

#[test]
fn a_page_shows_an_unmet_requirement() {
    let sandbox = Sandbox::new();
    sandbox
        .run("all_reduce_perf --backend cpu -g 2 --sizes 4K --csv a")
        .exits(0);
    for line in ["report a", "scan --backend cpu -g 3 --size 4K"] {
        sandbox
            .run(&format!(
                "nccl-perf {line} --require busbw>=1e9 --html page"
            ))
            .exits(8);
        let page = sandbox.text("page");
        assert!(
            page.contains(": not met: ") && !page.contains("healthy:"),
            "{line}"
        );
    }
}

#[test]
fn the_summary_names_no_file_that_was_not_written() {
    let line = "nccl-perf run all_reduce --backend cpu -e 8 --require busbw>=1e9";
    for (out, name) in [("", "this job"), ("--out .", "results.json")] {
        let outcome = Sandbox::new().run(&format!("{line} {out}")).exits(8);
        outcome.prints(&format!("\n{name}, run 1 (all_reduce): failed"));
    }
}
