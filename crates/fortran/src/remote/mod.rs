//! Puts and gets.
//!
//! The compiler makes an accessor of each coindexed expression. It runs here, on the other image's
//! part of the heap, so a put is a plain store. But a pointer component may aim at memory that only
//! its own image has, and an accessor that might follow one is sent there as an [`errand`].

mod accessors;
mod errand;
mod service;
mod unmeasured;

use crate::compiler::is_15;
use crate::descriptor::{Descriptor, MAX_RANK, Spare};
use crate::fault::{Fault, Outcome, Status};
use crate::job::image;
use crate::memory::Coarray;
use crate::team::{Selector, Team};
use accessors::{Arguments, Entry, Origin};
pub use errand::has_memory_at;
pub use service::{rouse, serve, start as start_service};
use std::mem::MaybeUninit;
use std::ptr::null_mut;

/// A coindexed expression, as the compiler passes it.
#[derive(Clone, Copy)]
struct Reference {
    token: *const Coarray,
    /// Of this image's part, if the accessor takes one.
    descriptor: Descriptor,
    index: i32,
    selector: Selector,
    accessor: i32,
    extra: (*mut u8, usize),
    lengths: [*mut usize; 2],
}

/// An accessor that is ready to run.
#[derive(Clone, Copy)]
struct Access {
    entry: Entry,
    arguments: Arguments,
    extra_bytes: usize,
    /// Zero if the object is not a descriptor.
    descriptor_bytes: usize,
    /// The image that must run it, if this one cannot.
    runner: Option<usize>,
    /// Whether the coarray itself is of characters.
    is_text: bool,
}

impl Reference {
    /// `room` is for a descriptor of the other image's part.
    #[inline(always)]
    fn resolve(self, room: &mut MaybeUninit<Spare>, status: Status) -> Outcome<Access> {
        let image = image();
        if let Some(origin) = Origin::of(self.token.addr()) {
            return Ok(self.access(
                origin.extra,
                0,
                Some(origin.image).filter(|&at| at != image.me),
            ));
        }
        let coarray = Coarray::of(self.token)?;
        let owner = image.team().select(self.index, self.selector)?;
        image.check_not_failed(owner, status)?;
        let (mut object, mut descriptor_bytes) = (coarray.on(owner)?, 0);
        if let Some(own) = self.descriptor.given() {
            // A dummy argument may be a section of the coarray.
            let offset = own.head().data.addr().wrapping_sub(coarray.on(image.me)?.addr());
            let theirs = Descriptor(room.as_mut_ptr().cast());
            descriptor_bytes = own.bytes().max(coarray.polymorphic_bytes());
            // SAFETY: no descriptor is longer than the room.
            unsafe { own.copy_to(theirs.0.cast(), descriptor_bytes) };
            theirs.set_data(object.wrapping_add(if offset <= coarray.bytes { offset } else { 0 }));
            object = theirs.0.cast();
        }
        let runner = (!coarray.is_within_reach(image, owner)).then_some(owner);
        Ok(Access { is_text: coarray.is_text, ..self.access(object, descriptor_bytes, runner) })
    }

    #[inline(always)]
    fn access(self, object: *mut u8, descriptor_bytes: usize, runner: Option<usize>) -> Access {
        let (image, (extra, extra_bytes), lengths) = (image(), self.extra, self.lengths);
        let (caller, origin) = (image.team().index(), Origin { image: image.me, extra });
        let arguments = Arguments { extra, caller, object, lengths, origin };
        let entry = accessors::by_index(self.accessor);
        Access { entry, arguments, extra_bytes, descriptor_bytes, runner, is_text: false }
    }
}

/// The bytes of a scalar. For a string, `size` is that of one character.
#[inline]
fn scalar_bytes(size: usize, length: *const usize) -> usize {
    // SAFETY: the compiler passed it.
    unsafe { length.as_ref() }.map_or(size, |length| size * length)
}

