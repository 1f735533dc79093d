//! Placements to try, and how to check an algorithm on one.

use rankwise_plan::*;

pub const NOTHING: Reach = Reach { inputs: false, outputs: false };
pub const EVERYTHING: Reach = Reach { inputs: true, outputs: true };

#[derive(Debug)]
pub struct Group {
    pub processes: Vec<u32>,
    pub hosts: Vec<u32>,
}

impl Group {
    pub fn placement(&self) -> Placement<'_> {
        Placement { processes: &self.processes, hosts: &self.hosts }
    }
}

/// Each rank in a process of its own, on the host that `host` gives it.
pub fn spread(size: usize, host: impl Fn(usize) -> usize) -> Group {
    Group {
        hosts: (0..size).map(|rank| host(rank) as u32).collect(),
        processes: (0..size as u32).collect(),
    }
}

pub fn apart(size: usize) -> Group {
    spread(size, |_| 0)
}

pub fn threads(size: usize) -> Group {
    Group { processes: vec![0; size], ..apart(size) }
}

/// Processes that hold uneven numbers of ranks, dealt round-robin.
pub fn hybrid(size: usize) -> Group {
    Group { processes: (0..size as u32).map(|rank| rank % 5 / 2).collect(), ..apart(size) }
}

/// Hosts that hold runs of so many ranks.
pub fn blocks(counts: &[usize]) -> Group {
    let runs = counts.iter().enumerate().flat_map(|(host, &count)| vec![host; count]);
    let hosts = Vec::from_iter(runs);
    spread(hosts.len(), |rank| hosts[rank])
}

/// Ranks strewn over up to so many hosts, whose ids are in no order. The size is the seed.
pub fn random(size: usize, hosts: usize) -> Group {
    let mix = |n: u64| (n ^ n >> 29).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let host = |rank| (mix(mix((size << 16 | rank) as u64)) >> 32) % hosts as u64;
    spread(size, |rank| (mix(host(rank)) >> 32) as usize)
}

pub fn plans(algorithm: Algorithm, group: &Group, call: Call) -> Vec<Plan> {
    (0..group.hosts.len()).map(|rank| algorithm.plan(group.placement(), rank, call)).collect()
}

/// Verifies every call that the algorithms serve.
pub fn check(algorithms: &[Algorithm], group: &Group, reach: Reach, roots: &[usize]) {
    let hosts = group.placement().host_count();
    for &algorithm in algorithms {
        for collective in Collective::ALL.into_iter().filter(|&c| algorithm.serves(c, hosts)) {
            for &root in if collective.has_root() { roots } else { &[0] } {
                let call = Call { collective, root, reach };
                if let Err(flaw) = verify(group.placement(), call, &plans(algorithm, group, call)) {
                    panic!("{algorithm:?}, {call:?}, {group:?}: {flaw}");
                }
            }
        }
    }
}

pub fn check_all(group: &Group, reach: Reach, roots: &[usize]) {
    check(&Algorithm::ALL, group, reach, roots);
}
