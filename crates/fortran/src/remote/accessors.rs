//! The functions that the compiler makes of coindexed expressions, and how each kind is called.

use crate::job::terminate;
use crate::lock;
use std::collections::BTreeMap;
use std::sync::Mutex;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{Acquire, Release};

#[derive(Clone, Copy, PartialEq)]
#[repr(transparent)]
pub struct Accessor(usize);

/// An accessor, and the hash of its name, by which all images know it.
#[derive(Clone, Copy)]
pub struct Entry {
    pub accessor: Accessor,
    pub hash: i32,
}

struct Registry {
    /// `None` for a hash that two accessors have.
    by_hash: BTreeMap<i32, Option<Accessor>>,
    /// Those that the program has asked for, by their index. It is never freed or moved.
    used: Vec<Entry>,
}

static REGISTRY: Mutex<Registry> =
    Mutex::new(Registry { by_hash: BTreeMap::new(), used: Vec::new() });
/// The start of `used`, so that a put or get takes no lock.
static USED: AtomicPtr<Entry> = AtomicPtr::new(std::ptr::null_mut());

#[inline]
pub fn by_index(index: i32) -> Entry {
    // SAFETY: the compiler passes an index that it was given.
    unsafe { *USED.load(Acquire).add(index as usize) }
}

pub fn by_hash(hash: i32) -> Accessor {
    let found = lock(&REGISTRY).by_hash.get(&hash).copied();
    found.flatten().unwrap_or_else(|| {
        terminate(match found {
            None => "this image lacks the code of a coindexed expression: all must run one program",
            Some(_) => {
                "the compiler has given two coindexed expressions the same hash; rename this \
                 one's coarray or procedure"
            }
        })
    })
}

#[unsafe(no_mangle)]
extern "C" fn _gfortran_caf_register_accessor(hash: i32, accessor: Accessor) {
    let mut registry = lock(&REGISTRY);
    let known = registry.by_hash.entry(hash).or_insert(Some(accessor));
    *known = known.filter(|&known| known == accessor);
}

#[unsafe(no_mangle)]
extern "C" fn _gfortran_caf_register_accessors_finish() {}

#[unsafe(no_mangle)]
extern "C" fn _gfortran_caf_get_remote_function_index(hash: i32) -> i32 {
    let accessor = by_hash(hash);
    let used = &mut lock(&REGISTRY).used;
    if used.len() == used.capacity() {
        let mut larger = Vec::with_capacity(2 * used.len() + 64);
        larger.extend_from_slice(used);
        // Another thread may be reading the old list.
        std::mem::forget(std::mem::replace(used, larger));
    }
    used.push(Entry { accessor, hash });
    USED.store(used.as_mut_ptr(), Release);
    used.len() as i32 - 1
}

/// Where an expression is being evaluated. An accessor gets the values of a function in its
/// subscripts from there, with a get of its own that has this for a token.
#[derive(Clone, Copy)]
pub struct Origin {
    pub image: usize,
    /// That image's own [`Arguments::extra`].
    pub extra: *mut u8,
}

impl Origin {
    /// Odd, as no coarray's is.
    #[inline]
    fn token(&self) -> usize {
        std::ptr::from_ref(self).expose_provenance() | 1
    }

    #[inline]
    pub fn of(token: usize) -> Option<Self> {
        // SAFETY: the accessor that was given this token is still running.
        (token & 1 == 1).then(|| unsafe { *std::ptr::with_exposed_provenance(token ^ 1) })
    }
}

/// What every accessor is given.
#[derive(Clone, Copy)]
pub struct Arguments {
    /// The local values that the expression uses, such as its subscripts.
    pub extra: *mut u8,
    /// The index of the image that evaluates it.
    pub caller: i32,
    /// The target image's part of the coarray, or a descriptor of that.
    pub object: *mut u8,
    /// The lengths of the destination and the source, if they are characters.
    pub lengths: [*mut usize; 2],
    pub origin: Origin,
}

type Pointer = *mut u8;
type Length = *mut usize;

// The zero after the token is an offset from it.
impl Accessor {
    /// Fills the array that `result` describes, allocating it if need be. For a scalar, `result`
    /// holds an address, which it sets. Gives whether the value is in memory from `malloc`.
    ///
    /// # Safety
    ///
    /// This is a getter, and the arguments are as the compiler made them for it.
    #[inline]
    pub unsafe fn get(self, arguments: Arguments, result: Pointer) -> bool {
        type Getter = unsafe extern "C" fn(
            Pointer,
            &i32,
            Pointer,
            &mut i32,
            Pointer,
            usize,
            usize,
            Length,
            Length,
        );
        let (Arguments { extra, caller, object, lengths: [to, from], origin }, mut is_fresh) =
            (arguments, 0);
        // SAFETY: the caller's promise.
        unsafe {
            let getter = std::mem::transmute::<usize, Getter>(self.0);
            getter(extra, &caller, result, &mut is_fresh, object, origin.token(), 0, to, from);
        }
        is_fresh != 0
    }

    /// Assigns the scalar at `value`, or the array that it describes.
    ///
    /// # Safety
    ///
    /// As for [`Accessor::get`].
    #[inline]
    pub unsafe fn put(self, arguments: Arguments, value: Pointer) {
        type Putter =
            unsafe extern "C" fn(Pointer, &i32, Pointer, Pointer, usize, usize, Length, Length);
        let Arguments { extra, caller, object, lengths: [to, from], origin } = arguments;
        // SAFETY: the caller's promise.
        unsafe {
            std::mem::transmute::<usize, Putter>(self.0)(
                extra,
                &caller,
                object,
                value,
                origin.token(),
                0,
                to,
                from,
            )
        };
    }

    /// Whether a component is allocated.
    ///
    /// # Safety
    ///
    /// As for [`Accessor::get`].
    pub unsafe fn is_present(self, arguments: Arguments) -> bool {
        type Asker = unsafe extern "C" fn(Pointer, &i32, &mut i32, Pointer, usize, usize);
        let (Arguments { extra, caller, object, origin, .. }, mut answer) = (arguments, 0);
        // SAFETY: the caller's promise.
        unsafe {
            std::mem::transmute::<usize, Asker>(self.0)(
                extra,
                &caller,
                &mut answer,
                object,
                origin.token(),
                0,
            )
        };
        answer != 0
    }
}
