import csv
import io

import polars as pl
from hypothesis import given
from hypothesis import strategies as st

from foregraph.tables.read import read_table
from foregraph.tables.write import write_csv

cells = st.text("ab=+-@'\",;\t\n(é1", min_size=1).filter(lambda text: text == text.strip())


@given(st.lists(st.tuples(cells, cells), min_size=1, max_size=6))
def test_written_text_reads_back_and_is_never_a_formula(tmp_path_factory, rows):
    path = tmp_path_factory.mktemp("written") / "t.csv"
    frame = pl.DataFrame(rows, ["id", "-log p"], orient="row")
    write_csv(frame, path)
    assert read_table(path, ["id", "-log p"]).frame.equals(frame)
    assert read_table(frame, ["id"]).frame.equals(frame)
    for row in csv.reader(io.StringIO(path.read_text("utf-8"))):
        assert not any(cell[0] in "=+-@" and not cell[1:].isdecimal() for cell in row)


def test_ids_are_guarded_unless_they_are_numbers(tmp_path):
    ids = ["-2+3", "@home", "=x", "'=x", "-inf", "-5", "-1.5e3", "'tis"]
    write_csv(pl.DataFrame({"id": ids}), tmp_path / "t.csv")
    written = (tmp_path / "t.csv").read_text().split()
    assert written == ["id", "'-2+3", "'@home", "'=x", "''=x", "'-inf", "-5", "-1.5e3", "'tis"]


def test_ids_that_were_stored_without_a_guard_read_the_same(tmp_path):
    (tmp_path / "t.csv").write_text("id\n-2+3\n@home\n'=x\n")
    assert read_table(tmp_path / "t.csv", ["id"]).text("id").to_list() == ["-2+3", "@home", "=x"]
