import csv
import gzip
import io

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from foregraph import InputError, TableOptions
from foregraph.tables import content
from foregraph.tables.read import read_batches, read_table

ROWS = [(f"{n:03}", f'Malmö, "{n}"\nand more') for n in range(40)]
TEXT = "ID,text\n" + "".join(f'{n:03},"Malmö, ""{n}""\nand more"\n' for n in range(40))
SAVED_AS = {
    "clean": TEXT.encode(),
    "gzipped": gzip.compress(TEXT.encode()),
    "byte-order mark": TEXT.encode("utf-8-sig"),
    "UTF-16": TEXT.encode("utf-16"),
    "gzipped UTF-16": gzip.compress(("\ufeff" + TEXT).encode("utf-16-be")),
    "Windows-1252": TEXT.encode("cp1252"),
    "carriage returns": TEXT.replace("\n", "\r").encode(),
    "CRLF": TEXT.replace("\n", "\r\n").encode(),
    "title and notes": f"A title,\n\n{TEXT}\nSource: our survey".encode(),
    "spaces after commas": TEXT.replace(',"M', ', "M').encode(),
}


@pytest.fixture(scope="module", autouse=True)
def small_blocks():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(content, "BLOCK_BYTES", 200)
        yield


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("delimited") / "t.csv"

    def save(text):
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return path

    return save


@pytest.mark.parametrize("form", SAVED_AS)
def test_a_file_of_many_blocks_reads_as_a_clean_one(saved, form):
    path = saved(SAVED_AS[form])
    batches, whole = list(read_batches(path, ["id"])), read_table(path, ["id"])
    assert len(batches) > 1
    assert pl.concat(batch.frame for batch in batches).rows() == whole.frame.rows() == ROWS
    first = 4 if "title" in form else 2
    assert pl.concat(batch.rows for batch in batches).to_list() == list(range(first, first + 40))


def test_another_encoding_is_named_once_and_can_be_chosen(saved, caplog):
    path = saved(("id\n" + "plain\n" * 100 + "Łódź\n" * 100).encode("cp1250"))
    read_table(path, ["id"])
    (warning,) = caplog.messages
    assert "read as Windows-1252" in warning
    assert "--encoding" in warning
    options = TableOptions(encoding="windows-1250")
    assert list(read_batches(path, ["id"], options=options))[-1].text("id")[-1] == "Łódź"
    with pytest.raises(InputError, match="got 'hex'"):
        TableOptions(encoding="hex")


@pytest.mark.parametrize(("rows", "encoding"), [(2, "utf-8"), (200, None)])
def test_a_stray_byte_in_utf8_is_found(saved, rows, encoding):
    path = saved(("id\n" + "IL-1β\n" * rows).encode() + b"caf\xe9\n")
    with pytest.raises(InputError, match=f"line {rows + 2}: this is not (utf|UTF)-8"):
        read_table(path, ["id"], options=TableOptions(encoding=encoding))


@given(st.text("aβ€😀\n", min_size=150), st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]))
def test_a_block_may_end_inside_a_character(text, encoding):
    text = f"Sjögren and Ménière\n{text}"
    stream = io.BytesIO(text.replace("\n", "\r\n").encode(encoding))
    assert "".join(content.decoded_blocks(stream, "t")) == text


typed = st.sampled_from(["a", '5"', 'a "b" c', '"a,b"', '"a\nb"', '"a""b"', ' "a"', "", '""'])


@given(st.lists(st.tuples(typed, typed), min_size=1, max_size=60))
def test_quotation_marks_read_as_the_csv_module_reads_them(saved, rows):
    text = "id,a,b\n" + "".join(f"{n},{a},{b}\n" for n, (a, b) in enumerate(rows))
    expected = list(csv.reader(io.StringIO(text), skipinitialspace=True))[1:]
    assert read_table(saved(text), ["id"]).frame.fill_null("").rows() == list(map(tuple, expected))


def test_two_inch_marks_do_not_join_their_rows(saved):
    frame = read_table(saved('id,size\na,5"\nb,6"\nc,7\n'), ["id"]).frame
    assert frame["size"].to_list() == ['5"', '6"', "7"]


@given(st.binary(max_size=30) | st.text('a1,;"\n\r \0').map(str.encode))
def test_any_bytes_give_a_table_or_a_clear_error(saved, body):
    try:
        outcome = read_table(saved(b"id,size\n" + body), ["id"], allow_empty=True).name
    except InputError as error:
        outcome = str(error)
    assert "t.csv" in outcome


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (TEXT[:-5], "row 41: a quotation mark is left open"),
        (TEXT + "04", "row 42: the file stops in the middle"),
        ("id,a,b\n1,2,3\n4,", "row 3: the file stops in the middle"),
        ('id,a,b\n"1","2","3"\n"4","5"', "row 3: the file stops in the middle"),
        (TEXT.encode("utf-16")[:-1], "cut short or damaged"),
    ],
    ids=["in a cell", "in a row", "after a comma", "after a quoted cell", "in a character"],
)
def test_a_cut_is_an_error(saved, text, message):
    with pytest.raises(InputError, match=message):
        list(read_batches(saved(text), ["id"]))


@pytest.mark.parametrize(
    "text",
    [
        "id,size\na,1\nb,2",
        "id,size,\na,1,\nb,2",
        'id,size\na,1\nb,""',
        "id,size\na,1\nb,",
        "id,size\na\nb",
    ],
)
def test_a_last_line_needs_no_end(saved, text):
    assert read_table(saved(text), ["id"]).text("id").to_list() == ["a", "b"]


def test_a_long_header_and_a_long_cell(saved):
    names, cell = [f"{'gene' * 500}{n}" for n in range(70)], '5" ' + "a" * 140_000
    frame = read_table(saved(f"id,{','.join(names)}\n{cell}{',1' * 70}\n"), ["id"]).frame
    assert (frame.columns[1:], frame["id"][0]) == (names, cell)


@pytest.mark.parametrize("body", ["a" * 5_000, '"' + "a\n" * 5_000], ids=["line", "cell"])
def test_an_endless_record_is_refused(saved, monkeypatch, body):
    monkeypatch.setattr(content, "MAX_RECORD_BYTES", 1_000)
    with pytest.raises(InputError, match="past the limit"):
        read_table(saved("id\n" + body), ["id"])


def test_a_file_that_unpacks_too_far_is_refused(saved, monkeypatch):
    monkeypatch.setattr(content, "MAX_RECORD_BYTES", 1_000)
    monkeypatch.setattr(content, "MAX_UNPACKED_BYTES", 1_000)
    path = saved(gzip.compress(b"id\n" + b"a\n" * 100_000))
    with pytest.raises(InputError, match="limit of 1e-06 GB"):
        read_table(path, ["id"])
    with pytest.raises(InputError, match="limit of 200 times"):
        list(content.text_lines(path))
