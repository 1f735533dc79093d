//! Meeting through a mock of the launcher's PMI-1 server, as strict as Slurm's.

use crate::harness::{Rank, all_meet, command, test};
use std::collections::HashMap;
use std::io::{BufRead, BufReader, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Barrier, Mutex};
use std::thread::{self, JoinHandle};

/// Values that have been put, and those that a barrier has since made visible.
type Store = Mutex<[HashMap<String, String>; 2]>;

/// Serves one rank, and gives the commands that it sent.
fn serve(socket: UnixStream, longest: usize, store: &Store, barrier: &Barrier) -> Vec<String> {
    let mut commands = Vec::new();
    for line in BufReader::new(&socket).lines().map_while(Result::ok) {
        assert!(line.len() < 1024);
        let words: HashMap<_, _> = line.split(' ').map(|w| w.split_once('=').unwrap()).collect();
        let answer = match words["cmd"] {
            "init" => "response_to_init pmi_version=1 pmi_subversion=1 rc=0".into(),
            "get_maxes" => format!("maxes kvsname_max=256 keylen_max=64 vallen_max={longest}"),
            "get_my_kvsname" => "my_kvsname kvsname=store".into(),
            "put" => {
                assert!(words["kvsname"] == "store" && words["value"].len() < longest);
                let [put, _] = &mut *store.lock().unwrap();
                assert!(put.insert(words["key"].into(), words["value"].into()).is_none());
                "put_result rc=0 msg=success".into()
            }
            "barrier_in" => {
                barrier.wait();
                let [put, visible] = &mut *store.lock().unwrap();
                visible.clone_from(put);
                "barrier_out".into()
            }
            "get" => format!("get_result rc=0 value={}", store.lock().unwrap()[1][words["key"]]),
            "finalize" => "finalize_ack".into(),
            other => panic!("{other} is no command"),
        };
        commands.push(words["cmd"].into());
        writeln!(&socket, "cmd={answer}").unwrap();
    }
    commands
}

/// The socket is the rank's standard input, which is the one descriptor that is easy to hand over.
fn rank(variables: &str) -> (Rank, UnixStream) {
    let (ours, theirs) = UnixStream::pair().unwrap();
    (Rank::start(command(&format!("PMI_FD=0 {variables}")).stdin(OwnedFd::from(theirs))), ours)
}

fn mpiexec(longest: usize, variables: &str) -> (Vec<Rank>, Vec<JoinHandle<Vec<String>>>) {
    let shared = Arc::new((Store::default(), Barrier::new(3)));
    let start = |number| {
        let (rank, socket) = rank(&format!("PMI_RANK={number} PMI_SIZE=3 {variables}"));
        let shared = shared.clone();
        (rank, thread::spawn(move || serve(socket, longest, &shared.0, &shared.1)))
    };
    (0..3).map(start).unzip()
}

#[test]
fn ranks_on_several_hosts_meet_through_the_server_and_take_their_leave() {
    test(|| {
        for longest in [1024, 64] {
            let (ranks, servers) = mpiexec(longest, "MPI_LOCALNRANKS=1");
            all_meet(ranks);
            for server in servers {
                assert_eq!(server.join().unwrap().last().unwrap(), "finalize");
            }
        }
    });
}

#[test]
fn ranks_on_one_host_leave_the_server_to_the_program() {
    test(|| {
        let (ranks, servers) = mpiexec(1024, "MPI_LOCALNRANKS=3");
        all_meet(ranks);
        for server in servers {
            assert_eq!(server.join().unwrap(), [""; 0]);
        }
    });
}

#[test]
fn a_child_of_a_rank_does_not_touch_the_socket() {
    test(|| {
        let (ranks, servers) = mpiexec(1024, "MPI_LOCALNRANKS=1 ACT=spawn");
        for (rank, server) in ranks.into_iter().zip(servers) {
            assert_eq!(rank.outcome(), "alone");
            assert_eq!(server.join().unwrap().iter().filter(|cmd| *cmd == "init").count(), 1);
        }
    });
}

#[test]
fn a_server_that_fails_is_an_error() {
    test(|| {
        let variables = "PMI_RANK=0 PMI_SIZE=2";
        let (orphan, socket) = rank(variables);
        drop(socket);
        orphan.fails_with("the launcher has closed its PMI socket");

        let (waiting, _silent) = rank(&format!("{variables} RANKWISE_JOIN_TIMEOUT=0.2"));
        waiting.fails_with("PMI server did not answer within 0.2 s");

        let (refused, mut socket) = rank(variables);
        socket.write_all(b"cmd=response_to_init rc=-1\n").unwrap();
        refused.fails_with("answered \"cmd=response_to_init rc=-1\"");

        Rank::with(&format!("{variables} PMI_FD=0")).fails_with("not the launcher's socket");
        Rank::with(&format!("{variables} PMI_FD=999")).fails_with("not the launcher's socket");
    });
}

#[test]
fn a_missing_pmix_library_is_an_error_that_gives_the_cure() {
    test(|| {
        let variables = "OMPI_COMM_WORLD_RANK=0 OMPI_COMM_WORLD_SIZE=2 PMIX_NAMESPACE=p \
                         RANKWISE_PMIX_LIBRARY=/nonexistent/libpmix.so";
        Rank::with(variables).fails_with("give its path in RANKWISE_PMIX_LIBRARY");
    });
}
