"""The calls that only move data.

PyTorch asks only that the two ends have as many elements, so every tensor travels as a list. Where
all ranks' lists must be equally long, each is one row of a matrix, and the world checks that.
"""

from collections.abc import Sequence
from typing import TypeAlias

from torch import Tensor

from rankwise.torch._options import Options
from rankwise.torch._plan import Plan, Refusal, check, flat, join

#: One tensor, alone or in a list.
One: TypeAlias = Tensor | Sequence[Tensor]
#: A tensor for each rank, alone or in a list.
Each: TypeAlias = Sequence[Tensor] | Sequence[Sequence[Tensor]]


def one(tensors: One) -> Tensor:
    if isinstance(tensors, Tensor):
        return tensors
    if len(tensors) != 1:
        raise Refusal(f"it takes one tensor from each rank, not {len(tensors)}")
    return tensors[0]


def each(plan: Plan, given: Each, like: Tensor) -> list[Tensor]:
    """The tensors, if there is one for each rank and they have the element type of `like`."""
    listed = given[0] if len(given) == 1 and not isinstance(given[0], Tensor) else given
    tensors = [check(tensor) for tensor in listed]
    if len(tensors) != plan.world.size:
        raise Refusal(f"it needs a tensor for each of {plan.world.size} ranks, not {len(tensors)}")
    for tensor in tensors:
        check_types(tensor, like)
    return tensors


def check_types(first: Tensor, second: Tensor) -> None:
    if check(first).dtype != check(second).dtype:
        raise Refusal(f"its tensors mix {first.dtype} and {second.dtype}")


def check_pieces(pieces: Sequence[Tensor], own: Tensor) -> None:
    for piece in pieces:
        if piece.numel() != own.numel():
            raise Refusal(
                f"a tensor in the list has {piece.numel()} elements, "
                f"and this rank's own has {own.numel()}"
            )


def check_whole(plan: Plan, whole: Tensor, piece: Tensor) -> None:
    check_types(whole, piece)
    if whole.numel() != plan.world.size * piece.numel():
        raise Refusal(
            f"the whole has {whole.numel()} elements, "
            f"which is not {plan.world.size} ranks times the {piece.numel()} of a piece"
        )


def pairs(outputs: Sequence[object], inputs: Sequence[object]) -> range:
    if len(outputs) != len(inputs):
        raise Refusal(f"it has {len(outputs)} outputs for {len(inputs)} inputs")
    return range(len(inputs))


def root_of(plan: Plan, options: Options) -> int:
    if not 0 <= options.rootRank < plan.world.size:
        raise Refusal(f"root {options.rootRank} is not one of the {plan.world.size} ranks")
    return options.rootRank


def broadcast(plan: Plan, options: Options, tensors: One) -> None:
    tensor, root = one(tensors), root_of(plan, options)
    if plan.world.rank == root:
        elements = flat(tensor).contiguous()
        plan.outputs.append(tensor)
    else:
        elements = plan.room(tensor)
    plan.call("broadcast", elements, root, out=elements)


def all_gather(plan: Plan, options: Options, outputs: Each, tensors: One) -> None:
    tensor = one(tensors)
    pieces = each(plan, outputs, tensor)
    check_pieces([pieces[plan.world.rank]], tensor)
    counts, room = [piece.numel() for piece in pieces], plan.room_for_all(pieces)
    if len(set(counts)) == 1:
        plan.call("all_gather", flat(tensor)[None], out=room.view(len(counts), counts[0]))
        return
    # Rows of no elements have the ranks compare their counts, and move nothing.
    sent = [tensor.numel()] * len(counts)
    rows, into = (room.new_empty((sum(lengths), 0)) for lengths in (sent, counts))
    _trade(plan, into, counts, rows, sent)
    plan.call("all_gather", flat(tensor), out=room)


def all_gather_coalesced(
    plan: Plan, options: Options, outputs: Sequence[Sequence[Tensor]], tensors: Sequence[Tensor]
) -> None:
    """`outputs` has a list like `tensors` for each rank."""
    if len(outputs) != plan.world.size or not tensors:
        raise Refusal(f"it needs some tensors, and a list for each of {plan.world.size} ranks")
    for pieces in outputs:
        for index in pairs(pieces, tensors):
            check_types(pieces[index], tensors[0])
            check_types(tensors[index], tensors[0])
            check_pieces([pieces[index]], tensors[index])
    row, room = join(tensors), plan.room_for_all([piece for pieces in outputs for piece in pieces])
    plan.call("all_gather", row[None], out=room.view(len(outputs), len(row)))


