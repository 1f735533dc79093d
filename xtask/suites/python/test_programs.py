"""Whole programs: how they start, how they end, and their children."""

import inspect
import os
import re
import signal
import subprocess
import sys
import tarfile
import textwrap
import time
from pathlib import Path

import pytest

import rankwise

ROOT = Path(__file__).parents[3]
RANKWISE = [sys.executable, "-m", "rankwise"]


@pytest.fixture
def script(tmp_path):
    def write(code):
        (tmp_path / "program.py").write_text(
            "import os, sys, time, rankwise\n" + textwrap.dedent(code)
        )
        return [sys.executable, "-u", str(tmp_path / "program.py")]

    return write


def run(*command):
    return subprocess.run(command, capture_output=True, text=True, timeout=60, check=False)


def launch(ranks, program, *options):
    return run(*RANKWISE, "run", "--no-tags", "-n", str(ranks), *options, *program)


def test_importing_does_nothing(script):
    program = script("""
        import signal
        assert sys.excepthook is sys.__excepthook__ and "numpy" not in sys.modules
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
        assert len(os.listdir("/proc/self/task")) == 1
        assert "/memfd:rankwise" not in open("/proc/self/maps").read()
    """)
    result = launch(2, program)
    assert result.returncode == 0, result.stderr


def test_with_no_launcher_there_is_a_world_of_one(script):
    program = script("""
        with rankwise.init() as world:
            print(world is rankwise.init(), world.size, world.all_reduce(2))
        print(rankwise.init().all_gather_object("again"))
    """)
    assert run(*program).stdout == "True 1 2\n['again']\n"


LINGER = "slow = type('Slow', (), {'__del__': lambda _, nap=time.sleep: nap(0.3)})()"
WAITERS = """
    world = rankwise.init()
    group = world.duplicate()
    if world.rank != 2:
        try:
            group.receive(2) if world.rank else world.barrier()
        except rankwise.RankFailedError as error:
            print(error.rank, error)
        sys.exit()
"""


@pytest.mark.parametrize("transport", ["shm", "tcp"])
@pytest.mark.parametrize(
    ("ending", "words"),
    [
        ("raise KeyError('boom')", "raised KeyError: 'boom', at "),
        ("sys.excepthook = print; raise KeyError('boom')", "raised KeyError: 'boom', at "),
        ("os.kill(os.getpid(), 9)", "was killed"),
        ("with world: sys.exit(3)", "exited with status 3"),
        # The process lingers, so its peers cannot learn the status from the launcher first.
        (f"{LINGER}; sys.exit(3)", "exited with status 3"),
        (f"{LINGER}; raise SystemExit('no input')", "exited with status 1"),
    ],
    ids=["raise", "own hook", "kill", "exit in with", "exit", "exit with text"],
)
def test_a_rank_that_ends_badly_fails_its_peers(script, ending, words, transport):
    result = launch(4, script(f"{WAITERS}\n    {ending}"), "--transport", transport, "--keep-going")
    assert result.stdout.count(f"2 rank 2 {words}") == 3, result
    assert result.returncode != 0
    assert result.stderr.splitlines()[-1].startswith("rankwise: rank 2 ")


@pytest.mark.parametrize("ending", ["pass", "sys.exit()"])
def test_a_rank_that_ends_well_has_finished(script, ending):
    result = launch(4, script(f"{WAITERS}\n    {ending}"))
    assert result.stdout.count("2 rank 2 finished") >= 2, result
    assert result.returncode == 0


def test_leaving_the_block_by_an_exception_fails_the_peers_though_the_process_lives(
    script, tmp_path
):
    program = script(f"""
        try:
            with rankwise.init() as world:
                assert world.rank == 0, "caught by a framework"
                world.barrier()
        except rankwise.RankFailedError as error:
            print(error)
            os.mkdir({str(tmp_path / "heard")!r})
        except AssertionError:
            while not os.path.exists({str(tmp_path / "heard")!r}):
                time.sleep(0.01)
    """)
    result = launch(2, program)
    assert result.stdout.startswith("rank 1 raised AssertionError: caught by a framework, at ")
    assert result.returncode == 0


