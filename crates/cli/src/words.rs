//! Numbers, as explanations and reports write them.

/// The most runs that a list spells out.
const MOST_RUNS: usize = 8;

/// As `0-3, 5`.
pub fn name_runs(numbers: impl IntoIterator<Item = usize>) -> String {
    let mut numbers = Vec::from_iter(numbers);
    numbers.sort_unstable();
    let mut runs = numbers.chunk_by(|&one, &next| next - one <= 1).map(|run| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    });
    let listed = Vec::from_iter(runs.by_ref().take(MOST_RUNS)).join(", ");
    if runs.next().is_some() { listed + ", .." } else { listed }
}

/// As `1 rank` or `6 ranks`.
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// As `170.7 KiB`.
pub fn amount(bytes: u128) -> String {
    const UNITS: [&str; 7] = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];
    let unit = (bytes.max(1).ilog2() as usize / 10).min(UNITS.len() - 1);
    let number = format!("{:.1}", bytes as f64 / (1u64 << (10 * unit)) as f64);
    format!("{} {}", number.trim_end_matches(".0"), UNITS[unit])
}
