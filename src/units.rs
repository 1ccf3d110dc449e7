//! Quantities as people read them.

/// A byte count in powers of 1024 with at most two decimals: "8 B", "1.5 MiB".
pub fn size_text(bytes: u64) -> String {
    const UNITS: [&str; 7] = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];
    let (mut value, mut unit) = (bytes as f64, 0);
    // Anything from here up would round to "1024".
    while value >= 1023.995 {
        value /= 1024.0;
        unit += 1;
    }
    format!("{} {}", (value * 100.0).round() / 100.0, UNITS[unit])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_take_the_largest_unit_that_fits() {
        let texts = [0, 1023, 1024, 3 << 19, (1 << 30) - 16, u64::MAX].map(size_text);
        let expected = ["0 B", "1023 B", "1 KiB", "1.5 MiB", "1 GiB", "16 EiB"];
        assert_eq!(texts, expected);
    }
}
