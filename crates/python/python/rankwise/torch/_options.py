"""Reads a call's options, which PyTorch gives as one object or as loose arguments."""

from datetime import timedelta
from typing import Any

from torch.distributed import ReduceOp

_LOOSE = (timedelta, int, ReduceOp, ReduceOp.RedOpType)


class Options:
    """The loose form, under the names that PyTorch's option objects use."""

    asyncOp = True
    reduceOp: Any = ReduceOp(ReduceOp.SUM)
    rootRank = 0
    timeout = timedelta(0)


def read(given: tuple[Any, ...], named: dict[str, Any]) -> Options:
    """The options that follow the tensors in a call of a process group's method."""
    options = Options()
    for value in (*given, *named.values()) if named else given:
        if value is None:
            continue
        if not isinstance(value, _LOOSE):
            options = value
        elif isinstance(value, timedelta):
            options.timeout = value
        elif isinstance(value, int):
            options.rootRank = value
        else:
            options.reduceOp = value if type(value) is ReduceOp else ReduceOp(value)
    return options
