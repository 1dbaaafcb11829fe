"""The one model-file format: safetensors, with everything but the arrays as JSON metadata."""

import hashlib
import json
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from foregraph.errors import InputError
from foregraph.files import PathLike, atomic_file

# Format 2 has the layout of 1, with models and state that a reader of 1 would not know.
FORMAT_VERSION = 2
MODEL_FILE = "model.safetensors"
CHECKPOINT = "checkpoint"
_TASKS = ("links", "events", "nodes")
_ARRAY = "$array"

Arrays = dict[str, np.ndarray[Any, Any]]


@dataclass(frozen=True)
class StoredModel:
    """`state` is nested dicts and lists of arrays and JSON values; tuples come back as lists."""

    task: str
    name: str
    settings: dict[str, Any]
    state: Mapping[str, Any]


def _digest(description: str, arrays: Arrays) -> str:
    digest = hashlib.sha256(description.encode())
    for key in sorted(arrays):
        digest.update(arrays[key].tobytes())
    return digest.hexdigest()


def write_model_file(path: PathLike, model: StoredModel) -> None:
    """Write a model, replacing any earlier file only once the new one is whole."""
    arrays: Arrays = {}

    def set_aside(value: Any) -> Any:
        if isinstance(value, np.generic):
            return value.item()
        if isinstance(value, Path):
            return str(value)
        key = str(len(arrays))
        arrays[key] = np.asarray(value, order="C")
        return {_ARRAY: key}

    description = json.dumps(vars(model), default=set_aside)
    metadata = {
        "foregraph_format": str(FORMAT_VERSION),
        "model": description,
        "sha256": _digest(description, arrays),
    }
    with atomic_file(path) as scratch:
        scratch.write_bytes(save(arrays, metadata))


def read_model_file(path: PathLike, kinds: Collection[str] = _TASKS) -> StoredModel:
    """Read a model file, or the one in a folder of results."""
    file = Path(path) / MODEL_FILE if Path(path).is_dir() else Path(path)
    if not file.is_file():
        raise InputError(f"There is no model file at {file}.")
    damaged = InputError(f"{file} is damaged or is not a foregraph model. Fit the model again.")
    try:
        with safe_open(file, framework="numpy") as stored:
            metadata, keys = stored.metadata() or {}, stored.keys()
            version = int(metadata["foregraph_format"])
            arrays = {key: stored.get_tensor(key) for key in keys}
    except (SafetensorError, KeyError, ValueError) as error:
        raise damaged from error
    if version > FORMAT_VERSION:
        raise InputError(
            f"{file} has model format {version}, and this foregraph reads up to {FORMAT_VERSION}. "
            "Upgrade foregraph."
        )
    description = metadata.get("model", "")
    if _digest(description, arrays) != metadata.get("sha256"):
        raise damaged
    fields = json.loads(description, object_hook=lambda d: arrays[d[_ARRAY]] if _ARRAY in d else d)
    if fields["task"] not in kinds:
        raise damaged
    return StoredModel(**fields)
