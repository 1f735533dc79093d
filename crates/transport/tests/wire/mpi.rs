//! The MPI wire. The cluster suite runs the test binary, one test at a time, under real launchers:
//!
//! ```text
//! mpiexec -n 3 target/debug/deps/wire-… --ignored --exact mpi::frames_keep_their_order
//! ```

use crate::support::{End, SIZES};
use libloading::os::unix::{Library, RTLD_LAZY};
use rankwise_transport::wire::mpi::Mpi;
use rankwise_transport::wire::{FRAME_BYTES, Loss};
use std::ffi::c_int;
use std::ptr::null_mut;
use std::time::{Duration, Instant};

/// The launcher's rank and size. Also sets a deadline that covers finalisation.
pub fn place() -> (usize, usize) {
    // SAFETY: no memory is involved.
    unsafe { libc::alarm(60) };
    let number = |name| {
        let text = ["OMPI_COMM_WORLD", "PMI"]
            .iter()
            .find_map(|start| std::env::var(format!("{start}_{name}")).ok());
        text.expect("this needs mpiexec").parse().unwrap()
    };
    (number("RANK"), number("SIZE"))
}

fn exchange_and_close(mut end: End, rank: usize, size: usize) {
    let others = || (0..size).filter(move |&other| other != rank);
    for bytes in SIZES.repeat(5) {
        others().for_each(|to| end.send(to, bytes));
    }
    end.until(|end| others().all(|from| end.log.frames(from) == 5 * SIZES.len()));
    if rank == 0 {
        assert!(others().all(|other| end.loss(other).0 == Loss::Closed));
    }
    end.wire.close();
}

#[test]
#[ignore = "needs mpiexec"]
fn frames_keep_their_order() {
    let (rank, size) = place();
    assert!(Mpi::start(rank, size + 1).err().unwrap().contains(&format!("rank {rank} of {size}:")));
    let mut mpi = Mpi::start(rank, size).unwrap();
    let card = |rank| vec![rank as u8; 100 * rank];
    assert_eq!(mpi.all_gather(&card(rank)).unwrap(), (0..size).map(card).collect::<Vec<_>>());
    let end = End::new(mpi.into_wire());
    assert!(end.wire.allows_background() && !end.wire.survives_loss());
    exchange_and_close(end, rank, size);
}

#[test]
#[ignore = "needs mpiexec"]
fn closing_does_not_wait_for_a_peer_that_takes_nothing() {
    let (rank, size) = place();
    let mut end = End::new(Mpi::start(rank, size).unwrap().into_wire());
    if rank == 0 {
        std::thread::sleep(Duration::from_secs(3));
        assert_eq!((end.loss(1).0, end.log.frames(1)), (Loss::Closed, 100));
        // Exits with its wire open.
        return std::mem::forget(end);
    }
    (0..100).for_each(|_| end.send(0, FRAME_BYTES));
    let start = Instant::now();
    end.wire.close();
    assert!(start.elapsed() < Duration::from_millis(2500));
}

#[test]
#[ignore = "needs mpiexec, and RANKWISE_MPI_LIBRARY"]
fn a_program_may_start_and_end_mpi_itself() {
    let (rank, size) = place();
    let path = std::env::var("RANKWISE_MPI_LIBRARY").unwrap();
    // SAFETY: the library is an MPI, and these are the standard's prototypes.
    unsafe {
        let library = Library::open(Some(path), RTLD_LAZY).unwrap();
        let start = library.get::<unsafe extern "C" fn(*mut c_int, *mut u8) -> c_int>(b"MPI_Init");
        assert_eq!(start.unwrap()(null_mut(), null_mut()), 0);
        let end = End::new(Mpi::start(rank, size).unwrap().into_wire());
        assert!(!end.wire.allows_background());
        exchange_and_close(end, rank, size);
        assert_eq!(library.get::<unsafe extern "C" fn() -> c_int>(b"MPI_Finalize").unwrap()(), 0);
    }
    assert!(Mpi::start(rank, size).err().unwrap().contains("finalised"));
}

/// The job must end at once, with a status other than 0.
#[test]
#[ignore = "needs mpiexec, and fails the job on purpose"]
fn a_failing_process_does_not_wait_for_the_others() {
    let (rank, size) = place();
    let mut end = End::new(Mpi::start(rank, size).unwrap().into_wire());
    if rank == 0 {
        std::process::exit(7);
    }
    end.until(|end| end.log.frames(0) > 0);
    unreachable!("process 0 sends nothing");
}
