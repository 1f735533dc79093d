//! Coarrays. The images of a team allocate one together, each in its own arena, and tell each
//! other where.

use super::{Contents, Owner, reach, sort};
use crate::descriptor::{Descriptor, Spare, class};
use crate::fault::{Fault, Outcome, Status, stat};
use crate::job::{Image, image};
use crate::lock;
use crate::team::Team;
use rankwise::raw::Operation;
use std::collections::{BTreeMap, BTreeSet};
use std::ptr::{null_mut, with_exposed_provenance_mut};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::sync::{Mutex, OnceLock};

/// One image's part of a coarray.
#[derive(Default)]
struct Part {
    /// Zero on an image outside the team.
    address: usize,
    /// The segment in which it was last used, doubled, plus 1 if no pointer leads out of it.
    searched: AtomicU64,
    /// How often it has been used in that segment without that being known.
    errands: AtomicUsize,
}

/// What a coarray's token leads to.
pub struct Coarray {
    parts: Box<[Part]>,
    pub bytes: usize,
    /// Whether it is the lock of a critical construct.
    pub is_critical: bool,
    pub is_text: bool,
    /// Whether it has one element. A static array of one is registered just as a scalar is.
    pub is_single: bool,
    /// Any derived type may hold pointers: the compiler says nothing of those that lie within
    /// another component.
    contents: Contents,
    team: &'static Team,
    /// Where the program had it at first, which `move_alloc` may since have left.
    variable: (*mut usize, Descriptor),
    /// Its descriptor, if it is an allocatable array.
    bounds: OnceLock<Box<[u8]>>,
    /// The parts of it that have been given names of their own, by their offsets.
    aliases: Mutex<BTreeMap<usize, Box<Coarray>>>,
}

/// The tokens of all coarrays, and of those whose `allocate` statement has yet to end.
static LIVE: Mutex<BTreeSet<usize>> = Mutex::new(BTreeSet::new());
static NEW: Mutex<Vec<usize>> = Mutex::new(Vec::new());
static IS_ALLOCATING: AtomicBool = AtomicBool::new(false);
static HAS_STAT: AtomicBool = AtomicBool::new(false);

/// How the meeting went, if the images have had the one that a `deallocate` needs.
static MET: Mutex<Option<Outcome>> = Mutex::new(None);

impl Coarray {
    #[inline]
    pub fn of(token: *const Self) -> Outcome<&'static Self> {
        // SAFETY: a token lasts until its coarray is deallocated, and the program uses it no longer.
        unsafe { token.as_ref() }.ok_or_else(|| Fault::other("the coarray is not allocated"))
    }

    /// Where `owner` has its part.
    #[inline]
    pub fn on(&self, owner: usize) -> Outcome<*mut u8> {
        match self.parts[owner].address {
            0 => Err(not_there(owner)),
            address => Ok(with_exposed_provenance_mut(address)),
        }
    }

    /// The `T` that lies `offset` bytes into `owner`'s part.
    #[inline]
    pub fn atomic<T: Sync>(&self, owner: usize, offset: usize) -> Outcome<&'static T> {
        if offset.saturating_add(size_of::<T>()) > self.bytes {
            return Err(Fault::other("the variable lies outside its coarray"));
        }
        // SAFETY: it lies in the coarray, and the program uses it only as an atomic.
        Ok(unsafe { &*self.on(owner)?.add(offset).cast() })
    }

    /// Whether an accessor can run on `owner`'s part from this image.
    #[inline]
    pub fn is_within_reach(&self, image: &Image, owner: usize) -> bool {
        self.contents == Contents::Plain
            || owner == image.me
            || self.parts[owner].searched.load(Relaxed) == image.segment() << 1 | 1
            || self.search(image, owner)
    }

    /// A part that takes long to search is left to its owner, until the errands have taken as long.
    #[inline(never)]
    fn search(&self, image: &Image, owner: usize) -> bool {
        let Part { address, searched, errands } = &self.parts[owner];
        let is_first = searched.load(Relaxed) >> 1 != image.segment();
        let count = if is_first { 1 } else { errands.load(Relaxed) + 1 };
        errands.store(count, Relaxed);
        let is_closed = count.is_power_of_two()
            && reach::is_closed(image, owner, *address..address + self.bytes, count);
        searched.store(image.segment() << 1 | u64::from(is_closed), Relaxed);
        is_closed
    }

    /// How long its descriptor may be, with the token and a polymorphic coarray's dynamic type.
    /// Zero if accessors read nothing but the axes.
    #[inline]
    pub fn polymorphic_bytes(&self) -> usize {
        if self.contents == Contents::Plain {
            0
        } else {
            self.bounds.get().map_or(0, |bounds| bounds.len())
        }
    }

    pub fn descriptor(&self) -> Option<Descriptor> {
        self.bounds.get().map(|bytes| Descriptor(bytes.as_ptr().cast_mut().cast()))
    }
}

