//! Rankwise beside an MPI that the program starts and ends itself.

use anyhow::{Result, ensure};
use std::ffi::{CStr, CString, c_int};

#[derive(clap::Args)]
pub struct Args {
    /// `own_mpi.c`, built as a shared library against the launcher's MPI
    library: CString,

    /// Starts MPI after Rankwise has joined the job, not before
    #[arg(long)]
    late: bool,
}

pub fn run(args: &Args) -> Result<()> {
    // SAFETY: the library's initialisers are MPI's. With these flags it is as if it were linked.
    let library =
        unsafe { libc::dlopen(args.library.as_ptr(), libc::RTLD_NOW | libc::RTLD_GLOBAL) };
    ensure!(!library.is_null(), "cannot load {:?}", args.library);
    let call = |name: &CStr| {
        // SAFETY: each function of `own_mpi.c` has this type, and a null pointer becomes `None`.
        let function: Option<extern "C" fn() -> c_int> =
            unsafe { std::mem::transmute(libc::dlsym(library, name.as_ptr())) };
        function.map(|function| function())
    };

    ensure!(args.late || call(c"start_mpi") == Some(0));
    let world = rankwise::init()?;
    ensure!(!args.late || call(c"start_mpi") == Some(0));
    let size = Some(world.size() as c_int);
    ensure!(call(c"count_ranks") == size);
    crate::check(&world)?;
    ensure!(call(c"count_ranks") == size);
    drop(world);
    ensure!(call(c"count_ranks") == size && call(c"end_mpi") == Some(0));
    Ok(())
}
