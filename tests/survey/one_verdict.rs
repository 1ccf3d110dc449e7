//! A run's exit code, log, CSV and JSON agree, however it ends.

use fastrand::Rng;
use nccl_perf::testing::{Run, RunStatus, read_runs};

use crate::runner::{Outcome, Sandbox, free_port};

const FILES: [&str; 3] = ["run.log", "run.csv", "run.json"];

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fate {
    Passes,
    Corrupts,
    FallsShort,
    MeetsRequirements,
    MissesRequirement,
    Breaks,
}

/// Runs a random job, and leaves its three files in the sandbox. Gives its exit code.
fn run(random: &mut Rng, fate: Fate, is_split: bool) -> (Sandbox, i32) {
    let program = random.choice(["all_reduce", "all_gather", "run all_reduce reduce_scatter"]);
    let options = [
        "",
        "-N 2",
        "--placement out-of-place",
        "-d half -n 3",
        "-C 1",
    ];
    let rules = match fate {
        Fate::MeetsRequirements => "--require algbw>=1e-9 --require busbw>=1e-9",
        Fate::MissesRequirement => "--require algbw>=1e-9 --require busbw>=1e6",
        _ => "",
    };
    let line = format!(
        "examples/faulty_perf {} {} {rules} --backend cpu -b 256 -e 16K -f 4 -w 0 --csv run.csv -J run.json",
        program.unwrap(),
        random.choice(options).unwrap()
    );
    let sandbox = Sandbox::new().with("FAULT_RANK", "1");
    let sandbox = sandbox.with("FAULT_FROM", (256 << (2 * random.u32(..4))).to_string());
    let sandbox = match fate {
        Fate::Passes | Fate::MeetsRequirements | Fate::MissesRequirement => sandbox,
        Fate::Corrupts => sandbox.with("FAULT", "bit"),
        Fate::FallsShort => sandbox.with("NCCL_TESTS_MIN_BW", "1e6"),
        Fate::Breaks => sandbox.with("FAULT", "error"),
    };
    let outcome = match is_split {
        false => sandbox.run(&format!("{line} -g 2")),
        true => {
            let line = format!("{line} --rendezvous 127.0.0.1:{}", free_port());
            Outcome::joined(sandbox.run_each(&line, 4, |rank, command| {
                command.env("RANK", rank.to_string());
                command.envs([("WORLD_SIZE", "4"), ("NCCL_TESTS_SPLIT", "MOD2")]);
            }))
        }
    };
    let code = outcome.codes[0].unwrap();
    let log = outcome.exits(code).text();
    (sandbox.with_file("run.log", log), code)
}

fn worst(runs: &[Run]) -> RunStatus {
    runs.iter()
        .map(Run::status)
        .max_by_key(|status| *status as u8)
        .unwrap()
}

fn read(text: &str) -> Option<Vec<Run>> {
    read_runs("file", &mut text.as_bytes()).ok()
}

#[track_caller]
fn assert_all_say(sandbox: &Sandbox, status: RunStatus) {
    let passes = status == RunStatus::Passed;
    for file in FILES {
        let text = sandbox.text(file);
        let found = worst(&read(&text).unwrap());
        // A CSV with no row has nowhere to say why it ended.
        let expected = if text.lines().count() == 1 && file == "run.csv" {
            RunStatus::Unfinished
        } else {
            status
        };
        assert_eq!(found, expected, "{file}:\n{text}");
        sandbox
            .run(&format!("nccl-perf explain {file}"))
            .exits(if passes { 0 } else { 8 });
        for baseline in FILES {
            let outcome = sandbox.run(&format!("nccl-perf compare {baseline} {file}"));
            // Under -C 1 the log and the JSON have no times, and rates may be too low to stand in.
            let lacks_times = sandbox.text("run.json").contains("cpu_time")
                && outcome.stderr.contains("for want of a usable time");
            outcome.exits(match (passes, lacks_times) {
                (true, false) => 0,
                (true, true) => 8,
                (false, _) => 7,
            });
        }
    }
}

