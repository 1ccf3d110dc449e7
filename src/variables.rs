//! Which environment variables may be shown or saved.

/// Those of NCCL, CUDA, UCX and libfabric. A launcher's can hold other variables' values.
const TUNING_PREFIXES: [&str; 5] = ["NCCL_", "OFI_NCCL_", "CUDA_", "UCX_", "FI_"];

const SECRET_WORDS: [&str; 7] = [
    "TOKEN",
    "KEY",
    "SECRET",
    "PASS",
    "PWD",
    "CREDENTIAL",
    "AUTH",
];

pub fn is_secret(name: &str, value: &str) -> bool {
    let name = name.to_ascii_uppercase();
    let has_login = value
        .split_once("://")
        .is_some_and(|(_, rest)| rest.contains('@'));
    has_login || SECRET_WORDS.iter().any(|word| name.contains(word))
}

/// This process's tuning variables, in the environment's order.
pub fn tuning() -> Vec<(String, String)> {
    let text = |text: std::ffi::OsString| text.to_string_lossy().into_owned();
    let variables = std::env::vars_os().map(|(name, value)| (text(name), text(value)));
    let is_tuning = |name: &str| {
        TUNING_PREFIXES
            .iter()
            .any(|prefix| name.starts_with(prefix))
    };
    variables
        .filter(|(name, value)| is_tuning(name) && !is_secret(name, value))
        .collect()
}
