//! An accessor that another image runs for this one, with copies of its arguments in the heap.

use super::accessors::{self, Arguments};
use super::{Access, Value, malloc, scalar_bytes, service, unmeasured};
use crate::descriptor::{Descriptor, Spare, is_mapped};
use crate::fault::Outcome;
use crate::job::image;
use crate::memory::{Contents, Owner, is_shared};
use std::cell::Cell;
use std::ptr::null_mut;
use std::sync::atomic::AtomicBool;

/// Suits any type.
const ALIGNMENT: usize = 16;
/// A thread keeps the memory of an errand for its next, if it is no larger than this.
const KEPT: usize = 16 << 20;
const LEAST: usize = 16 << 10;

#[derive(Clone, Copy)]
enum Task {
    /// With its size, as [`scalar_bytes`] takes it.
    GetScalar(usize),
    /// Where a scalar of unknown size lies, on the image that runs it.
    Locate,
    GetArray,
    Put,
    /// Puts a scalar of which there are only so many bytes, and answers whether they were enough.
    PutBeginning(usize),
    IsPresent,
    /// Not for an accessor: whether the image has memory at this address.
    IsMapped(usize),
    /// Nor this: copies as many of the `bytes` at `from` as the image has.
    Read {
        from: usize,
        to: *mut u8,
        bytes: usize,
    },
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
    /// The bytes of the result, which is not in the reply if they are too many. Or 1 for "yes".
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
                Task::PutBeginning(bytes) => {
                    let put = |value| accessor().put(arguments, value);
                    return self.answer = unmeasured::suffices(self.operand, bytes, put).into();
                }
                Task::Read { from, to, bytes } => return unmeasured::read(from, to, bytes),
                Task::Locate => {
                    let mut value = null_mut::<u8>();
                    if !accessor().get(arguments, (&raw mut value).cast()) {
                        return self.reply = value;
                    }
                    self.answer = libc::malloc_usable_size(value.cast());
                    (value, true)
                }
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
                self.reply.copy_from_nonoverlapping(result, self.answer);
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

    fn without_accessor(task: Task) -> Outcome<Self> {
        // SAFETY: it is made of numbers and raw pointers, and such a task uses none of them.
        Self::new(&Access { runner: None, ..unsafe { std::mem::zeroed() } }, task, 0)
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
        unsafe { to.copy_from_nonoverlapping(from, bytes) };
        to
    }

    fn send(&mut self, runner: usize) -> Outcome<&Errand> {
        (self.errand().reply, self.errand().room) = (self.end(), self.bytes - self.used);
        match runner == image().me {
            true => self.errand().run(),
            false => service::ask(runner, self.start.cast())?,
        }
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

/// Copies a scalar whose size the compiler has not given. Gives how the get and the put went.
#[cold]
pub fn transfer_unmeasured(from: Access, to: Access) -> (Outcome, Outcome) {
    let [holder, runner] = [from, to].map(|access| access.runner.unwrap_or(image().me));
    let pass_on = |found: &Errand| Ok(put_unmeasured(runner, &to, holder, found.reply));
    match fetch(holder, &from, (Task::Locate, 0), |_| (), pass_on) {
        Ok(put) => (Ok(()), put),
        Err(fault) => (Err(fault), Ok(())),
    }
}

/// `value` is an address of `holder`'s. If `runner` cannot reach it, ever more is sent until the
/// putter reads no further.
fn put_unmeasured(runner: usize, access: &Access, holder: usize, value: *mut u8) -> Outcome {
    if runner == holder || is_shared(value.addr()) {
        let mut draft = Draft::new(access, Task::Put, 0)?;
        draft.errand().operand = value;
        return draft.send(runner).map(drop);
    }
    let mut bytes = rustix::param::page_size();
    loop {
        let mut draft = Draft::new(access, Task::PutBeginning(bytes), bytes)?;
        let (from, to) = (value.addr(), draft.end());
        Draft::without_accessor(Task::Read { from, to, bytes })?.send(holder)?;
        draft.errand().operand = to;
        if draft.send(runner)?.answer != 0 {
            return Ok(());
        }
        bytes *= 8;
    }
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
    Ok(Draft::without_accessor(Task::IsMapped(address))?.send(runner)?.answer != 0)
}
