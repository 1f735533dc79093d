//! The launchers: how each is recognised, and what its variables say.

use super::rendezvous::{self, Address};
use super::variables::Variables;
use super::{LaunchError, node_list};

type Result<T> = std::result::Result<T, LaunchError>;

/// How the processes of a job find each other.
#[derive(Debug, PartialEq)]
pub(super) enum Way {
    #[cfg(target_os = "linux")]
    Local,
    Tcp(Address),
    #[cfg(unix)]
    Pmi {
        descriptor: i32,
    },
    #[cfg(unix)]
    Pmix,
    /// Only an MPI library can join this job.
    None {
        lack: &'static str,
    },
}

/// What a launcher's variables say.
#[derive(Debug)]
pub(super) struct Place {
    pub rank: usize,
    pub size: usize,
    pub launcher: &'static str,
    pub is_mpi: bool,
    pub on_one_host: bool,
    /// The same in all the processes that meet, and different for other jobs on rank 0's host. It
    /// is no secret.
    pub job: String,
    pub way: Way,
}

struct Launcher {
    /// Whether it started this process or an ancestor.
    is_present: fn(&Variables) -> bool,
    /// Variables whose values, taken together, a process does not share with its launcher.
    own: &'static [&'static str],
    read: fn(&Variables) -> Result<Place>,
}

const INDEX: &str = "JOB_COMPLETION_INDEX";
const PLAIN: &str = "environment variables";

/// Where the ancestors do not show which is innermost, the earlier one is.
static LAUNCHERS: [Launcher; 7] = [
    Launcher {
        is_present: |v| v.has("RANKWISE_RANK") || (v.has("RANKWISE_SIZE") && v.has(INDEX)),
        own: &["RANKWISE_RANK", "RANKWISE_SIZE", INDEX, rendezvous::VARIABLE],
        read: own_variables,
    },
    Launcher {
        is_present: |v| v.has("TORCHELASTIC_RUN_ID") && v.has("RANK"),
        own: &["TORCHELASTIC_RUN_ID", "RANK", "WORLD_SIZE"],
        read: torchrun,
    },
    Launcher {
        is_present: |v| v.has("OMPI_COMM_WORLD_RANK"),
        own: &["OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "PMIX_NAMESPACE"],
        read: open_mpi,
    },
    Launcher {
        is_present: |v| v.has("MPI_LOCALNRANKS") || (v.has("PMI_RANK") && !has_slurm_pmi(v)),
        own: &["PMI_RANK", "PMI_SIZE", "PMI_FD", "PMI_ID", "MPI_LOCALNRANKS"],
        read: hydra,
    },
    Launcher {
        is_present: |v| v.has("PMIX_RANK") && !v.has("OMPI_COMM_WORLD_RANK") && !has_slurm_pmix(v),
        own: &["PMIX_RANK", "PMIX_NAMESPACE"],
        read: other_pmix,
    },
    Launcher {
        is_present: is_slurm_task,
        own: &["SLURM_JOB_ID", "SLURM_STEP_ID", "SLURM_PROCID"],
        read: srun,
    },
    Launcher {
        is_present: |v| {
            v.has("WORLD_SIZE") && (v.has("RANK") || v.has(INDEX)) && !v.has("TORCHELASTIC_RUN_ID")
        },
        own: &["RANK", "WORLD_SIZE", INDEX, "MASTER_PORT"],
        read: torch_variables,
    },
];

/// The place that the innermost launcher gave and the variables that hold it, unless that launcher
/// started one process only.
///
/// Launchers nest, and each passes on the variables of those outside it. The innermost is the one
/// whose variables the fewest of `ancestors` had.
pub(super) fn innermost(
    variables: &Variables,
    ancestors: impl FnOnce() -> Vec<Variables>,
) -> Result<Option<(Place, &'static [&'static str])>> {
    let mut present: Vec<_> = LAUNCHERS.iter().filter(|one| (one.is_present)(variables)).collect();
    if present.len() > 1 {
        let ancestors = ancestors();
        present.sort_by_cached_key(|launcher| {
            let own = variables.joined(launcher.own);
            ancestors.iter().take_while(|theirs| theirs.joined(launcher.own) == own).count()
        });
    }
    let mut launcher = match present.first() {
        Some(&launcher) => launcher,
        // It lacks a rank, and will say so.
        None if variables.has("RANKWISE_SIZE") && !variables.is("RANKWISE_SIZE", 1) => {
            &LAUNCHERS[0]
        }
        None => return Ok(None),
    };
    let mut place = (launcher.read)(variables)?;
    // Scripts copy a launcher's numbers into plain variables. It is still that launcher's job.
    if place.launcher == PLAIN
        && let Some(&outer) = present.get(1)
        && let Ok(same) = (outer.read)(variables)
        && (same.rank, same.size) == (place.rank, place.size)
    {
        (launcher, place) = (outer, same);
    }
    if place.size == 1 {
        return Ok(None);
    }
    if let Some(address) = Address::chosen(variables)? {
        // Processes that need this may see different launchers, or be in different containers.
        place.job = address.job();
        place.on_one_host = address.is_loopback();
        place.way = Way::Tcp(address);
    }
    #[cfg(target_os = "linux")]
    if place.on_one_host {
        place.way = Way::Local;
    }
    Ok(Some((place, launcher.own)))
}

