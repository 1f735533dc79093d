"""Names for the dtypes that the core knows nothing of, and a stand-in for bfloat16."""

import ast
import functools
import sys
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from rankwise import _native

bfloat16 = np.dtype([("bfloat16", np.uint16)])
"""Stands for bfloat16, which NumPy lacks: `bits.view(rankwise.bfloat16)`."""


class BFloat16Array(np.ndarray[Any, Any]):
    """A result in bfloat16. Convert it with `astype`, or pass it to `torch.from_dlpack`."""

    def astype(self, dtype: DTypeLike, *args: Any, **options: Any) -> Any:  # type: ignore[override]
        if np.dtype(dtype) == self.dtype or self.dtype != bfloat16:
            return super().astype(dtype, *args, **options)
        return widen(self).astype(dtype, *args, **options)

    def __dlpack__(self, **options: Any) -> Any:
        if self.dtype != bfloat16:
            return super().__dlpack__(**options)
        capsule = np.asarray(self).view(np.uint16).__dlpack__(**options)
        _native.mark_bfloat16(capsule)
        return capsule


def present_bfloat16(array: NDArray[Any]) -> Any:
    if array.dtype == bfloat16:
        return array.view(BFloat16Array)
    return array if array.ndim else array[()]


def widen(array: NDArray[Any]) -> NDArray[np.float32]:
    bits = np.asarray(array).view(np.uint16).astype(np.uint32)
    bits <<= 16
    return bits.view(np.float32)


def narrow(array: NDArray[Any]) -> NDArray[Any]:
    """Rounds to the nearest, and ties to even."""
    floats = array.astype(np.float32, casting="same_kind")
    bits = floats.view(np.uint32)
    rounded = np.where(np.isnan(floats), 0x7FC0, (bits + 0x7FFF + (bits >> 16 & 1)) >> 16)
    return rounded.astype(np.uint16).view(bfloat16)


def _literal(dtype: np.dtype[Any]) -> object:
    """What `np.dtype` makes an equal dtype from. Equal dtypes give the same."""
    if dtype.subdtype is not None:
        return (_literal(dtype.subdtype[0]), dtype.shape)
    if dtype.names is None or dtype.fields is None:
        # Another library's type has only its name.
        return dtype.name if dtype.isbuiltin == 2 else dtype.str
    fields: list[tuple[Any, ...]] = [dtype.fields[name] for name in dtype.names]
    names = [str(name) for name in dtype.names]
    formats = [_literal(field[0]) for field in fields]
    listed = list(zip(names, formats, strict=True))
    if all(names) and np.dtype(listed) == dtype:
        return listed
    spelled = {"names": names, "formats": formats, "offsets": [field[1] for field in fields]}
    if any(len(field) > 2 for field in fields):
        spelled["titles"] = [field[2] if len(field) > 2 else None for field in fields]
    return {**spelled, "itemsize": dtype.itemsize}


@functools.lru_cache(maxsize=256)
def name(dtype: np.dtype[Any]) -> str:
    """The text from which a peer can make this dtype. Empty for plain bytes."""
    if dtype == bfloat16:
        return "bfloat16"
    if dtype.type is np.void and dtype.names is None:
        return ""
    return str(_literal(dtype))


def named(text: str, size: int) -> np.dtype[Any]:
    """The inverse of `name`."""
    if text == "bfloat16":
        library = sys.modules.get("ml_dtypes")
        return bfloat16 if library is None else np.dtype(library.bfloat16)
    # Each array gets a dtype of its own, since the names of its fields can be changed.
    dtype: np.dtype[Any] = np.dtype(_parse(text))
    if dtype.hasobject or dtype.itemsize != size:
        raise TypeError(f"a peer's dtype {text} is not {size} bytes of plain data here")
    return dtype


@functools.lru_cache(maxsize=256)
def _parse(text: str) -> Any:
    return ast.literal_eval(text) if text.startswith(("[", "{")) else text


@functools.lru_cache(maxsize=256)
def has_gaps(dtype: np.dtype[Any]) -> bool:
    """Whether some of an element's bytes are in none of its fields."""
    if dtype.base.names is None or dtype.base.fields is None:
        return False
    fields, end = [dtype.base.fields[name] for name in dtype.base.names], 0
    for field in sorted(fields, key=lambda field: field[1]):
        if field[1] > end or has_gaps(field[0]):
            return True
        end = max(end, field[1] + field[0].itemsize)
    return end < dtype.base.itemsize
