//! What each rank does: it starts up, makes a large call, runs a short program and, whenever a call
//! fails, recovers and begins again.

use super::News;
use super::large::{DAWDLES, Large};
use super::scenario::{Act, Fault, Kind, Scenario};
use super::trigger::{Aim, Trigger, Witness};
use crate::job::{Event, Setup, Transport, report};
use crate::program::{Action, Program};
use rankwise::{Result, World};
use rankwise_trial::Dice;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

const STEPS: usize = 12;
/// How often the large call is made, so that a fault can find the phase that it aims at.
const ATTEMPTS: usize = 3;
/// Shorter than any freeze that is to be a time-out.
const TIMEOUT: Duration = Duration::from_millis(5);

struct Script<'a> {
    scenario: &'a Scenario,
    /// For the faults of this process's ranks.
    triggers: Vec<&'static Trigger>,
}

/// From a few microseconds to a few thousand, with each scale as likely.
fn delay(dice: &mut Dice, scales: usize) -> Duration {
    Duration::from_nanos(((1000 + dice.below(1000)) << dice.below(scales)) as u64)
}

fn aims_at_loan(fault: Fault) -> bool {
    fault.seed.is_multiple_of(4)
}

/// Each attempt that misses makes the next one less choosy.
fn aim_at_large(fault: Fault, attempt: usize, world: &World) -> Aim<'_> {
    const TRANSFER: &[&str] = &["moving", "borrowing", "lending", "closing"];
    let dice = &mut Dice::new(fault.seed);
    let (phases, most): (&[_], _) = match dice.below(6) {
        _ if fault.kind == Kind::Panic => (&[], 12),
        _ if attempt + 1 == ATTEMPTS => (TRANSFER, 8),
        _ if aims_at_loan(fault) => (&["lending"], 4),
        0 => (&["opening"], 1),
        1 => (&["closing"], 1),
        2 => (&["borrowing"], 4),
        3 | 4 => (TRANSFER, 16),
        _ => (&[], 16),
    };
    let turns = dice.below(most) >> attempt;
    Aim { phases, turns, delay: delay(dice, 4), witness: Witness::World(world) }
}

pub fn play(setup: &Setup, scenario: &Scenario) -> anyhow::Result<()> {
    let variables = ["RANKWISE_RANK", "PMI_RANK", "PMIX_RANK"];
    let process =
        variables.iter().find_map(|name| std::env::var(name).ok()?.parse().ok()).unwrap_or(0);
    let in_threads = setup.transport == Transport::Threads;
    let own = scenario
        .faults
        .iter()
        .enumerate()
        .filter(|(_, fault)| fault.rank / setup.threads == process);
    let triggers = own.map(|(index, &fault)| Trigger::new(index, fault, in_threads)).collect();
    let (script, joined) = (Script { scenario, triggers }, AtomicBool::new(false));

    let starting = script.triggers.iter().find(|trigger| trigger.fault.act == Act::StartUp);
    let join = |init: &dyn Fn() -> Result<World>| {
        let Some(trigger) = starting else { return init() };
        let dice = &mut Dice::new(trigger.fault.seed);
        if dice.below(8) == 0 {
            trigger.strike_by_now("before init");
        }
        let (delay, witness) = (delay(dice, 14), Witness::Caller("in init"));
        trigger.during(Aim { phases: &[], turns: 0, delay, witness }, init)
    };
    let outcome = setup.enter_by(join, |world| {
        joined.store(true, Relaxed);
        script
            .begin(Act::StartUp, world, 0)
            .inspect(|trigger| trigger.strike_by_now("before any call"));
        script.live(world, 0)
    });
    if let Some(error) = outcome.as_ref().err().filter(|_| !joined.load(Relaxed)) {
        report(&Event::Fault(News::Unjoined(format!("{:.600}", error.to_string()))));
    }
    Ok(outcome?)
}

