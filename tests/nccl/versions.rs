//! Old libraries and old GPUs run, and refuse only what they lack.

use crate::rig::{COLLECTIVES, Rig};

#[test]
fn every_collective_runs_on_sends_and_receives_before_2_28() {
    for minor in [18, 27] {
        let rig = Rig::new().with_nccl(minor);
        for collective in COLLECTIVES {
            let run = rig.run(&format!("{collective} -g 4 -r 1")).passes();
            assert_eq!(run.calls("ncclMemAlloc"), if minor < 19 { 0 } else { 8 });
        }
    }
}

#[test]
fn nccls_own_calls_are_used_from_2_28() {
    for (collective, function) in [
        ("alltoall", "ncclAlltoAll"),
        ("gather", "ncclGather"),
        ("scatter", "ncclScatter"),
    ] {
        let rig = Rig::new().with_nccl(28);
        let run = rig.run(&format!("{collective} -g 2")).passes();
        assert!(run.calls(function) > 0 && run.calls("ncclSend") == 0);
    }
}

#[test]
fn an_option_needs_the_version_that_brought_it() {
    for (option, needed) in [
        ("-R 1", 19),
        ("-d f8e4m3", 24),
        ("-R 2", 27),
        ("-x 1", 27),
        ("-x 2", 28),
        ("-g 5 --share-gpus", 30),
    ] {
        for minor in [18, 19, 24, 27, 28, 30] {
            let rig = Rig::new().with_nccl(minor);
            let run = rig.run(&format!("all_reduce -g 2 -e 8 {option}"));
            if minor >= needed {
                run.passes();
            } else {
                run.exits(5)
                    .explains(&format!("needs NCCL 2.{needed} or later"))
                    .explains(&format!("is 2.{minor}.3"));
            }
        }
    }
}

#[test]
fn a_library_before_2_18_is_refused() {
    for (code, version) in [("21701", "2.17.1"), ("2708", "2.7.8")] {
        let run = Rig::new().with("STAND_IN_NCCL", code).run("all_reduce");
        run.exits(5)
            .explains(&format!("{version}, which is too old"));
    }
}

#[test]
fn all_types_leaves_out_fp8_with_a_note_where_it_cannot_run() {
    for (rig, reason) in [
        (Rig::new().with_nccl(19), "fp8 needs NCCL 2.24"),
        (
            Rig::new().with("STAND_IN_CAPABILITY", "8"),
            "fp8 reductions need compute capability 9.0",
        ),
    ] {
        let run = rig.run("all_reduce -g 2 -e 8 -d all").passes();
        assert_eq!(run.prints(&format!("left out ({reason}")).rows().len(), 10);
        let run = rig.run("all_reduce -g 2 -d f8e5m2");
        run.exits(5).explains(reason);
    }
}

#[test]
fn older_gpus_move_fp8_wherever_nccl_lets_them() {
    let rig = || Rig::new().with("STAND_IN_CAPABILITY", "8");
    let (old, new) = (rig().with_nccl(27), rig().with_nccl(28));
    for collective in ["all_gather", "broadcast"] {
        let line = format!("{collective} -g 2 -d f8e4m3");
        new.run(&line).passes();
        let run = old.run(&line).exits(5);
        run.explains("fp8 on compute capability 8.0 needs NCCL 2.28");
        let run = old.run(&format!("{collective} -g 2 -e 8 -d all")).passes();
        assert_eq!(run.prints("left out (fp8").rows().len(), 10);
    }
    for collective in ["gather", "scatter", "alltoall", "sendrecv", "hypercube"] {
        old.run(&format!("{collective} -g 2 -d f8e4m3")).passes();
    }
}

#[test]
fn processes_with_different_libraries_are_refused() {
    let run = Rig::new().launch("all_reduce", &["", "STAND_IN_NCCL=22703"]);
    run.exits(6).explains("2.27.3").explains("2.30.7");
}
