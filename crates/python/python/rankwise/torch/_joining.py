"""Finds the world for each process group that PyTorch asks for."""

from typing import Any

import torch.distributed as dist

from rankwise import _native
from rankwise.torch._group import ProcessGroup


class _DefaultGroup(ProcessGroup):
    """The group of ``init_process_group``. Later ones are made within its job, so that they share
    its connections and its progress thread, and a deadlock is found across them all."""

    def __init__(self, world: _native.World, options: Any) -> None:
        super().__init__(world, options)
        self.subgroups: _native.Subgroups | None = _native.Subgroups(world)

    def _release(self) -> None:
        super()._release()
        self.subgroups = None


def create(options: Any, backend_options: object) -> ProcessGroup:
    """Only a group's own members call this. `options` is a ``_DistributedBackendOptions``."""
    members, timeout = options.global_ranks_in_group, options.timeout
    default = dist.group.WORLD
    if members and isinstance(default, _DefaultGroup) and default.subgroups is not None:
        return ProcessGroup(default.subgroups.make(members, timeout), options)

    store = options.store

    def get(key: str) -> bytes | None:
        return store.get(key) if store.check([key]) else None

    world = _native.join_through(store.set, get, options.group_rank, options.group_size, timeout)
    return (ProcessGroup if members else _DefaultGroup)(world, options)
