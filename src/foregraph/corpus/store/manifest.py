"""corpus.json: what a corpus remembers beside its tables."""

import json
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from datetime import date
from pathlib import Path

from foregraph.corpus.corpus import COLUMNS, MAX_CONCEPTS
from foregraph.corpus.store.large import LARGE_FILES, REPLACED
from foregraph.errors import InputError
from foregraph.files import RUN_FILE, checksum, recover

# Whatever knows only the first would read the tables and miss the additions beside them.
PLAIN_FORMAT, FORMAT_WITH_ADDITIONS = 1, 2
MANIFEST = "corpus.json"


@dataclass(frozen=True)
class Fetched:
    """When a query was last fetched, with which concepts, and how PubMed read it."""

    day: date
    concepts: str
    translation: str = ""


@dataclass(frozen=True)
class Inventory:
    """What spares the reading of a large corpus's files.

    Attributes:
        sizes, checksums: each file's bytes and SHA-256.
        counts: as `Built` has them, additions included.
        awaits_tags: whether papers may have gained text since the corpus was last tagged.
    """

    sizes: dict[str, int]
    checksums: dict[str, str]
    counts: dict[str, int]
    awaits_tags: bool

    def changed(self, folder: Path, names: Iterable[str]) -> list[str]:
        """Those of these files that were written, and have since gone or changed their size."""

        def size(name: str) -> int | None:
            return (folder / name).stat().st_size if (folder / name).exists() else None

        return [name for name in names if name in self.sizes and size(name) != self.sizes[name]]

    def verify(self, folder: Path) -> None:
        """Refuse files that have their old size and other bytes, which Parquet may not notice."""
        for name in filter(self.sizes.__contains__, LARGE_FILES):
            if checksum(folder / name) != self.checksums[name]:
                raise InputError(
                    f"{folder / name} is damaged: it is not the file that foregraph wrote. Restore "
                    "it from a copy, or import the corpus's files into a new folder."
                )


@dataclass(frozen=True)
class Manifest:
    """What keeps a corpus consistent when it is added to.

    Attributes:
        rows: how many each table's file had when it was written, by which a cut is noticed.
    """

    links_from: str
    keep_retracted: bool = False
    tag: bool = True
    queries: dict[str, Fetched] = field(default_factory=dict)
    max_concepts: int = MAX_CONCEPTS
    rows: dict[str, int] = field(default_factory=dict)
    inventory: Inventory | None = None

    @property
    def has_additions(self) -> bool:
        return self.inventory is not None and REPLACED in self.inventory.sizes


def read_manifest(folder: Path) -> Manifest | None:
    """What corpus.json says, or None for a folder of tables without one."""
    recover(folder)
    path = folder / MANIFEST
    if not path.exists():
        return None
    try:
        stored = json.loads(path.read_bytes())
        if stored["format"] <= FORMAT_WITH_ADDITIONS:
            return Manifest(
                links_from=str(stored["links_from"]),
                keep_retracted=bool(stored.get("keep_retracted")),
                tag=bool(stored.get("tag", True)),
                queries={
                    query: Fetched(
                        date.fromisoformat(last["day"]),
                        last["concepts"],
                        last.get("translation", ""),
                    )
                    for query, last in stored.get("queries", {}).items()
                },
                max_concepts=int(stored.get("max_concepts", MAX_CONCEPTS)),
                rows={name: int(n) for name, n in stored.get("rows", _reported(folder)).items()},
                inventory=Inventory(**stored["inventory"]) if "inventory" in stored else None,
            )
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise InputError(
            f"{path} is damaged. Delete it to read the tables with the defaults."
        ) from error
    raise InputError(
        f"{folder} has corpus format {stored['format']}, and this foregraph reads up to "
        f"{FORMAT_WITH_ADDITIONS}. Upgrade foregraph."
    )


def _reported(folder: Path) -> dict[str, int]:
    """The rows of each table by run.json, the only record that version 0.2.0 kept of them."""
    with suppress(OSError, ValueError, KeyError, TypeError):
        run = json.loads((folder / RUN_FILE).read_bytes())
        if run["command"] in ("corpus import", "corpus fetch", "corpus fill"):
            return {name: run["summary"][name] for name in COLUMNS}
    return {}


def write_manifest(manifest: Manifest, folder: Path) -> None:
    version = FORMAT_WITH_ADDITIONS if manifest.has_additions else PLAIN_FORMAT
    stored = {"format": version} | {k: v for k, v in asdict(manifest).items() if v is not None}
    text = json.dumps(stored, indent=2, default=str, ensure_ascii=False)
    (folder / MANIFEST).write_text(text + "\n", encoding="utf-8")
