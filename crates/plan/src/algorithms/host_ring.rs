//! Each piece of an all-gather goes once round the hosts, and is handed out on each.
//!
//! On any placement a host gets each piece that it lacks once, and sends no more than the next host
//! lacks, so no link carries more than the busiest must. A host talks to just two others. It takes
//! up to `H` hops, which large pieces hide, since they flow through all of them at once.

use super::shares::Shares;
use crate::builder::{Builder, Stream};
use crate::call::Call;
use crate::placement::Hosts;
use crate::plan::{Portion, Source};

pub(super) fn prepare<'a>(hosts: &'a Hosts, call: Call) -> impl Fn(&mut Builder) + 'a {
    let (shares, all) = (Shares::by_rank(hosts), 0..hosts.count());
    let local = Vec::from_iter(all.clone().map(|host| shares.hand_out_outlets(call, host)));
    let limit = all.map(|host| local[host] + shares.turns(host)).fold(0, usize::max);
    move |b| {
        b.limit_outlets(limit);
        build(b, hosts, &shares, &local);
    }
}

/// `local` is the number of outlets that hand out, by host.
fn build(b: &mut Builder, hosts: &Hosts, shares: &Shares, local: &[usize]) {
    let (count, home) = (hosts.count(), hosts.of(b.rank));
    let (previous, next) = ((home + count - 1) % count, (home + 1) % count);
    let onward = |host: usize, share| Stream::laneless(local[host] + shares.turn(host, share));

    for share in shares.rotation(b) {
        let portion = Portion { from: Some(shares.owner(share)), ..Portion::default() };
        if shares.agent(home, share) != b.rank {
            shares.take(b, share, portion);
            continue;
        }
        let origin = shares.owning_host(share);
        let source = match origin == home {
            true => Source::Input(b.rank),
            false => b.inlet(shares.agent(previous, share), onward(previous, share)),
        };
        let reader = (next != origin).then(|| shares.agent(next, share));
        let mut sinks = b.outlet(Vec::from_iter(reader), onward(home, share));
        sinks.extend(shares.hand_out(b, share, None));
        b.copy(portion, source, sinks);
    }
}