#[cold]
fn no_memory() -> Fault {
    Fault::other("the component is neither allocated nor associated")
}

fn malloc(bytes: usize) -> Outcome<*mut u8> {
    // SAFETY: `malloc` has no preconditions.
    let memory = unsafe { libc::malloc(bytes.max(1)) };
    if memory.is_null() { Err(Fault::other("out of memory")) } else { Ok(memory.cast()) }
}

// The compiler made the arguments of each of these for its accessor.
impl Access {
    #[inline(always)]
    fn get_array(self, mut result: Descriptor) -> Outcome {
        let mut room = MaybeUninit::<Spare>::uninit();
        if !result.head().data.is_null() {
            let copy = Descriptor(room.as_mut_ptr().cast());
            // SAFETY: no descriptor is longer than the room.
            unsafe { result.copy_to(copy.0.cast(), 0) };
            copy.count_from_one();
            result = copy;
        }
        if let Some(runner) = self.runner {
            return errand::get_array(runner, self, result);
        }
        // SAFETY: see above.
        unsafe { self.entry.accessor.get(self.arguments, result.0.cast()) };
        Ok(())
    }

    /// Lets `take` see the value, and how many bytes it has.
    #[inline(always)]
    fn get_scalar(self, size: usize, take: impl FnOnce(*mut u8, usize) -> Outcome) -> Outcome {
        let length = self.arguments.lengths[0];
        if let Some(runner) = self.runner {
            return errand::get_scalar(runner, self, size, take);
        }
        let mut value = null_mut::<u8>();
        // SAFETY: see above.
        let is_fresh = unsafe { self.entry.accessor.get(self.arguments, (&raw mut value).cast()) };
        let outcome = if value.is_null() {
            Err(no_memory())
        } else {
            take(value, scalar_bytes(size, length))
        };
        if is_fresh {
            // SAFETY: the accessor allocated it.
            unsafe { libc::free(value.cast()) };
        }
        outcome
    }

    #[inline(always)]
    fn for_putter(mut self) -> Self {
        // The compiler passes a component's length, but its putter takes only the value's.
        if !self.is_text {
            self.arguments.lengths[0] = self.arguments.lengths[1];
        }
        self
    }

    #[inline(always)]
    fn put(self, value: Value) -> Outcome {
        if let Some(runner) = self.runner {
            return errand::put(runner, self, value);
        }
        let value = match value {
            Value::Scalar(address, _) => address,
            Value::Array(descriptor) => descriptor.0.cast(),
        };
        // SAFETY: see above.
        unsafe { self.entry.accessor.put(self.arguments, value) };
        Ok(())
    }
}

#[derive(Clone, Copy)]
enum Value {
    /// With its size, as [`scalar_bytes`] takes it.
    Scalar(*mut u8, usize),
    Array(Descriptor),
}

/// Copies a scalar to `*place`, which is allocated first if it `is_unsized`.
#[inline(always)]
fn deliver(value: *mut u8, bytes: usize, place: *mut *mut u8, is_unsized: bool) -> Outcome {
    // SAFETY: the compiler passed the place, and both sides hold that many bytes.
    unsafe {
        if is_unsized || (*place).is_null() {
            *place = malloc(bytes)?;
        }
        match bytes {
            4 => (*place).cast::<u32>().write_unaligned(value.cast::<u32>().read_unaligned()),
            8 => (*place).cast::<u64>().write_unaligned(value.cast::<u64>().read_unaligned()),
            _ => (*place).copy_from(value, bytes),
        }
    }
    Ok(())
}

