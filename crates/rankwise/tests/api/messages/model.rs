//! Random programs. Every rank draws the same list of events, and acts on those that are its own.
//! A receive is drawn only after its message's send, so the program cannot deadlock, and a queue
//! for each group, pair and tag says what it must get.

use crate::support::{Dice, Setup, list, run, summed};
use rankwise::{Pending, Result, World, op};
use std::collections::{BTreeMap, VecDeque};

/// A group, a sender, a receiver and a tag.
type Channel = (usize, usize, usize, u32);

const LENGTHS: [usize; 10] = [0, 1, 1, 5, 6, 100, 100, 2048, 9000, 40_000];

fn play(world: &World, seed: usize) -> Result<()> {
    let (rank, size, dice) = (world.rank(), world.size(), &mut Dice::new(seed));
    let groups = [world.duplicate()?, world.duplicate()?];
    let mut queues = BTreeMap::<Channel, VecDeque<(usize, usize)>>::new();
    let mut pending = Vec::<(Pending<Vec<u64>>, Vec<u64>)>::new();
    let check = |(call, expected): (Pending<Vec<u64>>, Vec<u64>)| {
        call.wait().map(|found| assert!(found == expected, "seed {seed}"))
    };
    for event in 0.. {
        let (kind, blocking) = (if event < 500 { dice.below(20) } else { 10 }, dice.below(3) > 0);
        match kind {
            0..10 => {
                let channel =
                    (dice.below(2), dice.below(size), dice.below(size), dice.pick(&[0, 1, 9]));
                let ((group, from, to, tag), length) = (channel, dice.pick(&LENGTHS));
                queues.entry(channel).or_default().push_back((event, length));
                if from == rank && blocking {
                    groups[group].send(&list(event, length), to, tag)?;
                } else if from == rank {
                    let message = list(event, length);
                    pending.push((groups[group].start_send(message.clone(), to, tag)?, message));
                }
            }
            10..18 if !queues.is_empty() => {
                let channel = *queues.keys().nth(dice.below(queues.len())).unwrap();
                let (sent, length) = queues.get_mut(&channel).unwrap().pop_front().unwrap();
                queues.retain(|_, queue| !queue.is_empty());
                let (group, from, to, tag) = (&groups[channel.0], channel.1, channel.2, channel.3);
                if to == rank && kind == 17 {
                    assert_eq!(group.probe(Some(from), tag)?.shape(), Some(&[length][..]));
                }
                if to == rank && blocking {
                    assert!(
                        group.receive::<Vec<u64>>(from, tag)? == list(sent, length),
                        "seed {seed}"
                    );
                } else if to == rank {
                    pending.push((group.start_receive(Vec::new(), from, tag)?, list(sent, length)));
                }
            }
            18 => {
                let (group, length) = (&groups[dice.below(2)], dice.pick(&LENGTHS));
                if dice.below(size) == rank {
                    assert!(
                        group.all_reduce(&list(rank, length), op::Sum)? == summed(size, length)
                    );
                } else {
                    let call = group.start_all_reduce(list(rank, length), op::Sum)?;
                    pending.push((call, summed(size, length)));
                }
            }
            19 if !pending.is_empty() => check(pending.swap_remove(event % pending.len()))?,
            _ if event >= 500 => break,
            _ => {}
        }
    }
    pending.into_iter().rev().try_for_each(check)
}

#[test]
fn random_programs_get_what_the_model_says() {
    let (threads, processes) = ([1, 2, 5].map(Setup::Threads), [2, 3].map(Setup::Processes));
    let setups = threads.into_iter().chain(processes).chain([Setup::Hybrid(2, 2)]);
    for (index, setup) in setups.enumerate() {
        run(setup, |world| (0..4).try_for_each(|seed| play(world, 100 * index + seed)));
    }
}