impl Script<'_> {
    /// Sets the time-out if the act is to have one, and gives this rank's trigger for it.
    fn begin(&self, act: Act, world: &World, recoveries: usize) -> Option<&'static Trigger> {
        let rank = world.members()[world.rank()];
        let fault =
            self.scenario.faults.iter().find(|fault| fault.act == act && recoveries == 0)?;
        // Some ranks have none, and learn of it from the others.
        if fault.kind == Kind::Timeout
            && (fault.seed >> rank & 1 == 1 || rank == usize::from(fault.rank == 0))
        {
            world.set_timeout(Some(TIMEOUT));
        }
        self.triggers
            .iter()
            .copied()
            .find(|trigger| (trigger.fault.act, trigger.fault.rank) == (act, rank))
    }

    fn live(&self, world: &World, recoveries: usize) -> Result<()> {
        let rank = world.members()[world.rank()];
        let dice = &mut Dice::new(self.scenario.seed + recoveries);
        let (mut large, mut program) =
            (None, Some(Program::new(world, dice.below(1 << 20), false)));
        let outcome = self
            .make_large_call(world, recoveries, dice, &mut large)
            .and_then(|()| {
                self.run_program(world, recoveries, program.as_mut().expect("it is there"))
            })
            .and_then(|()| world.barrier());
        let Err(error) = outcome else {
            large.iter_mut().for_each(Large::check_untouched);
            report(&Event::Done(rank));
            return Ok(());
        };
        let (kind, text) = (format!("{:?}", error.kind()), format!("{:.600}", error.to_string()));
        let culprit = error.rank().and_then(|culprit| world.members().get(culprit).copied());
        report(&Event::Fault(News::Failed { rank, recoveries, kind, culprit, text }));
        // A program may drop its other groups and its calls on the way to `recover`, or keep them.
        if (self.scenario.seed + rank).is_multiple_of(2) {
            program.take();
        }

        let recovered = match self.begin(Act::Recovery, world, recoveries) {
            Some(trigger) => {
                let dice = &mut Dice::new(trigger.fault.seed);
                if trigger.fault.kind == Kind::Panic {
                    trigger.strike_by_now(world.phase());
                }
                let phases = dice.pick(&[&["recovering"][..], &["settling"], &["settling"], &[]]);
                let aim = Aim {
                    phases,
                    turns: dice.below(2),
                    delay: delay(dice, 5),
                    witness: Witness::World(world),
                };
                let recovered = trigger.during(aim, || world.recover());
                trigger.strike_by_now("just recovered");
                recovered
            }
            None => world.recover(),
        }?;
        drop(program);
        large.iter_mut().for_each(Large::check_untouched);
        report(&Event::Fault(News::Recovered { rank, recoveries, members: recovered.members() }));
        recovered.set_timeout(None);
        self.live(&recovered, recoveries + 1)
    }

    fn make_large_call(
        &self,
        world: &World,
        recoveries: usize,
        dice: &mut Dice,
        kept: &mut Option<Large>,
    ) -> Result<()> {
        let first = self.scenario.faults[0];
        let is_target = first.act == Act::Large && recoveries == 0;
        let elements =
            if is_target { (12_000 + dice.below(12_000)) << dice.below(3) } else { 5000 };
        let dawdles = is_target && aims_at_loan(first);
        DAWDLES.set(dawdles && world.rank() != first.rank);
        let combines = dawdles || is_target && first.kind == Kind::Panic;
        let large = Large::new(world, dice, elements, combines, dawdles)?;
        let large = kept.insert(large);
        let mut trigger = None;
        for attempt in 0..if is_target { ATTEMPTS } else { 1 } {
            if attempt > 0 {
                large.reset();
            }
            let outcome = catch_unwind(AssertUnwindSafe(|| {
                world.barrier()?;
                trigger = self.begin(Act::Large, world, recoveries);
                let Some(trigger) = trigger else { return large.call(world) };
                let mut aim = aim_at_large(trigger.fault, attempt, world);
                if large.is_message() {
                    (aim.phases, aim.witness) = (&[], Witness::Caller("a message"));
                }
                trigger.during(aim, || large.call(world))
            }));
            large.check(matches!(outcome, Ok(Ok(()))));
            // Even a rank that panics must not have its arrays touched afterwards.
            let outcome = outcome.unwrap_or_else(|panic| {
                rankwise_transport::platform::pause(TIMEOUT);
                large.check_untouched();
                resume_unwind(panic)
            });
            if outcome.is_err()
                || attempt + 1 == ATTEMPTS
                || trigger.is_some_and(Trigger::has_struck)
            {
                trigger.inspect(|trigger| trigger.strike_by_now("just after"));
            }
            outcome?;
        }
        Ok(())
    }

    fn run_program(&self, world: &World, recoveries: usize, program: &mut Program) -> Result<()> {
        if self.scenario.faults[0].act != Act::Program || recoveries > 0 {
            return Ok(());
        }
        let trigger = self.begin(Act::Program, world, recoveries);
        let dice = &mut Dice::new(self.scenario.faults[0].seed);
        let fatal_step = dice.below(STEPS);
        for index in 0..STEPS {
            let step = program.next_step();
            let Some(trigger) = trigger.filter(|_| index == fatal_step) else {
                program.take(step)?;
                continue;
            };
            let witness = Witness::Caller(match step.action {
                Action::Collective | Action::Extra => "a collective",
                Action::Start => "a non-blocking call",
                Action::Send | Action::Receive | Action::Shift => "messages",
                Action::Split => "a split",
            });
            let aim = Aim { phases: &[], turns: 0, delay: delay(dice, 7), witness };
            let outcome = trigger.during(aim, || program.take(step));
            trigger.strike_by_now("between steps");
            outcome?;
        }
        program.finish()
    }
}
