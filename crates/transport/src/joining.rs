//! Taking this process's place in its job, whoever started it.
//!
//! Processes that can share memory form a host. Under `rankwise run` the launcher has made that
//! memory; under another launcher each host's first process makes it, and all compare notes through
//! the launcher, or through a store if there is none. Between hosts there is a wire.

use crate::MAX_RANKS;
use crate::host::Host;
use crate::job::{self, Membership};
use crate::launch::{self, Exchange, Launch, Store, StoreExchange, secret};
use crate::link::Link;
use crate::network::Network;
use crate::region::Region;
use crate::wire::Wire;
use crate::wire::tcp::Listener;
use sha2::{Digest, Sha256};
use std::io;
use std::sync::Arc;
use std::time::Duration;

/// The variable that chooses how processes talk.
pub const TRANSPORT_VARIABLE: &str = "RANKWISE_TRANSPORT";
/// Processes that differ in this variable count as being on different hosts.
const HOST_VARIABLE: &str = "RANKWISE_HOST";

/// Why a process could not take its place in the job that started it.
#[derive(Debug, thiserror::Error)]
pub enum JoinError {
    /// A variable that the launcher sets is missing or garbled.
    #[error("{name} should be set by `rankwise run`, but is {value:?}")]
    Variable {
        /// The variable's name.
        name: &'static str,
        /// What it holds.
        value: String,
    },
    /// The job's memory could not be opened.
    #[error("cannot reach the job of the launcher with process id {launcher}: {cause}")]
    Unreachable {
        /// The launcher's process id.
        launcher: u32,
        /// What the system said.
        cause: io::Error,
    },
    /// The launcher lays its memory out in another way.
    #[error("the launcher comes from another version of Rankwise than this program")]
    Version,
    /// The rank has been taken already.
    #[error("rank {rank} has already joined this job once; a rank calls init() one time")]
    Taken {
        /// The rank that the launcher gave this process.
        rank: usize,
    },
    /// The launcher, the settings or another process stands in the way.
    #[error("{0}")]
    Refused(String),
    /// The system refused memory or a thread.
    #[error("cannot join the job: {}{}", .0, crate::platform::memory_limits())]
    System(#[from] io::Error),
}

fn refusal(text: impl ToString) -> JoinError {
    JoinError::Refused(text.to_string())
}

/// On one host, a wire is used between all processes. On several, only between the hosts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Transport {
    Shm,
    Tcp,
    Mpi,
}

fn chosen_transport() -> Result<Option<Transport>, JoinError> {
    let value = std::env::var_os(TRANSPORT_VARIABLE).unwrap_or_default();
    Ok(Some(match &*value.to_string_lossy().trim().to_lowercase() {
        "" => return Ok(None),
        "shm" => Transport::Shm,
        "tcp" => Transport::Tcp,
        "mpi" => Transport::Mpi,
        _ => {
            return Err(refusal(format!(
                "{TRANSPORT_VARIABLE} must be shm, tcp or mpi, not {value:?}"
            )));
        }
    }))
}

impl Link {
    /// This process's link in the job that started it. `None` if no launcher did, or if it is a
    /// child of the process that holds its rank.
    pub fn join() -> Result<Option<Self>, JoinError> {
        let transport = chosen_transport()?;
        if job::is_in_job() {
            return Membership::join()?.map(|job| on_one_host(job, transport)).transpose();
        }
        launch::detect()
            .map_err(refusal)?
            .map(|launch| under_other_launcher(&launch, transport))
            .transpose()
    }

    /// This process's link as `rank` in a new job of `size` processes, which meet through `store`
    /// within `timeout`. A process may be in any number of such jobs.
    pub fn join_through(
        store: &mut dyn Store,
        rank: usize,
        size: usize,
        timeout: Duration,
    ) -> Result<Self, JoinError> {
        if !(rank < size && size <= MAX_RANKS) {
            return Err(refusal(format!(
                "cannot join as rank {rank} of {size}: a job has 1 to {MAX_RANKS} ranks, from 0"
            )));
        }
        if size == 1 {
            return Ok(Self::threads(1)?.remove(0));
        }
        let exchange = &mut StoreExchange::open(store, rank, size, timeout)?;
        let transport = chosen_transport().and_then(|transport| match transport {
            Some(Transport::Mpi) => Err(refusal("ranks that meet through a store cannot use MPI")),
            _ => Ok(transport),
        });
        compare(exchange, transport.as_ref().map(|_| Vec::new()).map_err(refusal))?;
        let transport = transport?;
        let hosts = find_hosts(exchange, size, transport)?;
        match join_host(exchange, rank, &hosts)?.map(Membership::until_dropped) {
            Some(job) if !spans_hosts(&hosts) => on_one_host(job, transport),
            job => first_link(rank, hosts, (job, true), Some(sealed_wire(exchange, rank)?)),
        }
    }
}

