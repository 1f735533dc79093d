//! The few MPI calls that the wire makes, over the three binary interfaces in use.

use libloading::os::unix::Library;
use std::ffi::{c_int, c_void};
use std::ptr::null_mut;

pub type Outcome<T = ()> = Result<T, String>;

/// A communicator that this crate made. They are never freed before MPI ends.
#[derive(Clone, Copy)]
pub struct Communicator(usize);

/// An operation in flight.
pub struct Request(usize);

/// What threads may do, as far as it matters here.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Threads {
    One,
    Serialized,
    Multiple,
}

/// Callers take turns, by the session's lock, and stop once MPI has been finalised.
pub trait Api: Send + Sync {
    /// Whether MPI has been initialised, and whether finalised.
    fn stage(&self) -> Outcome<(bool, bool)>;
    fn initialise(&self) -> Outcome;
    fn finalise(&self) -> Outcome;
    /// Ends the whole job.
    fn abort(&self, status: c_int) -> Outcome;
    /// Has `MPI_Finalize` begin by calling [`super::session::finish`].
    fn hook_finalise(&self) -> Outcome;
    fn threads(&self) -> Outcome<Threads>;
    /// This process's rank in the world, and the world's size.
    fn place(&self) -> Outcome<(usize, usize)>;
    /// A copy of the world on which errors are returned.
    fn duplicate(&self) -> Outcome<Communicator>;
    /// Gives the bytes of all members, who each pass as many.
    fn all_gather(&self, on: Communicator, mine: &[u8]) -> Outcome<Vec<u8>>;
    /// # Safety
    /// `bytes` must stay valid and unchanged until the request is complete.
    unsafe fn send(
        &self,
        on: Communicator,
        to: usize,
        tag: c_int,
        bytes: *const [u8],
    ) -> Outcome<Request>;
    /// # Safety
    /// `bytes` must stay valid and untouched until the request is complete.
    unsafe fn receive(
        &self,
        on: Communicator,
        from: usize,
        tag: c_int,
        bytes: *mut [u8],
    ) -> Outcome<Request>;
    /// `Some` once the request is complete, with the source if it was a receive.
    fn test(&self, request: &mut Request) -> Outcome<Option<usize>>;
    /// The source of a message with `tag` that no receive has matched yet.
    fn probe(&self, on: Communicator, tag: c_int) -> Outcome<Option<usize>>;
}

/// An `int` in MPICH's interface, and a pointer in the others.
trait Handle: Copy + Default + Send + Sync + 'static {
    fn narrow(word: usize) -> Self;
    fn widen(self) -> usize;
}

impl Handle for c_int {
    fn narrow(word: usize) -> Self {
        word as Self
    }

    fn widen(self) -> usize {
        self as usize
    }
}

impl Handle for usize {
    fn narrow(word: usize) -> Self {
        word
    }

    fn widen(self) -> usize {
        self
    }
}

struct Constants<H> {
    world: H,
    alone: H,
    byte: H,
    any_source: c_int,
    serialized: c_int,
    multiple: c_int,
    /// Where `MPI_SOURCE` is in a status, in `int`s.
    source_index: usize,
}

const MPICH: Constants<c_int> = Constants {
    world: 0x4400_0000,
    alone: 0x4400_0001,
    byte: 0x4c00_010d,
    any_source: -2,
    serialized: 2,
    multiple: 3,
    source_index: 2,
};

const STANDARD: Constants<usize> = Constants {
    world: 0x101,
    alone: 0x102,
    byte: 0x247,
    any_source: -1,
    serialized: 2048,
    multiple: 4096,
    source_index: 0,
};

/// Room for any interface's `MPI_Status`: they take 20, 24 and 32 bytes.
#[derive(Default)]
#[repr(C, align(8))]
struct Status([c_int; 8]);

/// The largest `MPI_MAX_ERROR_STRING`.
const ERROR_BYTES: usize = 512;

type CopyHook<H> =
    unsafe extern "C" fn(H, c_int, *mut c_void, *mut c_void, *mut c_void, *mut c_int) -> c_int;
type DeleteHook<H> = extern "C" fn(H, c_int, *mut c_void, *mut c_void) -> c_int;

macro_rules! functions {
    ($($name:ident($($argument:ty),*);)*) => {
        #[allow(non_snake_case)]
        struct Binding<H> {
            constants: Constants<H>,
            $($name: unsafe extern "C" fn($($argument),*) -> c_int,)*
        }

        impl<H: Handle> Binding<H> {
            fn load(library: &'static Library, constants: Constants<H>) -> Outcome<Box<dyn Api>> {
                Ok(Box::new(Self {
                    constants,
                    // SAFETY: the type is the standard's prototype, with this interface's handles.
                    $($name: *unsafe { library.get(stringify!($name).as_bytes()) }
                        .map_err(|error| error.to_string())?,)*
                }))
            }
        }
    };
}