def all_gather_single(plan: Plan, options: Options, output: Tensor, tensor: Tensor) -> None:
    check_whole(plan, output, tensor)
    plan.call("all_gather", flat(tensor), out=plan.room(output))


def all_gather_single_coalesced(
    plan: Plan, options: Options, outputs: Sequence[Tensor], tensors: Sequence[Tensor]
) -> None:
    for index in pairs(outputs, tensors):
        all_gather_single(plan, options, outputs[index], tensors[index])


def gather(plan: Plan, options: Options, outputs: Each, tensors: One) -> None:
    tensor, root, room = one(tensors), root_of(plan, options), None
    if plan.world.rank == root:
        pieces = each(plan, outputs, tensor)
        check_pieces(pieces, tensor)
        room = plan.room_for_all(pieces).view(len(pieces), tensor.numel())
    plan.call("gather", flat(tensor)[None], root, out=room)


def scatter(plan: Plan, options: Options, outputs: One, tensors: Each) -> None:
    output, root, whole = one(outputs), root_of(plan, options), None
    if plan.world.rank == root:
        pieces = each(plan, tensors, output)
        check_pieces(pieces, output)
        whole = join(pieces).view(len(pieces), output.numel())
    plan.call("scatter", whole, root, out=plan.room(output)[None])


def _trade(plan: Plan, room: Tensor, counts: list[int], elements: Tensor, sent: list[int]) -> None:
    plan.call("all_to_all_pieces", elements, sent, out=room, expected=counts)


def all_to_all(plan: Plan, options: Options, outputs: Each, tensors: Sequence[Tensor]) -> None:
    if not tensors:
        raise Refusal("it has no tensors to send")
    pieces, sent = each(plan, outputs, tensors[0]), each(plan, tensors, tensors[0])
    room, counts = plan.room_for_all(pieces), [piece.numel() for piece in pieces]
    _trade(plan, room, counts, join(sent), [piece.numel() for piece in sent])


def _counts(plan: Plan, tensor: Tensor, splits: Sequence[int]) -> list[int]:
    """The elements for each rank, given its rows. No splits stand for equal ones."""
    size, rows = plan.world.size, tensor.size(0) if tensor.dim() else 1
    if len(splits) == 0 and rows % size:
        raise Refusal(f"{rows} rows do not divide equally among {size} ranks")
    splits = [int(split) for split in splits] or [rows // size] * size
    if len(splits) != size or sum(splits) != rows or min(splits) < 0:
        raise Refusal(f"the split sizes {splits} do not share {rows} rows among {size} ranks")
    return [split * (tensor.numel() // max(rows, 1)) for split in splits]


def all_to_all_single(
    plan: Plan,
    options: Options,
    output: Tensor,
    tensor: Tensor,
    output_splits: Sequence[int],
    splits: Sequence[int],
) -> None:
    check_types(output, tensor)
    counts, sent = _counts(plan, output, output_splits), _counts(plan, tensor, splits)
    _trade(plan, plan.room(output), counts, flat(tensor), sent)


def _check_address(plan: Plan, peer: int | None, tag: int) -> None:
    if peer is not None and not 0 <= peer < plan.world.size:
        raise Refusal(f"rank {peer} is not one of the {plan.world.size} in the group")
    if not 0 <= tag < 1 << 32:
        raise Refusal(f"a tag is from 0 to {(1 << 32) - 1}, not {tag}")


def send(plan: Plan, tensors: One, to: int, tag: int) -> None:
    _check_address(plan, to, tag)
    plan.call("send", flat(one(tensors)), to, tag)


def receive(plan: Plan, tensors: One, source: int | None, tag: int) -> None:
    _check_address(plan, source, tag)
    room = plan.room(one(tensors))
    if source is None:
        plan.call("receive_any", tag, out=room)
    else:
        plan.call("receive", source, tag, out=room)
