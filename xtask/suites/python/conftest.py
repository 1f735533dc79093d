"""Runs each test that takes a `world` on every rank of a job of real processes.

The jobs last for the whole session, and each test gets a group of its own, so its errors are its
own too. `@pytest.mark.ranks(...)` chooses the sizes; three ranks is the default.
"""

import threading
from multiprocessing import connection

import pytest
from pool import DEADLINE_SECONDS, serve

import rankwise


class Job:
    def __init__(self, size, address):
        with connection.Listener(address, backlog=size) as listener:
            options = {"args": (address,), "timeout": 1200}
            self.thread = threading.Thread(
                target=rankwise.spawn, args=(serve, size), kwargs=options, daemon=True
            )
            self.thread.start()
            listener._listener._socket.settimeout(DEADLINE_SECONDS)
            self.ranks = [listener.accept() for _ in range(size)]

    def run(self, test, arguments):
        import cloudpickle

        for rank in self.ranks:
            rank.send_bytes(cloudpickle.dumps((test, arguments)))
        assert all(rank.poll(DEADLINE_SECONDS) for rank in self.ranks), "a rank hangs"
        return sorted(failure for rank in self.ranks if (failure := rank.recv()))

    def close(self):
        for rank in self.ranks:
            rank.close()
        self.thread.join(DEADLINE_SECONDS)


@pytest.fixture(scope="session")
def jobs():
    started = {}
    yield started
    for job in started.values():
        job.close()


@pytest.fixture
def world(request, jobs, tmp_path_factory):
    def run(test, arguments):
        size = request.param
        job = jobs.pop(size, None) or Job(size, str(tmp_path_factory.mktemp("job") / "socket"))
        failures = job.run(test, arguments)
        jobs[size] = job
        if failures:
            pytest.fail(failures[0][1], pytrace=False)

    return run


def pytest_configure(config):
    config.addinivalue_line("markers", "ranks(*sizes): the numbers of ranks to run a test on")


def pytest_generate_tests(metafunc):
    if "world" in metafunc.fixturenames:
        marker = metafunc.definition.get_closest_marker("ranks")
        metafunc.parametrize("world", marker.args if marker else [3], indirect=True)


def pytest_pyfunc_call(pyfuncitem):
    if "world" not in pyfuncitem.funcargs:
        return None
    arguments = {name: pyfuncitem.funcargs[name] for name in pyfuncitem._fixtureinfo.argnames}
    arguments.pop("world")(pyfuncitem.obj, arguments)
    return True
