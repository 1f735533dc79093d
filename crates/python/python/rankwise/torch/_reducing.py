"""The calls that combine tensors."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.distributed import ReduceOp

from rankwise.torch._moving import Each, One, check_pieces, check_whole, each, one, pairs, root_of
from rankwise.torch._options import Options
from rankwise.torch._plan import (
    NUMBERS,
    Plan,
    Refusal,
    check,
    check_writable,
    flat,
    is_lazy,
    join,
    resolve,
)

_ORDERED = frozenset(dtype for dtype in NUMBERS if not dtype.is_complex)
_WHOLE = frozenset(dtype for dtype in _ORDERED if not dtype.is_floating_point)
_SMALL = (torch.float16, torch.bfloat16)

#: The world's name for each operator, and the element types that it takes.
_OPERATORS = {
    ReduceOp.SUM: ("sum", NUMBERS),
    ReduceOp.PRODUCT: ("product", NUMBERS),
    ReduceOp.MIN: ("min", _ORDERED),
    ReduceOp.MAX: ("max", _ORDERED),
    ReduceOp.BAND: ("and", _WHOLE),
    ReduceOp.BOR: ("or", _WHOLE),
    ReduceOp.BXOR: ("xor", _WHOLE),
    ReduceOp.AVG: ("mean", NUMBERS - {torch.bool}),
    ReduceOp.RedOpType.PREMUL_SUM: ("scaled sum", NUMBERS - _WHOLE),
}


def _operator(options: Options, tensor: Tensor) -> str:
    operator = options.reduceOp.op
    name, dtypes = _OPERATORS[operator]
    if tensor.dtype not in dtypes:
        raise Refusal(f"ReduceOp.{operator.name} does not apply to {tensor.dtype}")
    return name


def _combine(
    plan: Plan, options: Options, method: str, tensor: Tensor, out: Tensor | None, *root: int
) -> None:
    operator = _operator(options, tensor)
    if operator == "scaled sum":
        operator, tensor = "sum", (tensor.detach() * options.reduceOp.factor).to(tensor.dtype)
    if operator == "mean":
        _average(plan, method, tensor, out, *root)
    else:
        plan.call(method, tensor, operator, *root, out=out)


def _average(plan: Plan, method: str, tensor: Tensor, out: Tensor | None, *root: int) -> None:
    """Small floats are summed and divided in float32, so that they are rounded once."""
    is_small, size = tensor.dtype in _SMALL, plan.world.size
    # With one more axis, the call cannot be mistaken for another rank's plain sum.
    terms = (tensor.detach().float() if is_small else tensor)[..., None]
    if out is None:
        plan.call(method, terms, "sum", *root)
        return
    sums = out[..., None]
    if is_small:
        sums = terms if sums.shape == terms.shape else terms.new_empty(sums.shape)
    plan.call(method, terms, "sum", *root, out=sums)
    rounding = "trunc" if out.dtype in _WHOLE else None
    plan.first(lambda _: out.copy_(sums.div_(size, rounding_mode=rounding)[..., 0]))


def _in_place(plan: Plan, options: Options, method: str, tensor: Tensor, *root: int) -> None:
    """Reduces a tensor of any layout where it lies. The ranks must agree on its shape."""
    tensor = check(tensor)
    # A number and a list of one number are alike to PyTorch's users.
    operand = tensor if tensor.dim() else tensor[None]
    if root and root[0] != plan.world.rank:
        _combine(plan, options, method, resolve(operand), None, *root)
    elif is_lazy(tensor):
        room = plan.room(tensor).view(operand.shape)
        _combine(plan, options, method, resolve(operand), room, *root)
    else:
        if not tensor.is_contiguous():
            check_writable(tensor)
        plan.outputs.append(tensor)
        _combine(plan, options, method, operand, operand, *root)


def _sparse(plan: Plan, options: Options, tensor: Tensor) -> None:
    """Reduces the rows that any rank has, so the bits are those of the dense tensors' result.

    The next call depends on the rows, so they are gathered at once.
    """
    own = tensor.detach().coalesce()
    values = check(own.values())
    _operator(options, values)
    # It has no elements, but makes the ranks agree on the shape and the type.
    form = values.new_empty((0, *tensor.shape))
    plan.world.all_reduce(form, out=form)
    every = torch.from_numpy(plan.world.all_gather(own.indices(), 1))
    zeros = values.new_zeros((every.size(1), *[0] * own.dense_dim()))
    shape = (*tensor.shape[: own.sparse_dim()], *zeros.shape[1:])
    indices = _coo(every, zeros, shape).coalesce().indices()
    filler = _coo(indices, values.new_zeros((indices.size(1), *values.shape[1:])), tensor.shape)
    rows = (filler + own).coalesce().values()

    def store(_: object) -> None:
        # The tensor takes on new parts, which must be made in its own mode.
        with torch.inference_mode(tensor.is_inference()), torch.no_grad():
            tensor.copy_(_coo(indices, rows, tensor.shape)._coalesced_(True))

    plan.then(store)
    plan.outputs.append(tensor)
    _combine(plan, options, "all_reduce", rows, rows)


def _coo(indices: Tensor, values: Tensor, shape: Sequence[int]) -> Tensor:
    return torch.sparse_coo_tensor(indices, values, shape, device="cpu", check_invariants=False)


def all_reduce(plan: Plan, options: Options, tensors: One) -> None:
    tensor = one(tensors)
    if tensor.is_sparse and tensor.is_cpu:
        _sparse(plan, options, tensor)
    else:
        _in_place(plan, options, "all_reduce", tensor)


def all_reduce_coalesced(plan: Plan, options: Options, tensors: Sequence[Tensor]) -> None:
    for dtype in dict.fromkeys(check(tensor).dtype for tensor in tensors):
        alike = [tensor for tensor in tensors if tensor.dtype == dtype]
        _operator(options, alike[0])
        _combine(plan, options, "all_reduce", join(alike), plan.room_for_all(alike))
    plan.outputs = list(tensors)


def reduce(plan: Plan, options: Options, tensors: One) -> None:
    _in_place(plan, options, "reduce", one(tensors), root_of(plan, options))
    plan.outputs = [one(tensors)]


def reduce_scatter(plan: Plan, options: Options, outputs: One, tensors: Each) -> None:
    output, rank = one(outputs), plan.world.rank
    pieces = each(plan, tensors, output)
    check_pieces([pieces[rank]], output)
    _operator(options, output)
    room = plan.room(output)
    if all(piece.numel() == len(room) for piece in pieces):
        _combine(plan, options, "reduce_scatter", join(pieces), room)
        return
    for root, piece in enumerate(pieces):
        _combine(plan, options, "reduce", flat(piece), room if root == rank else None, root)


def reduce_scatter_single(plan: Plan, options: Options, output: Tensor, tensor: Tensor) -> None:
    check_whole(plan, tensor, output)
    _operator(options, output)
    _combine(plan, options, "reduce_scatter", flat(tensor), plan.room(output))


def reduce_scatter_single_coalesced(
    plan: Plan, options: Options, outputs: Sequence[Tensor], tensors: Sequence[Tensor]
) -> None:
    for index in pairs(outputs, tensors):
        reduce_scatter_single(plan, options, outputs[index], tensors[index])
