//! Keeps credentials in a log's lines out of what quotes them.

use std::sync::LazyLock;

use regex::Regex;

/// The first group of each stays. Plain `key` and `pass` are no labels: RDMA has keys, tests pass.
const PATTERNS: [&str; 7] = [
    r#"((?i-u:token|secret|passw(?:or)?d|passphrase|credentials?|cookie|authorization|(?:api|access|[_-])key|_(?:pass|pwd|auth))(?:[_-][A-Za-z0-9_-]*)?["']?(?:: *|=| set by environment to ))["']?(?:(?i-u:basic|bearer|token) +)?[^ ]+"#,
    r"((?i-u:bearer|--(?:password|token|api-key)) +)[^ ]+",
    r"((?i-u:[&;=]sig|signature)=)[^ ]+",
    r"(://)[^ /]+@",
    r"(=| set by environment to )[^ :/=]+:[^ /]+@",
    r"(://[^ ?]+\?)[^ ]+",
    r"(://[^ ]+/)[A-Za-z0-9]{20,}",
];

pub fn without_credentials(text: &str) -> String {
    static COMPILED: LazyLock<[Regex; 7]> =
        LazyLock::new(|| PATTERNS.map(|pattern| Regex::new(pattern).expect("it is tested")));
    let hide = |text: String, pattern: &Regex| pattern.replace_all(&text, "${1}[hidden]").into();
    COMPILED.iter().fold(text.into(), hide)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn credentials_go_and_the_rest_stays() {
        for line in [
            "https://me:hush@host/x",
            "PROXY=me:hush@host:9000",
            "https://host/upload?sig=hush",
            "https://hooks.example/T01/hushhushhushhushhushhush",
            "Authorization: Basic hush",
            r#"{"x-api-key": "hush"}"#,
            "AWS_SECRET_ACCESS_KEY=hush",
            "NCCL_X_TOKEN set by environment to hush",
            "SAS=sv=2020&sig=hush",
            "Endpoint=sb://x;SharedAccessSignature=hush",
            "--password hush",
        ] {
            let shown = without_credentials(&format!("before {line} after"));
            assert!(
                !shown.contains("hush") && shown.ends_with(" after"),
                "{shown}"
            );
        }
        let plain = "[proxy:0:0@elm] rkey=12 NCCL_IB_PKEY=0 tokenizer: http://host:4317/v1";
        assert_eq!(without_credentials(plain), plain);
    }
}
