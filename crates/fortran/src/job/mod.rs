//! This image: how it joins the others, and what it knows of them.

mod board;
mod ending;
mod standalone;
mod waiting;

use crate::fault::{Fault, Status, stat};
use crate::memory::{self, Heap};
use crate::team::Team;
use crate::{remote, site};
pub use board::{Board, State};
pub use ending::{end_if_told, terminate};
use rankwise::World;
use rankwise::raw::{Interpreter, Operation};
use rankwise_transport::Link;
use rustix::rand::{GetRandomFlags, getrandom};
use std::error::Error;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicPtr, AtomicU64};
pub use waiting::Wait;

pub struct Image {
    /// This image's number, from 0.
    pub me: usize,
    pub count: usize,
    /// Random, and the same on all images.
    pub nonce: u64,
    pub board: Board,
    pub heap: Heap,
    pub initial: &'static Team,
    current: AtomicPtr<Team>,
    segment: AtomicU64,
    /// All the images. Only waits are made in it, so it never fails.
    world: World,
}

static IMAGE: OnceLock<Image> = OnceLock::new();

/// This image. It joins the job at the first call, which may come before `main`.
#[inline]
pub fn image() -> &'static Image {
    joined().unwrap_or_else(join)
}

#[inline]
pub fn joined() -> Option<&'static Image> {
    IMAGE.get()
}

#[cold]
fn join() -> &'static Image {
    let made = Image::new().unwrap_or_else(|cause| terminate(&format!("cannot start: {cause}")));
    let image = IMAGE.get_or_init(|| made);
    ending::watch_exit();
    if image.count > 1
        && let Err(cause) = remote::start_service(image)
    {
        terminate(&format!("cannot start a thread: {cause}"));
    }
    image
}

impl Image {
    fn new() -> Result<Self, Box<dyn Error>> {
        standalone::multiply()?;
        rankwise::raw::install(&Program);
        let world = rankwise::init()?;
        if world.link().spans_hosts() {
            return Err(format!(
                "coarray images share memory, so they must be on one host and use the shm \
                 transport, but this job is on {} hosts or uses another",
                world.link().host_count()
            )
            .into());
        }
        let (me, count) = (world.rank(), world.size());
        let mut nonce = [0; 8];
        getrandom(&mut nonce, GetRandomFlags::empty())?;
        world.broadcast_in_place(&mut nonce, 0)?;
        let (board, heap) = memory::map(&world, Board::bytes(count))?;
        let initial = Team::initial(world.split_apart(Operation::FormTeam, 0, me)?);
        Ok(Self {
            me,
            count,
            nonce: u64::from_ne_bytes(nonce),
            // SAFETY: all images have these zeroed bytes for a board, until they end.
            board: unsafe { Board::new(board, count) },
            heap,
            initial,
            current: AtomicPtr::new(std::ptr::from_ref(initial).cast_mut()),
            segment: AtomicU64::new(1),
            world,
        })
    }

    #[inline]
    pub fn link(&self) -> &Link {
        self.world.link()
    }

    /// The current team.
    #[inline]
    pub fn team(&self) -> &'static Team {
        // SAFETY: teams are never freed.
        unsafe { &*self.current.load(Acquire) }
    }

    pub fn set_team(&self, team: &'static Team) {
        self.current.store(std::ptr::from_ref(team).cast_mut(), Release);
    }

    /// Counts the image control statements. What another image has defined reaches this one only
    /// across such a statement.
    #[inline]
    pub fn segment(&self) -> u64 {
        self.segment.load(Relaxed)
    }

    #[inline]
    pub fn begin_segment(&self) {
        self.segment.store(self.segment() + 1, Relaxed);
    }

    /// Whether `other` still runs. One that was killed has failed.
    #[inline(never)]
    pub fn state(&self, other: usize) -> State {
        let declared = self.board.state(other);
        if declared != State::Running || self.link().departure(other).is_none() {
            return declared;
        }
        // It may have spoken between the first look and its end.
        ending::follow_any_error(self);
        self.board.leave(other, State::Failed)
    }

    /// Why a statement that needs all of `others` cannot succeed, if so. The standard ranks a
    /// stopped image above a failed one.
    #[cold]
    pub fn absence(&self, others: impl IntoIterator<Item = usize>) -> Option<Fault> {
        let states = others.into_iter().map(|other| (self.state(other), other));
        let (state, other) = states.filter(|&(state, _)| state != State::Running).min()?;
        let index = other + 1;
        Some(match (state, self.link().departure(other).and_then(|left| left.failure())) {
            (State::Stopped, _) => {
                Fault::new(stat::STOPPED_IMAGE, format!("image {index} has stopped"))
            }
            (_, Some(how)) => {
                Fault::new(stat::FAILED_IMAGE, format!("image {index} has failed: it {how}"))
            }
            _ => Fault::new(stat::FAILED_IMAGE, format!("image {index} has failed")),
        })
    }

    /// Fails if `other` has. Its memory outlives it, so only a statement with `stat=` looks for a
    /// death that nobody has noticed yet.
    #[inline]
    pub fn check_not_failed(&self, other: usize, status: Status) -> Result<(), Fault> {
        let state = if status.is_heeded() { self.state(other) } else { self.board.state(other) };
        if state == State::Failed { self.absence([other]).map_or(Ok(()), Err) } else { Ok(()) }
    }
}

/// What the core asks of the Fortran program.
struct Program;

impl Interpreter for Program {
    fn site(&self) -> Option<String> {
        Some(site::caller())
    }

    fn release(&self) {}

    fn interruption(&self) -> Option<String> {
        None
    }

    fn threads(&self) -> Vec<u32> {
        Vec::new()
    }
}

/// Static coarrays have their initial values by now, and no image may read one sooner.
#[unsafe(no_mangle)]
extern "C" fn _gfortran_caf_init(_argc: *mut i32, _argv: *mut *mut *mut u8) {
    memory::finish_allocating();
    Status::NONE.report("start", image().initial.synchronise(Operation::SyncAll, Status::NONE));
}