fn own_variables(variables: &Variables) -> Result<Place> {
    let rank = variables.first(&["RANKWISE_RANK", INDEX]).unwrap_or("RANKWISE_RANK");
    let (rank, size) = variables.rank_and_size(rank, "RANKWISE_SIZE")?;
    master(variables, rank, size)
}

fn torch_variables(variables: &Variables) -> Result<Place> {
    let rank = variables.first(&["RANK", INDEX]).unwrap_or("RANK");
    let (rank, size) = variables.rank_and_size(rank, "WORLD_SIZE")?;
    master(variables, rank, size)
}

/// `MASTER_PORT` itself is left to PyTorch's store, which `torchrun` or the program may run there.
/// `MASTER_ADDR` is no part of the job's name, since hosts may know rank 0's by different names.
fn master(variables: &Variables, rank: usize, size: usize) -> Result<Place> {
    let way = Way::None { lack: "MASTER_ADDR is not set" };
    let (launcher, job) = (PLAIN, String::new());
    let mut place = Place { rank, size, launcher, is_mpi: false, on_one_host: false, job, way };
    let wanted = "a host's name or address, without a port";
    if size > 1
        && !variables.has(rendezvous::VARIABLE)
        && let Some(host) = variables.optional("MASTER_ADDR", wanted, rendezvous::host)?
    {
        let port = variables.required("MASTER_PORT", "a port from 1 to 65535", rendezvous::port)?;
        place.job = format!("master {port} {}", variables.joined(&["TORCHELASTIC_RUN_ID"]));
        let address = Address::derived(host, &place.job);
        place.on_one_host = address.is_loopback();
        place.way = Way::Tcp(address);
    }
    Ok(place)
}

/// The count of restarts is no part of the job's name: each node keeps its own, and they differ.
/// None is needed, as every node ends its old workers before any starts new ones.
fn torchrun(variables: &Variables) -> Result<Place> {
    let mut place = torch_variables(variables)?;
    place.launcher = "torchrun";
    place.on_one_host = variables.is("LOCAL_WORLD_SIZE", place.size);
    if let (Way::Tcp(address), false) = (&mut place.way, place.on_one_host) {
        // The first node is often told `localhost`, and the others its real name.
        address.open_to_other_hosts();
    }
    Ok(place)
}

fn open_mpi(variables: &Variables) -> Result<Place> {
    let (rank, size) = variables.rank_and_size("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE")?;
    let on_one_host = variables.is("OMPI_COMM_WORLD_LOCAL_SIZE", size);
    let job = variables.joined(&["PMIX_NAMESPACE", "PMIX_SERVER_URI2"]);
    let (launcher, way) = ("Open MPI's mpiexec", pmix(variables));
    Ok(Place { rank, size, launcher, is_mpi: true, on_one_host, job, way })
}

