//! Joining a job that another launcher started: `srun`, `mpiexec`, `torchrun`, or anything that
//! sets plain variables.
//!
//! [`detect`] finds this process's place, and [`Launch::meet`] lets the job's processes tell each
//! other where they are. They meet in one of three ways:
//!
//! - on one Linux host, at a Unix socket, whatever the launcher;
//! - across hosts, through the launcher's own PMI-1 or PMIx server if it has one;
//! - otherwise at a TCP port of rank 0, where each proves the user's secret.
//!
//! A program that has no launcher may bring a [`Store`] instead.
//!
//! A process can talk to its PMI server only once, and the program may want that for its own MPI.
//! So a job on one host never uses the server, and `resident` says who may in the other jobs.

pub(crate) mod ancestry;
#[cfg(all(fuzzing, target_os = "linux"))]
pub(crate) mod fuzz;
mod identity;
mod launchers;
mod node_list;
#[cfg(unix)]
mod pmi;
#[cfg(unix)]
mod pmix;
mod rendezvous;
#[cfg(unix)]
mod resident;
pub(crate) mod secret;
mod store;
mod variables;

pub use identity::host_identity;
pub use store::Store;
pub(crate) use store::StoreExchange;

use crate::wire::tcp::Secret;
use launchers::{Place, Way};
use std::io;
use std::net::IpAddr;
use std::time::Duration;
use variables::Variables;

/// The most that a process may give to one [`Exchange::all_gather`].
pub const PIECE_BYTES: usize = 500;

const TIMEOUT_VARIABLE: &str = "RANKWISE_JOIN_TIMEOUT";
/// Long enough for a scheduler to fetch a container's image.
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(300);

/// Why this process cannot join its job, and what to do about it.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct LaunchError(String);

impl From<io::Error> for LaunchError {
    fn from(cause: io::Error) -> Self {
        Self(cause.to_string())
    }
}

/// A slow way for all the processes of a job to tell each other a little. Dropping it ends it.
pub trait Exchange {
    /// Gives every process's bytes, in rank order. Each gives at most [`PIECE_BYTES`].
    fn all_gather(&mut self, mine: &[u8]) -> io::Result<Vec<Vec<u8>>>;
}

/// What the processes of a job have once they have met.
pub struct Meeting {
    /// Reaches all of them.
    pub exchange: Box<dyn Exchange>,
    /// This job's own, and the same in all its processes.
    pub secret: Secret,
    /// This host's address on the way to the others, if they met over TCP. It is a loopback address
    /// only if all are on this host.
    pub route: Option<IpAddr>,
}

/// This process's place in a job of two or more.
#[derive(Debug)]
pub struct Launch {
    /// This process's number.
    pub rank: usize,
    /// How many processes were started.
    pub size: usize,
    /// The launcher's name, for messages.
    pub launcher: &'static str,
    /// Whether an MPI library can start under this launcher.
    pub is_mpi: bool,
    /// Whether the launcher's variables show that all the processes are on this host.
    pub on_one_host: bool,
    /// How long to wait for the other processes.
    pub timeout: Duration,
    job: String,
    /// The variables that give the place.
    own: &'static [&'static str],
    way: Way,
}

/// Finds the place that the innermost launcher gave this process, and changes nothing.
///
/// `None` means a world of one: there is no launcher, it started one process, this is a Slurm batch
/// script, or the place is that of an ancestor which has [claimed](Launch::claim) it.
pub fn detect() -> Result<Option<Launch>, LaunchError> {
    let variables = Variables::of_this_process();
    let Some((place, own)) = launchers::innermost(&variables, ancestry::environments)? else {
        return Ok(None);
    };
    let Place { rank, size, launcher, is_mpi, on_one_host, job, way } = place;
    let timeout = variables.seconds(TIMEOUT_VARIABLE)?.unwrap_or(DEFAULT_TIMEOUT);
    let launch = Launch { rank, size, launcher, is_mpi, on_one_host, timeout, job, own, way };
    match ancestry::holder(&launch.mark()) {
        // If that one never joins, the job would run as so many worlds of one, and nothing could tell.
        None if ancestry::has_prior_right(own) => Err(LaunchError(format!(
            "a process above this one has Rankwise loaded and is to be rank {rank}, but has not \
             joined yet; call init() there before it starts this one or, if it is only a wrapper, \
             set {}=1",
            ancestry::WRAPPED_VARIABLE
        ))),
        None => Ok(Some(launch)),
        Some(ancestry::Holder::Ancestor) => Ok(None),
        Some(ancestry::Holder::ThisProcess) => Err(LaunchError(format!(
            "this process has already joined its job as rank {rank}; keep the world that the \
             first call gave"
        ))),
    }
}

impl Launch {
    /// Tells this place from any other that a descendant's launcher may give.
    fn mark(&self) -> String {
        let place = Variables::of_this_process().joined(self.own);
        secret::hex(&secret::digest(place)[..16])
    }

    /// Takes the place for good, so that [`detect`] gives this process's descendants none.
    /// [`Launch::meet`] does this itself.
    pub fn claim(&self) -> Result<(), LaunchError> {
        #[cfg(unix)]
        pmi::hide_from_children();
        Ok(ancestry::claim(&self.mark())?)
    }

    /// Waits for all the processes of the job. It starts no MPI.
    pub fn meet(&self) -> Result<Meeting, LaunchError> {
        self.claim()?;
        self.try_to_meet().map_err(|cause| {
            let Self { rank, size, launcher, .. } = self;
            LaunchError(format!(
                "rank {rank} of {size}, started by {launcher}, cannot join: {cause}"
            ))
        })
    }

    #[cfg_attr(not(unix), allow(unused_assignments, reason = "TCP is the only way there"))]
    fn try_to_meet(&self) -> Result<Meeting, LaunchError> {
        // Where the exchange is closed to other users, what rank 0 draws is secret by itself.
        #[cfg(unix)]
        let closed = |exchange: Box<dyn Exchange>| (exchange, Secret::default(), None);
        let (mut exchange, root, route): (Box<dyn Exchange>, _, _) = match &self.way {
            #[cfg(target_os = "linux")]
            Way::Local => closed(rendezvous::on_this_host(self)?),
            Way::Tcp(address) => {
                let root = secret::of_user(&Variables::of_this_process())?;
                let (exchange, local) = rendezvous::over_tcp(self, address, &root)?;
                (exchange, root, Some(local))
            }
            #[cfg(unix)]
            Way::Pmi { .. } | Way::Pmix if resident::is_running() => {
                closed(resident::exchange(self)?)
            }
            #[cfg(unix)]
            Way::Pmi { descriptor } => closed(Box::new(pmi::Pmi::open(self, *descriptor)?)),
            #[cfg(unix)]
            Way::Pmix => closed(Box::new(pmix::Pmix::open(self)?)),
            Way::None { lack } => {
                return Err(LaunchError(format!(
                    "{lack}, so the ranks have nowhere to meet; set {}=HOST:PORT to rank 0's host \
                     and a free port",
                    rendezvous::VARIABLE
                )));
            }
        };
        let drawn = if self.rank == 0 { secret::draw()?.to_vec() } else { Vec::new() };
        let secret = secret::of_job(&root, &exchange.all_gather(&drawn)?[0]);
        Ok(Meeting { exchange, secret, route })
    }

    /// The end of a message about ranks that did not come.
    fn patience(&self) -> String {
        format!("within {} s ({TIMEOUT_VARIABLE} sets the limit)", self.timeout.as_secs_f64())
    }
}
