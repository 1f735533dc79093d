"""One of PyTorch's calls, put as calls of a world.

Nothing is sent while a plan is drawn up, so a fault in the arguments leaves nothing half done.
Tensors reach the world through DLPack. ``Tensor.numpy`` would fix the size of their storage for
good, and FSDP must be able to free it.
"""

from collections.abc import Callable, Sequence
from datetime import timedelta
from typing import Any

import torch
from torch import Tensor
from torch.distributed._functional_collectives import AsyncCollectiveTensor

from rankwise._errors import TimeoutError
from rankwise._native import Pending, World

#: The element types that can be reduced. Any other is moved as an integer of its size.
NUMBERS = frozenset(
    getattr(torch, name)
    for name in (
        *("bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"),
        *("float16", "bfloat16", "float32", "float64", "complex64", "complex128"),
    )
)
_INTEGERS = {1: torch.uint8, 2: torch.uint16, 4: torch.uint32, 8: torch.uint64}


class Refusal(Exception):
    """What is wrong with this rank's arguments."""


def check(tensor: Tensor) -> Tensor:
    """`tensor`, if its elements lie in this process's memory."""
    if type(tensor) is not Tensor:
        if isinstance(tensor, AsyncCollectiveTensor):
            return check(tensor.wait())
        if not isinstance(tensor, Tensor) or (
            type(tensor).__torch_dispatch__ is not Tensor.__torch_dispatch__
        ):
            raise Refusal(f"it takes plain tensors, not a {type(tensor).__name__}")
    if not tensor.is_cpu:
        raise Refusal(
            f"Rankwise takes only CPU tensors, and this one is on {tensor.device}; "
            "move it with .cpu(), or use a group whose back end serves that device, such as nccl"
        )
    if tensor.layout is not torch.strided or tensor.is_nested or tensor.is_quantized:
        kind = "nested" if tensor.is_nested else "quantized" if tensor.is_quantized else None
        raise Refusal(f"it takes dense tensors, and this one is {kind or tensor.layout}")
    return tensor


def is_lazy(tensor: Tensor) -> bool:
    """Whether its memory holds the conjugates or negatives of its elements."""
    return bool(tensor.is_conj() or tensor.is_neg())


def resolve(tensor: Tensor) -> Tensor:
    return tensor.resolve_conj().resolve_neg() if is_lazy(tensor) else tensor


def movable(tensor: Tensor) -> Tensor:
    return tensor if tensor.dtype in NUMBERS else tensor.view(_INTEGERS[tensor.element_size()])


def flat(tensor: Tensor) -> Tensor:
    """The elements of an input as a list, in row-major order."""
    tensor = movable(resolve(check(tensor)))
    return tensor if tensor.dim() == 1 else tensor.reshape(-1)


def join(tensors: Sequence[Tensor]) -> Tensor:
    """The elements of several inputs as one new list."""
    return torch.cat([flat(tensor).detach() for tensor in tensors])


def check_writable(tensor: Tensor) -> None:
    strides = tensor.stride()
    if any(step == 0 and extent > 1 for step, extent in zip(strides, tensor.shape, strict=True)):
        raise Refusal(f"an output's elements share memory: its strides are {strides}")


def _reworded(error: TimeoutError) -> TimeoutError:
    """Programs written for Gloo have only the text to tell a time-out by."""
    return TimeoutError(f"the timeout has run out: {error}", error.rank, error.call)


class Plan:
    """The calls to make, what to do after them, and the tensors that then hold the result."""

    __slots__ = ("calls", "outputs", "sequels", "timeouts", "world")

    def __init__(self, world: World) -> None:
        self.world = world
        self.calls: list[tuple[str, tuple[Any, ...], dict[str, Any]]] = []
        self.sequels: list[Callable[[list[Any]], object]] = []
        self.outputs: list[Tensor] = []
        #: The call's own time-out, if it has one, and its group's.
        self.timeouts: tuple[timedelta, timedelta] | None = None

    def call(self, method: str, *arguments: Any, **named: Any) -> None:
        """Adds a call of the world's `method`."""
        self.calls.append((method, arguments, named))

    def then(self, sequel: Callable[[list[Any]], object]) -> None:
        """Has `sequel` run on the results of all the calls."""
        self.sequels.append(sequel)

    def first(self, sequel: Callable[[list[Any]], object]) -> None:
        """The same, but ahead of the other sequels: before the results are dealt out."""
        self.sequels.insert(0, sequel)

    def run(self) -> None:
        """Makes the calls, and runs their sequels."""
        if self.timeouts is not None:
            results = self.wait(self.start())
        else:
            results = []
            try:
                for name, given, named in self.calls:
                    results.append(getattr(self.world, name)(*given, **named))
            except TimeoutError as error:
                raise _reworded(error) from None
        if self.sequels:
            self.finish(results)

    def start(self) -> list[Pending[Any]]:
        world = self.world
        return [
            getattr(world, f"start_{name}")(*given, **named) for name, given, named in self.calls
        ]

    def wait(self, calls: list[Pending[Any]]) -> list[Any]:
        if self.timeouts is not None:
            self.world.set_timeout(self.timeouts[0])
        try:
            return [call.wait() for call in calls]
        except TimeoutError as error:
            raise _reworded(error) from None
        finally:
            if self.timeouts is not None:
                self.world.set_timeout(self.timeouts[1])

    def finish(self, results: list[Any]) -> None:
        # This mode may write to any tensor, whichever mode made it and whichever thread this is.
        with torch.inference_mode():
            for sequel in self.sequels:
                sequel(results)

    def room(self, output: Tensor) -> Tensor:
        """A list in which to receive the elements of `output`: its own memory, if that can be."""
        output = check(output)
        if is_lazy(output) or not output.is_contiguous():
            return self.room_for_all([output])
        self.outputs.append(output)
        return movable(output if output.dim() == 1 else output.view(-1))

    def room_for_all(self, outputs: Sequence[Tensor], dtype: torch.dtype | None = None) -> Tensor:
        """A new list, whose elements will be dealt out to `outputs`."""
        outputs = [check(output) for output in outputs]
        for output in outputs:
            if not output.is_contiguous():
                check_writable(output)
        counts = [output.numel() for output in outputs]
        room = torch.empty(sum(counts), dtype=dtype or outputs[0].dtype, device="cpu")

        def deal(_: object) -> None:
            for output, piece in zip(outputs, room.split(counts), strict=True):
                output.copy_(piece.view_as(output))

        self.then(deal)
        self.outputs += outputs
        return movable(room)
