"""What every command returns in Python, and how it becomes a folder of files."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

import polars as pl

from foregraph import __version__
from foregraph.files import PathLike, check_output, output_folder
from foregraph.parallel import thread_pool
from foregraph.run import RunRecord, device
from foregraph.tables.write import write_csv

if TYPE_CHECKING:
    from foregraph.report.charts import Chart

REPORT_FILE = "report.html"


@dataclass(kw_only=True, repr=False)
class Result(ABC):
    """A table, the record of the run that made it, and ways to look at both."""

    table_file: ClassVar[str]
    files: ClassVar[tuple[str, ...]]  # all that it may write beside run.json
    table: pl.DataFrame
    run: RunRecord
    caption: str = ""  # opens the report, as to say that the data are simulated

    @abstractmethod
    def summary(self) -> str:
        """A few lines that open with what was counted."""

    @abstractmethod
    def plot(self) -> "Chart":
        """The main chart, for a notebook."""

    @abstractmethod
    def report(self) -> str | None:
        """One offline HTML page, or None where there is nothing to see."""

    def extra_tables(self) -> Mapping[str, pl.DataFrame | None]:
        """The further tables to write, by file name; None for one that this result lacks."""
        return {}

    def write_extras(self, folder: Path) -> None:  # noqa: B027 - most results have none
        """Write any other files, such as a model."""

    def save(self, out: PathLike) -> Path:
        """Write the table, the report and run.json to a folder: all of them or none."""
        check_output(out, self.files, self.run.command)
        record = run_file(self.run)

        def write(folder: Path) -> None:
            for name, table in {self.table_file: self.table, **self.extra_tables()}.items():
                if table is not None:
                    write_csv(table, folder / name)
            self.write_extras(folder)

        with output_folder(out, record, seal=True) as folder, thread_pool() as pool:
            writing = pool.submit(write, folder)
            with self.run.stage("Drawing the report"):
                page = self.report()
            writing.result()
            record |= run_file(self.run)  # with the report's timing
            if page is not None:
                (folder / REPORT_FILE).write_text(page, encoding="utf-8")
        return Path(out)

    def __repr__(self) -> str:
        return self.summary()


def run_file(run: RunRecord) -> dict[str, object]:
    """The contents of run.json."""
    return {"foregraph": __version__, "device": device(), **asdict(run)}
