//! The speeds of a machine, as people write and read them.

use anyhow::{Context, Result, bail, ensure};
use rankwise::plan::simulation::Machine;

/// In seconds. With the limit on rates, it keeps every prediction finite.
const LONGEST: f64 = 3600.0;

/// Any one of these asks for a prediction.
#[derive(clap::Args)]
#[command(next_help_heading = "To predict the time, any of")]
pub struct Speeds {
    /// One way between two hosts, such as 50us or 1.5ms [default: 25us]
    #[arg(long, value_name = "TIME", value_parser = parse_time, allow_hyphen_values = true)]
    latency: Option<f64>,

    /// Of a host's link, each way, such as 1Gbit/s or 12.5GB/s [default: 10Gbit/s]
    #[arg(long, value_name = "RATE", value_parser = parse_rate, allow_hyphen_values = true)]
    bandwidth: Option<f64>,

    /// A rank's own time to send or receive one frame [default: 2us]
    #[arg(long, value_name = "TIME", value_parser = parse_time, allow_hyphen_values = true)]
    overhead: Option<f64>,

    /// Between two ranks of one host [default: 200ns]
    #[arg(long, value_name = "TIME", value_parser = parse_time, allow_hyphen_values = true)]
    host_latency: Option<f64>,

    /// At which one rank copies or combines [default: 20GB/s]
    #[arg(long, value_name = "RATE", value_parser = parse_rate, allow_hyphen_values = true)]
    host_bandwidth: Option<f64>,
}

impl Speeds {
    /// `None` if no speed was given.
    pub fn machine(&self) -> Option<Machine> {
        let Self { latency, bandwidth, overhead, host_latency, host_bandwidth } = *self;
        let usual = Machine::default();
        latency.or(bandwidth).or(overhead).or(host_latency).or(host_bandwidth).map(|_| Machine {
            latency: latency.unwrap_or(usual.latency),
            bandwidth: bandwidth.unwrap_or(usual.bandwidth),
            overhead: overhead.unwrap_or(usual.overhead),
            host_latency: host_latency.unwrap_or(usual.host_latency),
            host_bandwidth: host_bandwidth.unwrap_or(usual.host_bandwidth),
        })
    }
}

/// A number with no sign, and its unit with no spaces.
fn quantity(text: &str) -> Option<(f64, String)> {
    let text = text.trim().replace('_', "");
    let end = text.find(|c| !matches!(c, '0'..='9' | '.' | 'e' | 'E' | '+' | '-'));
    let (number, unit) = text.split_at(end.unwrap_or(text.len()));
    let number = number.parse().ok().filter(|number: &f64| number.is_sign_positive())?;
    Some((number, unit.split_whitespace().collect()))
}

/// In seconds.
fn parse_time(text: &str) -> Result<f64> {
    const EXPECTED: &str = "expected a time from zero up, such as 50us, 2 µs or 1.5ms";
    let (number, unit) = quantity(text).context(EXPECTED)?;
    let unit = unit.to_lowercase();
    let prefix = ["seconds", "second", "secs", "sec", "s"].map(|name| unit.strip_suffix(name));
    let in_a_second = match prefix.into_iter().flatten().next() {
        Some("n" | "nano") => 1e9,
        // The micro sign, and the Greek letter that looks the same.
        Some("u" | "\u{b5}" | "\u{3bc}" | "micro") => 1e6,
        Some("m" | "milli") => 1e3,
        Some("") => 1.0,
        None if unit.is_empty() && number == 0.0 => 1.0,
        None if unit.is_empty() => bail!("it needs a unit: ns, us, ms or s"),
        _ => bail!(EXPECTED),
    };
    ensure!(number / in_a_second <= LONGEST, "it can be at most {LONGEST} s");
    Ok(number / in_a_second)
}

