//! Random programs: collectives, messages, splits and non-blocking calls, in several groups at once.
//!
//! A seed settles each step, alike on all ranks. The form in which a rank makes a call, and when it
//! waits for one that it has started, are its own choices.

mod disagreement;
mod extras;
mod messages;

use crate::campaign;
use crate::job::{Event, Order, Role, Setup, report};
use messages::Mail;
use rankwise::half::f16;
use rankwise::plan::{carry_limit, chunk_bytes};
use rankwise::raw::Collective;
use rankwise::{Result, World};
use rankwise_trial::{Dice, Form, Memory, Rgb, Sample, Started, Trial};

/// The steps of one program, and the programs of one job.
const STEPS: usize = 60;
const PROGRAMS: usize = 4;
/// How many groups a program has at most, beside the world that it is given.
const GROUPS: usize = 3;

pub fn campaign(args: &campaign::Args) -> anyhow::Result<()> {
    args.run(
        |seed, setup, _| Order {
            setup,
            role: Role::Programs { seed },
            launchers: args.launchers.clone(),
        },
        |order, transcript| transcript.failures(&order.setup),
    )
}

pub fn play(setup: &Setup, seed: usize) -> anyhow::Result<()> {
    Ok(setup.enter(|world| {
        for seed in seed * PROGRAMS..(seed + 1) * PROGRAMS {
            match seed % 3 {
                0 => run(&aged(world, seed)?, seed)?,
                _ => run(world, seed)?,
            }
        }
        report(&Event::Done(world.rank()));
        Ok(())
    })?)
}

/// A group whose count of calls is about to pass the limit of some type, or is near its own.
fn aged(world: &World, seed: usize) -> Result<World> {
    let edge = Dice::new(seed).pick(&[
        1 << 16,
        1 << 31,
        1 << 32,
        1 << 32,
        1 << 53,
        1 << 63,
        u64::MAX - 2000,
    ]);
    let group = world.duplicate()?;
    // Small and large calls leave stamps from before the leap.
    for length in [1, 20_000, 20_000, 3] {
        Trial::of_lists(Collective::AllReduce, group.size(), length, Memory::Mixed)
            .check::<u64>(&group)?;
    }
    // SAFETY: every rank does the same here, and a program makes fewer calls than are left.
    unsafe { group.skip_calls(edge - 12) };
    Ok(group)
}

/// Runs a whole program. Every other one ends in a disagreement, in a group of its own making.
pub fn run(world: &World, seed: usize) -> Result<()> {
    let mut program = Program::new(world, seed, true);
    for _ in 0..STEPS {
        let step = program.next_step();
        program.take(step)?;
    }
    if seed.is_multiple_of(2) { program.finish() } else { program.disagree() }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Action {
    Collective,
    /// A collective that most ranks only start.
    Start,
    Send,
    Receive,
    Shift,
    Extra,
    Split,
}

#[derive(Clone, Copy)]
pub struct Step {
    pub action: Action,
    /// That of its group.
    index: usize,
    /// Groups of different sizes throw dice a different number of times, so each step has its own.
    seed: usize,
}

/// A group, and what is under way in it.
#[derive(Default)]
struct Slot {
    started: Vec<Started>,
    mail: Mail,
    /// `None` for the program's own world.
    group: Option<World>,
}

pub struct Program<'w> {
    world: &'w World,
    /// Every rank has as many, and the same step made each on all.
    slots: Vec<Slot>,
    common: Dice,
    own: Dice,
    large: bool,
}

impl Slot {
    fn finish(&mut self, world: &World, own: &mut Dice) -> Result<()> {
        self.mail.deliver_all(self.group.as_ref().unwrap_or(world), own)?;
        while !self.started.is_empty() {
            self.started.swap_remove(own.below(self.started.len())).wait()?;
        }
        Ok(())
    }
}

impl<'w> Program<'w> {
    /// Only a `large` one has arrays of several chunks.
    pub fn new(world: &'w World, seed: usize, large: bool) -> Self {
        let mut common = Dice::new(seed);
        let own = Dice::new(common.below(1 << 20) + world.rank());
        Self { world, slots: vec![Slot::default()], common, own, large }
    }

    pub fn next_step(&mut self) -> Step {
        use Action::*;
        let weights = [
            (Collective, 6),
            (Start, 3),
            (Send, 3),
            (Receive, 2),
            (Shift, 1),
            (Extra, 3),
            (Split, 2),
        ];
        let actions = Vec::from_iter(
            weights.into_iter().flat_map(|(action, n)| std::iter::repeat_n(action, n)),
        );
        let (action, index) = (self.common.pick(&actions), self.common.below(self.slots.len()));
        Step { action, index, seed: self.common.below(1 << 24) }
    }

