//! Worlds whose ranks are threads.

use super::panics::{caught_panic, remember_panics};
use super::{World, given, sending};
use crate::group::Handover;
use crate::raw::{Collective, Operation, Request};
use crate::waiting::Lineage;
use crate::{Error, ErrorKind, Result};
use ndarray::Array2;
use rankwise_transport::platform::{HAS_THREADS, memory_limits};
use rankwise_transport::{Departure, Link, MAX_RANKS, Ticket, spread};
use std::fmt::Display;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex, PoisonError};

/// What a main thread usually has, so that a program can move from processes to threads.
pub(crate) const STACK_BYTES: usize = 8 << 20;

/// Runs `body` as `size` ranks, each on a thread of this process.
///
/// Gives their results in rank order. If any returns an error or panics, the ranks that need it get
/// [`ErrorKind::RankFailed`], and this gives the first cause once all have ended.
///
/// ```
/// let words = ["one", "three", "seven"];
/// let longest = rankwise::threads(3, |world| {
///     world.all_reduce(&words[world.rank()].len(), rankwise::op::Max)
/// })?;
/// assert_eq!(longest, [5, 5, 5]);
/// # Ok::<(), rankwise::Error>(())
/// ```
pub fn threads<R, E, F>(size: usize, body: F) -> Result<Vec<R>>
where
    F: Fn(&World) -> Result<R, E> + Sync,
    R: Send,
    E: Display,
{
    if let Some(text) = refuse_size(size, 1) {
        return Err(Error::new(ErrorKind::InvalidArgument, None, text));
    }
    run_ranks(Link::threads(size).map_err(|cause| no_room(None, &cause))?, None, body)
}

fn refuse_size(threads: usize, ranks: usize) -> Option<String> {
    if !HAS_THREADS && threads > 1 {
        return Some(format!(
            "a rank in a browser cannot start {threads} threads; the page starts the ranks, and \
             each gets its world from init()"
        ));
    }
    let size = threads.saturating_mul(ranks);
    (!(1..=MAX_RANKS).contains(&size))
        .then(|| format!("a world has 1 to {MAX_RANKS} ranks, not {size}"))
}

pub(crate) fn no_room(rank: Option<usize>, cause: &std::io::Error) -> Error {
    Error::new(ErrorKind::Resources, rank, format!("no memory to share: {cause}"))
}

impl World {
    /// Runs `body` on `count` threads for each rank, as one world that is `count` times the size.
    /// Rank `r` becomes ranks `r * count..(r + 1) * count`, and gets their results.
    ///
    /// A collective: all ranks pass the same `count`. It counts as two of this world's calls.
    /// Failures are as for [`threads`].
    ///
    /// ```
    /// let world = rankwise::init()?;
    /// let sizes = world.threads(4, |all| all.all_reduce(&1, rankwise::op::Sum))?;
    /// assert_eq!(sizes, [4 * world.size(); 4]);
    /// # Ok::<(), rankwise::Error>(())
    /// ```
    #[track_caller]
    pub fn threads<R, E, F>(&self, count: usize, body: F) -> Result<Vec<R>>
    where
        F: Fn(&World) -> Result<R, E> + Sync,
        R: Send,
        E: Display,
    {
        let links = self.multiply(count)?;
        let host = self.group.link.host();
        host.count_ranks(count as isize - 1);
        let results = run_ranks(links, Some(self), body);
        host.count_ranks(1 - count as isize);
        results
    }

