//! Meeting over TCP, as the tasks of a Slurm step whose nodes are loopback addresses.

use crate::harness::{Rank, SECRET, all_meet, reserve, start, test};
use rankwise_testkit::wait_until;
use std::fs::{self, Permissions};
use std::io::{Read, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

/// A step with a loopback address of its own, so that no test finds another's ports.
struct Step {
    _id: TcpListener,
    host: Ipv4Addr,
    variables: String,
}

impl Step {
    fn new(size: usize) -> Self {
        let (_id, id) = reserve();
        let [high, low] = id.to_be_bytes();
        let variables = format!(
            "SLURM_JOB_ID={id} SLURM_STEP_ID=0 SLURM_PROCID=# SLURM_STEP_NUM_TASKS={size} \
             SLURM_STEP_NUM_NODES=2 SLURM_STEP_NODELIST=127.{high}.{low}.[1-2]"
        );
        Self { _id, host: Ipv4Addr::new(127, high, low, 1), variables }
    }

    fn start(&self, ranks: impl IntoIterator<Item = usize>, more: &str) -> Vec<Rank> {
        start(ranks, &format!("{} {more}", self.variables))
    }

    fn rank(&self, rank: usize, more: &str) -> Rank {
        self.start([rank], more).remove(0)
    }

    /// Where rank 0 would listen, as a rank that does not find it reports.
    fn addresses(&self) -> Vec<SocketAddr> {
        let outcome = self.rank(1, &format!("{SECRET} RANKWISE_JOIN_TIMEOUT=0.01")).outcome();
        assert!(outcome.contains(&format!("rank 0 was not found at {}", self.host)), "{outcome}");
        let address = |line: &str| line.trim().split_once(": ").unwrap().0.parse().unwrap();
        outcome.lines().skip(1).map(address).collect()
    }
}

#[test]
fn ranks_meet_and_each_job_has_its_own_secret() {
    test(|| {
        let step = Step::new(4);
        let [one, other] = [(); 2].map(|()| all_meet(step.start((0..4).rev(), SECRET)));
        assert!(one.starts_with(&format!("met by Some({})", step.host)) && one != other, "{one}");
    });
}

#[test]
fn two_steps_on_one_host_do_not_mix() {
    test(|| {
        let step = Step::new(3);
        let jobs = [0, 1].map(|id| step.start(0..3, &format!("{SECRET} SLURM_STEP_ID={id}")));
        let [one, other] = jobs.map(all_meet);
        assert_ne!(one, other);
    });
}

#[test]
fn a_port_that_is_taken_is_passed_over_and_hears_nothing() {
    test(|| {
        let step = Step::new(2);
        let taken: Vec<_> =
            step.addresses().iter().skip(1).map(|at| TcpListener::bind(at).unwrap()).collect();
        all_meet(step.start(0..2, SECRET));
        for listener in taken {
            listener.set_nonblocking(true).unwrap();
            for mut stream in listener.incoming().map_while(Result::ok) {
                assert_eq!(stream.read(&mut [0]).unwrap(), 0);
            }
        }

        let step = Step::new(2);
        let _all: Vec<_> = step.addresses().iter().map(TcpListener::bind).collect();
        step.rank(0, SECRET).fails_with("name a free port in RANKWISE_RENDEZVOUS");
    });
}

#[test]
fn strays_and_wrong_secrets_do_no_harm() {
    test(|| {
        let step = Step::new(2);
        let (addresses, hub) = (step.addresses(), step.rank(0, SECRET));
        let connect = || TcpStream::connect(&addresses[..]);
        wait_until("rank 0 to listen", || connect().is_ok());
        let _strays = [&b""[..], b"GET / HTTP/1.1\r\n\r\n", &[0xff; 4096]].map(|bytes| {
            let mut stray = connect().unwrap();
            stray.write_all(bytes).unwrap();
            stray
        });
        step.rank(1, "RANKWISE_SECRET=another-secret-altogether").fails_with("the same secret");
        all_meet([hub, step.rank(1, SECRET)]);
    });
}

#[test]
fn a_rank_that_dies_or_never_comes_is_named() {
    test(|| {
        let step = Step::new(3);
        let _victim = step.rank(1, &format!("{SECRET} ACT=vanish"));
        for rank in step.start([0, 2], SECRET) {
            rank.fails_with("rank 1 ended while the job was joining");
        }
        for rank in step.start([1, 0], &format!("{SECRET} RANKWISE_JOIN_TIMEOUT=3")) {
            rank.fails_with("rank 2 did not come");
        }
    });
}

#[test]
fn signals_do_not_put_off_the_time_out() {
    test(|| {
        let step = Step::new(2);
        let _silent = TcpListener::bind(step.addresses()[0]).unwrap();
        step.rank(1, &format!("{SECRET} RANKWISE_JOIN_TIMEOUT=0.01 ACT=meet-under-signals"))
            .fails_with("something other than this job listens there");
    });
}

#[test]
fn the_secret_comes_from_a_variable_or_a_private_file() {
    test(|| {
        let step = Step::new(4);
        let home = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("home-{}", step.host));
        let file = home.join(".rankwise-secret");
        let at_home = format!("HOME={}", home.display()).replace(' ', "·");
        fs::create_dir_all(&home).unwrap();
        fs::write(&file, "correct-horse-battery-staple\n").unwrap();

        fs::set_permissions(&file, Permissions::from_mode(0o640)).unwrap();
        step.rank(0, &at_home).fails_with("open to other users; run `chmod 600");
        fs::set_permissions(&file, Permissions::from_mode(0o600)).unwrap();
        let sources = [
            SECRET,
            &at_home,
            &format!("RANKWISE_SECRET_FILE={}", file.display()).replace(' ', "·"),
            &format!("{at_home} RANKWISE_SECRET_FILE=~/.rankwise-secret"),
        ];
        all_meet([0, 1, 2, 3].map(|rank| step.rank(rank, sources[rank])));
        fs::remove_dir_all(home).unwrap();
    });
}

#[test]
fn without_a_good_secret_a_rank_refuses_at_once() {
    test(|| {
        let step = Step::new(2);
        for rank in 0..2 {
            step.rank(rank, "").fails_with("base64 > ~/.rankwise-secret");
            step.rank(rank, "RANKWISE_SECRET=hunter2").fails_with("RANKWISE_SECRET is too short");
            step.rank(rank, "RANKWISE_SECRET_FILE=/nonexistent").fails_with("RANKWISE_SECRET_FILE");
        }
    });
}