    pub fn take(&mut self, Step { action, index, seed }: Step) -> Result<()> {
        let (dice, own, slot) = (&mut Dice::new(seed), &mut self.own, &mut self.slots[index]);
        let group = slot.group.as_ref().unwrap_or(self.world);
        match action {
            Action::Collective | Action::Start => {
                let call = [call::<u64>, call::<u64>, call::<f16>, call::<Rgb>][dice.below(4)];
                let starts = action == Action::Start && own.below(4) > 0;
                slot.started.extend(call(group, dice, self.large, starts)?);
            }
            Action::Send => slot.mail.send(group, dice, own, self.large)?,
            Action::Receive => slot.mail.deliver(group, dice, own)?,
            Action::Shift => messages::shift(group, dice, own, self.large)?,
            Action::Extra => extras::call(group, dice)?,
            Action::Split => self.split(index, dice)?,
        }
        let started = &mut self.slots[index].started;
        if !started.is_empty() && self.own.below(3) == 0 {
            started.swap_remove(self.own.below(started.len())).wait()?;
        }
        Ok(())
    }

    /// Makes a group from the one at `index`. It may take the place of another, even of its parent.
    fn split(&mut self, index: usize, dice: &mut Dice) -> Result<()> {
        let (place, colors) = (1 + dice.below(GROUPS), 1 + dice.below(2));
        let parent = self.slots[index].group.as_ref().unwrap_or(self.world);
        let wishes =
            Vec::from_iter((0..parent.size()).map(|_| (dice.below(colors), dice.below(3))));
        let (color, key) = wishes[parent.rank()];
        let group = parent.split(color, key)?;
        let mut members =
            Vec::from_iter((0..parent.size()).filter(|&rank| wishes[rank].0 == color));
        members.sort_by_key(|&rank| wishes[rank].1);
        assert_eq!(
            group.members(),
            Vec::from_iter(members.iter().map(|&rank| parent.members()[rank]))
        );
        assert_eq!(members[group.rank()], parent.rank());
        let slot = Slot { group: Some(group), ..Slot::default() };
        match self.slots.get_mut(place) {
            Some(old) => {
                old.finish(self.world, &mut self.own)?;
                *old = slot;
            }
            None => self.slots.push(slot),
        }
        Ok(())
    }

    /// Receives every message, and waits for every call.
    pub fn finish(&mut self) -> Result<()> {
        self.slots.iter_mut().try_for_each(|slot| slot.finish(self.world, &mut self.own))
    }

    /// Ends the program with a disagreement. The calls that were started before it must not suffer.
    fn disagree(mut self) -> Result<()> {
        let dice = &mut Dice::new(self.common.below(1 << 24));
        self.split(0, dice)?;
        let (index, seed) =
            (1 + self.common.below(self.slots.len() - 1), self.common.below(1 << 24));
        let earlier = std::mem::take(&mut self.slots[index].started);
        self.finish()?;
        // `recover` would end the calls of ranks that are still busy in groups split from this one.
        self.world.barrier()?;
        let group = self.slots[index].group.as_ref().expect("it is not the world");
        disagreement::plant(group, &mut Dice::new(seed), || {
            earlier.into_iter().try_for_each(Started::wait)
        })
    }
}

/// A number of bytes: small, or near the limit of the opening exchange, or near whole chunks.
fn bytes(dice: &mut Dice, collective: Collective, size: usize, large: bool) -> usize {
    let near = |dice: &mut Dice, edge: usize| (edge + 8 * dice.below(5)).saturating_sub(16);
    let hosts = 1 + dice.below(2);
    let edge = match dice.below(if large { 12 } else { 9 }) {
        0..4 => return dice.below(300),
        4..7 => return dice.below(6000),
        7 => return dice.below(40_000),
        8 => carry_limit(collective, size, 1, dice.below(2) == 0),
        9 => carry_limit(collective, size, hosts, false),
        10 => chunk_bytes(usize::MAX / 2, 1) * (1 + dice.below(2)),
        _ => return dice.below(1 << 15) << dice.below(5),
    };
    near(dice, edge)
}

/// Makes a collective call, or just `starts` it.
fn call<T: Sample>(
    group: &World,
    dice: &mut Dice,
    large: bool,
    starts: bool,
) -> Result<Option<Started>> {
    let (seed, size) = (dice.below(1 << 16), group.size());
    let collective = Collective::ALL[seed % Collective::ALL.len()];
    let length = bytes(dice, collective, size, large) / size_of::<T>();
    // Only a list has just the length that is asked for.
    let trial = match dice.below(3) {
        0 => {
            let list = Trial::of_lists(collective, size, length, dice.pick(&Memory::ALL));
            Trial { seed, root: dice.below(size), form: Some(dice.pick(&Form::ALL)), ..list }
        }
        _ => Trial::random(seed, size, length..length + 1),
    };
    let expected = trial.interpreted::<T>(group.rank());
    if starts {
        trial.start(group, expected).map(Some)
    } else {
        trial.check_against(group, expected).map(|()| None)
    }
}