/// A wire to those who have the user's secret, whoever else can write to the store.
fn sealed_wire(exchange: &mut StoreExchange, rank: usize) -> Result<Box<dyn Wire>, JoinError> {
    let ready = exchange.secret().map_err(refusal).and_then(|key| Ok((key, listen(None, false)?)));
    let card = ready.as_ref().map(|(key, listener)| secret::seal(key, rank, &listener.card()));
    let sealed = compare(exchange, card.map_err(refusal))?;
    let (key, listener) = ready?;
    let unseal = |(peer, card): (usize, &Vec<u8>)| {
        secret::unseal(&key, peer, card).ok_or_else(|| {
            refusal(format!("ranks {rank} and {peer} have different secrets; all need the same"))
        })
    };
    let cards = sealed.iter().enumerate().map(unseal).collect::<Result<_, _>>()?;
    Ok(listener.open(rank, cards, key)?)
}

fn listen(route: Option<std::net::IpAddr>, local: bool) -> Result<Listener, JoinError> {
    Listener::bind(route, local).map_err(|cause| refusal(format!("cannot listen: {cause}")))
}

fn spans_hosts(hosts: &[u32]) -> bool {
    hosts.iter().any(|&host| host != 0)
}

/// The link of process `rank` in the first world.
fn first_link(
    rank: usize,
    hosts: Vec<u32>,
    (job, shares_memory): (Option<Membership>, bool),
    wire: Option<Box<dyn Wire>>,
) -> Result<Link, JoinError> {
    let processes: Arc<[u32]> = (0..hosts.len() as u32).collect();
    let network = wire.map(|wire| Network::new(wire, rank as u32, hosts.into()));
    let host = Host::of_process(job, shares_memory, network.clone());
    let ticket = host
        .job()
        .map_or_else(|| Region::reserve(&host, processes.len()), |job| Ok(job.world()))?;
    // SAFETY: the region was reserved for this size, and each rank is let in only once.
    let link = unsafe { Link::first(&host, ticket, 0, rank, &processes) }?;
    network.as_ref().map(Network::start).transpose()?;
    Ok(link)
}

/// The link of a process whose whole job shares the memory of `job`.
fn on_one_host(job: Membership, transport: Option<Transport>) -> Result<Link, JoinError> {
    let (rank, size) = (job.rank(), job.size());
    match transport {
        Some(Transport::Mpi) => {
            Err(refusal("the mpi transport needs an MPI launcher, such as mpiexec or srun"))
        }
        Some(Transport::Tcp) if size > 1 => {
            let listener = Listener::bind(None, true)?;
            let cards = job.swap_cards(&listener.card()).map_err(refusal)?;
            let wire = listener.open(rank, cards, job.secret())?;
            first_link(rank, (0..size as u32).collect(), (Some(job), false), Some(wire))
        }
        _ => first_link(rank, vec![0; size], (Some(job), true), None),
    }
}

/// Has every process tell all the others how one step went, so that all fail together.
fn compare(
    exchange: &mut dyn Exchange,
    own: Result<Vec<u8>, JoinError>,
) -> Result<Vec<Vec<u8>>, JoinError> {
    const LONGEST_REASON: usize = 400;
    let note = match &own {
        Ok(bytes) => [&[1], &bytes[..]].concat(),
        Err(error) => {
            [0].into_iter().chain(error.to_string().bytes().take(LONGEST_REASON)).collect()
        }
    };
    let notes = exchange.all_gather(&note);
    own?;
    let read = |(rank, note): (usize, Vec<u8>)| match note.split_first() {
        Some((1, bytes)) => Ok(bytes.to_vec()),
        _ => Err(refusal(format!(
            "rank {rank} could not join: {}",
            String::from_utf8_lossy(note.get(1..).unwrap_or_default())
        ))),
    };
    notes?.into_iter().enumerate().map(read).collect()
}

/// Each process's host, which is numbered as its first process is.
fn find_hosts(
    exchange: &mut dyn Exchange,
    size: usize,
    transport: Option<Transport>,
) -> Result<Vec<u32>, JoinError> {
    let version = env!("CARGO_PKG_VERSION");
    let settings = format!("Rankwise {version}, transport {transport:?}, {size} ranks");
    let name = std::env::var_os(HOST_VARIABLE).unwrap_or_default();
    let identity = Sha256::new_with_prefix(launch::host_identity())
        .chain_update(name.as_encoded_bytes())
        .finalize();
    let notes = compare(exchange, Ok([&identity[..], settings.as_bytes()].concat()))?;
    let notes: Vec<_> =
        notes.iter().map(|note| note.split_at_checked(32).unwrap_or_default()).collect();
    if let Some(rank) = notes.iter().position(|note| note.1 != notes[0].1) {
        let [first, other] = [0, rank].map(|rank| String::from_utf8_lossy(notes[rank].1));
        return Err(refusal(format!("rank 0 has {first}, but rank {rank} has {other}")));
    }
    let mut firsts = std::collections::HashMap::new();
    let hosts: Vec<u32> =
        (0..).zip(&notes).map(|(rank, note)| *firsts.entry(note.0).or_insert(rank)).collect();
    match transport {
        Some(Transport::Shm) if firsts.len() > 1 => Err(refusal(format!(
            "{TRANSPORT_VARIABLE} is shm, but this job is on {} hosts",
            firsts.len()
        ))),
        _ if !cfg!(target_os = "linux") => Ok((0..size as u32).collect()),
        _ => Ok(hosts),
    }
}

