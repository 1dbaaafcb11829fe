"""Joining other files to the node table by id, and saying what did not join."""

from pathlib import Path

import polars as pl

from foregraph.arrays import Ints
from foregraph.errors import InputError
from foregraph.wording import quoted

_SHOWN = 4  # ids, as examples


def without_zeros(ids: pl.Series) -> pl.Series:
    """Ids as a spreadsheet leaves them: 01001 and 1001.0 both become 1001."""
    return ids.str.replace(r"^0*(\d+?)(\.0)?$", "$1")


class IdIndex:
    """The node table's ids. What users should hear of each join collects in `notes`."""

    def __init__(self, ids: pl.Series, table: str) -> None:
        self.ids, self.table = ids.rename("id"), Path(table).name
        self.notes: list[str] = []
        self.unmatched = pl.DataFrame(schema=dict.fromkeys(["id", "in", "not_in"], pl.String))
        self._exact = self.ids.to_frame().with_row_index("row")
        loose = self._exact.with_columns(without_zeros(self.ids))
        self._loose = loose.filter(pl.col("id").is_unique())

    def _look_up(self, names: pl.Series) -> pl.DataFrame:
        """For each distinct name: its row or null, and whether zeros had to be ignored."""
        found = names.rename("id").unique().sort().to_frame().join(self._exact, "id", "left")
        found = found.with_columns(key=without_zeros(found["id"]))
        # Zeros were lost only if the file never tells the two spellings apart.
        found = found.with_columns(pl.when(pl.col("key").is_unique()).then("key"))
        found = found.join(self._loose.rename({"id": "key", "row": "near"}), "key", "left")
        loosely = pl.col("row").is_null() & pl.col("near").is_not_null()
        return found.select("id", row=pl.coalesce("row", "near"), loosely=loosely).sort("id")

    def rows(self, names: pl.Series) -> Ints:
        """Each name's row in the table, or -1."""
        return self._rows(names, self._look_up(names))

    def _rows(self, names: pl.Series, found: pl.DataFrame) -> Ints:
        rows = names.rename("id").to_frame().join(found, "id", "left", maintain_order="left")["row"]
        return rows.cast(pl.Int32).fill_null(-1).to_numpy()

    def join(self, names: pl.Series, file: str, consequence: str) -> Ints:
        """As `rows`, with a report. `consequence` is the fate of a node that the file lacks."""
        found, file = self._look_up(names), Path(file).name
        extra = found.filter(pl.col("row").is_null())["id"]
        absent = self._exact.join(found, "row", "anti")["id"].sort()
        if (2 * len(extra) > len(found) and 2 * len(absent) > len(self.ids)) or not len(found):
            raise InputError(
                f"Most ids do not match: only {len(self.ids) - len(absent):,} of the "
                f"{len(self.ids):,} in {self.table} are in {file}. The table has "
                f"{quoted(absent, _SHOWN)}, and the other file has "
                f"{quoted(extra, _SHOWN) or 'none'}. Use the same kind of id in both; "
                "--column id=NAME chooses the table's."
            )
        if loosely := found["loosely"].sum():
            self.notes.append(f"{loosely:,} ids in {file} were matched by ignoring leading zeros.")
        self._report(extra, file, self.table, "are left out")
        self._report(absent, self.table, file, consequence)
        return self._rows(names, found)

    def _report(self, ids: pl.Series, found_in: str, missing_from: str, consequence: str) -> None:
        if len(ids):
            self.notes.append(
                f"Ids in {found_in} but not in {missing_from} {consequence}: "
                f"{len(ids):,} ({quoted(ids, _SHOWN)})."
            )
            where = {"in": pl.lit(found_in), "not_in": pl.lit(missing_from)}
            self.unmatched = pl.concat([self.unmatched, ids.to_frame().with_columns(**where)])
