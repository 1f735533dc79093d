"""The transport crate's own tests that need root or a real `mpiexec`."""

import os

import pytest
from launchers import prefix
from running import Command, Job

WIRE = [os.environ["WIRE"], "--ignored"]
PLACEMENT = ["h0", "h1", "h2"]
MPIS = ["openmpi", "mpich"]


def test_tcp_finds_a_silent_host():
    with Job([Command([*WIRE, "--test-threads=1", "hosts::"], {})]) as job:
        assert "5 passed" in job.succeed().output


@pytest.mark.parametrize("mpi", MPIS)
@pytest.mark.parametrize(
    "test", ["frames_keep_their_order", "a_program_may_start_and_end_mpi_itself"]
)
def test_the_mpi_wire(cluster, mpi, test):
    library = {"RANKWISE_MPI_LIBRARY": prefix(mpi) / "lib/libmpi.so"}
    with cluster.start(mpi, PLACEMENT, [*WIRE, "--exact", f"mpi::{test}"], library) as job:
        assert job.succeed().output.count("1 passed") == len(PLACEMENT)