/// In bytes a second. Prefixes are powers of 1,000, as they are on networks, but for `Ki` and so on.
fn parse_rate(text: &str) -> Result<f64> {
    const EXPECTED: &str = "expected a rate above zero, such as 1Gbit/s, 10Gbps or 12.5GB/s";
    let (number, unit) = quantity(text).context(EXPECTED)?;
    let lower = unit.to_ascii_lowercase();
    let (scale, prefix_len) = match lower.chars().next().and_then(|letter| "kmgt".find(letter)) {
        Some(power) if lower[1..].starts_with('i') => (1024f64.powi(power as i32 + 1), 2),
        Some(power) => (1000f64.powi(power as i32 + 1), 1),
        None => (1.0, 0),
    };
    let rest = &lower[prefix_len..];
    let per_second = ["/second", "/sec", "/s", "ps"].into_iter().find(|&per| rest.ends_with(per));
    let noun = &rest[..rest.len() - per_second.map_or(0, str::len)];
    // A lone B tells by its case, unless all is in one case and the custom for the form disagrees.
    let (capital, per_is_ps) = (unit.contains('B'), per_second == Some("ps"));
    let careless = match capital {
        true => per_is_ps && unit == unit.to_ascii_uppercase(),
        false => !per_is_ps && unit == lower,
    };
    let bits = match noun {
        "bit" | "bits" => true,
        "byte" | "bytes" => false,
        "b" if !careless => !capital,
        "b" | "" => {
            let prefix = lower[..prefix_len].to_ascii_uppercase().replace('I', "i");
            bail!("say bits or bytes: {number}{prefix}bit/s or {number}{prefix}B/s")
        }
        _ => bail!(EXPECTED),
    };
    let rate = number * scale / if bits { 8.0 } else { 1.0 };
    ensure!((0.125..=1e18).contains(&rate), "it must be from 1 bit/s to 1e18 B/s");
    Ok(rate)
}

/// To three digits, in the largest of `units` that it reaches. Each is 1,000 of the one before.
fn scaled(number: f64, units: &[&str]) -> String {
    let rounded: f64 = format!("{number:.2e}").parse().expect("it is a number");
    let unit = (1..units.len()).take_while(|&unit| rounded >= 1000f64.powi(unit as i32)).count();
    let digits = format!("{:.2}", rounded / 1000f64.powi(unit as i32));
    format!("{} {}", digits.trim_end_matches('0').trim_end_matches('.'), units[unit])
}

/// As `12.6 ms`.
pub fn time(seconds: f64) -> String {
    scaled(seconds * 1e9, &["ns", "µs", "ms", "s"])
}

/// As `10 Gbit/s`, from bytes a second.
pub fn bit_rate(rate: f64) -> String {
    scaled(rate * 8.0, &["bit/s", "kbit/s", "Mbit/s", "Gbit/s", "Tbit/s"])
}

/// As `20 GB/s`.
pub fn byte_rate(rate: f64) -> String {
    scaled(rate, &["B/s", "kB/s", "MB/s", "GB/s", "TB/s"])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_times_as_they_are_typed() {
        let spellings = "50us|50 µs|50μs| 50 US\r\n|0.05ms|50_000ns|5e-5s|50 usec|50 microseconds";
        for text in spellings.split('|') {
            assert!((parse_time(text).unwrap() / 50e-6 - 1.0).abs() < 1e-12, "{text}");
        }
        assert_eq!(parse_time("0").unwrap(), 0.0);
        for text in ["", "50", "-1us", "-0s", "us", "5m", "1,5ms", "nan s", "1e999s", "2h", "1Gbps"]
        {
            assert!(parse_time(text).is_err(), "{text}");
        }
    }

    #[test]
    fn never_confuses_bits_and_bytes() {
        let bits = "8Gbit/s|8 Gbps|8gbps|8Gb/s|8gbit|8 GBIT/S|8000Mbit/sec|8e9 bit/s|8 Gbits / s";
        let bytes = "1GB/s|1 GBps|1GB/S|1000 MB/s|1 gbyte/s|1 GBytes/sec|0.001TB/s|1e9B/s";
        for text in bits.split('|').chain(bytes.split('|')) {
            assert_eq!(parse_rate(text).unwrap(), 1e9, "{text}");
        }
        assert_eq!(parse_rate("2GiB/s").unwrap(), (2u64 << 30) as f64);
        assert_eq!(parse_rate("8 Kibit/s").unwrap(), 1024.0);
        for text in ["10G", "10gb/s", "10GBPS", "10g/s"] {
            let error = parse_rate(text).unwrap_err().to_string();
            assert_eq!(error, "say bits or bytes: 10Gbit/s or 10GB/s", "{text}");
        }
        for text in ["", "10", "0Gbps", "-1Gbps", "fast", "1µB/s", "1e999Gbps", "1GB/h", "50us"] {
            assert!(parse_rate(text).is_err(), "{text}");
        }
    }

    #[test]
    fn writes_three_digits() {
        let times = [0.0, 2e-7, 50e-6, 0.012_649, 0.999_7, 4321.0].map(time);
        assert_eq!(times, ["0 ns", "200 ns", "50 µs", "12.6 ms", "1 s", "4320 s"]);
        assert_eq!([bit_rate(12.5e9), byte_rate(12.5e9)], ["100 Gbit/s", "12.5 GB/s"]);
    }
}
