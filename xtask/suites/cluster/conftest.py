"""The cluster that all the tests share."""

import contextlib
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

import pytest
from launchers import CONFORMANCE, ONE_HOST, Cluster
from network import Network
from running import Command, Job
from slurm import Slurm


@pytest.fixture(scope="session")
def cluster() -> Iterator[Cluster]:
    # pytest's own folders have names too long for the launchers' Unix sockets.
    with (
        tempfile.TemporaryDirectory(prefix="cluster-") as scratch,
        contextlib.closing(Network(Path(scratch))) as network,
        contextlib.closing(Slurm(network, Path(scratch))) as slurm,
    ):
        yield Cluster(network, slurm)


@pytest.fixture(scope="session")
def due_hash() -> str:
    """The conformance program's hash under `rankwise run`."""
    words = [os.environ["RANKWISE"], "run", "--no-tags", "-n", len(ONE_HOST), CONFORMANCE]
    with Job([Command(words, {})]) as job:
        return str(job.succeed().reports("passed")[0]["hash"])
