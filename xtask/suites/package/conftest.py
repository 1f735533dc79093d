"""One machine for all the tests. `cargo xtask test` says where its tools are."""

import shutil

import pytest

from package.machine import Machine


@pytest.fixture(scope="session")
def machine(tmp_path_factory):
    machine = Machine(tmp_path_factory.mktemp("machine"))
    yield machine
    shutil.rmtree(machine.home)


def pytest_configure(config):
    config.addinivalue_line("markers", "brief: the tests that CI has time for")
