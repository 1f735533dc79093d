//! What a simulation finds.

use std::ops::{Add, Sub};

/// A call's time, and what sets it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Prediction {
    /// How long it takes.
    pub time: Time,
    /// The link that carries the most, if any carries anything.
    pub link: Option<LinkLoad>,
    /// `None` if every rank was looked at.
    pub sample: Option<Sample>,
}

/// Seconds, by what they are spent on. What overlaps with something slower is not counted.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Time {
    /// The opening exchange, as it would be with no data in it.
    pub opening: f64,
    /// The data's hops between hosts.
    pub latency: f64,
    /// Writers waiting to hear that there is room in their windows.
    pub windows: f64,
    /// Bytes entering or leaving a link.
    pub bandwidth: f64,
    /// Copying, combining, handling frames, and hops within a host.
    pub hosts: f64,
}

impl Time {
    /// The sum of the parts.
    pub fn total(&self) -> f64 {
        self.opening + self.latency + self.windows + self.bandwidth + self.hosts
    }

    pub(super) fn max(self, other: Self) -> Self {
        if other.total() > self.total() { other } else { self }
    }

    fn zip(self, other: Self, join: fn(f64, f64) -> f64) -> Self {
        Self {
            opening: join(self.opening, other.opening),
            latency: join(self.latency, other.latency),
            windows: join(self.windows, other.windows),
            bandwidth: join(self.bandwidth, other.bandwidth),
            hosts: join(self.hosts, other.hosts),
        }
    }
}

impl Add for Time {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        self.zip(other, f64::add)
    }
}

impl Sub for Time {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        self.zip(other, f64::sub)
    }
}

/// What one link carries one way.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct LinkLoad {
    /// Its host's id in the placement.
    pub host: u32,
    /// Which way.
    pub direction: Direction,
    /// With the heads of the frames.
    pub bytes: f64,
}

impl LinkLoad {
    /// Takes the place of `busiest`, if it carries more.
    pub(super) fn challenge(self, busiest: &mut Option<Self>) {
        if self.bytes > busiest.map_or(0.0, |link| link.bytes) {
            *busiest = Some(self);
        }
    }
}

/// A way along a host's link.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    /// From the host.
    Out,
    /// To the host.
    In,
}

/// The plans that a prediction rests on, when it is not all of them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Sample {
    /// The ranks whose whole plans were built.
    pub ranks: usize,
    /// The hosts that those are on.
    pub hosts: usize,
}