def test_exit_sees_started_sends_through_and_leaves_daemons_behind(script):
    program = script("""
        import threading, numpy as np
        world = rankwise.init()
        side = world.duplicate()
        def listen():
            try:
                side.receive(1 - world.rank, 9)
            except rankwise.Error:
                pass
        threading.Thread(target=listen, daemon=True).start()
        if world.rank == 0:
            kept = world.start_send(np.arange(3_000_000), 1), world.start_receive(1)
        else:
            time.sleep(0.3)
            print(world.receive(0)[-1])
    """)
    result = launch(2, program)
    assert (result.stdout, result.stderr, result.returncode) == ("2999999\n", "", 0)


@pytest.mark.parametrize("wait", ["barrier()", "receive(1)", "start_barrier().wait()"])
def test_ctrl_c_interrupts_a_wait_and_fails_the_peers(script, wait):
    program = script(f"""
        import signal, threading
        world = rankwise.init()
        side = world.duplicate()
        if world.rank == 0:
            threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
            try:
                world.{wait}
            except KeyboardInterrupt:
                side.send(0, 1)
        else:
            while side.try_probe(0) is None:
                time.sleep(0.01)
            try:
                world.receive(0)
            except rankwise.RankFailedError as error:
                print(error)
    """)
    assert launch(2, program).stdout.startswith("rank 0 was interrupted by KeyboardInterrupt")


def test_a_python_thread_that_is_older_than_the_world_is_no_deadlock(script):
    program = script("""
        import threading
        def later():
            threading.Event().wait(1.2)
            world.send(7, 1)
        if os.environ["RANKWISE_RANK"] == "0":
            threading.Thread(target=later).start()
        world = rankwise.init()
        world.send(world.receive(0), 0) if world.rank else print(world.receive(1))
    """)
    result = launch(2, program)
    assert result.stdout == "7\n", result.stderr


def test_children_neither_take_a_rank_nor_end_it(script):
    program = script("""
        import multiprocessing
        def child(_):
            return rankwise.init().size
        if __name__ == "__main__":
            world = rankwise.init()
            shared = world.alloc(10_000)
            for method in ("fork", "spawn", "forkserver"):
                with multiprocessing.get_context(method).Pool(1) as pool:
                    assert pool.map(child, [0]) == [1]
            pending = world.start_all_reduce(1)
            if (pid := os.fork()) == 0:
                shared[:] = 1
                try:
                    world.barrier()
                except rankwise.InvalidArgumentError:
                    with world:
                        raise KeyError("in the child") from None
                os._exit(9)
            assert os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) == 1
            print(pending.wait(), world.all_reduce(shared).sum())
    """)
    result = launch(2, program)
    assert result.stdout == "2 0.0\n" * 2, result.stderr


def test_a_report_cites_python_lines(script):
    result = launch(2, script("rankwise.init().all_reduce(1)"), "--report")
    assert "program.py:2" in result.stdout + result.stderr


def test_spawn_takes_closures_and_passes_output_on(capsys):
    scale = 10

    def work(world, offset):
        print("from", world.rank)
        return world.all_reduce(scale * world.rank) + offset + world.rank

    assert rankwise.spawn(work, 3, args=[100]) == [130, 131, 132]
    assert sorted(capsys.readouterr().out.splitlines()) == [f"[{r}] from {r}" for r in range(3)]
    assert rankwise.spawn(lambda: rankwise.init().rank, 2) == [0, 1]


def test_spawn_from_a_script_with_no_guard_and_from_typed_code(script):
    code = """
        import dataclasses, rankwise
        @dataclasses.dataclass
        class Point:
            x: int
        results = rankwise.spawn(lambda world: world.all_gather_object(Point(world.rank)), 2)
        print(results == [[Point(0), Point(1)]] * 2)
    """
    for command in (script(code), [sys.executable, "-c", textwrap.dedent(code)]):
        result = run(*command)
        assert result.stdout == "True\n", result.stderr


