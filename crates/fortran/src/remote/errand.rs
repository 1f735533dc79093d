//! An accessor that another image runs for this one, with copies of its arguments in the heap.

use super::accessors::{self, Arguments};
use super::{Access, Value, malloc, scalar_bytes, service};
use crate::descriptor::{Descriptor, Spare, is_mapped};
use crate::fault::Outcome;
use crate::job::{image, terminate};
use crate::memory::{Contents, Owner, is_shared};
use std::cell::Cell;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::ptr::null_mut;
use std::sync::atomic::AtomicBool;

/// Suits any type.
const ALIGNMENT: usize = 16;
/// A thread keeps the memory of an errand for its next, if it is no larger than this.
const KEPT: usize = 16 << 20;
const LEAST: usize = 16 << 10;

/// Stands for the size of a scalar that the compiler has not given. As much is copied as there is.
/// It is odd, so that few values with a known size are copied in that slower way.
pub const UNKNOWN_SIZE: usize = (64 << 10) + 1;

/// # Safety
///
/// `to` has room for `bytes`, and `from` has them too unless they are [`UNKNOWN_SIZE`].
unsafe fn copy(from: *const u8, to: *mut u8, bytes: usize) {
    // SAFETY: the caller's promise. Unlike a load, this read stops where the memory ends.
    unsafe {
        if bytes != UNKNOWN_SIZE {
            return to.copy_from_nonoverlapping(from, bytes);
        }
        let to = std::slice::from_raw_parts_mut(to, bytes);
        let read = File::open("/proc/self/mem").and_then(|own| own.read_at(to, from.addr() as u64));
        read.unwrap_or_else(|cause| terminate(&format!("cannot read through a pointer: {cause}")));
    }
}

#[derive(Clone, Copy)]
enum Task {
    /// With its size, as [`scalar_bytes`] takes it.
    GetScalar(usize),
    GetArray,
    Put,
    IsPresent,
    /// Not for an accessor: whether the image has memory at this address.
    IsMapped(usize),
}

/// It begins a block of the asking image's heap, and all that it points to follows it there.
#[repr(C)]
pub struct Errand {
    pub is_done: AtomicBool,
    pub next: *mut Errand,
    pub asker: usize,
    task: Task,
    hash: i32,
    arguments: Arguments,
    /// The value to put, or the descriptor of an array to get.
    operand: *mut u8,
    /// The rest of the block, for the result.
    reply: *mut u8,
    room: usize,
    /// The bytes of the result, which is not in the reply if they are too many. Or 1 for "present".
    answer: usize,
}

impl Errand {
    /// Does it, on the image that was asked.
    pub fn run(&mut self) {
        let (accessor, arguments) = (|| accessors::by_hash(self.hash), self.arguments);
        // SAFETY: the arguments are copies of those that the compiler made for this accessor.
        unsafe {
            let (result, is_fresh) = match self.task {
                Task::IsMapped(address) => return self.answer = is_mapped(address).into(),
                Task::Put => return accessor().put(arguments, self.operand),
                Task::IsPresent => return self.answer = accessor().is_present(arguments).into(),
                Task::GetScalar(size) => {
                    let mut value = null_mut::<u8>();
                    let is_fresh = accessor().get(arguments, (&raw mut value).cast());
                    self.answer = scalar_bytes(size, arguments.lengths[0]);
                    (value, is_fresh)
                }
                Task::GetArray => {
                    let (is_fresh, array) = (accessor().get(arguments, self.operand), self.array());
                    self.answer = array.data_bytes();
                    (array.head().data, is_fresh)
                }
            };
            if result.is_null() || (is_shared(result.addr()) && !is_fresh) {
                (self.reply, self.room) = (result, usize::MAX);
            } else if self.answer <= self.room && result != self.reply {
                copy(result, self.reply, self.answer);
            }
            if is_fresh && !is_shared(result.addr()) {
                libc::free(result.cast());
            }
        }
    }

    fn array(&self) -> Descriptor {
        Descriptor(self.operand.cast())
    }
}

/// A block of the heap that an errand is being written in.
struct Draft {
    start: *mut u8,
    bytes: usize,
    used: usize,
}

thread_local! {
    static SPARE: Cell<(*mut u8, usize)> = const { Cell::new((null_mut(), 0)) };
}

impl Draft {
    /// An errand for `access`, with room for a descriptor and `payload` bytes.
    fn new(access: &Access, task: Task, payload: usize) -> Outcome<Self> {
        let fixed = size_of::<Errand>() + 2 * size_of::<Spare>() + 8 * ALIGNMENT;
        let needed = (fixed + access.extra_bytes).saturating_add(payload).max(LEAST);
        let (mut start, mut bytes) = SPARE.replace((null_mut(), 0));
        if bytes < needed {
            image().heap.free(start.addr());
            (start, bytes) =
                (image().heap.allocate(needed, Contents::Plain, Owner::Runtime)?, needed);
        }
        let mut draft = Self { start, bytes, used: size_of::<Errand>() };
        let mut arguments = access.arguments;
        arguments.extra = draft.copy(arguments.extra, access.extra_bytes);
        arguments.lengths =
            arguments.lengths.map(|at| draft.copy(at.cast(), size_of::<usize>()).cast());
        if access.descriptor_bytes > 0 {
            arguments.object = draft.copy(arguments.object, access.descriptor_bytes);
        }
        let (is_done, asker, hash) = (AtomicBool::new(false), image().me, access.entry.hash);
        let (next, operand, reply, room, answer) = (null_mut(), null_mut(), null_mut(), 0, 0);
        let errand =
            Errand { is_done, next, asker, task, hash, arguments, operand, reply, room, answer };
        // SAFETY: the block is this thread's, and has room.
        unsafe { start.cast::<Errand>().write(errand) };
        Ok(draft)
    }

