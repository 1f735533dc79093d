//! Teams: which images are in each, and how the program's indices name them.

mod calls;
mod forming;
mod queries;
mod statements;

use crate::fault::{Fault, Outcome};
use crate::job::image;
use crate::lock;
pub use calls::{Survivors, explain};
use forming::Partition;
use rankwise::World;
use std::collections::HashMap;
use std::sync::Mutex;

const INITIAL_NUMBER: i32 = -1;

/// What a variable of `team_type` leads to. The program copies those freely, so it is never freed.
pub struct Team {
    number: i32,
    parent: Option<&'static Team>,
    /// Its images, in the order of their indices.
    pub images: &'static [usize],
    /// This image's index.
    index: i32,
    circle: &'static Circle,
    /// The teams that were formed from it, by the addresses of their circles and variables.
    children: Mutex<HashMap<(usize, usize), &'static Team>>,
}

/// What teams that were formed alike have in common, so that a loop which forms them does not
/// take ever more memory.
struct Circle {
    /// The teams that were formed with it, and itself.
    siblings: Partition,
    survivors: Mutex<Survivors>,
    children: Mutex<HashMap<&'static Partition, &'static Circle>>,
}

impl Circle {
    fn new(siblings: Partition, world: World) -> &'static Self {
        let (survivors, children) = (Survivors::new(world).into(), Mutex::default());
        Box::leak(Box::new(Self { siblings, survivors, children }))
    }
}

/// Every team of this image's.
static TEAMS: Mutex<Vec<&'static Team>> = Mutex::new(Vec::new());

impl Team {
    pub fn initial(world: World) -> &'static Self {
        let (me, siblings) = (world.rank(), [(INITIAL_NUMBER, world.members())].into());
        Self::new(INITIAL_NUMBER, None, Circle::new(siblings, world), me)
    }

    fn new(
        number: i32,
        parent: Option<&'static Self>,
        circle: &'static Circle,
        me: usize,
    ) -> &'static Self {
        let (images, children) = (&circle.siblings[&number], Mutex::default());
        let index = images.iter().take_while(|&&other| other != me).count() as i32 + 1;
        let team = &*Box::leak(Box::new(Self { number, parent, images, index, circle, children }));
        lock(&TEAMS).push(team);
        team
    }

    /// This team, and those that it lies within.
    fn lineage(&'static self) -> impl Iterator<Item = &'static Self> {
        std::iter::successors(Some(self), |team| team.parent)
    }

    /// The team in a variable, which may never have been defined.
    fn of(value: *const Self) -> Outcome<&'static Self> {
        let is_it = |team: &&Self| std::ptr::eq(*team, value);
        let found = image().team().lineage().find(is_it);
        let found = found.or_else(|| lock(&TEAMS).iter().rev().copied().find(is_it));
        found.ok_or_else(|| Fault::other("the team variable has not been defined by form team"))
    }

    /// The images of the initial team, or of one that was formed with this one.
    fn numbered(&self, number: i32) -> Outcome<&'static [usize]> {
        match self.circle.siblings.get(&number) {
            Some(images) => Ok(images),
            None if number == INITIAL_NUMBER => Ok(image().initial.images),
            None => Err(Fault::other(format!("no team {number} was formed with the current one"))),
        }
    }

    /// The image that has `index` here.
    #[inline]
    pub fn image_at(&self, index: i32) -> Outcome<usize> {
        image_among(self.images, index)
    }

    /// The image that a selector names, with its `team=` or `team_number=` if it has one.
    #[inline]
    pub fn select(&'static self, index: i32, selector: Selector) -> Outcome<usize> {
        if selector.team.is_null() & selector.number.is_null() {
            return self.image_at(index);
        }
        image_among(self.selected(selector)?, index)
    }

    #[inline(never)]
    fn selected(&'static self, Selector { team, number }: Selector) -> Outcome<&'static [usize]> {
        // SAFETY: the compiler passed one of them.
        match unsafe { team.as_ref() } {
            Some(&value) => (self.lineage().find(|team| std::ptr::eq(*team, value)))
                .map(|team| team.images)
                .ok_or_else(|| Fault::other("team= is neither the current team nor an ancestor")),
            // SAFETY: as above.
            None => self.numbered(unsafe { *number }),
        }
    }

    /// This image's index here.
    #[inline]
    pub fn index(&self) -> i32 {
        self.index
    }
}

/// The `team=` and `team_number=` of an image selector, each null if it has none.
#[derive(Clone, Copy)]
pub struct Selector {
    pub team: *const *const Team,
    pub number: *const i32,
}

impl Selector {
    pub const NONE: Self = Self { team: std::ptr::null(), number: std::ptr::null() };
}

#[inline]
fn image_among(images: &[usize], index: i32) -> Outcome<usize> {
    #[cold]
    fn no_such(index: i32, count: usize) -> Fault {
        Fault::other(format!("there is no image {index} in a team of {count}"))
    }
    let found = images.get((index as usize).wrapping_sub(1));
    found.copied().ok_or_else(|| no_such(index, images.len()))
}
