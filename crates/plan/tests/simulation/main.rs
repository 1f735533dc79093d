//! The simulation: against cases worked by hand, and its samples against the whole.

mod by_hand;
mod samples;

use rankwise_plan::simulation::*;
use rankwise_plan::*;

const KIB: usize = 1024;

/// A link takes a second for 1 KiB, and hosts take no time.
const LINKS_ONLY: Machine = Machine {
    latency: 0.125,
    bandwidth: KIB as f64,
    overhead: 0.0,
    host_latency: 0.0,
    host_bandwidth: f64::INFINITY,
};

/// Chunks of 1 KiB, four to a window, and nothing else on the wire.
const BARE: Protocol = Protocol {
    frame_bytes: 0,
    post_bytes: 0,
    window: |_, _, _| Window { chunk_bytes: KIB, chunks: 4 },
};

struct Group {
    processes: Vec<u32>,
    hosts: Vec<u32>,
}

impl Group {
    fn new(size: usize, host: impl Fn(usize) -> usize) -> Self {
        let hosts = (0..size).map(|rank| host(rank) as u32).collect();
        Self { processes: (0..size as u32).collect(), hosts }
    }

    fn blocks(hosts: usize, each: usize) -> Self {
        Self::new(hosts * each, |rank| rank / each)
    }

    fn simulate<'a>(
        &'a self,
        collective: Collective,
        bytes: usize,
        way: Way<'a>,
    ) -> Simulation<'a> {
        let placement = Placement { processes: &self.processes, hosts: &self.hosts };
        let call = Call::new(collective);
        Simulation { placement, call, bytes, way, machine: LINKS_ONLY, protocol: BARE }
    }
}

fn route(sizes: &[usize], tiling: &str, failed: &[usize]) -> Route {
    Route::tiled(&Mesh::new(sizes).unwrap(), tiling.parse().unwrap(), failed).unwrap()
}