functions! {
    MPI_Initialized(&mut c_int);
    MPI_Finalized(&mut c_int);
    MPI_Init_thread(*mut c_int, *mut c_void, c_int, &mut c_int);
    MPI_Finalize();
    MPI_Abort(H, c_int);
    MPI_Query_thread(&mut c_int);
    MPI_Error_string(c_int, &mut [u8; ERROR_BYTES], &mut c_int);
    MPI_Comm_rank(H, &mut c_int);
    MPI_Comm_size(H, &mut c_int);
    MPI_Comm_dup(H, &mut H);
    MPI_Comm_create_errhandler(extern "C" fn(*mut H, *mut c_int), &mut H);
    MPI_Comm_set_errhandler(H, H);
    MPI_Errhandler_free(&mut H);
    MPI_Comm_create_keyval(CopyHook<H>, DeleteHook<H>, &mut c_int, *mut c_void);
    MPI_Comm_set_attr(H, c_int, *mut c_void);
    MPI_Allgather(*const u8, c_int, H, *mut u8, c_int, H, H);
    MPI_Isend(*const u8, c_int, H, c_int, c_int, H, &mut H);
    MPI_Irecv(*mut u8, c_int, H, c_int, c_int, H, &mut H);
    MPI_Test(&mut H, &mut c_int, &mut Status);
    MPI_Iprobe(c_int, c_int, H, &mut c_int, &mut Status);
}

/// Works out which interface `library` has.
pub fn bind(library: &'static Library) -> Outcome<Box<dyn Api>> {
    type Version = unsafe extern "C" fn(&mut c_int, &mut c_int) -> c_int;
    let (mut major, mut minor) = (0, 0);
    // SAFETY: this is the standard's prototype, and it may be called before initialisation.
    if let Ok(version) = unsafe { library.get::<Version>(b"MPI_Abi_get_version") } {
        // SAFETY: as above. A library with an interface of its own gives -1.
        unsafe { version(&mut major, &mut minor) };
    }
    let address = |name: &str| {
        // SAFETY: only the symbol's address is taken.
        let symbol = unsafe { library.get::<*mut c_void>(name.as_bytes()) };
        symbol.map(|symbol| *symbol as usize).map_err(|error| error.to_string())
    };
    match (major, address("ompi_mpi_comm_world")) {
        (1, _) => Binding::load(library, STANDARD),
        (2.., _) => Err(format!("it has version {major} of the standard ABI, and only 1 is known")),
        (_, Err(_)) => Binding::load(library, MPICH),
        (_, Ok(world)) => {
            let constants = Constants {
                world,
                alone: address("ompi_mpi_comm_self")?,
                byte: address("ompi_mpi_byte")?,
                any_source: -1,
                serialized: 2,
                multiple: 3,
                source_index: 0,
            };
            Binding::load(library, constants)
        }
    }
}

/// Calls an MPI function, and turns its code into an [`Outcome`].
macro_rules! call {
    ($binding:ident.$name:ident($($argument:expr),*)) => {{
        // SAFETY: handles are the library's own constants or were made by it, outputs are
        // references of the prototype's types, and each buffer comes with its own length.
        let code = unsafe { ($binding.$name)($($argument),*) };
        if code == 0 { Ok(()) } else { Err($binding.describe(stringify!($name), code)) }
    }};
}

impl<H> Binding<H> {
    #[cold]
    fn describe(&self, function: &str, code: c_int) -> String {
        let (mut text, mut bytes) = ([0; ERROR_BYTES], 0);
        // SAFETY: `text` holds the longest message.
        unsafe { (self.MPI_Error_string)(code, &mut text, &mut bytes) };
        let text = String::from_utf8_lossy(text.get(..bytes as usize).unwrap_or_default());
        format!("{function} failed with code {code}: {text}")
    }
}

fn count(bytes: usize) -> Outcome<c_int> {
    bytes.try_into().map_err(|_| format!("{bytes} bytes are too many for one MPI call"))
}

impl<H: Handle> Api for Binding<H> {
    fn stage(&self) -> Outcome<(bool, bool)> {
        let (mut initialised, mut finalised) = (0, 0);
        call!(self.MPI_Initialized(&mut initialised))?;
        call!(self.MPI_Finalized(&mut finalised))?;
        Ok((initialised != 0, finalised != 0))
    }

    fn initialise(&self) -> Outcome {
        call!(self.MPI_Init_thread(null_mut(), null_mut(), self.constants.serialized, &mut 0))
    }

