"""A vocabulary in a corpus folder, so that neither a forecast nor an update needs its source."""

import io
from pathlib import Path
from typing import Any

import polars as pl

from foregraph.corpus.corpus import VOCABULARY_SCHEMA
from foregraph.corpus.formats.batch import TABLE
from foregraph.corpus.vocabulary import lists
from foregraph.corpus.vocabulary.vocabulary import Vocabulary
from foregraph.errors import InputError
from foregraph.tables.write import write_csv

# The user's own names stay in a table that they can edit.
PUBLISHED, OWN = VOCABULARY_FILES = "vocabulary.parquet", "tagged-with.csv"


def load_vocabulary(folder: Path) -> Vocabulary:
    tables = [lists.read(folder / OWN)] if (folder / OWN).exists() else []
    if (path := folder / PUBLISHED).exists():
        try:
            tables.append(pl.read_parquet(path, schema=VOCABULARY_SCHEMA, glob=False))
        except (OSError, pl.exceptions.PolarsError) as error:
            raise InputError(
                f"{path} is damaged. Delete it, and add the vocabulary again: "
                f"foregraph corpus vocabulary {folder} mesh (or its file)"
            ) from error
    return Vocabulary(pl.concat(tables)) if tables else Vocabulary()


def save_vocabulary(table: pl.DataFrame, folder: Path) -> None:
    if len(own := table.filter(source=TABLE)):
        write_csv(lists.as_table(own), folder / OWN)
    if len(published := table.filter(pl.col("source") != TABLE)):
        write_parquet(published, folder / PUBLISHED)


def write_parquet(frame: pl.DataFrame, path: Path, **settings: Any) -> None:
    """Python writes the bytes, so that a full disk is an ordinary OSError."""
    content = io.BytesIO()
    frame.write_parquet(content, **settings)
    path.write_bytes(content.getbuffer())
