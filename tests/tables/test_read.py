import csv
import gzip
import io

import pandas as pd
import polars as pl
import pytest
import xlsxwriter
from hypothesis import given
from hypothesis import strategies as st

from foregraph import InputError, TableOptions
from foregraph.tables.numbers import parse_numbers
from foregraph.tables.read import read_table
from foregraph.tables.write import write_csv

ROWS = [("01001", "Doña Ana", "1200.5"), ("NA", "a, b", "3"), ("x", "it’s", "0.25")]
CLEAN = 'id,name,size\n01001,Doña Ana,1200.5\nNA,"a, b",3\nx,it’s,0.25\n'
SEMICOLONS = "id;name;size\n01001;Doña Ana;1.200,5\nNA;a, b;3\nx;it’s;0,25\n"
SAVED_AS = {
    "clean": CLEAN.encode(),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "UTF-16": CLEAN.encode("utf-16"),
    "Windows-1252": CLEAN.encode("cp1252"),
    "CRLF": CLEAN.replace("\n", "\r\n").encode(),
    "semicolons and decimal commas": SEMICOLONS.encode(),
    "tabs": SEMICOLONS.replace(";", "\t").encode(),
    "thousands and currency": CLEAN.replace("1200.5", '"$1,200.5"').encode(),
    "title": f"Table 1: sizes\n\n{CLEAN}".encode(),
    "notes": f"{CLEAN}\nSource: our own survey\n".encode(),
    "empty rows": CLEAN.replace("\nNA", "\n,,\n\nNA").encode(),
    "padded header": CLEAN.replace("id,name,size", " ID , Name,SIZE ").encode(),
    "spaces after commas": CLEAN.replace('NA,"', 'NA, "').encode(),
}


def contents(source, **options):
    table = read_table(source, ["id", "name", "size"], options=TableOptions(**options))
    return list(zip(table.text("id"), table.text("name"), table.numbers("size"), strict=True))


def expected():
    return [(key, name, float(size)) for key, name, size in ROWS]


def saved(tmp_path, content, name="t.csv"):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return tmp_path / name


@pytest.mark.parametrize("form", SAVED_AS)
def test_every_way_of_saving_gives_the_clean_table(tmp_path, form):
    assert contents(saved(tmp_path, SAVED_AS[form])) == expected()


def test_other_containers_give_the_clean_table(tmp_path):
    frame = pl.DataFrame(expected(), ["id", "name", "size"], orient="row")
    frame.write_parquet(tmp_path / "t.parquet")
    frame.write_excel(tmp_path / "t.xlsx", position="B3")
    zipped = saved(tmp_path, gzip.compress(CLEAN.encode()), "t.csv.gz")
    pandas = pd.DataFrame(expected(), columns=["ID", "name", "size"])
    for source in (frame, pandas, zipped, tmp_path / "t.parquet", tmp_path / "t.xlsx"):
        assert contents(source) == expected()


def test_long_utf8_prose_is_not_taken_for_windows_1252(tmp_path):
    text = "Oncology’s long road: the patients and the treatments that were studied. " * 40
    table = read_table(saved(tmp_path, f"id,name\n1,{text}\n"), ["id", "name"])
    assert table.text("name")[0] == text.strip()


def test_a_column_can_go_by_another_name(tmp_path):
    path = saved(tmp_path, CLEAN.replace("id,", "FIPS,"))
    assert contents(path, columns={"id": "fips"}) == expected()
    with pytest.raises(InputError, match=r"no column named id.*'FIPS'.*--column id=NAME"):
        contents(path)


def test_closing_rows_with_only_an_id_are_data(tmp_path):
    path = saved(tmp_path, "id,size\nAda County,1\nElk County,\n")
    assert read_table(path, ["id", "size"]).text("id").to_list() == ["Ada County", "Elk County"]


def test_an_ambiguous_comma_is_refused_until_it_is_settled(tmp_path):
    path = saved(tmp_path, "id;name;size\na;b;1,234\n")
    with pytest.raises(InputError, match=r"row 2, column size.*--decimal"):
        contents(path)
    assert [contents(path, decimal=mark)[0][2] for mark in ".,"] == [1234, 1.234]


