//! PMIx, through a `libpmix` that is loaded at run time. The declarations are those of the PMIx
//! standard's ABI.

use super::{Exchange, Launch, ancestry, rendezvous};
use libloading::os::unix::{Library, RTLD_GLOBAL, RTLD_NOW};
use std::ffi::{CString, c_char, c_int, c_void};
use std::sync::mpsc::{self, Sender};
use std::time::Duration;
use std::{io, ptr};

const LIBRARY_VARIABLE: &str = "RANKWISE_PMIX_LIBRARY";
const LIBRARY: &str = if cfg!(target_os = "macos") { "libpmix.2.dylib" } else { "libpmix.so.2" };

const SUCCESS: c_int = 0;
/// A non-blocking call has finished at once, and will not call back.
const ALREADY_DONE: c_int = -157;
const GLOBAL_SCOPE: u8 = 3;
const BOOL: u16 = 1;
const INT: u16 = 6;
const BYTE_OBJECT: u16 = 27;

#[repr(C)]
#[derive(Clone, Copy)]
struct Process {
    namespace: [u8; 256],
    rank: u32,
}

#[repr(C)]
struct Value {
    kind: u16,
    data: Data,
}

#[repr(C)]
union Data {
    flag: bool,
    int: c_int,
    bytes: Bytes,
    largest: [usize; 3],
}

#[repr(C)]
#[derive(Clone, Copy)]
struct Bytes {
    start: *mut u8,
    length: usize,
}

#[repr(C)]
struct Info {
    key: [u8; 512],
    flags: u32,
    value: Value,
}

impl Value {
    fn zeroed(kind: u16) -> Self {
        Self { kind, data: Data { largest: [0; 3] } }
    }
}

impl Info {
    fn zeroed(key: &str, kind: u16) -> Self {
        let mut info = Self { key: [0; 512], flags: 0, value: Value::zeroed(kind) };
        info.key[..key.len()].copy_from_slice(key.as_bytes());
        info
    }
}

type Callback = extern "C" fn(c_int, *mut c_void);

#[derive(Clone, Copy)]
struct Functions {
    init: unsafe extern "C" fn(*mut Process, *const Info, usize) -> c_int,
    finalize: unsafe extern "C" fn(*const Info, usize) -> c_int,
    put: unsafe extern "C" fn(u8, *const c_char, *mut Value) -> c_int,
    commit: unsafe extern "C" fn() -> c_int,
    fence: unsafe extern "C" fn(
        *const Process,
        usize,
        *const Info,
        usize,
        Callback,
        *mut c_void,
    ) -> c_int,
    get: unsafe extern "C" fn(
        *const Process,
        *const c_char,
        *const Info,
        usize,
        *mut *mut Value,
    ) -> c_int,
}

/// The launcher's own library comes before the system's, which may be older or missing.
fn candidates() -> Vec<String> {
    if let Some(chosen) =
        std::env::var(LIBRARY_VARIABLE).ok().filter(|path| !path.trim().is_empty())
    {
        return vec![chosen.trim().into()];
    }
    let mapped = ancestry::files("maps").find_map(|maps| {
        let mut paths = maps.lines().filter_map(|line| Some(&line[line.find('/')?..]));
        paths.find(|path| path.contains("/libpmix.so")).map(String::from)
    });
    let beside_mpi = std::env::var("OMPI_LIBDIR_LOC").map(|folder| format!("{folder}/{LIBRARY}"));
    mapped.into_iter().chain(beside_mpi).chain([LIBRARY.into()]).collect()
}

fn functions(library: Library) -> Result<Functions, libloading::Error> {
    // Its threads and exit handlers outlive any use of it.
    let library = Box::leak(Box::new(library));
    // SAFETY: each field has the type that the standard gives the function.
    unsafe {
        Ok(Functions {
            init: *library.get(b"PMIx_Init")?,
            finalize: *library.get(b"PMIx_Finalize")?,
            put: *library.get(b"PMIx_Put")?,
            commit: *library.get(b"PMIx_Commit")?,
            fence: *library.get(b"PMIx_Fence_nb")?,
            get: *library.get(b"PMIx_Get")?,
        })
    }
}

fn load() -> io::Result<Functions> {
    // A process must not have two, and the program's own MPI may have brought one.
    if let Ok(functions) = functions(Library::this()) {
        return Ok(functions);
    }
    let mut tried = String::new();
    for path in candidates() {
        // SAFETY: libpmix's initialisers have no preconditions. Its plug-ins need its symbols.
        match unsafe { Library::open(Some(&path), RTLD_NOW | RTLD_GLOBAL) }.and_then(functions) {
            Ok(functions) => return Ok(functions),
            Err(cause) => tried += &format!("\n  {cause}"),
        }
    }
    Err(io::Error::other(format!(
        "cannot load PMIx; give its path in {LIBRARY_VARIABLE}, or do without it by setting \
         {}=HOST:PORT{tried}",
        rendezvous::VARIABLE
    )))
}

