"""A forecast's folder as the input of a second question."""

import json
import os
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import polars as pl

from foregraph.corpus.corpus import Corpus
from foregraph.corpus.store.folder import fingerprint, read_corpus, table_files
from foregraph.corpus.store.manifest import read_manifest
from foregraph.errors import InputError
from foregraph.files import RUN_FILE, recover
from foregraph.links.data.cache_file import read_cache_file, write_cache_file
from foregraph.links.data.history import DateLike, History, parse_as_of
from foregraph.links.data.memo import Memo
from foregraph.tables.options import TableOptions
from foregraph.tables.read import TableSource

CACHE_FILE = "cache.bin"


@dataclass(frozen=True)
class Source:
    """Which data a forecast read, and how. run.json keeps it as `input`.

    Attributes:
        name: the input's name, and the PubMed queries that it was fetched by.
        path: None for data that were given in memory.
        fingerprint: of its files, just before they were read.
    """

    name: str
    path: str | None
    fingerprint: str | None
    as_of: str | None
    options: dict[str, Any]

    @classmethod
    def of(
        cls, data: Corpus | TableSource, as_of: DateLike | None, options: TableOptions | None
    ) -> Self:
        until, options = parse_as_of(as_of, options), options or TableOptions()
        how = until.isoformat() if until else None, vars(options) | {"columns": {**options.columns}}
        if not (isinstance(data, str | os.PathLike) and (path := Path(data)).exists()):
            return cls("", None, None, *how)
        manifest = read_manifest(path) if path.is_dir() else None
        queries = " and ".join(f"“{query}”" for query in manifest.queries) if manifest else ""
        name = path.resolve().name + f", from PubMed for {queries}" * bool(queries)
        return cls(name, str(path.absolute()), fingerprint(path), *how)

    @property
    def has_changed(self) -> bool:
        return self.path is not None and fingerprint(self.path) != self.fingerprint

    @property
    def exists(self) -> bool:
        return self.path is not None and Path(self.path).exists()

    def read(self) -> Corpus:
        if not (self.path and self.exists) or self.has_changed:
            raise InputError(
                "This needs the data that the forecast was made from"
                + (f", which are no longer at {self.path}" if self.path else "")
                + ". Give them as the input, and the forecast's folder as --model."
            )
        return read_corpus(self.path, TableOptions(**self.options))


@dataclass(frozen=True)
class Cache:
    """A history, with what a forecast has worked out from it, for more questions to its model.

    Attributes:
        model: the model's fingerprint, if its features are kept.
        tested: the origin of the backtest whose features are kept, if any.
    """

    history: History
    source: Source
    checksums: dict[str, str]
    model: str | None
    tested: int | None

    def write(self, folder: Path, *days: int) -> None:
        """With the history's results for its origin, the backtest's and these days."""
        history, corpus = self.history, self.history.corpus
        # None makes any use of what is left out fail, and not go wrong.
        left_out: dict[str, Any] = dict.fromkeys(["mentions", "citations", "partitions"])
        papers = corpus.papers.select(pl.exclude(pl.String))
        kept: dict[str, Any] = {"corpus": replace(corpus, papers=papers, **left_out), "memo": None}
        entries = {"cache": replace(self, history=replace(history, **kept)), "links": corpus.links}
        entries |= sorted(history.memo.of_days({None, history.origin, self.tested, *days}).items())
        write_cache_file(folder / CACHE_FILE, entries)

    @staticmethod
    def read(folder: Path) -> "Cache | None":
        if (entries := read_cache_file(folder / CACHE_FILE)) is None:
            return None
        cache: Cache = entries["cache"]()
        vars(cache.history.corpus)["links"] = entries["links"]()
        return replace(cache, history=replace(cache.history, memo=Memo(entries)))


def forecast_record(folder: object) -> dict[str, Any] | None:
    """A folder's run.json, if it is that of a forecast."""
    if isinstance(folder, str | os.PathLike):
        recover(folder)
        with suppress(OSError, ValueError, KeyError, TypeError):
            record: dict[str, Any] = json.loads(Path(folder, RUN_FILE).read_bytes())
            if record["command"] == "links forecast" and record["settings"]["horizons"]:
                return record
    return None


def _holds_data(folder: Path) -> bool:
    return bool(table_files(folder)) or any(folder.glob("edges.*"))


@dataclass(frozen=True)
class SavedForecast:
    """`settings` are those of its run.json."""

    folder: Path
    source: Source
    settings: dict[str, Any]

    @classmethod
    def at(cls, folder: object) -> Self | None:
        """None unless this is the folder of a forecast that recorded its input."""
        with suppress(KeyError, TypeError):
            if record := forecast_record(folder):
                source = Source(**record["summary"]["input"])
                return cls(Path(str(folder)), source, record["settings"])
        return None

    @classmethod
    def as_input(
        cls, data: object, as_of: DateLike | None, options: TableOptions | None, **given: object
    ) -> Self | None:
        """The forecast that stands in for its data, if they and these settings are still its own.

        A folder that holds a corpus as well as a forecast is a corpus.
        """
        if not forecast_record(data) or _holds_data(Path(str(data))):
            return None
        if (saved := cls.at(data)) is None:
            raise InputError(
                f"{data} holds a forecast that does not name its data. Give those as the input. "
                f"With --model {data}, the model need not be fitted again."
            )
        source, path = saved.source, saved.source.path or "the data"
        if source.exists and source.has_changed:
            raise InputError(
                f"{path} has changed since the forecast in {data} was made from it. Give it as the "
                f"input instead. With --model {data}, a forecast need not fit its model again."
            )
        until = parse_as_of(as_of, options)
        own = saved.settings | {"as_of": source.as_of}
        for name, value in {"as_of": until and until.isoformat(), **given}.items():
            if value not in (None, own.get(name)):
                raise InputError(
                    f"A saved forecast keeps its --{name.replace('_', '-')}. To change that, give "
                    f"{path} as the input."
                )
        return saved

    @cached_property
    def cache(self) -> Cache | None:
        cache = Cache.read(self.folder)
        return cache if cache and cache.source == self.source else None

    def note(self, *, is_cached: bool) -> str:
        opening, path = f"Answered from the forecast saved in {self.folder}", self.source.path
        if as_of := self.source.as_of:
            opening += f", which knows nothing after {as_of}"
        if not self.source.exists:
            where = f"are no longer at {path}" if path else "were not read from a file"
            return f"{opening}. Its data {where}, so it cannot be told whether they have changed."
        if is_cached:
            return f"{opening}. Its data, {path}, have not changed since."
        reason = f"Its {CACHE_FILE} could not serve this"
        if not (self.folder / CACHE_FILE).exists():
            reason = f"It has no {CACHE_FILE}"
        return f"{opening}. {reason}, so {path} was read again."