/// The launcher of MPICH and of Intel MPI, or another that speaks as it does.
fn hydra(variables: &Variables) -> Result<Place> {
    if variables.has("PMI_PORT") && !variables.has("PMI_SIZE") {
        let text = "mpiexec does not say how many processes it started; run it without -pmi-port";
        return Err(LaunchError(text.into()));
    }
    let (rank, size) = variables.rank_and_size("PMI_RANK", "PMI_SIZE")?;
    let launcher = if variables.has("MPI_LOCALNRANKS") { "mpiexec" } else { "a PMI launcher" };
    let way = pmi(variables)?;
    // No variable names the job, but one proxy serves all its processes on a host.
    let proxy = match way {
        #[cfg(target_os = "linux")]
        Way::Pmi { descriptor } => super::pmi::server(descriptor),
        _ => None::<String>,
    };
    let on_one_host = variables.is("MPI_LOCALNRANKS", size) && proxy.is_some();
    let job = proxy.unwrap_or_default();
    Ok(Place { rank, size, launcher, is_mpi: true, on_one_host, job, way })
}

/// PMIx itself has no variable for the size. Open MPI sets the second when it starts alone.
fn other_pmix(variables: &Variables) -> Result<Place> {
    let size = variables.first(&["RANKWISE_SIZE", "OMPI_APP_CTX_NUM_PROCS"]);
    let (rank, size) = variables.rank_and_size("PMIX_RANK", size.unwrap_or("RANKWISE_SIZE"))?;
    let (launcher, job) = ("a PMIx launcher", variables.joined(&["PMIX_NAMESPACE"]));
    Ok(Place { rank, size, launcher, is_mpi: true, on_one_host: false, job, way: pmix(variables) })
}

/// A batch script and the shell of `salloc` have most of a task's variables, but no ordinary step.
fn is_slurm_task(variables: &Variables) -> bool {
    const FIRST_SPECIAL_STEP: u32 = 0xffff_fff0;
    match variables.get("SLURM_STEP_ID") {
        Some(step) => step.parse::<u32>().is_ok_and(|step| step < FIRST_SPECIAL_STEP),
        None => variables.has("SLURM_PROCID") && !variables.is("SLURM_PROCID", 0),
    }
}

fn has_slurm_pmi(variables: &Variables) -> bool {
    variables.has("PMI_JOBID") && is_slurm_task(variables) && !variables.has("MPI_LOCALNRANKS")
}

fn has_slurm_pmix(variables: &Variables) -> bool {
    variables.get("PMIX_NAMESPACE").is_some_and(|name| name.starts_with("slurm.pmix."))
}

fn srun(variables: &Variables) -> Result<Place> {
    let (rank, size) = variables.rank_and_size("SLURM_PROCID", "SLURM_STEP_NUM_TASKS")?;
    let on_one_host = variables.is("SLURM_STEP_NUM_NODES", 1);
    let job = format!("slurm {}", variables.joined(&["SLURM_JOB_ID", "SLURM_STEP_ID"]));
    // Slurm's PMI-1 server answers one greeting only, and for PMIx see `pmix`.
    let is_spoken_for = mpi_is_yet_to_start();
    let way = if has_slurm_pmix(variables) && !is_spoken_for {
        pmix(variables)
    } else if has_slurm_pmi(variables) && !is_spoken_for {
        pmi(variables)?
    } else {
        let nodes = "a list of hosts, such as n[01-04]";
        let host = variables.required("SLURM_STEP_NODELIST", nodes, node_list::first_host)?;
        Way::Tcp(Address::derived(host, &job))
    };
    let is_mpi = has_slurm_pmix(variables) || has_slurm_pmi(variables);
    Ok(Place { rank, size, launcher: "srun", is_mpi, on_one_host, job, way })
}

fn pmi(variables: &Variables) -> Result<Way> {
    let descriptor = |text: &str| text.parse::<i32>().ok().filter(|&number| number >= 0);
    Ok(match variables.optional("PMI_FD", "a file descriptor", descriptor)? {
        #[cfg(unix)]
        Some(descriptor) => Way::Pmi { descriptor },
        _ => Way::None { lack: "the launcher gave no socket in PMI_FD" },
    })
}

fn mpi_is_yet_to_start() -> bool {
    #[cfg(unix)]
    return super::resident::is_yet_to_start();
    #[cfg(not(unix))]
    false
}

/// Open MPI fails to start in a process that has exchanged values through PMIx already.
fn pmix(variables: &Variables) -> Way {
    match variables.get("PMIX_NAMESPACE") {
        Some(_) if mpi_is_yet_to_start() => Way::None {
            lack: "the program has not started its MPI before Rankwise, and will need PMIx for it",
        },
        #[cfg(unix)]
        Some(_) => Way::Pmix,
        _ => Way::None { lack: "the launcher has no PMIx server" },
    }
}
