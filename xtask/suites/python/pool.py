"""The ranks' side of `conftest.py`."""

import pickle
import time
import traceback
import warnings
from multiprocessing import connection

import rankwise

DEADLINE_SECONDS = 90


def serve(first: rankwise.World, address: str) -> None:
    """Answers each test with None, or with when and how it failed."""
    warnings.simplefilter("error")
    with connection.Client(address) as tests:
        while True:
            try:
                test, arguments = pickle.loads(tests.recv_bytes())
            except EOFError:
                return
            world, failure = first.duplicate(), None
            try:
                test(world=world, **arguments)
                world.close()
            except BaseException:  # noqa: BLE001
                failure = (time.monotonic(), f"rank {world.rank}: {traceback.format_exc()}")
                world.abort("failed the test")
            tests.send(failure)
