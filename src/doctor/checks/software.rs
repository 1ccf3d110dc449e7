//! NCCL and MPI.

use super::{Finding, known_fix, not_applicable, ok, problem, warning};
use crate::doctor::machine::{Machine, Package, Probed};
use crate::doctor::transport;
use crate::explain;

const OLDEST_NCCL: u32 = 21800;
const INSTALL: &str = "Install NCCL 2.18 or later (libnccl2, or pip install nvidia-nccl-cu12), and \
                       put it first on LD_LIBRARY_PATH or name it with --nccl-lib.";

pub fn nccl_version_text(code: u32) -> String {
    match code {
        ..20000 => "1.x".into(),
        _ => format!("{}.{}.{}", code / 10000, code / 100 % 100, code % 100),
    }
}

pub fn nccl(machine: &Machine) -> Vec<Finding> {
    if machine.nccl.is_empty() {
        return match machine.has_gpu() {
            true => vec![problem("no NCCL library found", INSTALL)],
            false => not_applicable("no NCCL library, and no GPU to need one"),
        };
    }
    let libraries = machine.nccl.iter().enumerate();
    let findings = libraries.map(|(place, library)| {
        let role = if place == 0 {
            "would load"
        } else {
            "also found"
        };
        let found = format!("{role}: {}", library.path.display());
        let fault = match library.version {
            Ok(code @ OLDEST_NCCL..) => {
                return ok(format!("{found}, NCCL {}", nccl_version_text(code)));
            }
            Ok(code) => format!(
                "{found}, NCCL {}, which is too old",
                nccl_version_text(code)
            ),
            Err(ref failure) => format!("{found}, which is not usable: {failure}"),
        };
        if place == 0 {
            problem(fault, INSTALL)
        } else {
            warning(fault, "Remove it, or keep it off the library path.")
        }
    });
    findings.collect()
}

pub fn trial(machine: &Machine) -> Vec<Finding> {
    let Some(trial) = &machine.trial else {
        return match machine.visible_gpus().is_empty() || machine.nccl.is_empty() {
            true => not_applicable("it needs a working GPU and an NCCL"),
            false => Vec::new(),
        };
    };
    let what = format!(
        "an all-reduce on {} GPU{}",
        trial.gpus,
        if trial.gpus == 1 { "" } else { "s" }
    );
    let Some(failure) = &trial.failure else {
        let over = transport::used(&trial.log).map(|used| format!(", over {used}"));
        return vec![ok(format!(
            "{what} gave right data{}",
            over.unwrap_or_default()
        ))];
    };
    let explanation = explain::read(trial.log.as_bytes()).unwrap_or_default();
    vec![match explanation.findings.first() {
        Some(first) => {
            let explain::Finding {
                evidence,
                cause,
                fix,
                ..
            } = first;
            problem(format!("{what} {failure}\n{evidence}\n{cause}"), fix)
        }
        None if failure.contains("did not finish") => {
            problem(format!("{what} {failure}"), known_fix("hang"))
        }
        None => problem(
            format!("{what} {failure}"),
            "Run all_reduce_perf with NCCL_DEBUG=INFO to see how far it gets, and try another NCCL.",
        ),
    }]
}

fn package(machine: &Machine, package: &Option<Probed<Package>>, fix: &str) -> Vec<Finding> {
    vec![match package {
        None => ok("not found; NCCL needs none"),
        Some(Err(failure)) => warning(failure, "Repair or remove that installation."),
        Some(Ok(package)) => {
            let found = format!("{}, {}", package.name, package.path.display());
            match package.is_cuda_aware {
                Some(true) => ok(format!("{found}, CUDA-aware")),
                None => ok(format!("{found}; whether it is CUDA-aware is unknown")),
                Some(false) if !machine.has_gpu() => ok(format!("{found}, not CUDA-aware")),
                Some(false) => {
                    let matters = "which matters only when MPI itself is given GPU memory";
                    warning(format!("{found}, not CUDA-aware, {matters}"), fix)
                }
            }
        }
    }]
}

pub fn mpi(machine: &Machine) -> Vec<Finding> {
    package(machine, &machine.mpi, known_fix("mpi-not-cuda-aware"))
}

pub fn ucx(machine: &Machine) -> Vec<Finding> {
    package(
        machine,
        &machine.ucx,
        "Configure UCX with --with-cuda, or install its CUDA package.",
    )
}

pub fn ucc(machine: &Machine) -> Vec<Finding> {
    package(
        machine,
        &machine.ucc,
        "Configure UCC with --with-cuda and --with-nvcc-gencode.",
    )
}