#[cold]
fn not_there(owner: usize) -> Fault {
    Fault::other(format!("the coarray was allocated in a team without image {}", owner + 1))
}

pub(super) fn allocate(
    size: usize,
    sort: i32,
    token: *mut usize,
    descriptor: Descriptor,
    status: Status,
) -> Outcome {
    let (image, team) = (image(), image().team());
    IS_ALLOCATING.store(true, Relaxed);
    HAS_STAT.store(status.is_heeded(), Relaxed);
    // Locks, critical constructs and events are counted. Each is a word that begins as zero.
    let (is_words, is_critical) = (sort > sort::ALLOCATABLE, sort == sort::CRITICAL);
    let bytes = if is_words { size.saturating_mul(size_of::<u64>()) } else { size };
    let contents = if is_words { Contents::Plain } else { Contents::of(descriptor) };
    let own = image.heap.allocate(bytes, contents, Owner::Runtime).unwrap_or(null_mut());
    if is_words && !own.is_null() {
        // SAFETY: the block is that long, and nobody else knows of it yet.
        unsafe { own.write_bytes(0, bytes) };
    }
    let parts = compare(team, own, bytes, status).inspect_err(|_| image.heap.free(own.addr()))?;
    let coarray = Coarray {
        parts,
        bytes,
        is_critical,
        is_single: bytes == descriptor.head().element_bytes,
        is_text: descriptor.head().class == class::CHARACTER,
        contents,
        team,
        variable: (token, descriptor),
        bounds: OnceLock::new(),
        aliases: Mutex::default(),
    };
    let coarray = Box::into_raw(Box::new(coarray));
    lock(&LIVE).insert(coarray.expose_provenance());
    if descriptor.head().rank > 0 {
        lock(&NEW).push(coarray.addr());
    }
    descriptor.set_data(own);
    // SAFETY: the compiler passed it.
    unsafe { *token = coarray.addr() };
    Ok(())
}

/// Every image's part. All fail together if one has no memory, or another size.
fn compare(team: &Team, own: *mut u8, bytes: usize, status: Status) -> Outcome<Box<[Part]>> {
    let (all, outcome) = team.gather(Operation::Allocate, [own.addr(), bytes], status);
    outcome?;
    let mut parts: Box<[Part]> = (0..image().count).map(|_| Part::default()).collect();
    let (first, [_, expected]) = all[0];
    for (owner, [address, bytes]) in all {
        let (index, first) = (owner + 1, first + 1);
        if address == 0 {
            let text = format!("image {index} has no memory for {bytes} bytes");
            return Err(Fault::new(stat::NO_MEMORY, text));
        } else if bytes != expected {
            return Err(Fault::other(format!(
                "the coarray has {expected} bytes on image {first}, but {bytes} on image {index}"
            )));
        }
        parts[owner].address = address;
    }
    Ok(parts)
}

