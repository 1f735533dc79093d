//! One large call, whose arrays are watched even after it has failed.

use super::trigger;
use rankwise::bytemuck::{Pod, Zeroable, cast_slice};
use rankwise::ndarray::ArrayD;
use rankwise::raw::Collective::{self, *};
use rankwise::{Element, Operator, Result, World, op};
use rankwise_trial::{Dice, Laid, Layout, Memory, Sample, Style, Trial, entangle};
use std::cell::Cell;
use std::time::Duration;

thread_local! {
    /// Whether this rank's operator is slow, so that it mostly has a chunk of another's array in hand.
    pub static DAWDLES: Cell<bool> = const { Cell::new(false) };
}

/// Its operator can set a fault off.
#[derive(Clone, Copy, Debug, PartialEq)]
#[repr(transparent)]
struct Wired(u64);

// SAFETY: it is a transparent integer.
unsafe impl Zeroable for Wired {}
// SAFETY: as above.
unsafe impl Pod for Wired {}
impl Element for Wired {}

impl Sample for Wired {
    type Partial = u64;

    fn from_noise(bits: u64) -> Self {
        Self(bits)
    }

    fn operator() -> impl Operator<Self> + Send + 'static {
        op::from_fn(|left: Self, right: Self| {
            if left.0.is_multiple_of(1024) {
                trigger::note_operator();
                if DAWDLES.get() {
                    rankwise_transport::platform::pause(Duration::from_micros(50));
                }
            }
            Self(entangle(left.0, right.0))
        })
    }

    fn widen(self) -> u64 {
        self.0
    }

    fn combine(left: u64, right: u64) -> u64 {
        entangle(left, right)
    }

    fn round(partial: u64) -> Self {
        Self(partial)
    }
}

/// Written over both arrays as soon as the call returns. A peer that still reads them gets a wrong
/// result, and one that still writes them leaves a mark.
const POISON: Wired = Wired(0xdead_dead_dead_dead);

#[derive(Clone, Copy, Debug, PartialEq)]
enum Way {
    Into,
    InPlace,
    /// Each rank sends its input to the next, in place of a collective.
    Message,
}

pub struct Large {
    trial: Trial,
    way: Way,
    /// The input and the output; what they are before a call; and what after one that succeeds.
    arrays: [Laid<Wired>; 2],
    before: [Laid<Wired>; 2],
    expected: [Laid<Wired>; 2],
}

impl Large {
    /// With `combines`, the call has an operator. If it `lends`, all arrays come from `alloc`.
    pub fn new(
        world: &World,
        dice: &mut Dice,
        elements: usize,
        combines: bool,
        lends: bool,
    ) -> Result<Self> {
        let (rank, size) = (world.rank(), world.size());
        let fit =
            Collective::ALL.into_iter().filter(|collective| collective.combines() || !combines);
        let collective = dice.pick(&Vec::from_iter(fit));
        let length = elements / if matches!(collective, Gather | AllGather) { size } else { 1 };
        let trial = Trial::of_lists(collective, size, length, Memory::Private);
        let trial = Trial { root: dice.below(size), ..trial };
        let way = match (collective, dice.below(8)) {
            // Only ranks that each have a core copy straight from each other's arrays.
            (_, throw) if !combines && throw < if size == 2 { 4 } else { 1 } => Way::Message,
            (Broadcast, _) | (Reduce | AllReduce | Scan, 4..) => Way::InPlace,
            _ => Way::Into,
        };
        let own: ArrayD<Wired> = trial.input(rank);
        let result = match way {
            Way::Message => Some(trial.input((rank + size - 1) % size)),
            _ => trial.interpreted(rank),
        };
        let shape = result
            .as_ref()
            .filter(|_| way != Way::InPlace)
            .map_or(&[1][..], |result| result.shape());
        let shared = dice.pick(&[
            [true; 2],
            [true; 2],
            [false; 2],
            [false; 2],
            [true, false],
            [false, true],
        ]);
        let style =
            dice.pick(&[Style::RowMajor, Style::RowMajor, Style::RowMajor, Style::Scattered]);
        let mut laid = |shared, shape| {
            Laid::new(world, &Layout::new(dice, Some(style), 1, shared || lends, false), shape)
        };
        let mut arrays = [laid(shared[0], own.shape())?, laid(shared[1], shape)?];
        arrays[0].assign(&own);
        let before = arrays.each_ref().map(Laid::copy);
        let mut expected = arrays.each_ref().map(Laid::copy);
        result.inspect(|result| expected[usize::from(way != Way::InPlace)].assign(result));
        Ok(Self { trial, way, arrays, before, expected })
    }

    /// Makes the arrays ready for the same call again.
    pub fn reset(&mut self) {
        self.check_untouched();
        for (array, before) in self.arrays.iter_mut().zip(&mut self.before) {
            array.view_mut().assign(&before.view_mut());
        }
    }

    pub fn call(&mut self, world: &World) -> Result<()> {
        let (rank, size, [input, out]) = (world.rank(), world.size(), &mut self.arrays);
        let (mut input, mut out) = (input.view_mut(), out.view_mut());
        match self.way {
            Way::Into => self.trial.writing(world, &input, &mut out),
            Way::InPlace => self.trial.in_place(world, &mut input),
            Way::Message => {
                let (to, from) = ((rank + 1) % size, (rank + size - 1) % size);
                match (self.trial.root, rank % 2) {
                    (0, _) => world.send_receive(&input, to, &mut out, from, 0),
                    (_, 0) => world
                        .send(&input, to, 0)
                        .and_then(|()| world.receive_into(&mut out, from, 0)),
                    _ => world
                        .receive_into(&mut out, from, 0)
                        .and_then(|()| world.send(&input, to, 0)),
                }
            }
        }
    }

    pub fn is_message(&self) -> bool {
        self.way == Way::Message
    }

    /// Checks the arrays just after the call, and poisons them.
    pub fn check(&mut self, succeeded: bool) {
        let [input, out] = [0, 1].map(|index| {
            let found = self.arrays[index].memory();
            let right =
                cast_slice::<_, u8>(found) == cast_slice::<_, u8>(self.expected[index].memory());
            self.arrays[index].view_mut().fill(POISON);
            right
        });
        let Self { trial, way, .. } = self;
        assert!(
            input || !succeeded && *way == Way::InPlace,
            "a wrong input after {way:?} {trial:?}"
        );
        assert!(out || !succeeded, "a wrong output after {way:?} {trial:?}");
    }

    /// Checks that nobody has written the arrays since they were poisoned.
    pub fn check_untouched(&mut self) {
        for array in &mut self.arrays {
            let untouched = array.view_mut().fold(true, |all, &element| all & (element == POISON));
            assert!(untouched, "an array changed after {:?} {:?}", self.way, self.trial);
        }
    }
}
