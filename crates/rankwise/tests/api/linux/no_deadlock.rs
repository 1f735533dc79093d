//! Waits that look like a deadlock for several times as long as a verdict takes, and are none.

use super::system::{apart, await_stop, signal};
use crate::support::{Setup, list, neighbours, pause, run, summed};
use rankwise::{Result, World, op};
use rankwise_testkit::{Board, processes};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock, mpsc};
use std::time::{Duration, Instant};

const LONG: u64 = 450;

/// Ranks 0 and 1 wait for each other, and go on only if something sends rank 1 a seven.
fn wait_for_each_other(world: &World) -> Result<()> {
    assert_eq!(world.receive::<u8>(1 - world.rank(), 0)?, 7);
    if world.rank() == 1 { world.send(&7u8, 0, 0) } else { Ok(()) }
}

#[test]
fn a_long_chain_that_ends_at_a_slow_rank() {
    for setup in [Setup::Threads(9), Setup::Processes(7)] {
        run(setup, |world| {
            let (rank, (next, previous)) = (world.rank(), neighbours(world));
            match rank {
                0 => pause(LONG),
                3 => assert_eq!(world.receive_any(0)?, (previous, previous)),
                _ => assert_eq!(world.receive::<usize>(previous, 0)?, previous),
            }
            world.send(&rank, next, 0).and(world.barrier())
        });
    }
}

#[test]
fn another_thread_of_the_rank_sends_later() {
    for (setup, sleeps) in apart(2).into_iter().zip([false, true]) {
        run(setup, |world| {
            let later = || {
                let start = Instant::now();
                while start.elapsed() < Duration::from_millis(LONG) {
                    if sleeps { pause(LONG) } else { std::thread::yield_now() }
                }
                world.send(&7u8, 1, 0).unwrap();
            };
            std::thread::scope(|scope| {
                if world.rank() == 0 {
                    let named = std::thread::Builder::new().name("rank 1".into());
                    named.spawn_scoped(scope, later).unwrap();
                }
                wait_for_each_other(world)
            })
        });
    }
}

#[test]
fn the_ranks_own_thread_sends_later_while_another_waits() {
    for setup in apart(2) {
        run(setup, |world| {
            std::thread::scope(|scope| {
                let waiter = scope.spawn(|| wait_for_each_other(world));
                if world.rank() == 0 {
                    pause(LONG);
                    world.send(&7u8, 1, 0)?;
                }
                waiter.join().unwrap()
            })
        });
    }
}

#[test]
fn a_thread_of_a_pool_sends_later_whenever_the_pool_was_started() {
    let pool = || {
        let (jobs, queue) = mpsc::channel::<Box<dyn FnOnce() + Send>>();
        std::thread::spawn(|| queue.into_iter().for_each(|job| job()));
        jobs
    };
    for before_init in [false, true] {
        processes(2, &[], || {
            let early = before_init.then(pool);
            let world = Arc::new(rankwise::init().unwrap());
            let (jobs, shared) = (early.unwrap_or_else(pool), Arc::clone(&world));
            let job = move || {
                pause(LONG);
                shared.send(&7u8, 1, 0).unwrap();
            };
            world.barrier().unwrap();
            if world.rank() == 0 {
                jobs.send(Box::new(job)).unwrap();
            }
            wait_for_each_other(&world).unwrap();
        });
    }
}

#[test]
fn a_pending_call_will_wake_a_thread_that_sends() {
    for setup in apart(3) {
        run(setup, |world| match world.rank() {
            0 => std::thread::scope(|scope| {
                let call = world.start_receive(0u8, 2, 0)?;
                scope.spawn(|| world.send(&crate::pending::block_on(call)?, 1, 0));
                wait_for_each_other(world)
            }),
            1 => wait_for_each_other(world),
            _ => {
                pause(LONG);
                world.send(&7u8, 0, 0)
            }
        });
    }
}

#[test]
fn a_pending_collective_frees_the_rank_that_is_waited_for() {
    for setup in apart(3) {
        run(setup, |world| {
            if world.rank() == 2 {
                pause(LONG);
            }
            let call = world.start_all_reduce(list(world.rank(), 50_000), op::Sum)?;
            if world.rank() == 0 {
                assert_eq!(world.receive::<u8>(1, 0)?, 7);
            }
            assert!(call.wait()? == summed(3, 50_000));
            if world.rank() == 1 { world.send(&7u8, 0, 0) } else { Ok(()) }
        });
    }
}

