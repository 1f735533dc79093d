"""Registers ``"rankwise"`` as a back end of ``torch.distributed``, for CPU tensors.

::

    import torch.distributed as dist
    import rankwise.torch

    dist.init_process_group("rankwise")
"""

import contextlib
import functools
import os
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist
import typing_extensions
from torch.distributed import distributed_c10d

from rankwise import _library_paths
from rankwise.torch._group import NAME, ProcessGroup
from rankwise.torch._joining import create

__all__ = ["ProcessGroup"]

_for_gloo = dist.monitored_barrier


@functools.wraps(_for_gloo)
def _monitored_barrier(
    group: Any = None, timeout: timedelta | float | None = None, wait_all_ranks: bool = False
) -> Any:
    ours = dist.group.WORLD if group is None else group
    if isinstance(ours, ProcessGroup):
        return ours.monitored_barrier(timeout, wait_all_ranks)
    return _for_gloo(group, timeout, wait_all_ranks)


# Errors should cite the user's line, not PyTorch's or those of the decorators that it uses.
_library_paths.append(os.path.dirname(torch.__file__) + os.sep)
_library_paths.append(contextlib.__file__)
_library_paths.append(typing_extensions.deprecated.__call__.__code__.co_filename)
dist.Backend.register_backend(NAME, create, extended_api=True, devices=["cpu"])
# PyTorch's own function turns away every back end that is not called "gloo".
dist.monitored_barrier = distributed_c10d.monitored_barrier = _monitored_barrier