impl Reference {
    /// Gets an array into `result`, or else a scalar of `size` as [`deliver`] does.
    #[inline(always)]
    fn get(
        self,
        (size, place, is_unsized): (usize, *mut *mut u8, bool),
        result: Option<Descriptor>,
        status: Status,
    ) {
        let mut room = MaybeUninit::uninit();
        let outcome = match (self.resolve(&mut room, status), result) {
            (Ok(access), Some(result)) => access.get_array(result),
            (Ok(access), None) => {
                access.get_scalar(size, |value, bytes| deliver(value, bytes, place, is_unsized))
            }
            (Err(fault), _) => Err(fault),
        };
        if outcome.is_err() {
            // The program goes on to read the result, whose bounds nobody has set.
            result.into_iter().for_each(Descriptor::empty_if_unallocated);
        }
        status.report(GET, outcome);
    }
}

const GET: &str = "a coindexed reference";
const PUT: &str = "a coindexed assignment";

#[unsafe(no_mangle)]
unsafe extern "C" fn _gfortran_caf_get_from_remote(
    token: *const Coarray,
    descriptor: Descriptor,
    source_length: *mut usize,
    index: i32,
    size: usize,
    place: *mut *mut u8,
    result_length: *mut usize,
    result: Descriptor,
    is_unsized: bool,
    accessor: i32,
    extra: *mut u8,
    extra_bytes: usize,
    stat: *mut i32,
    team: *const *const Team,
    number: *const i32,
) {
    let (selector, extra) = (Selector { team, number }, (extra, extra_bytes));
    let lengths = [result_length, source_length];
    let reference = Reference { token, descriptor, index, selector, accessor, extra, lengths };
    if stat.is_null() & team.is_null() & number.is_null() & result_length.is_null() {
        // The same code, with the branches that the common case never takes compiled away.
        let plain = Reference {
            selector: Selector::NONE,
            lengths: [null_mut(), source_length],
            ..reference
        };
        return match result.given() {
            None => plain.get((size, place, is_unsized), None, Status::NONE),
            result => plain.get((size, place, is_unsized), result, Status::NONE),
        };
    }
    reference.get((size, place, is_unsized), result.given(), Status::only(stat));
}

#[unsafe(no_mangle)]
unsafe extern "C" fn _gfortran_caf_send_to_remote(
    token: *const Coarray,
    descriptor: Descriptor,
    target_length: *mut usize,
    index: i32,
    size: usize,
    scalar: *mut u8,
    value_length: *mut usize,
    array: Descriptor,
    accessor: i32,
    extra: *mut u8,
    extra_bytes: usize,
    stat: *mut i32,
    team: *const *const Team,
    number: *const i32,
) {
    let (selector, extra) = (Selector { team, number }, (extra, extra_bytes));
    let lengths = [target_length, value_length];
    let reference = Reference { token, descriptor, index, selector, accessor, extra, lengths };
    let (status, mut room) = (Status::only(stat), MaybeUninit::uninit());
    let value = array.given().map_or(Value::Scalar(scalar, size), Value::Array);
    let outcome = match reference.resolve(&mut room, status) {
        Ok(access) => access.for_putter().put(value),
        Err(fault) => Err(fault),
    };
    status.report(PUT, outcome);
}

