//! Environment variables, read as people type them or refused by name.

use super::LaunchError;
use std::collections::HashMap;
use std::time::Duration;

/// A process's environment. Spaces round a value do not count, and an empty variable is not set.
pub(super) struct Variables(HashMap<String, String>);

impl<N: AsRef<str>, V: AsRef<str>> FromIterator<(N, V)> for Variables {
    fn from_iter<I: IntoIterator<Item = (N, V)>>(pairs: I) -> Self {
        let trimmed = |(name, value): (N, V)| (name.as_ref().into(), value.as_ref().trim().into());
        let mut all: HashMap<String, String> = pairs.into_iter().map(trimmed).collect();
        all.retain(|_, value| !value.is_empty());
        Self(all)
    }
}

impl Variables {
    pub fn of_this_process() -> Self {
        let text = |raw: std::ffi::OsString| raw.to_string_lossy().into_owned();
        std::env::vars_os().map(|(name, value)| (text(name), text(value))).collect()
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    pub fn has(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }

    /// The first of `names` that is set.
    pub fn first<'n>(&self, names: &[&'n str]) -> Option<&'n str> {
        names.iter().copied().find(|name| self.has(name))
    }

    /// The values of those of `names` that are set, as one text.
    pub fn joined(&self, names: &[&str]) -> String {
        names.iter().filter_map(|name| self.get(name)).collect::<Vec<_>>().join(" ")
    }

    /// `wanted` says what `parse` accepts.
    pub fn optional<T>(
        &self,
        name: &str,
        wanted: &str,
        parse: impl FnOnce(&str) -> Option<T>,
    ) -> Result<Option<T>, LaunchError> {
        let refusal = |value| LaunchError(format!("{name} is {value:?}, but must be {wanted}"));
        self.get(name).map(|value| parse(value).ok_or_else(|| refusal(value))).transpose()
    }

    pub fn required<T>(
        &self,
        name: &str,
        wanted: &str,
        parse: impl FnOnce(&str) -> Option<T>,
    ) -> Result<T, LaunchError> {
        self.optional(name, wanted, parse)?.ok_or_else(|| {
            LaunchError(format!(
                "this process seems to be one of several, but {name} is not set; it must be {wanted}"
            ))
        })
    }

    /// A rank and the size that it is below.
    pub fn rank_and_size(&self, rank: &str, size: &str) -> Result<(usize, usize), LaunchError> {
        let number = |text: &str| text.parse::<u32>().ok().map(|number| number as usize);
        let count =
            self.required(size, "the number of processes", |text| number(text).filter(|&n| n > 0))?;
        let wanted = format!("a rank from 0 to {}, as {size} is {count}", count - 1);
        Ok((self.required(rank, &wanted, |text| number(text).filter(|&n| n < count))?, count))
    }

    /// Whether `name` holds `number`.
    pub fn is(&self, name: &str, number: usize) -> bool {
        self.get(name).is_some_and(|text| text.parse() == Ok(number))
    }

    pub fn seconds(&self, name: &str) -> Result<Option<Duration>, LaunchError> {
        /// As good as for ever, and safe to add to any instant.
        const LONGEST: f64 = 1e9;
        self.optional(name, "a positive number of seconds", |text| {
            let seconds: f64 = text.strip_suffix(['s', 'S']).unwrap_or(text).trim().parse().ok()?;
            (seconds > 0.0).then(|| Duration::from_secs_f64(seconds.clamp(1e-3, LONGEST)))
        })
    }
}
