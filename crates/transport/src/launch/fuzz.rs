//! Any variables from a launcher, and any answers from those that a process meets through.

use super::launchers::{Way, innermost};
use super::pmi::Pmi;
use super::variables::Variables;
use super::{Exchange, Launch, Store, StoreExchange, node_list, secret};
use crate::fuzz::take_run;
use socket2::{Domain, Socket, Type};
use std::io;
use std::os::fd::AsRawFd;
use std::time::Duration;

pub(crate) use super::rendezvous::fuzz::frames as rendezvous;

const SIZE: usize = 3;

pub(super) fn second_of_three() -> Launch {
    Launch {
        rank: 1,
        size: SIZE,
        launcher: "a fuzzer",
        is_mpi: false,
        on_one_host: false,
        timeout: Duration::from_secs(1),
        job: String::new(),
        own: &[],
        way: Way::None { lack: "" },
    }
}

/// An exchange gives a piece for each process, or else an error.
pub(super) fn gather(exchange: &mut dyn Exchange) {
    if let Ok(pieces) = exchange.all_gather(b"mine") {
        assert_eq!(pieces.len(), SIZE);
    }
}

const NAMES: &str = "RANKWISE_RANK RANKWISE_SIZE RANKWISE_RENDEZVOUS RANKWISE_JOIN_TIMEOUT \
    JOB_COMPLETION_INDEX TORCHELASTIC_RUN_ID RANK WORLD_SIZE LOCAL_WORLD_SIZE MASTER_ADDR \
    MASTER_PORT OMPI_COMM_WORLD_RANK OMPI_COMM_WORLD_SIZE OMPI_COMM_WORLD_LOCAL_SIZE \
    OMPI_APP_CTX_NUM_PROCS PMIX_RANK PMIX_NAMESPACE PMI_RANK PMI_SIZE PMI_FD PMI_PORT PMI_JOBID \
    MPI_LOCALNRANKS SLURM_JOB_ID SLURM_STEP_ID SLURM_PROCID SLURM_STEP_NUM_TASKS \
    SLURM_STEP_NUM_NODES SLURM_STEP_NODELIST";

/// Each line is a byte that picks a name, and a value. A zero parts a process from its parent.
pub fn variables(bytes: &[u8]) {
    let names = Vec::from_iter(NAMES.split(' '));
    let variable = |line: &[u8]| {
        let (&pick, value) = line.split_first()?;
        let name = names[usize::from(pick) % names.len()];
        // No descriptor of this process is that high.
        let prefix = if name == "PMI_FD" { "1000000" } else { "" };
        Some((name, format!("{prefix}{}", String::from_utf8_lossy(value))))
    };
    let environment =
        |text: &[u8]| text.split(|&byte| byte == b'\n').filter_map(variable).collect();
    let mut environments = bytes.split(|&byte| byte == 0).map(environment);
    let own: Variables = environments.next().expect("a split has a first part");
    if let Ok(Some(timeout)) = own.seconds("RANKWISE_JOIN_TIMEOUT") {
        assert!(!timeout.is_zero() && std::time::Instant::now().checked_add(timeout).is_some());
    }
    if let Ok(Some((place, _))) = innermost(&own, || environments.collect()) {
        assert!(place.rank < place.size && place.size > 1);
        if let Way::Tcp(address) = place.way {
            assert!(!address.host().is_empty() && !address.ports().contains(&0));
        }
    }
}

/// A list's first host is a plain name, and so is its own first host.
pub fn node_list(bytes: &[u8]) {
    if let Some(host) = node_list::first_host(&String::from_utf8_lossy(bytes)) {
        assert_eq!(node_list::first_host(&host), Some(host));
    }
}

/// Each line answers one request.
pub fn pmi(bytes: &[u8]) {
    // A packet is read by itself, as a line is that comes only when it is asked for.
    let (near, server) = Socket::pair(Domain::UNIX, Type::SEQPACKET, None).expect("there is room");
    let greeting = ["cmd=response_to_init rc=0\n"].map(str::as_bytes);
    for line in greeting.into_iter().chain(bytes.split_inclusive(|&byte| byte == b'\n')).take(32) {
        server.send(line).expect("it fits a socket's buffer");
    }
    server.shutdown(std::net::Shutdown::Write).expect("it is connected");
    if let Ok(mut pmi) = Pmi::open(&second_of_three(), near.as_raw_fd()) {
        gather(&mut pmi);
    }
}

/// Whoever can write to a store chooses each value that is read from it.
pub fn store(bytes: &[u8]) {
    struct Hostile<'a>(&'a [u8]);

    impl Store for Hostile<'_> {
        fn set(&mut self, _: &str, _: &[u8]) -> io::Result<()> {
            Ok(())
        }

        fn get(&mut self, _: &str) -> io::Result<Option<Vec<u8>>> {
            Ok(Some(take_run(&mut self.0).unwrap_or_default().into()))
        }
    }

    for rank in [0, 1] {
        let mut store = Hostile(bytes);
        gather(
            &mut StoreExchange::open(&mut store, rank, SIZE, Duration::ZERO).expect("it answers"),
        );
    }
    assert_eq!(secret::unseal(&[7; 32], 1, bytes), None);
}
