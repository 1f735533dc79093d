//! Results are right on both sides of every size at which the library changes its method.

use crate::support::{Setup, list, noise, run};
use crate::trial::{Form, Memory, Trial};
use rankwise::raw::Collective;
use rankwise::{Axis, Result, World, op};
use rankwise_plan::{Reach, Workload, carry_limit, chunk_bytes};

const WORD: usize = size_of::<u64>();

/// The lengths up to `most` at which `choice` changes, and those just before.
fn edges<C: PartialEq>(most: usize, choice: impl Fn(usize) -> C) -> Vec<usize> {
    let changes = |&length: &usize| choice(length * WORD) != choice((length - 1) * WORD);
    (1..=most).filter(changes).flat_map(|length| [length - 1, length]).collect()
}

fn check(world: &World, collective: Collective, length: usize, memory: Memory) -> Result<()> {
    let trial = Trial::of_lists(collective, world.size(), length, memory);
    let form = Some(if length.is_multiple_of(2) { Form::IntoView } else { Form::InPlace });
    Trial { form, ..trial }.check::<u64>(world)
}

/// The thresholds are asked of the library, so that the test follows them when they are tuned.
fn cross_every_threshold(setup: Setup, memories: &[Memory]) {
    run(setup, |world| {
        for (collective, &memory) in
            Collective::ALL.into_iter().flat_map(|c| memories.iter().map(move |m| (c, m)))
        {
            let (size, lent) = (world.size(), matches!(memory, Memory::Shared));
            let method = |bytes| {
                let algorithm = Workload::new(
                    collective,
                    size,
                    1,
                    bytes,
                    Reach { inputs: lent, outputs: lent },
                )
                .algorithm();
                (bytes > carry_limit(collective, size, 1, lent)).then_some(algorithm)
            };
            let lengths = edges(1 << 15, method);
            assert!(!lengths.is_empty());
            lengths.into_iter().try_for_each(|length| check(world, collective, length, memory))?;
        }
        Ok(())
    });
}

#[test]
fn the_choice_of_algorithm_for_few_ranks() {
    for size in [2, 3, 7] {
        cross_every_threshold(Setup::Threads(size), &[Memory::Shared]);
        cross_every_threshold(Setup::Processes(size), &[Memory::Private, Memory::Shared]);
    }
}

#[test]
fn the_choice_of_algorithm_for_many_ranks() {
    cross_every_threshold(Setup::Processes(16), &[Memory::Private]);
    cross_every_threshold(Setup::Processes(17), &[Memory::Private]);
    cross_every_threshold(Setup::Threads(17), &[Memory::Shared]);
}

#[test]
fn whole_chunks_and_one_element_more() {
    // Between its limits the chunk grows with every element. Take both ends, and odd steps between.
    let growing = edges(1 << 17, |bytes| chunk_bytes(bytes, 1));
    let mut lengths = [&growing[..4], &growing[growing.len() - 2..]].concat();
    lengths.extend(growing.iter().step_by((growing.len() / 6) | 1));
    for (chunks, of) in [(1, 0), (2, 0), (4, 0), (8, usize::MAX / 2)] {
        let length = chunks * chunk_bytes(of, 1) / WORD;
        lengths.extend([length, length + 1]);
    }
    for setup in [Setup::Processes(2), Setup::Processes(3), Setup::Threads(2)] {
        run(setup, |world| {
            Collective::ALL.into_iter().try_for_each(|collective| {
                lengths.iter().try_for_each(|&n| check(world, collective, n, Memory::Private))
            })
        });
    }
}

/// Such outputs are written past the cache, in whole lines.
#[test]
fn outputs_larger_than_the_cache() {
    let cache = rankwise_transport::largest_cache().unwrap_or(0).clamp(1 << 20, 64 << 20);
    let piece = cache / WORD / 3 + 3;
    for setup in [Setup::Processes(3), Setup::Threads(3)] {
        run(setup, |world| {
            let (input, mut out) = (list(world.rank(), 3 * piece), vec![7; 3 * piece + 2]);
            world.all_gather_into(&input[..piece], &mut out[1..=3 * piece], Axis(0))?;
            let gathered = (0..3 * piece).map(|i| noise(i / piece, i % piece));
            assert!([7].into_iter().chain(gathered).chain([7]).eq(out.iter().copied()));

            world.all_reduce_into(&input, &mut out[1..=3 * piece], op::Xor)?;
            let combined = (0..3 * piece).map(|i| noise(0, i) ^ noise(1, i) ^ noise(2, i));
            assert!([7].into_iter().chain(combined).chain([7]).eq(out));
            Ok(())
        });
    }
}

#[test]
fn payloads_that_end_in_the_first_cache_lines() {
    run(Setup::Processes(3), |world| {
        Collective::ALL.into_iter().try_for_each(|collective| {
            (0..20).try_for_each(|length| check(world, collective, length, Memory::Private))
        })
    });
}

/// Ranks whose inputs are carried meet ranks whose inputs are not.
#[test]
fn ranks_on_different_sides_of_the_carry_limit() {
    for setup in [Setup::Processes(2), Setup::Processes(3), Setup::Hybrid(2, 2)] {
        run(setup, |world| {
            for (seed, collective) in Collective::ALL.repeat(4).into_iter().enumerate() {
                let length = carry_limit(collective, world.size(), 1, false) / WORD;
                let mut trial = Trial::of_lists(collective, world.size(), length, Memory::Mixed);
                if collective.joins() {
                    trial.shapes[seed % world.size()][0] += seed / 10;
                }
                Trial { seed, ..trial }.check::<u64>(world)?;
            }
            Ok(())
        });
    }
}

/// A host gets only the parts of a post that its ranks need, unless it passes posts on.
#[test]
fn the_longest_posts_between_hosts() {
    for hosts in [&[0, 1][..], &[0, 0, 1], &[0, 1, 2, 0, 1, 1, 0], &[0, 1, 2, 3, 4, 5, 6, 7, 8]] {
        run(Setup::Hosts(hosts, 1), |world| {
            let (size, count) = (world.size(), *hosts.iter().max().unwrap() as usize + 1);
            for (seed, collective) in Collective::ALL.repeat(4).into_iter().enumerate() {
                let most = carry_limit(collective, size, count, false) / WORD;
                let length = [most, most + 1, most / 3, 67][seed / Collective::ALL.len()];
                let trial = Trial::of_lists(collective, size, length, Memory::Private);
                Trial { seed, root: seed % size, ..trial }.check::<u64>(world)?;
            }
            Ok(())
        });
    }
}

#[test]
fn an_opening_exchange_of_three_rounds() {
    run(Setup::Threads(259), |world| {
        Collective::ALL.into_iter().try_for_each(|c| check(world, c, 3, Memory::Private))
    });
}

/// A rank keeps a limited number of plans.
#[test]
fn more_different_calls_than_plans_are_kept() {
    run(Setup::Processes(9), |world| {
        let rooted = Collective::ALL.into_iter().filter(|collective| collective.has_root());
        for (collective, memory) in rooted.flat_map(|c| [(c, Memory::Private), (c, Memory::Shared)])
        {
            for root in (0..9).chain(0..2) {
                let length = carry_limit(collective, 9, 1, false) / WORD + 1;
                Trial { root, ..Trial::of_lists(collective, 9, length, memory) }
                    .check::<u64>(world)?;
            }
        }
        Ok(())
    });
}