    #[track_caller]
    fn multiply(&self, count: usize) -> Result<Vec<Link>> {
        let _alone = self.group.handover(Handover::Founding, Operation::Threads)?;
        let link = &self.group.link;
        let give_up = |cause| self.group.fail(no_room(Some(self.rank()), &cause));
        let objection = refuse_size(count, self.size());
        // One word for each thread, so that the check of shapes compares the counts.
        let mut words = Array2::<u64>::zeros((1, if objection.is_none() { count } else { 0 }));
        let keeper = (0..self.size()).find(|&rank| !link.is_far(rank)).expect("this rank is here");
        if self.rank() == keeper && objection.is_none() {
            words[[0, 0]] = link.reserve(count * self.size()).map_err(give_up)?.0;
        }
        let (operation, objection) = (Operation::Threads, objection.as_deref());
        let request = Request { operation, objection, ..sending(Collective::AllGather, &words) };
        let tickets: Array2<u64> = given(self.run_fresh(request)?);
        // SAFETY: this host's first rank reserved the ticket for this size, and each comes here once.
        let links =
            unsafe { link.multiply(Ticket(tickets[[keeper, 0]]), count) }.map_err(give_up)?;
        // A peer can fail a call that succeeds here, and the new world would wait for it for ever.
        // After a second call each peer is known to hold its links, and so to be able to end them.
        self.barrier_in(operation).inspect_err(|error| {
            let failure = Departure::Failed(format!("was never started: {}", error.cause()));
            links.iter().for_each(|link| link.endpoint().end(&failure));
        })?;
        Ok(links)
    }
}

/// Why each rank failed, in the order in which they did.
#[derive(Default)]
struct Failures(Mutex<Vec<(usize, Error)>>);

impl Failures {
    /// Records a rank's failure, and only then lets its peers know.
    fn end(&self, world: &World, how: String) {
        let rank = world.rank();
        // An error of its world came first, whether the rank passes it on or has its own words.
        let error = match world.group.error() {
            Some(error) if how.contains(error.cause()) => error.clone(),
            Some(error) => error.followed_by(&format!("rank {rank} then {how}")),
            None => Error::new(ErrorKind::RankFailed, Some(rank), format!("rank {rank} {how}")),
        };
        self.0.lock().unwrap_or_else(PoisonError::into_inner).push((rank, error));
        world.group.link.endpoint().end(&Departure::Failed(how));
    }

    /// The first failure, or else the results.
    fn outcome<R>(self, results: Option<Vec<R>>) -> Result<Vec<R>> {
        match self.0.into_inner().unwrap_or_else(PoisonError::into_inner).into_iter().next() {
            Some((_, error)) => Err(error),
            None => Ok(results.expect("a rank with no result has failed")),
        }
    }
}

fn run_ranks<R, E, F>(links: Vec<Link>, parent: Option<&World>, body: F) -> Result<Vec<R>>
where
    F: Fn(&World) -> Result<R, E> + Sync,
    R: Send,
    E: Display,
{
    remember_panics(None);
    let failures = Failures::default();
    let run = |world: &World| {
        if world.size() > 1 {
            spread(world.rank());
        }
        let _enrolled = world.group.rank.lineage.enrol();
        let attempt = || body(world).map_err(|error| format!("returned an error: {error:#}"));
        let outcome = catch_unwind(AssertUnwindSafe(attempt));
        let outcome = outcome.unwrap_or_else(|payload| Err(caught_panic(&*payload)));
        match outcome {
            Ok(_) => {
                world.group.rank.engine.drain(&world.group);
                world.group.link.endpoint().end(&Departure::Finished);
            }
            Err(ref how) => failures.end(world, how.clone()),
        }
        outcome.ok()
    };
    let world_of = |link: Link| {
        let lineage = Lineage::of_thread(parent.map(|parent| &parent.group.rank.lineage));
        let world = World::new(link, lineage);
        world.set_timeout(parent.and_then(|parent| parent.group.timeout()));
        world
    };
    if !HAS_THREADS {
        // There is just one link, and its rank has the thread that would only wait for it.
        let results = links.into_iter().map(|link| run(&world_of(link))).collect();
        return failures.outcome(results);
    }
    let results = std::thread::scope(|scope| {
        let start = |link: Link| {
            let world = Arc::new(world_of(link));
            let thread = std::thread::Builder::new().name(format!("rank {}", world.rank()));
            let own = Arc::clone(&world);
            let started = thread.stack_size(STACK_BYTES).spawn_scoped(scope, move || run(&own));
            let how = |cause| format!("got no thread: {cause}{}", memory_limits());
            started.map_err(|cause| failures.end(&world, how(cause))).ok()
        };
        let threads: Vec<_> = links.into_iter().map(start).collect();
        threads.into_iter().map(|thread| thread?.join().ok()?).collect()
    });
    failures.outcome(results)
}
