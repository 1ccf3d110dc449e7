//! This process's environment: reading it, adding to it, and what of it may be shown.

use std::path::PathBuf;
use std::sync::{LazyLock, Mutex};

use crate::base::{Result, fail, lock};

/// Those of NCCL, CUDA, UCX and libfabric. A launcher's can hold other variables' values.
const TUNING_PREFIXES: [&str; 5] = ["NCCL_", "OFI_NCCL_", "CUDA_", "UCX_", "FI_"];

const SECRET_WORDS: [&str; 10] = [
    "BEARER",
    "COOKIE",
    "TOKEN",
    "KEY",
    "SECRET",
    "PASS",
    "PWD",
    "CREDENTIAL",
    "AUTH",
    "SIGNATURE",
];

static DEFAULTS: Mutex<Vec<&str>> = Mutex::new(Vec::new());
static WITHHELD: Mutex<Vec<(String, String)>> = Mutex::new(Vec::new());

/// Errs towards secrecy, since results are made to be sent on.
pub fn is_secret(name: &str, value: &str) -> bool {
    /// Longer than the words of a path, and shorter than a token in one.
    const TOKEN_LENGTH: usize = 20;
    let [name, value] = [name, value].map(str::to_ascii_uppercase);
    let names_one = |text: &str| SECRET_WORDS.iter().any(|word| text.contains(word));
    // As in "Authorization: ..." and "--password=...", but not "/home/keyes/topology.xml".
    let mut labels = value.split([':', '=', ' ']).rev().skip(1);
    let is_labelled = labels.any(|label| {
        label.ends_with("SIG") || names_one(label.rsplit('/').next().unwrap_or(label))
    });
    let has_login = value
        .split_once(':')
        .is_some_and(|(_, rest)| rest.contains('@'));
    let has_token = value.split_once("://").is_some_and(|(_, url)| {
        url.contains(['?', '#'])
            || url
                .split('/')
                .skip(1)
                .any(|part| part.len() >= TOKEN_LENGTH)
    });
    names_one(&name) || is_labelled || has_login || has_token
}

/// The tuning variables that this process was started with, in the environment's order.
pub fn tuning() -> &'static [(String, String)] {
    static AT_START: LazyLock<Vec<(String, String)>> = LazyLock::new(|| {
        let is_tuning = |name: &str| TUNING_PREFIXES.iter().any(|start| name.starts_with(start));
        all()
            .filter(|(name, value)| is_tuning(name) && !is_secret(name, value))
            .collect()
    });
    &AT_START
}

pub fn all() -> impl Iterator<Item = (String, String)> {
    let text = |text: std::ffi::OsString| text.to_string_lossy().into_owned();
    let present = std::env::vars_os().map(move |(name, value)| (text(name), text(value)));
    present.chain(lock(&WITHHELD).clone())
}

pub fn text(name: &str) -> Option<String> {
    std::env::var_os(name).map(|value| value.to_string_lossy().into_owned())
}

/// An empty variable counts as unset.
pub fn path(name: &str) -> Option<PathBuf> {
    std::env::var_os(name)
        .filter(|value| !value.is_empty())
        .map(PathBuf::from)
}

/// Sets a variable that a library offers no other way to set, unless the user has. It works only
/// before the first thread starts, since C code reads the environment without a lock.
pub fn set_default(name: &'static str, value: &str) -> Result<()> {
    if std::env::var_os(name).is_some() {
        return Ok(());
    }
    if !is_only_thread() {
        fail!(
            Unsupported,
            "cannot set {name}, because a library has started threads already\nfix: export {name}={value}"
        );
    }
    tuning();
    // SAFETY: this is the only thread, so none can start or read the environment meanwhile.
    unsafe { std::env::set_var(name, value) };
    lock(&DEFAULTS).push(name);
    Ok(())
}

/// Hides a variable from libraries and children; [`all`] still has it. As with [`set_default`], no
/// thread may have started.
pub fn withhold(name: &str) -> Result<()> {
    let Some(value) = text(name) else {
        return Ok(());
    };
    if !is_only_thread() {
        fail!(
            Unsupported,
            "cannot unset {name}, because a library has started threads already\nfix: unset {name}"
        );
    }
    // SAFETY: this is the only thread, so none can start or read the environment meanwhile.
    unsafe { std::env::remove_var(name) };
    lock(&WITHHELD).push((name.into(), value));
    Ok(())
}

fn is_only_thread() -> bool {
    std::fs::read_dir("/proc/self/task").is_ok_and(|threads| threads.count() == 1)
}

/// The variables that [`set_default`] has set. They are for this process alone.
pub fn defaults() -> Vec<&'static str> {
    lock(&DEFAULTS).clone()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_credential_is_found_in_any_value() {
        for secret in [
            "https://me:hush@host/x",
            "me:hush@host:9000",
            "https://host/upload?sig=hush",
            "https://hooks.example/T01/B02/hushhushhushhushhushhush",
            "Authorization: Basic aHVzaA==",
            "x-api-key=hush,region=eu",
            "sv=2020&sig=hush",
            "Endpoint=sb://x;SharedAccessSignature=hush",
            "Bearer hush",
            "--password hush",
        ] {
            assert!(is_secret("NCCL_EXPORTER", secret), "{secret}");
        }
        for plain in [
            "=mlx5_0:1,mlx5_1:1",
            "/home/keyes/topology.xml",
            "http://host:4317/v1",
            "Ring",
        ] {
            assert!(!is_secret("NCCL_EXPORTER", plain), "{plain}");
        }
    }
}