fn check(function: &str, status: c_int) -> io::Result<()> {
    match status {
        SUCCESS => Ok(()),
        _ => Err(io::Error::other(format!(
            "{function} failed with status {status}; a rank or the launcher may have ended"
        ))),
    }
}

pub(super) struct Pmix {
    functions: Functions,
    process: Process,
    size: usize,
    round: usize,
    /// Whether a fence is unfinished, so that taking leave might block.
    is_stuck: bool,
    timeout: Duration,
    patience: String,
}

impl Pmix {
    pub fn open(launch: &Launch) -> io::Result<Self> {
        let (functions, mut process) = (load()?, Process { namespace: [0; 256], rank: 0 });
        // SAFETY: `process` is there to be written, and no options are given.
        check("PMIx_Init", unsafe { (functions.init)(&mut process, ptr::null(), 0) })?;
        let (&Launch { rank, size, timeout, .. }, patience) = (launch, launch.patience());
        let pmix = Self { functions, process, size, round: 0, is_stuck: false, timeout, patience };
        if process.rank as usize != rank {
            let text = format!("PMIx knows this process as rank {}", process.rank);
            return Err(io::Error::other(text));
        }
        Ok(pmix)
    }

    /// Waits for every process, and may `collect` on this host what they have put.
    fn fence(&mut self, collect: bool) -> io::Result<()> {
        extern "C" fn finish(status: c_int, sender: *mut c_void) {
            // SAFETY: it is the box made below, and PMIx calls back once.
            let _ = unsafe { Box::from_raw(sender.cast::<Sender<c_int>>()) }.send(status);
        }
        let mut info = Box::new(Info::zeroed("pmix.collect", BOOL));
        info.value.data.flag = collect;
        let (sender, outcome) = mpsc::channel::<c_int>();
        let sender = Box::into_raw(Box::new(sender)).cast();
        // SAFETY: no list of processes means the whole job. `info` lives until the call back.
        match unsafe { (self.functions.fence)(ptr::null(), 0, &*info, 1, finish, sender) } {
            SUCCESS => {}
            ALREADY_DONE => finish(SUCCESS, sender),
            status => finish(status, sender),
        }
        let Ok(status) = outcome.recv_timeout(self.timeout) else {
            self.is_stuck = true;
            Box::leak(info);
            let text = format!("not every rank came {}", self.patience);
            return Err(io::Error::new(io::ErrorKind::TimedOut, text));
        };
        check("PMIx_Fence", status)
    }

    fn get(&self, rank: usize, key: &CString) -> io::Result<Vec<u8>> {
        let (process, mut value) = (Process { rank: rank as u32, ..self.process }, ptr::null_mut());
        let mut limit = Info::zeroed("pmix.timeout", INT);
        limit.value.data.int = self.timeout.as_secs_f64().ceil() as c_int;
        // SAFETY: the arguments are valid for the call.
        let status = unsafe { (self.functions.get)(&process, key.as_ptr(), &limit, 1, &mut value) };
        check(&format!("PMIx_Get for rank {rank}"), status)?;
        // SAFETY: a value that is not null is the caller's, and from `malloc`, as are the bytes
        // that a byte object points to.
        unsafe {
            let Some(object) = value.as_ref().filter(|value| value.kind == BYTE_OBJECT) else {
                return Err(io::Error::other(format!("PMIx garbled what rank {rank} gave")));
            };
            let Bytes { start, length } = object.data.bytes;
            let bytes = (1..length).map(|at| *start.add(at)).collect();
            libc::free(start.cast());
            libc::free(value.cast());
            Ok(bytes)
        }
    }
}

impl Exchange for Pmix {
    fn all_gather(&mut self, mine: &[u8]) -> io::Result<Vec<Vec<u8>>> {
        self.round += 1;
        let key = CString::new(format!("rankwise.{}", self.round))?;
        // A first byte that means nothing, as PMIx takes an empty object for a missing one.
        let mut padded = [&[0], mine].concat();
        let mut value = Value::zeroed(BYTE_OBJECT);
        value.data.bytes = Bytes { start: padded.as_mut_ptr(), length: padded.len() };
        // SAFETY: PMIx copies the key and the bytes before it returns.
        check("PMIx_Put", unsafe { (self.functions.put)(GLOBAL_SCOPE, key.as_ptr(), &mut value) })?;
        // SAFETY: PMIx has been initialised.
        check("PMIx_Commit", unsafe { (self.functions.commit)() })?;
        self.fence(true)?;
        let all = (0..self.size).map(|rank| self.get(rank, &key)).collect::<io::Result<_>>()?;
        // Though told to collect, a server may fetch a value only when it is asked for, and then
        // waits in vain if the value's owner has left.
        self.fence(false).map(|()| all)
    }
}

impl Drop for Pmix {
    fn drop(&mut self) {
        if !self.is_stuck {
            // SAFETY: it matches the `PMIx_Init` of `open`.
            unsafe { (self.functions.finalize)(ptr::null(), 0) };
        }
    }
}