/// Its last word is that it needs rank 0, which has answered and now needs it.
#[test]
fn a_rank_that_was_stopped_while_it_waited() {
    let board = Board::new();
    run(Setup::Processes(3), |world| {
        let sleeper = world.broadcast(Some(&std::process::id()), 1)?;
        match world.rank() {
            0 => {
                pause(120);
                signal(sleeper, libc::SIGSTOP);
                await_stop(sleeper);
                world.send(&7u8, 1, 0)?;
                board.pin("stopped", "");
            }
            1 => {}
            _ => {
                board.wait("stopped");
                pause(LONG);
                signal(sleeper, libc::SIGCONT);
                return Ok(());
            }
        }
        wait_for_each_other(world)
    });
}

/// Starts a thread that waits for input, which comes after `LONG`, and then runs `act`.
fn on_input(act: impl FnOnce() + Send + 'static) {
    let mut writer = std::process::Command::new("sleep");
    writer.arg((LONG as f64 / 500.0).to_string());
    std::thread::spawn(move || writer.output().map(|_| act()).unwrap());
}

#[test]
fn a_thread_that_is_older_than_the_world_sends_when_input_comes() {
    processes(2, &[], || {
        let (worlds, world_for_it) = mpsc::channel::<Arc<World>>();
        on_input(move || {
            let world = world_for_it.recv().unwrap();
            if world.rank() == 0 {
                world.send(&7u8, 1, 0).unwrap();
            }
        });
        let world = Arc::new(rankwise::init().unwrap());
        worlds.send(Arc::clone(&world)).unwrap();
        wait_for_each_other(&world).unwrap();
    });
}

#[test]
fn such_a_thread_passes_its_input_to_one_that_sends() {
    processes(1, &[], || {
        let (lines, input) = mpsc::channel();
        on_input(move || lines.send(7u8).unwrap());
        let input = std::sync::Mutex::new(input);
        let pass_on = |world: &World| world.send(&input.lock().unwrap().recv().unwrap(), 1, 0);
        let outcome = rankwise::threads(2, |world| {
            std::thread::scope(|scope| {
                (world.rank() == 0).then(|| scope.spawn(|| pass_on(world).unwrap()));
                wait_for_each_other(world)
            })
        });
        outcome.unwrap();
    });
}

/// Takes `LONG`, in one of the ways that a watchdog waits.
fn dally(way: usize) {
    let start = Instant::now();
    while start.elapsed() < Duration::from_millis(LONG) {
        if way == 0 { pause(5) } else { std::thread::park_timeout(Duration::from_millis(LONG)) }
    }
}

#[test]
fn an_older_thread_that_polls_or_has_a_timer_gets_the_world_from_a_static_or_the_heap() {
    static WORLD: OnceLock<World> = OnceLock::new();
    for way in 0..2 {
        processes(2, &[], || {
            let (worlds, world_for_it) = mpsc::channel::<&'static World>();
            std::thread::spawn(move || {
                let world = world_for_it.recv().unwrap();
                dally(way);
                (world.rank() == 0).then(|| world.send(&7u8, 1, 0).unwrap())
            });
            let world = rankwise::init().unwrap();
            let world =
                if way == 0 { WORLD.get_or_init(|| world) } else { Box::leak(world.into()) };
            worlds.send(world).unwrap();
            wait_for_each_other(world).unwrap();
        });
    }
}

/// A rank that is the last to come to a collective never waits in it.
#[test]
fn an_older_thread_that_has_made_only_a_collective_is_no_watchdog() {
    processes(2, &[], || {
        let (groups, groups_for_it) = mpsc::channel::<[World; 2]>();
        let has_called = Arc::new(AtomicBool::new(false));
        let called = Arc::clone(&has_called);
        let helper = std::thread::spawn(move || {
            let [alone, both] = groups_for_it.recv().unwrap();
            alone.barrier().unwrap();
            called.store(true, Relaxed);
            dally(0);
            both.send(&7u8, 1, 0).unwrap();
        });
        let world = rankwise::init().unwrap();
        let (alone, both) = (world.split(world.rank(), 0).unwrap(), world.duplicate().unwrap());
        if world.rank() == 0 {
            groups.send([alone, both]).unwrap();
            rankwise_testkit::wait_until("the helper's call", || has_called.load(Relaxed));
            assert_eq!(world.receive::<u8>(1, 0).unwrap(), 7);
            helper.join().unwrap();
        } else {
            world.send(&both.receive::<u8>(0, 0).unwrap(), 0, 0).unwrap();
            std::mem::forget(groups);
        }
    });
}