@pytest.mark.parametrize(("other", "size"), [("0,5", 1.234), ("0.5", 1234)])
def test_another_column_can_settle_the_comma(tmp_path, other, size):
    assert contents(saved(tmp_path, f"id;name;size;share\na;b;1,234;{other}\n"))[0][2] == size


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("id,name,size\n", "no rows"),
        ("Title\n\nid,name,size\na,b,1\n\nc,d,many\n", r"row 6, column size \('many'\)"),
        ("id,name,size\na,b,1\nc,d,e,2\nf,g,3\n", "row 3: there are more cells"),
        ('id,name,size\na,"b,1\nc,d,2\n', "row 2: a quotation mark"),
        ("id,name,size,ID\na,b,1,c\n", "two columns named id"),
    ],
)
def test_a_bad_file_is_refused_with_its_place(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        contents(saved(tmp_path, content))


@pytest.mark.parametrize("name", ["t.csv.gz", "t.parquet", "t.xlsx"])
def test_a_damaged_container_is_named(tmp_path, name):
    with pytest.raises(InputError, match=name):
        contents(saved(tmp_path, gzip.compress(CLEAN.encode())[:30], name))


cells = st.text("ab=+-@'\",;\t\n(é1", min_size=1).filter(lambda text: text == text.strip())


@given(st.lists(st.tuples(cells, cells), min_size=1, max_size=6))
def test_written_text_reads_back_and_is_never_a_formula(tmp_path_factory, rows):
    path = tmp_path_factory.mktemp("written") / "t.csv"
    write_csv(pl.DataFrame(rows, ["id", "name"], orient="row"), path)
    assert read_table(path, ["id", "name"]).frame.rows() == rows
    for key, name in csv.reader(io.StringIO(path.read_text("utf-8"))):
        assert not key.startswith("=")
        assert not name.startswith(("=", "@"))


@pytest.mark.parametrize(
    ("text", "sizes"),
    [
        ("id;size;share\na;1.234;0,5\nb;56;1\n", [1234, 56]),
        ("id;size;share\na;1.234;0.5\nb;56;1\n", [1.234, 56]),
        ("id,size\na,1.200\nb,5.600\n", [1.2, 5.6]),
        ("id,size\na,\uff12\uff0e\uff15\nb,\u22121\n", [2.5, -1]),
    ],
)
def test_a_point_separates_thousands_beside_decimal_commas(tmp_path, text, sizes):
    assert read_table(saved(tmp_path, text), ["id"]).numbers("size").to_list() == sizes


@pytest.mark.parametrize(
    "text",
    [
        "id;size\na;1.200\nb;56\n",
        'id,size,codes\na,1.234,"1,2"\n',
        "id\tsize\tcodes\na\t1.234\t1,2\n",
    ],
)
def test_a_doubtful_point_is_refused(tmp_path, text):
    with pytest.raises(InputError, match=r"row 2, column size.*the point may.*--decimal"):
        read_table(saved(tmp_path, text), ["id"]).numbers("size")


@pytest.mark.parametrize("decimal", [None, ","])
def test_a_workbooks_stored_numbers_have_no_mark_to_doubt(tmp_path, decimal):
    rows = [["Title"], [], ["id", "size", "share"], ["a", 1.234, "0,5"], ["b", 56, "1"]]
    with xlsxwriter.Workbook(tmp_path / "t.xlsx") as workbook:
        sheet = workbook.add_worksheet()
        for index, row in enumerate([*rows, [], ["Source: our survey"]]):
            sheet.write_row(index + 1, 1, row)
    table = read_table(tmp_path / "t.xlsx", ["id"], options=TableOptions(decimal=decimal))
    assert [table.numbers(name).to_list() for name in ("size", "share")] == [[1.234, 56], [0.5, 1]]


@given(
    st.lists(st.integers(-(10**10), 10**10), min_size=1, max_size=5),
    st.sampled_from([",.", ".,", " ,", "'.", "\u00a0,"]),
)
def test_any_grouping_and_decimal_mark_give_the_number(cents, marks):
    typed = [f"{n / 100:,.2f}".translate(str.maketrans(",.", marks)) for n in cents]
    assert parse_numbers(pl.Series(typed)).to_list() == [n / 100 for n in cents]


def test_a_closing_row_with_all_that_is_needed_is_not_a_note(tmp_path):
    text = "authors,title,c,d,e,f\nDoe J,One,1,1,1,1\nRoe R,Two,,,,\nSource: us, and others\n"
    assert read_table(saved(tmp_path, text), ["title"]).text("title").to_list() == ["One", "Two"]


def test_a_name_is_never_taken_for_a_pattern():
    table = read_table(pl.DataFrame({"id": ["a"], "^i.$": [1.0], "*": [" 2"]}), ["id"])
    assert [table.numbers(name)[0] for name in table.frame.columns[1:]] == [1, 2]


def test_a_stray_cell_far_away_is_refused(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "t.xlsx") as workbook:
        sheet = workbook.add_worksheet()
        sheet.write("A1", "id")
        sheet.write("XFD9000", "stray")
    with pytest.raises(InputError, match="reaches to XFD9000, past the limit"):
        read_table(tmp_path / "t.xlsx", ["id"])
