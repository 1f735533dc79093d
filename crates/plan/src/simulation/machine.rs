//! What a simulation is told of the hardware, and of the transport.

/// Speeds, in seconds and in bytes a second.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Machine {
    /// One way, from any host to any other.
    pub latency: f64,
    /// Of a host's link, each way.
    pub bandwidth: f64,
    /// What a rank spends to send a frame to another host, or to receive one, apart from copying.
    pub overhead: f64,
    /// From one rank to another on its host.
    pub host_latency: f64,
    /// The rate at which one rank copies or combines.
    pub host_bandwidth: f64,
}

impl Default for Machine {
    /// Servers of today, with TCP over 10 Gbit/s Ethernet.
    fn default() -> Self {
        Self {
            latency: 25e-6,
            bandwidth: 1.25e9,
            overhead: 2e-6,
            host_latency: 200e-9,
            host_bandwidth: 20e9,
        }
    }
}

/// What the transport adds to a plan.
#[derive(Clone, Copy, Debug)]
pub struct Protocol {
    /// The head of a frame.
    pub frame_bytes: usize,
    /// A post on its way between hosts, apart from any data.
    pub post_bytes: usize,
    /// The streams' window, given the number of ranks, the plans' limit of outlets, and the bytes
    /// that a chunk should hold.
    pub window: fn(usize, usize, usize) -> Window,
}

/// How far a stream's writer may be ahead of its reader. The reader answers twice in a window.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Window {
    /// The most that a chunk holds.
    pub chunk_bytes: usize,
    /// The most chunks under way.
    pub chunks: usize,
}
