"""The process group: PyTorch's methods, each as a plan that is run or started."""

import contextlib
from collections.abc import Callable, Sequence
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist
from torch.autograd import profiler

from rankwise import _errors, _lifetime, _native
from rankwise.torch import _moving, _options, _reducing
from rankwise.torch._compiling import untraced
from rankwise.torch._moving import One
from rankwise.torch._plan import Plan, Refusal
from rankwise.torch._work import Done, Lane, Work

NAME = "rankwise"
_DONE = Done()
_NO_TIME = timedelta(0)


def _barrier(plan: Plan, options: _options.Options, earlier: Sequence[Work]) -> None:
    plan.call("barrier")
    if earlier:
        plan.then(lambda _: [work.finish() for work in earlier])  # type: ignore[func-returns-value]


def _collective(draw: Callable[..., None]) -> Callable[..., Any]:
    """A method that takes the tensors that `draw` does, and then options."""
    name, count = draw.__name__, draw.__code__.co_argcount - 2

    def method(self: "ProcessGroup", *arguments: Any, **named: Any) -> Any:
        options = _options.read(arguments[count:], named)
        if not profiler._is_profiler_enabled:
            return self._make(name, draw, options, arguments[:count])
        with profiler.record_function(f"{NAME}:{name}"):
            return self._make(name, draw, options, arguments[:count])

    method.__name__ = name
    return method


@untraced
class ProcessGroup(dist.ProcessGroup):  # type: ignore[misc]
    """A group of ``torch.distributed`` whose back end is ``"rankwise"``."""

    def __init__(self, world: _native.World, options: Any) -> None:
        # The constructor that takes a store cannot make a subclass.
        super().__init__(world.rank, world.size)
        self._store = options.store
        self._world: _native.World | None = world
        self._lane = Lane()
        self._name, self._description = options.group_id, "undefined"
        self.set_timeout(options.timeout)

    @property
    def world(self) -> _native.World:
        """The group as Rankwise has it, for calls that PyTorch lacks, such as exact sums."""
        if self._world is None:
            raise _errors.InvalidArgumentError("this process group has been destroyed")
        return self._world

    broadcast = _collective(_moving.broadcast)
    allgather = _collective(_moving.all_gather)
    allgather_coalesced = _collective(_moving.all_gather_coalesced)
    all_gather_single = _allgather_base = _collective(_moving.all_gather_single)
    all_gather_single_coalesced = _collective(_moving.all_gather_single_coalesced)
    allgather_into_tensor_coalesced = all_gather_single_coalesced
    gather = _collective(_moving.gather)
    scatter = _collective(_moving.scatter)
    alltoall = _collective(_moving.all_to_all)
    all_to_all_single = alltoall_base = _collective(_moving.all_to_all_single)
    allreduce = _collective(_reducing.all_reduce)
    allreduce_coalesced = _collective(_reducing.all_reduce_coalesced)
    reduce = _collective(_reducing.reduce)
    reduce_scatter = _collective(_reducing.reduce_scatter)
    reduce_scatter_single = _reduce_scatter_base = _collective(_reducing.reduce_scatter_single)
    reduce_scatter_single_coalesced = _collective(_reducing.reduce_scatter_single_coalesced)
    reduce_scatter_tensor_coalesced = reduce_scatter_single_coalesced

    def barrier(self, *arguments: Any, **named: Any) -> Any:
        """Once it has ended, so have the collectives that were started before it."""
        earlier = self._lane.unfinished()
        return self._make("barrier", _barrier, _options.read(arguments, named), [earlier])

    def monitored_barrier(
        self, timeout: timedelta | float | None = None, wait_all_ranks: bool = False
    ) -> None:
        """A barrier. Its error at a time-out names all the ranks that did not come."""
        options = _options.Options()
        options.asyncOp = False
        if timeout is not None:
            limit = timeout if isinstance(timeout, timedelta) else timedelta(seconds=timeout)
            options.timeout = max(limit, timedelta.resolution)
        try:
            self.barrier(options)
        except (_errors.TimeoutError, _errors.RankFailedError) as error:
            text = f"Rank {error.rank} failed to pass monitoredBarrier: {error}"
            raise type(error)(text, error.rank, error.call) from None

    def send(self, tensors: One, dstRank: int, tag: int = 0) -> Work:
        return self._post("send", _moving.send, tensors, dstRank, tag)

    def recv(self, tensors: One, srcRank: int, tag: int = 0) -> Work:
        return self._post("recv", _moving.receive, tensors, srcRank, tag)

    def recv_anysource(self, tensors: One, tag: int = 0) -> Work:
        return self._post("recv", _moving.receive, tensors, None, tag)

    def _make(
        self,
        name: str,
        draw: Callable[..., None],
        options: _options.Options,
        tensors: Sequence[Any],
    ) -> Any:
        world = self.world
        plan = Plan(world)
        try:
            draw(plan, options, *tensors)
        except _errors.Error:
            raise
        except Exception as fault:
            # Without a call in its place, peers would take this rank's next call for this one.
            _native.refuse(world, f"{name}: {fault}")
            if isinstance(fault, Refusal):
                raise self._refusal(name, fault) from None
            raise
        if options.timeout > _NO_TIME:
            plan.timeouts = options.timeout, self._timeout
        if options.asyncOp:
            return Work(plan, plan.start(), self._lane)
        plan.run()
        return _DONE

    def _post(
        self, name: str, draw: Callable[..., None], tensors: One, peer: int | None, tag: int
    ) -> Work:
        plan, profiled = Plan(self.world), profiler._is_profiler_enabled
        with profiler.record_function(f"{NAME}:{name}") if profiled else contextlib.nullcontext():
            try:
                draw(plan, tensors, peer, tag)
            except Refusal as fault:
                # Its peer may be waiting, and would take the next message for this one.
                self.world.abort(f"cannot call {name}: {fault}")
                raise self._refusal(name, fault) from None
            return Work(plan, plan.start(), None)

    def _refusal(self, name: str, fault: Refusal) -> Exception:
        return _errors.InvalidArgumentError(f"rank {self.world.rank} cannot call {name}: {fault}")

    def set_timeout(self, timeout: timedelta) -> None:
        self._timeout = timeout
        self.world.set_timeout(timeout)

    def shutdown(self) -> None:
        """Finishes the calls that peers are counting on, and leaves the group."""
        if self._world is not None:
            for work in self._lane.unfinished():
                work.finish()
            self._world.close()
            self._release()

    def abort(self) -> None:
        """Fails this rank's calls in the group, and those of the peers that need it."""
        if self._world is not None:
            self._world.abort("aborted its process group")
            self._release()

    def _release(self) -> None:
        self._world = self._store = None
        self._lane.close()
        _lifetime.drop_closed()

    # PyTorch's own groups leave the rest to a back end in C++, which Python cannot make.

    @property
    def _device_types(self) -> list[torch.device]:
        return [torch.device("cpu")]

    def _get_backend(self, device: torch.device) -> "ProcessGroup":
        if device.type != "cpu":
            raise RuntimeError(f"Rankwise takes only CPU tensors, and has no back end for {device}")
        return self

    def get_group_store(self) -> Any:
        return self._store

    def getBackendName(self) -> str:
        return NAME

    def getGroupName(self) -> str:
        return str(self._name)

    def setGroupName(self, name: str) -> None:
        self._name = name

    def getGroupDesc(self) -> str:
        return self._description

    def setGroupDesc(self, description: str) -> None:
        self._description = description
