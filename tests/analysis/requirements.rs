//! `--require`, on files and on live runs.

use crate::fixtures::{MIB, Sweep, runs};
use crate::runner::{Outcome, Sandbox};

fn report(file: &str, rules: &str) -> Outcome {
    let options = String::from_iter(rules.split(';').map(|rule| format!(" --require {rule}")));
    crate::fixtures::tool(&format!("report -{options}"), &[], file)
}

#[test]
fn each_metric_is_held_to_its_bound_in_every_format() {
    let sweep = Sweep::default();
    let cases = [
        ("busbw>=199", 0, "met: 199.26 GB/s, margin +0.1%"),
        ("busbw>=250", 8, "not met: 199.26 GB/s, margin -20.3%"),
        ("algbw@4M>=100", 0, "met: 102.37 GB/s"),
        ("time<=25", 0, "met: 20.00 us, margin +20.0%"),
        ("TIME@1MiB<25", 8, "not met: 25.24 us"),
        ("busbw@8G>=1", 8, "no row matches"),
        ("time<=25;busbw>=250", 8, "time<=25: met"),
    ];
    for file in [sweep.log(), sweep.csv(), sweep.json().to_string()] {
        for (rules, code, line) in cases {
            report(&file, rules).exits(code).prints(line);
        }
    }
}

#[test]
fn a_collective_may_be_named() {
    let slow = Sweep {
        collective: "reduce",
        ..Sweep::default()
    }
    .scaled(|_, _| 2.0);
    let sandbox = Sandbox::new().with_file("log", Sweep::default().log() + &slow.log());
    for (rule, code) in [
        ("all_reduce busbw@1G >= 190", 0),
        ("AllReduce busbw @ 1G >= 190", 0),
        ("reduce busbw@1G >= 190", 8),
        ("gather busbw >= 1", 8),
        ("busbw@1G >= 190", 8),
        ("all_deduce busbw >= 1", 6),
    ] {
        let mut command = sandbox.command("nccl-perf report log --require");
        assert_eq!(
            command.arg(rule).output().unwrap().status.code(),
            Some(code),
            "{rule}"
        );
    }
}

#[test]
fn the_worst_cycle_placement_or_host_decides() {
    let good = Sweep::default();
    let in_place = good.clone().scaled(|_, placement| 1.0 + placement as f64);
    let mut cycles = good.clone();
    cycles.rows.extend(in_place.rows.iter().chain(&good.rows));
    report(&cycles.log(), "busbw>=190")
        .exits(8)
        .prints("in place, cycle 1");
    let mut short = Sweep {
        hosts: vec!["oak"],
        ..good.clone()
    };
    short.rows.pop();
    report(&(good.log() + &short.log()), "busbw@1G>=190")
        .exits(8)
        .prints("run 2 on oak");
    let mut falling = good.clone();
    falling.rows.reverse();
    report(&falling.log(), "busbw>=190").exits(0);
    let rounded = Sweep {
        rows: vec![(MIB - 16, [10.0; 2])],
        ..good
    };
    report(&rounded.log(), "busbw@1M>=100").exits(0);
}

#[test]
fn every_collective_and_type_needs_the_row_unless_it_rounds_the_size_away() {
    let (good, mut short) = (Sweep::default().log(), Sweep::default());
    short.rows.pop();
    for (usual, other) in [("all_reduce", "reduce"), ("float", "half")] {
        report(
            &(good.clone() + &short.log().replace(usual, other)),
            "busbw@1G>=1",
        )
        .exits(8)
        .prints("no row matches in ")
        .prints(other);
    }
    let survey = "nccl-perf run --backend cpu -g 3 --sizes 8,1K,1M -n 1";
    let rules = ["8", "1K", "1M"].map(|size| format!(" --require time@{size}<=1e9"));
    Sandbox::new()
        .run(&format!("{survey}{}", rules.concat()))
        .exits(0);
}

#[test]
fn a_run_that_is_no_pass_meets_nothing() {
    let log = Sweep::default().log();
    for bad in [
        log.replace("0 OK", "1 FAILED"),
        log.replace("# Avg", "# Cut"),
        log[..70].into(),
    ] {
        report(&(log.clone() + &bad), "busbw>=1")
            .exits(8)
            .prints("not met");
    }
}

#[test]
fn wrong_data_breaks_the_rules_of_other_collectives_too() {
    let (good, gate) = (Sweep::default().log(), "nccl-perf report log --require");
    let other = good.replace("all_reduce", "reduce");
    for (other, code) in [
        (other.replace("0 OK", "1 FAILED"), 8),
        (other.replace("# Avg", "# Cut"), 0),
    ] {
        let sandbox = Sandbox::new().with_file("log", good.clone() + &other);
        let outcome = sandbox.command(gate).arg("all_reduce busbw>=1").output();
        assert_eq!(outcome.unwrap().status.code(), Some(code));
    }
}

#[test]
fn a_malformed_rule_exits_6_before_any_work() {
    for rule in [
        "busbw",
        "busbw=3",
        "speed>=3",
        "busbw<=3",
        "time>=3",
        "time@x<=3",
        "time<=nan",
        "time<=3ms",
        ">=3",
    ] {
        for command in [
            "all_reduce_perf",
            "nccl-perf run",
            "nccl-perf report absent",
        ] {
            let outcome = Sandbox::new().run(&format!("{command} --require {rule}"));
            outcome.exits(6).explains("--require");
        }
    }
}

#[test]
fn a_live_run_keeps_its_footer_and_its_files_record_the_verdict() {
    for command in ["all_reduce_perf", "nccl-perf run all_reduce gather"] {
        for (bound, code, word) in [("1e-9", 0, "met"), ("1e9", 8, "not met")] {
            let sandbox = Sandbox::new();
            let options = "--backend cpu -g 2 --sizes 1K,4K -n 2 -N 2 --csv r.csv -J r.json";
            let outcome = sandbox.run(&format!("{command} {options} --require busbw@4K>={bound}"));
            let log = outcome.exits(code).stdout;
            let (_, after_footer) = log.rsplit_once("# Avg bus bandwidth").unwrap();
            assert!(
                after_footer.contains(&format!("\n# require busbw@4K>={bound}: {word}: ")),
                "{log}"
            );
            let files = ["r.csv", "r.json"].map(|name| std::fs::read(sandbox.path(name)).unwrap());
            let cut = &log[..log.find(" GB/s, margin").unwrap()];
            for run in files
                .into_iter()
                .chain([cut, &log].map(Vec::from))
                .flat_map(runs)
            {
                assert_eq!(run.status().is_sound(), code == 0);
            }
        }
    }
}
