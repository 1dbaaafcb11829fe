"""What evidence says of papers, packed so that a saved forecast reads only the rows it cites."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from foregraph.arrays import Ints

_ROWS_AT_ONCE = 100_000


@dataclass(frozen=True)
class Titles:
    """The id, title and any DOI of each paper: for each, UTF-8 end to end, and where rows start."""

    columns: dict[str, tuple[NDArray[np.uint8], Ints]]

    @classmethod
    def of(cls, papers: pl.DataFrame) -> Self:
        columns = {}
        for texts in papers.select(pl.col("^(id|title|doi)$").fill_null("")):
            starts = np.r_[0, texts.str.len_bytes().to_numpy().cumsum(dtype=np.int64)]
            content = np.empty(starts[-1], np.uint8)
            for row in range(0, len(texts), _ROWS_AT_ONCE):
                part = texts[row : row + _ROWS_AT_ONCE].str.join().cast(pl.Binary).item()
                content[starts[row] : starts[row] + len(part)] = np.frombuffer(part, np.uint8)
            columns[texts.name] = content, starts
        return cls(columns)

    def __getitem__(self, rows: Ints) -> pl.DataFrame:
        """Row -1 is all null."""
        cells = {}
        for name, (content, starts) in self.columns.items():
            bounds, data = np.c_[starts[rows], starts[rows + 1]].tolist(), content.data
            cells[name] = [str(data[start:end], "utf-8") or None for start, end in bounds]
        return pl.DataFrame(cells, dict.fromkeys(cells, pl.String))