#[test]
fn every_file_gives_the_verdict_of_the_exit_code() {
    let mut random = Rng::with_seed(11);
    let fates = [
        (Fate::Passes, 0, RunStatus::Passed),
        (Fate::Corrupts, 7, RunStatus::WrongData),
        (Fate::FallsShort, 7, RunStatus::Failed),
        (Fate::Breaks, 3, RunStatus::Failed),
        (Fate::MeetsRequirements, 0, RunStatus::Passed),
        (Fate::MissesRequirement, 8, RunStatus::Failed),
    ];
    for (_, (fate, code, status), is_split) in itertools::iproduct!(0..4, fates, [false, true]) {
        let (sandbox, exited) = run(&mut random, fate, is_split);
        assert_eq!(exited, code, "{fate:?}\n{}", sandbox.text("run.log"));
        assert_all_say(&sandbox, status);
        let [csv, json] = ["run.csv", "run.json"].map(|file| {
            let runs = read(&sandbox.text(file)).unwrap();
            Vec::from_iter(
                runs.iter()
                    .flat_map(Run::rows)
                    .map(|row| (row.label.group, row.size, row.busbw as f32)),
            )
        });
        assert!(csv == json || fate == Fate::Breaks, "{csv:?}\n{json:?}");
    }
}

#[test]
fn a_file_cut_off_at_any_point_passes_only_with_all_its_rows() {
    let mut random = Rng::with_seed(12);
    let rows = |runs: &[Run]| runs.iter().flat_map(Run::rows).count();
    let fates = [Fate::Passes, Fate::Corrupts, Fate::MissesRequirement];
    for (round, fate) in itertools::iproduct!(0..4, fates) {
        let (sandbox, _) = run(&mut random, fate, round == 3);
        for text in FILES.map(|file| sandbox.text(file)) {
            let (whole, line_ends) = (rows(&read(&text).unwrap()), text.match_indices('\n'));
            let anywhere = Vec::from_iter((0..100).map(|_| random.usize(..text.len())));
            for cut in line_ends
                .map(|(at, _)| at + 1)
                .chain(anywhere)
                .map(|at| &text[..at])
            {
                if let Some(runs) = read(cut).filter(|runs| worst(runs).is_sound()) {
                    assert_eq!((fate, rows(&runs)), (Fate::Passes, whole), "{cut}");
                }
            }
        }
    }
}

#[test]
fn a_burn_in_has_one_verdict_too() {
    let burn = |sandbox: Sandbox, options: &str, code| {
        // A long sleep in every operation keeps the times steady on a busy machine.
        let sandbox = sandbox
            .with("FAULT", "slow")
            .with("FAULT_MICROSECONDS", "5000");
        let line = "examples/faulty_perf run all_reduce reduce --backend cpu --sizes 1K -n 2";
        let outcome = sandbox
            .run(&format!("{line} {options} --csv run.csv -J run.json"))
            .exits(code);
        assert_eq!(
            outcome.stdout.contains("burn-in passed"),
            code == 0,
            "{outcome}"
        );
        sandbox.with_file("run.log", outcome.text())
    };
    assert_all_say(&burn(Sandbox::new(), "--duration 3s", 0), RunStatus::Passed);
    let required = burn(Sandbox::new(), "--duration 3s --require algbw>=1e-9", 0);
    assert_all_say(&required, RunStatus::Passed);
    let short = burn(Sandbox::new(), "--duration 0.01s", 8);
    assert!(short.text("run.log").contains("burn-in inconclusive"));
    assert_all_say(&short, RunStatus::Failed);
    let demanding = Sandbox::new().with("NCCL_TESTS_MIN_BW", "1e6");
    assert_all_say(&burn(demanding, "--duration 1s", 7), RunStatus::Failed);
}

#[test]
fn a_survey_under_load_has_one_set_up_in_its_log_and_its_json() {
    let sandbox = Sandbox::new();
    let line = "nccl-perf run all_reduce reduce --backend cpu --sizes 1K -n 2 --overlap memory";
    let outcome = sandbox.run(&format!("{line} --require algbw>=1e-9 -J run.json"));
    let sandbox = sandbox.with_file("run.log", outcome.exits(0).text());
    sandbox.run("nccl-perf compare run.json run.log").exits(0);
}

#[test]
fn sizes_that_all_round_to_nothing_check_nothing() {
    let line = "nccl-perf run all_gather --backend cpu -g 4 --sizes 8,32";
    let sandbox = Sandbox::new();
    let burn_in = sandbox.run(&format!("{line} --duration 0.2s")).exits(8);
    burn_in.explains("could check no data");
    let log = sandbox.run(line).exits(0).text();
    assert_eq!(worst(&read(&log).unwrap()), RunStatus::Unchecked);
}