/// Joins the memory of this process's host, unless it is alone there.
fn join_host(
    exchange: &mut dyn Exchange,
    rank: usize,
    hosts: &[u32],
) -> Result<Option<Membership>, JoinError> {
    let (first, neighbours) =
        (hosts[rank] as usize, hosts.iter().filter(|&&host| host == hosts[rank]).count());
    let made = (neighbours > 1 && rank == first)
        .then(|| job::Job::for_host(hosts.len(), neighbours))
        .transpose();
    let address = made
        .as_ref()
        .map(|job| job.as_ref().map(job::Job::address).unwrap_or_default().into_bytes());
    let addresses = compare(
        exchange,
        address.map_err(|cause| refusal(format!("cannot make the host's memory: {cause}"))),
    )?;
    let address = String::from_utf8_lossy(&addresses[first]);
    let (joined, outcome) = match (neighbours > 1)
        .then(|| Membership::enter(&address, rank, hosts.len()))
        .transpose()
    {
        Err(error) => (None, Err(error)),
        Ok(joined) => (joined, Ok(Vec::new())),
    };
    // The first process keeps its descriptor open until all have come in through it.
    compare(exchange, outcome).map(|_| joined)
}

fn under_other_launcher(launch: &Launch, transport: Option<Transport>) -> Result<Link, JoinError> {
    let rank = launch.rank;
    if launch.size > MAX_RANKS {
        return Err(refusal(format!(
            "{} started {} ranks, and the limit is {MAX_RANKS}",
            launch.launcher, launch.size
        )));
    }
    let place = |exchange: &mut dyn Exchange| {
        let mut hosts = find_hosts(exchange, launch.size, transport)?;
        if matches!(transport, Some(Transport::Tcp | Transport::Mpi)) && !spans_hosts(&hosts) {
            hosts = (0..launch.size as u32).collect();
        }
        let (job, spans_hosts) = (join_host(exchange, rank, &hosts)?, spans_hosts(&hosts));
        Ok::<_, JoinError>((hosts, job, spans_hosts))
    };
    #[cfg(unix)]
    if transport == Some(Transport::Mpi)
        || (transport.is_none() && launch.is_mpi && !launch.on_one_host)
    {
        launch.claim().map_err(refusal)?;
        match start_mpi(launch) {
            Ok(mut mpi) => {
                let (hosts, job, spans_hosts) = place(&mut mpi)?;
                return first_link(rank, hosts, (job, true), spans_hosts.then(|| mpi.into_wire()));
            }
            Err(cause) if transport.is_some() => return Err(refusal(cause)),
            // Slurm speaks MPI's launch protocols on sites that have no MPI.
            Err(_) => {}
        }
    }
    let mut meeting = launch.meet().map_err(refusal)?;
    let (hosts, job, spans_hosts) = place(&mut *meeting.exchange)?;
    if !spans_hosts {
        return first_link(rank, hosts, (job, true), None);
    }
    let listener = listen(meeting.route, launch.on_one_host);
    let card = listener.as_ref().map(Listener::card).map_err(refusal);
    let cards = compare(&mut *meeting.exchange, card)?;
    first_link(rank, hosts, (job, true), Some(listener?.open(rank, cards, meeting.secret)?))
}

/// MPI waits for ever for a process that has exited before it, and its launcher may not care. Nothing
/// can call that wait off, so at the time-out this ends the process, as MPI's own errors do.
#[cfg(unix)]
fn start_mpi(launch: &Launch) -> Result<crate::wire::mpi::Mpi, String> {
    use std::sync::mpsc::{RecvTimeoutError::Timeout, channel};
    let ((starting, started), &Launch { rank, size, timeout, .. }) = (channel::<()>(), launch);
    let watchdog = std::thread::Builder::new().spawn(move || {
        if started.recv_timeout(timeout) == Err(Timeout) {
            eprintln!(
                "rankwise: rank {rank} of {size} cannot join: not all came to start MPI within \
                 {timeout:?} (RANKWISE_JOIN_TIMEOUT sets the limit)"
            );
            // SAFETY: it takes no pointers. The handlers of a plain exit would wait for MPI too.
            unsafe { libc::_exit(1) }
        }
    });
    let mpi = crate::wire::mpi::Mpi::start(rank, size);
    drop(starting);
    let _ = watchdog.map(std::thread::JoinHandle::join);
    mpi
}

#[cfg(unix)]
impl Exchange for crate::wire::mpi::Mpi {
    fn all_gather(&mut self, mine: &[u8]) -> io::Result<Vec<Vec<u8>>> {
        self.all_gather(mine)
    }
}
