//! Order statistics.

/// The value that `share` of the values lie below. Selects, since a burn-in has too many to sort.
pub fn quantile(values: &mut [f64], share: f64) -> Option<f64> {
    let position = values.len().checked_sub(1)? as f64 * share;
    let (_, &mut below, larger) = values.select_nth_unstable_by(position as usize, f64::total_cmp);
    let above = larger.iter().copied().reduce(f64::min).unwrap_or(below);
    Some(below + (above - below) * position.fract())
}

pub fn median(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    quantile(&mut Vec::from_iter(values), 0.5)
}