/// Makes the token, which is a coarray's, that of the part of it which `descriptor` describes. The
/// compiler never deregisters it, so it lasts as long as the whole.
pub(super) fn associate(token: *mut usize, descriptor: Descriptor) -> Outcome {
    // SAFETY: the compiler passed it.
    let whole = Coarray::of(with_exposed_provenance_mut(unsafe { *token }))?;
    let offset = descriptor.head().data.addr().wrapping_sub(whole.on(image().me)?.addr());
    if !(1..whole.bytes).contains(&offset) {
        return Ok(());
    }
    let shift = |part: &Part| match part.address {
        0 => Part::default(),
        address => Part { address: address + offset, ..Part::default() },
    };
    let alias = || Coarray {
        parts: whole.parts.iter().map(shift).collect(),
        bytes: whole.bytes - offset,
        bounds: OnceLock::new(),
        aliases: Mutex::default(),
        ..*whole
    };
    let mut aliases = lock(&whole.aliases);
    let alias: *const Coarray = &**aliases.entry(offset).or_insert_with(|| Box::new(alias()));
    // SAFETY: as above.
    unsafe { *token = alias.expose_provenance() };
    Ok(())
}

/// The compiler ends an `allocate` with a `sync all`, which has no `stat=` even if the statement
/// has. Gives whether this is such a one, of a statement that has.
#[inline]
pub fn finish_allocating() -> bool {
    IS_ALLOCATING.load(Relaxed) && {
        IS_ALLOCATING.store(false, Relaxed);
        std::mem::take(&mut *lock(&NEW)).into_iter().for_each(keep_bounds);
        HAS_STAT.load(Relaxed)
    }
}

/// The compiler sets the bounds only after it has the memory.
fn keep_bounds(token: usize) {
    // SAFETY: a coarray is no longer new when it is freed.
    let coarray = unsafe { &*with_exposed_provenance_mut::<Coarray>(token) };
    let (token, descriptor) = coarray.variable;
    // The token, the dynamic type and its length.
    let most =
        token.addr().wrapping_sub(descriptor.0.addr()).saturating_add(3 * size_of::<usize>());
    let mut bytes = vec![0; most.clamp(descriptor.bytes(), size_of::<Spare>())];
    // SAFETY: the statement that allocated the variable is still under way.
    unsafe { descriptor.copy_to(bytes.as_mut_ptr(), bytes.len()) };
    let _ = coarray.bounds.set(bytes.into());
}

/// The compiler takes a coarray's components away before it comes to the coarray, and other images
/// may still be reading them. So the images meet at the first component, if they have one.
pub(super) fn begin_deallocating() {
    // It is not known yet whether the statement has a `stat=`.
    let mut unread = 0;
    let meet = || image().team().synchronise(Operation::Deallocate, Status::only(&raw mut unread));
    lock(&MET).get_or_insert_with(meet);
}

/// `None` if the token is no coarray's.
pub(super) fn deallocate(token: *mut usize, status: Status) -> Option<Outcome> {
    // SAFETY: the compiler passed it.
    let value = unsafe { *token };
    if super::is_shared(token.addr()) || !lock(&LIVE).contains(&value) {
        return None;
    }
    finish_allocating();
    let met = lock(&MET).take();
    let outcome = met.unwrap_or_else(|| image().team().synchronise(Operation::Deallocate, status));
    // After an error the compiler takes the coarray to be allocated still.
    Some(outcome.map(|()| {
        free(value);
        // SAFETY: as above.
        unsafe { *token = 0 };
    }))
}

fn free(token: usize) {
    lock(&LIVE).remove(&token);
    // SAFETY: it came from a box, and was live until now.
    let coarray = unsafe { Box::from_raw(with_exposed_provenance_mut::<Coarray>(token)) };
    image().heap.free(coarray.parts[image().me].address);
}

/// Frees what was allocated in `team`, as `end team` must once its images have met.
pub fn deallocate_all(team: &Team) {
    let live = lock(&LIVE).clone();
    for value in live {
        // SAFETY: it is live.
        let coarray = unsafe { &*with_exposed_provenance_mut::<Coarray>(value) };
        let (token, descriptor) = coarray.variable;
        let data = coarray.parts[image().me].address;
        // SAFETY: the variable is static, or on this thread's stack. If `move_alloc` has left it,
        // there is no telling where the coarray is now, and it stays allocated.
        unsafe {
            if std::ptr::eq(coarray.team, team)
                && *token == value
                && descriptor.head().data.addr() == data
            {
                descriptor.set_data(null_mut());
                *token = 0;
                free(value);
            }
        }
    }
}