    fn finalise(&self) -> Outcome {
        call!(self.MPI_Finalize())
    }

    fn abort(&self, status: c_int) -> Outcome {
        call!(self.MPI_Abort(self.constants.world, status))
    }

    fn hook_finalise(&self) -> Outcome {
        type Any = *mut c_void;
        unsafe extern "C" fn copy<H>(
            _: H,
            _: c_int,
            _: Any,
            _: Any,
            _: Any,
            keep: *mut c_int,
        ) -> c_int {
            // SAFETY: MPI passes the address of a flag.
            unsafe { keep.write(0) };
            0
        }
        extern "C" fn delete<H>(_: H, _: c_int, _: Any, _: Any) -> c_int {
            super::session::finish();
            0
        }
        // The attributes of `MPI_COMM_SELF` are deleted first, while all of MPI still works.
        let mut key = 0;
        call!(self.MPI_Comm_create_keyval(copy, delete, &mut key, null_mut()))?;
        call!(self.MPI_Comm_set_attr(self.constants.alone, key, null_mut()))
    }

    fn threads(&self) -> Outcome<Threads> {
        let mut level = 0;
        call!(self.MPI_Query_thread(&mut level))?;
        Ok(match level {
            _ if level == self.constants.multiple => Threads::Multiple,
            _ if level == self.constants.serialized => Threads::Serialized,
            _ => Threads::One,
        })
    }

    fn place(&self) -> Outcome<(usize, usize)> {
        let (mut rank, mut size) = (0, 0);
        call!(self.MPI_Comm_rank(self.constants.world, &mut rank))?;
        call!(self.MPI_Comm_size(self.constants.world, &mut size))?;
        Ok((rank as usize, size as usize))
    }

    fn duplicate(&self) -> Outcome<Communicator> {
        // As good as `MPI_ERRORS_RETURN`, on whose value in the standard ABI libraries disagree:
        // Intel MPI 2021.18 has 0x142, and MPICH 5 has 0x143.
        extern "C" fn carry_on<H>(_: *mut H, _: *mut c_int) {}
        let (mut copy, mut handler) = (H::default(), H::default());
        call!(self.MPI_Comm_create_errhandler(carry_on, &mut handler))?;
        call!(self.MPI_Comm_dup(self.constants.world, &mut copy))?;
        call!(self.MPI_Comm_set_errhandler(copy, handler))?;
        call!(self.MPI_Errhandler_free(&mut handler))?;
        Ok(Communicator(copy.widen()))
    }

    fn all_gather(&self, on: Communicator, mine: &[u8]) -> Outcome<Vec<u8>> {
        let (byte, on, each) = (self.constants.byte, H::narrow(on.0), count(mine.len())?);
        let mut all = vec![0; mine.len() * self.place()?.1];
        call!(self.MPI_Allgather(mine.as_ptr(), each, byte, all.as_mut_ptr(), each, byte, on))?;
        Ok(all)
    }

    unsafe fn send(
        &self,
        on: Communicator,
        to: usize,
        tag: c_int,
        bytes: *const [u8],
    ) -> Outcome<Request> {
        let (byte, on, mut request) = (self.constants.byte, H::narrow(on.0), H::default());
        let (start, count) = (bytes.cast(), count(bytes.len())?);
        call!(self.MPI_Isend(start, count, byte, to as c_int, tag, on, &mut request))?;
        Ok(Request(request.widen()))
    }

    unsafe fn receive(
        &self,
        on: Communicator,
        from: usize,
        tag: c_int,
        bytes: *mut [u8],
    ) -> Outcome<Request> {
        let (byte, on, mut request) = (self.constants.byte, H::narrow(on.0), H::default());
        let (start, count) = (bytes.cast(), count(bytes.len())?);
        call!(self.MPI_Irecv(start, count, byte, from as c_int, tag, on, &mut request))?;
        Ok(Request(request.widen()))
    }

    fn test(&self, request: &mut Request) -> Outcome<Option<usize>> {
        let (mut handle, mut complete, mut status) = (H::narrow(request.0), 0, Status::default());
        let outcome = call!(self.MPI_Test(&mut handle, &mut complete, &mut status));
        request.0 = handle.widen();
        outcome.map(|()| (complete != 0).then_some(status.0[self.constants.source_index] as usize))
    }

    fn probe(&self, on: Communicator, tag: c_int) -> Outcome<Option<usize>> {
        let (any, mut found, mut status) = (self.constants.any_source, 0, Status::default());
        call!(self.MPI_Iprobe(any, tag, H::narrow(on.0), &mut found, &mut status))?;
        Ok((found != 0).then_some(status.0[self.constants.source_index] as usize))
    }
}
