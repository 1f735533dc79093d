"""The cluster that all the tests share."""

import contextlib
import os
from collections.abc import Iterator

import pytest
from launchers import CONFORMANCE, ONE_HOST, Cluster
from network import Network
from running import Command, Job
from slurm import Slurm


@pytest.fixture(scope="session")
def cluster() -> Iterator[Cluster]:
    network = Network()
    # pytest's own folders have names too long for the launchers' Unix sockets.
    with contextlib.closing(Slurm(network, network.scratch)) as slurm:
        yield Cluster(network, slurm)


@pytest.fixture(scope="session")
def due_hash() -> str:
    """The conformance program's hash under `rankwise run`."""
    words = [os.environ["RANKWISE"], "run", "--no-tags", "-n", len(ONE_HOST), CONFORMANCE]
    with Job([Command(words, {})]) as job:
        return str(job.succeed().reports("passed")[0]["hash"])
