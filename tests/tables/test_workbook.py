from datetime import date

import pytest
import xlsxwriter

from foregraph import InputError, TableOptions
from foregraph.tables.read import read_table


@pytest.fixture
def sheet(tmp_path):
    def read(columns, **options):
        with xlsxwriter.Workbook(tmp_path / "t.xlsx", {"default_date_format": "d-mmm"}) as book:
            page = book.add_worksheet()
            page.write("B2", "A title")
            for index, (name, cells) in enumerate(columns.items()):
                page.write_column(3, index + 1, [name, *cells, None, "Source: us" * (not index)])
        return read_table(tmp_path / "t.xlsx", list(columns), options=TableOptions(**options))

    return read


@pytest.mark.parametrize("decimal", [None, ","])
def test_stored_numbers_are_exact_and_typed_ones_do_not_move_them(sheet, decimal):
    small = [1.234e-9, 5.6e-14, 0.1234567890123]
    table = sheet({"id": [1, 2, "03"], "dose": small, "size": [1.234, "2,5", 56]}, decimal=decimal)
    assert table.text("id").to_list() == ["1", "2", "03"]
    assert table.numbers("dose").to_list() == small
    assert table.numbers("size").to_list() == [1.234, 2.5, 56]
    assert table.filter(table.rows > 5).numbers("size").to_list() == [2.5, 56]


def test_a_typed_per_cent_beside_stored_fractions_is_refused(sheet):
    with pytest.raises(InputError, match=r"row 6, column rate \('12%'\).*two scales"):
        sheet({"id": "abc", "rate": [0.123, "12%", 0.3]}).numbers("rate")


def test_digits_kept_as_text_are_codes(sheet):
    table = sheet({"id": [1, 2], "region": ["01", "02"], "share": ["0,5", "1"], "ill": [True, 0]})
    assert table.text_columns == {"region"}
    assert table.frame["ill"].to_list() == ["true", "0"]


def test_a_gene_that_became_a_date_is_refused(sheet):
    days = [date(2021, 9, 1), date(2021, 9, 2)]
    with pytest.raises(InputError, match=r"row 6, column source.*SEPT1"):
        sheet({"source": ["TP53", days[0]], "time": days})
    assert sheet({"source": "ab", "time": days}).dates("time")["last_day"].to_list() == days


def test_a_stray_cell_far_away_is_refused(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "t.xlsx") as workbook:
        page = workbook.add_worksheet()
        page.write("A1", "id")
        page.write("XFD9000", "stray")
    with pytest.raises(InputError, match="reaches to XFD9000, past the limit"):
        read_table(tmp_path / "t.xlsx", ["id"])
