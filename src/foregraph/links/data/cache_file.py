"""One file of arrays, which are memory-mapped, and of JSON that says which objects hold them.

Unlike a pickle, it runs no code: it can only fill in the attributes of foregraph's own classes.
Those are no format, so a file is read only by the source code that wrote it.
"""

import hashlib
import importlib
import io
import json
from collections.abc import Callable, Hashable, Mapping
from dataclasses import fields, is_dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import polars as pl
import scipy.sparse as sp
from numpy.typing import NDArray

import foregraph

_ALIGNMENT, _DIGEST_BYTES, _LENGTH_BYTES = 64, 32, 8
_PACKAGES = "links", "graph", "corpus"


@cache
def _code_digest() -> bytes:
    digest, root = hashlib.sha256(), Path(foregraph.__file__).parent
    for path in sorted(path for name in _PACKAGES for path in (root / name).rglob("*.py")):
        digest.update(path.read_bytes())
    return digest.digest()


def _digest(description: bytes, start: int) -> bytes:
    return hashlib.sha256(_code_digest() + str(start).encode() + description).digest()


class _Writer:
    """Turns a value into JSON, writing each of its arrays once however many objects share it."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        # The arrays stay referenced, so that no later one gets the same address.
        self._written: dict[Hashable, tuple[int, NDArray[Any]]] = {}

    def _place(self, array: NDArray[Any]) -> int:
        """The array's offset in the file. It may be the start of one that is there already."""
        is_ones = array.dtype == np.float32 and array.size and array.min() == 1 == array.max()
        key = "ones" if is_ones else array.ctypes.data
        if key not in self._written or self._written[key][1].nbytes < array.nbytes:
            self._file.write(bytes(-self._file.tell() % _ALIGNMENT))
            self._written[key] = self._file.tell(), array
            self._file.write(array.reshape(-1).view(np.uint8).data)
        return self._written[key][0]

    def __call__(self, value: Any) -> Any:
        kind = type(value)
        if value is None or kind in (bool, int, float, str):
            return value
        if isinstance(value, np.generic):
            return ["scalar", value.dtype.str, value.item()]
        if isinstance(value, np.ndarray):
            place = self._place(np.ascontiguousarray(value))
            # numba compiles a kernel anew for an array that differs in being read-only.
            return ["array", place, value.dtype.str, value.shape, value.flags.writeable]
        if kind is sp.csr_array:
            parts = value.shape, value.has_sorted_indices, value.data, value.indices, value.indptr
            return ["csr", *map(self, (parts[0], bool(parts[1]), *parts[2:]))]
        if kind is pl.Series:
            return ["series", self(value.to_frame())]
        if kind is pl.DataFrame:
            value.write_ipc(content := io.BytesIO(), compression="lz4")
            return ["frame", self(np.frombuffer(content.getbuffer(), np.uint8))]
        if kind in (list, tuple, dict):
            return [kind.__name__, *map(self, value.items() if kind is dict else value)]
        name = _own(kind.__module__), kind.__name__
        if isinstance(value, tuple):
            return ["record", *name, *map(self, value)]
        # A dataclass's other attributes are cached properties.
        kept = [field.name for field in fields(value)] if is_dataclass(value) else vars(value)
        return ["object", *name, self({key: getattr(value, key) for key in kept})]


def _own(module: str) -> str:
    if module.split(".")[:2] not in (["foregraph", package] for package in _PACKAGES):
        raise TypeError(f"A cache cannot hold a class of {module}.")
    return module


def _read(memory: NDArray[np.uint8], value: Any) -> Any:
    if not isinstance(value, list):
        return value
    read = partial(_read, memory)
    match value:
        case ["scalar", dtype, number]:
            return np.dtype(dtype).type(number)
        case ["array", place, dtype, shape, is_writeable]:
            size = np.prod(shape, dtype=int) * np.dtype(dtype).itemsize
            array = memory[place : place + size].view(dtype).reshape(shape)
            array.flags.writeable = is_writeable
            return array
        case ["csr", shape, is_sorted, *arrays]:
            matrix = sp.csr_array(read(shape))  # the other constructors would read every entry
            matrix.data, matrix.indices, matrix.indptr = map(read, arrays)
            matrix.has_sorted_indices = is_sorted
            return matrix
        case ["series", frame]:
            return read(frame).to_series()
        case ["frame", content]:
            return pl.read_ipc(read(content).tobytes())
        case ["list" | "tuple" | "dict" as container, *items]:
            return {"list": list, "tuple": tuple, "dict": dict}[container](map(read, items))
    form, module, name, *parts = value
    kind = getattr(importlib.import_module(_own(module)), name)
    _own(kind.__module__)
    if form == "record":
        return tuple.__new__(kind, map(read, parts))
    instance = object.__new__(kind)
    vars(instance).update(read(*parts))
    return instance


def write_cache_file(path: Path, entries: Mapping[str, Any]) -> None:
    with path.open("wb") as file:
        write = _Writer(file)
        description = json.dumps({name: write(value) for name, value in entries.items()}).encode()
        start = file.tell()
        file.write(description + _digest(description, start) + start.to_bytes(_LENGTH_BYTES))


def read_cache_file(path: Path) -> dict[str, Callable[[], Any]] | None:
    """For each entry, a function that reads it. None for a file missing, cut or of other code."""
    try:
        # Copy-on-write, so nothing that is done to the arrays can reach the file.
        memory = np.asarray(np.memmap(path, np.uint8, "c"))
    except (OSError, ValueError):
        return None
    start, end = int.from_bytes(memory[-_LENGTH_BYTES:].tobytes()), -_LENGTH_BYTES - _DIGEST_BYTES
    description = memory[start:end].tobytes()
    if _digest(description, start) != memory[end:-_LENGTH_BYTES].tobytes():
        return None
    return {name: partial(_read, memory, value) for name, value in json.loads(description).items()}
