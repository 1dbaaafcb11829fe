"""MeSH from NLM: downloaded and parsed once, and kept in the user's cache."""

import os
from datetime import date
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx
import platformdirs
import polars as pl

from foregraph.corpus.corpus import VOCABULARY_SCHEMA
from foregraph.corpus.services.service import BadAnswerError, Service, ServiceError
from foregraph.corpus.vocabulary import mesh
from foregraph.corpus.vocabulary.storage import write_parquet
from foregraph.errors import InputError
from foregraph.files import atomic_file
from foregraph.run import log


class Mesh(Service):
    name = "NLM's MeSH server"
    default_url = "https://nlmpubs.nlm.nih.gov/projects/mesh/MESH_FILES/xmlmesh"
    url_variable = "FOREGRAPH_MESH_URL"

    def concepts(self, file: str) -> pl.DataFrame | None:
        """What one of the server's files holds, or None if it has no such file."""

        def parse(response: httpx.Response) -> pl.DataFrame | None:
            # For a file that it lacks, the server may also redirect to a page, or send one.
            if response.status_code != 200 or b"<html" in response.content[:1000].lower():
                return None
            with TemporaryDirectory() as folder:
                (path := Path(folder, file)).write_bytes(response.content)
                try:
                    return mesh.read(path)
                except InputError as error:
                    raise BadAnswerError(str(error).replace(str(path), file)) from error

        log.info(f"Downloading MeSH: {file}")
        return self._ask("GET", file, {}, parse, expected=(301, 302, 303, 307, 404))

    def newest(self) -> pl.DataFrame:
        """Descriptors and supplementary concepts. An edition may appear before its year does."""
        this_year = date.today().year
        for year in range(this_year + 1, this_year - 3, -1):
            if (descriptors := self.concepts(f"desc{year}.gz")) is None:
                continue
            if (supplementary := self.concepts(f"supp{year}.gz")) is not None:
                return pl.concat([descriptors, supplementary])
            log.warning(f"{self.url} has no supp{year}.gz, so MeSH has only its descriptors.")
            return descriptors
        raise ServiceError(f"{self.url} has no file such as desc{this_year}.gz.")


def cache_file() -> Path:
    folder = os.environ.get("FOREGRAPH_CACHE") or platformdirs.user_cache_path("foregraph")
    return Path(folder, "mesh.parquet")


def cached_mesh() -> pl.DataFrame:
    """MeSH's rows of a vocabulary. Only the first call needs the network."""
    path = cache_file()
    try:
        return pl.read_parquet(path, schema=VOCABULARY_SCHEMA, glob=False)
    except (OSError, pl.exceptions.PolarsError):
        pass  # absent or damaged, and so downloaded again
    try:
        with Mesh() as server:
            concepts = server.newest()
    except ServiceError as error:
        raise ServiceError(
            f"{error} Try again, or download descYYYY.gz from NLM yourself and give that file as "
            "the vocabulary."
        ) from None
    try:
        with atomic_file(path) as scratch:
            write_parquet(concepts, scratch)
    except OSError as error:
        log.warning(
            f"Cannot keep MeSH in {path.parent} ({error}). Set FOREGRAPH_CACHE to a folder."
        )
    return concepts