    fn errand(&mut self) -> &mut Errand {
        // SAFETY: `new` wrote it, and no other image has it but during `send`.
        unsafe { &mut *self.start.cast() }
    }

    /// Where the unused part begins.
    fn end(&mut self) -> *mut u8 {
        self.used = self.used.next_multiple_of(ALIGNMENT);
        self.start.wrapping_add(self.used)
    }

    /// Null stays null.
    fn copy(&mut self, from: *const u8, bytes: usize) -> *mut u8 {
        if from.is_null() {
            return null_mut();
        }
        let to = self.end();
        self.used += bytes;
        assert!(self.used <= self.bytes);
        // SAFETY: the compiler passed that many bytes, and the block has room.
        unsafe { copy(from, to, bytes) };
        to
    }

    fn send(&mut self, runner: usize) -> Outcome<&Errand> {
        (self.errand().reply, self.errand().room) = (self.end(), self.bytes - self.used);
        service::ask(runner, self.start.cast())?;
        Ok(self.errand())
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        match self.bytes {
            ..=KEPT => image().heap.free(SPARE.replace((self.start, self.bytes)).0.addr()),
            _ => image().heap.free(self.start.addr()),
        }
    }
}

/// Sends a get, and again with more room if its result did not fit. Gives the result to `take`.
fn fetch<R>(
    runner: usize,
    access: &Access,
    (task, mut expected): (Task, usize),
    prepare: impl Fn(&mut Draft),
    take: impl FnOnce(&Errand) -> Outcome<R>,
) -> Outcome<R> {
    loop {
        let mut draft = Draft::new(access, task, expected)?;
        prepare(&mut draft);
        let errand = draft.send(runner)?;
        if errand.answer > errand.room {
            expected = errand.answer;
            continue;
        }
        let (own, theirs) = (access.arguments.lengths[0], errand.arguments.lengths[0]);
        if !own.is_null() {
            // SAFETY: the compiler passed the one, and the other is its copy.
            unsafe { *own = *theirs };
        }
        return if errand.reply.is_null() { Err(super::no_memory()) } else { take(errand) };
    }
}

/// Lets `take` see the value, and how many bytes it has.
#[cold]
pub fn get_scalar(
    runner: usize,
    access: Access,
    size: usize,
    take: impl FnOnce(*mut u8, usize) -> Outcome,
) -> Outcome {
    let task = (Task::GetScalar(size), size);
    fetch(runner, &access, task, |_| (), |errand| take(errand.reply, errand.answer))
}

#[cold]
pub fn get_array(runner: usize, access: Access, result: Descriptor) -> Outcome {
    let own = result.head().data;
    let expected = if own.is_null() { 0 } else { result.data_bytes() };
    let prepare = |draft: &mut Draft| {
        // The getter may set the rank, so the copy has room for every axis.
        let mut copy = Spare::new();
        // SAFETY: no descriptor is longer than a spare one.
        unsafe { result.copy_to(copy.descriptor().0.cast(), 0) };
        draft.errand().operand = draft.copy(copy.descriptor().0.cast(), size_of::<Spare>());
        let data = if own.is_null() { own } else { draft.end() };
        draft.errand().array().set_data(data);
    };
    fetch(runner, &access, (Task::GetArray, expected), prepare, |errand| {
        let (data, bytes) = match own.is_null() {
            true => (malloc(errand.answer)?, errand.answer),
            false => (own, errand.answer.min(expected)),
        };
        // SAFETY: the result has that many bytes, and as many axes as the getter gives it.
        unsafe {
            data.copy_from_nonoverlapping(errand.reply, bytes);
            errand.array().copy_to(result.0.cast(), 0);
        }
        result.set_data(data);
        Ok(())
    })
}

#[cold]
pub fn put(runner: usize, access: Access, value: Value) -> Outcome {
    // The compiler packs an array before it passes it.
    let (data, bytes) = match value {
        Value::Scalar(data, size) => (data, scalar_bytes(size, access.arguments.lengths[1])),
        Value::Array(array) => (array.head().data, array.data_bytes()),
    };
    let mut draft = Draft::new(&access, Task::Put, bytes)?;
    let data = draft.copy(data, bytes);
    draft.errand().operand = data;
    if let Value::Array(array) = value {
        draft.errand().operand = draft.copy(array.0.cast(), array.bytes());
        draft.errand().array().set_data(data);
    }
    draft.send(runner).map(drop)
}

#[cold]
pub fn is_present(runner: usize, access: Access) -> Outcome<bool> {
    Ok(Draft::new(&access, Task::IsPresent, 0)?.send(runner)?.answer != 0)
}

pub fn has_memory_at(runner: usize, address: usize) -> Outcome<bool> {
    // SAFETY: it is made of numbers and raw pointers, and this task uses none of them.
    let nothing = Access { runner: None, ..unsafe { std::mem::zeroed() } };
    Ok(Draft::new(&nothing, Task::IsMapped(address), 0)?.send(runner)?.answer != 0)
}