def test_spawn_raises_the_first_cause():
    with pytest.raises(rankwise.RankFailedError, match="rank 1 raised ZeroDivisionError") as caught:
        rankwise.spawn(lambda world: world.all_reduce(1 / (world.rank - 1)), 3)
    assert isinstance(caught.value.__cause__, ZeroDivisionError)
    assert "test_programs.py" in caught.value.__notes__[0]
    with pytest.raises(rankwise.MismatchError):
        rankwise.spawn(lambda world: world.broadcast(1, root=world.rank), 2)
    with pytest.raises(rankwise.RankFailedError, match="rank 1 exited with status 5"):
        rankwise.spawn(lambda world: world.rank and os._exit(5), 2)
    with pytest.raises(rankwise.TimeoutError):
        rankwise.spawn(lambda: time.sleep(100), 2, timeout=0.3)
    with pytest.raises(rankwise.InvalidArgumentError, match="not 0"):
        rankwise.spawn(print, 0)


def test_survivors_recover_from_a_killed_rank():
    def work(world):
        if world.rank == 1:
            os.kill(os.getpid(), signal.SIGKILL)
        try:
            world.barrier()
        except rankwise.RankFailedError:
            return world.recover().all_gather_object(world.rank)

    first, lost, last = rankwise.spawn(work, 3, keep_going=True)
    assert (first, last, lost.rank) == ([0, 2], [0, 2], 1)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_spawned_ranks_end_with_their_caller(script, number):
    program = script("""
        import signal
        signal.signal(signal.SIGINT, signal.default_int_handler)
        rankwise.spawn(lambda: (print(os.getpid()), time.sleep(100)), 2)
    """)
    with subprocess.Popen(program, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as caller:
        ranks = [int(caller.stdout.readline().split()[1]) for _ in range(2)]
        caller.send_signal(number)
        assert caller.wait(30) == -number
    deadline = time.monotonic() + 30
    while any(Path(f"/proc/{rank}/exe").exists() for rank in ranks):
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_the_examples_in_the_docs_run(script):
    examples = re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.DOTALL)
    assert examples
    for example in examples:
        result = launch(1 if "spawn" in example else 3, script(example))
        assert result.returncode == 0, result.stderr


def test_the_wheel_brings_the_command():
    command = Path(sys.executable).with_name("rankwise")
    assert run(command, "--version").stdout == f"rankwise {rankwise.__version__}\n"
    assert "all-reduce" in run(command, "explain", "all-reduce", "-n", "6").stdout
    assert run(command, "run", "-n", "2", "sh", "-c", "exit 7").returncode == 7
    result = run(command, "bench", "-n", "2", "--only", "barrier", "--time", "1ms")
    assert result.returncode == 0, result.stderr


def test_the_wheel_is_abi3_and_the_source_distribution_is_whole(tmp_path):
    assert "-cp311-abi3-" in os.environ["WHEEL"]
    assert Path(rankwise.__file__).is_relative_to(sys.prefix)
    with tarfile.open(os.environ["SDIST"]) as archive:
        archive.extractall(tmp_path, filter="data")
    (manifest,) = tmp_path.glob("*/Cargo.toml")
    result = run(
        "cargo",
        "tree",
        "--offline",
        "--all-features",
        "--manifest-path",
        manifest,
        "-p",
        "rankwise-python",
    )
    assert "rankwise-transport" in result.stdout, result.stderr


def test_the_stubs_match_and_everything_is_documented():
    result = run(sys.executable, "-m", "mypy.stubtest", "rankwise._native")
    assert result.returncode == 0, result.stdout
    for name in set(rankwise.__all__) - {"HELD_BYTES"}:
        item = getattr(rankwise, name)
        members = vars(item).items() if inspect.isclass(item) else []
        assert item.__doc__, name
        assert all(member.__doc__ for key, member in members if not key.startswith("_")), name