#[unsafe(no_mangle)]
unsafe extern "C" fn _gfortran_caf_transfer_between_remotes(
    to_token: *const Coarray,
    to_descriptor: Descriptor,
    to_length: *mut usize,
    to_index: i32,
    to_accessor: i32,
    to_extra: *mut u8,
    to_extra_bytes: usize,
    from_token: *const Coarray,
    from_descriptor: Descriptor,
    from_length: *mut usize,
    from_index: i32,
    from_accessor: i32,
    from_extra: *mut u8,
    from_extra_bytes: usize,
    size: usize,
    is_scalar: bool,
    to_stat: *mut i32,
    from_stat: *mut i32,
    to_team: *const *const Team,
    to_number: *const i32,
    from_team: *const *const Team,
    from_number: *const i32,
) {
    let mut tail = (
        from_stat,
        Selector { team: to_team, number: to_number },
        Selector { team: from_team, number: from_number },
    );
    if is_15() {
        // It passes the destination's team before the source's `stat=`, and nothing after that.
        let to = Selector { team: from_stat.cast(), number: to_team.cast() };
        tail = (to_number.cast_mut(), to, Selector::NONE);
    }
    let (from_stat, to_selector, from_selector) = tail;
    // The length of the value on its way, which a getter may set.
    // SAFETY: the compiler passed it.
    let mut length = unsafe { from_length.as_ref() }.copied();
    let length = length.as_mut().map_or(null_mut(), std::ptr::from_mut);
    let to = Reference {
        token: to_token,
        descriptor: to_descriptor,
        index: to_index,
        selector: to_selector,
        accessor: to_accessor,
        extra: (to_extra, to_extra_bytes),
        lengths: [to_length, length],
    };
    let from = Reference {
        token: from_token,
        descriptor: from_descriptor,
        index: from_index,
        selector: from_selector,
        accessor: from_accessor,
        extra: (from_extra, from_extra_bytes),
        lengths: [length, from_length],
    };
    // For an element of an array coarray, the compiler gives the size of a descriptor.
    let may_be_wrong =
        (1..=MAX_RANK).any(|axes| size == Descriptor::bytes_for(axes) + size_of::<usize>());
    let (to_status, from_status) = (Status::only(to_stat), Status::only(from_stat));
    let (mut to_room, mut from_room) = (MaybeUninit::uninit(), MaybeUninit::uninit());
    let (to, from) =
        (to.resolve(&mut to_room, to_status), from.resolve(&mut from_room, from_status));
    let (mut put, mut got) = (to.clone().map(drop), from.clone().map(drop));
    if let (Ok(to), Ok(from)) = (to, from) {
        let to = to.for_putter();
        let mut pass_on = |value| put = to.put(value);
        got = if is_scalar && may_be_wrong && to.runner.or(from.runner).is_some() {
            (got, put) = errand::transfer_unmeasured(from, to);
            got
        } else if is_scalar {
            from.get_scalar(size, |value, _| {
                pass_on(Value::Scalar(value, size));
                Ok(())
            })
        } else {
            let mut spare = Spare::new();
            let array = spare.descriptor();
            let got = from.get_array(array).map(|()| pass_on(Value::Array(array)));
            // SAFETY: the getter allocated it, or left it null.
            unsafe { libc::free(array.head().data.cast()) };
            got
        };
    }
    // Both may be the same variable, so a fault is reported last.
    let mut reports = [(to_status, PUT, put), (from_status, GET, got)];
    reports.sort_by_key(|report| report.2.is_err());
    reports.into_iter().for_each(|(status, what, outcome)| status.report(what, outcome));
}

#[unsafe(no_mangle)]
unsafe extern "C" fn _gfortran_caf_is_present_on_remote(
    token: *const Coarray,
    index: i32,
    accessor: i32,
    extra: *mut u8,
    extra_bytes: usize,
) -> i32 {
    let Ok(coarray) = Coarray::of(token) else { return 0 };
    // For a scalar, gfortran 16's accessor takes the address of its address. A descriptor begins
    // with that.
    let mut spare = Spare::new();
    let other =
        if is_15() || !coarray.is_single { Descriptor(null_mut()) } else { spare.descriptor() };
    let descriptor = coarray.descriptor().unwrap_or(other);
    let (selector, extra) = (Selector::NONE, (extra, extra_bytes));
    let lengths = [null_mut(); 2];
    let reference = Reference { token, descriptor, index, selector, accessor, extra, lengths };
    let mut room = MaybeUninit::uninit();
    let answer =
        reference.resolve(&mut room, Status::NONE).and_then(|access| match access.runner {
            Some(runner) => errand::is_present(runner, access),
            // SAFETY: the compiler made the arguments for this accessor.
            None => Ok(unsafe { access.entry.accessor.is_present(access.arguments) }),
        });
    Status::NONE.report("allocated", answer.clone().map(drop));
    matches!(answer, Ok(true)).into()
}
