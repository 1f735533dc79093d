"""Hides the back end from ``torch.compile``, which cannot see into those that are in C++ either."""

from types import FunctionType
from typing import TypeVar

from torch._C._dynamo.eval_frame import _FrameAction, _FrameExecStrategy, set_code_exec_strategy

_Class = TypeVar("_Class", bound=type)


def untraced(cls: _Class) -> _Class:
    """Keeps the compiler out of a class's methods, and out of all that they call.

    ``torch.compiler.disable`` would import the compiler, which takes seconds, and slow each call.
    """
    for method in vars(cls).values():
        if isinstance(method, FunctionType):
            skip = _FrameExecStrategy(_FrameAction.SKIP, _FrameAction.SKIP)
            set_code_exec_strategy(method.__code__, skip)
            vars(method)["_torchdynamo_disable"] = True
    return cls
