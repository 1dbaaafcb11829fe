import gzip

import pandas as pd
import polars as pl
import pytest

from foregraph import InputError, TableOptions
from foregraph.corpus.store.folder import read_corpus, table_batches
from foregraph.corpus.vocabulary.reading import read_vocabulary
from foregraph.tables.read import read_table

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
def test_every_way_of_saving_gives_the_clean_table(tmp_path, form, caplog):
    assert contents(saved(tmp_path, SAVED_AS[form])) == expected()
    assert ("--encoding" in caplog.text) == (form == "Windows-1252")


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


def test_a_closing_row_with_all_that_is_needed_is_not_a_note(tmp_path):
    text = "authors,title,c,d,e,f\nDoe J,One,1,1,1,1\nRoe R,Two,,,,\nSource: us, and others\n"
    assert read_table(saved(tmp_path, text), ["title"]).text("title").to_list() == ["One", "Two"]


def test_a_name_is_never_taken_for_a_pattern():
    table = read_table(pl.DataFrame({"id": ["a"], "^i.$": [1.0], "*": [" 2"]}), ["id"])
    assert [table.numbers(name)[0] for name in table.frame.columns[1:]] == [1, 2]


@pytest.mark.parametrize("last", ["New York,", "\nNew York,", "Region: North,"])
def test_a_row_that_is_named_elsewhere_is_never_a_note(tmp_path, last):
    path = saved(tmp_path, f"id,size\nOhio,1\nIowa,2\n{last}\nSource: our survey,\n")
    table = read_table(path, ["id", "size"], keep=["New York", "Region: North"])
    assert table.text("id")[-1] == last.strip("\n,")
    assert table.footnotes == ["Source: our survey"]


def test_a_last_id_of_two_words_is_data(tmp_path):
    path = saved(tmp_path, "id,size\nOhio,1\nIowa,2\nNew York,\n")
    assert read_table(path, ["id", "size"]).text("id")[-1] == "New York"


@pytest.mark.parametrize(
    ("text", "codes"),
    [
        ('"id","region","y"\n1,"06",5.5\n2,NA,6\n3,"04",7\n', {"region"}),
        ('id;note;region\n1;"a;\n""b""";"6"\n', {"region"}),
        ('"id","region","y"\n"1","06","5.5"\n', set()),
        ('id,people,y\n1,"1,234",5\n2,"56",6\n', set()),
        ('"id","people","y"\n"1","1,234","5"\n', set()),
    ],
)
def test_quoted_numbers_are_codes_where_others_are_bare(tmp_path, text, codes):
    assert read_table(saved(tmp_path, text), ["id"]).text_columns == codes


@pytest.mark.parametrize(
    ("columns", "last"),
    [("source,target", "*c,d"), ("paper,concept", "#7,d"), ("sequence,time", "New York,")],
)
def test_a_sparse_record_closes_a_wide_table(tmp_path, columns, last):
    text = f"{columns},c,d,e,f\nNew York,b,1,1,1,1\n\n{last},,,,\nSource: our survey\n"
    table = read_table(saved(tmp_path, text), columns.split(","))
    assert len(table) == 2
    assert table.footnotes == ["Source: our survey"]


def test_a_corpus_keeps_the_rows_that_its_other_tables_name(tmp_path):
    saved(tmp_path, "id,date\na,2020\n#7,\nSource: us,\n", "papers.csv")
    saved(tmp_path, "id,name\nx,X\n*y,\n", "concepts.csv")
    saved(tmp_path, "paper,concept\na,x\n#7,*y\n", "mentions.csv")
    corpus = read_corpus(tmp_path)
    assert corpus.papers["id"].to_list() == ["a", "#7"]
    assert corpus.concepts["id"].to_list() == ["x", "*y"]
    assert sum(map(len, table_batches(tmp_path, "papers"))) == 2


@pytest.mark.parametrize("rows", ["=x,a\n'=x,b", "a,=x\n'=x,b"])
def test_an_apostrophe_never_makes_two_ids_one(tmp_path, rows):
    with pytest.raises(InputError, match=r"row 3, column source .* without its apostrophe"):
        read_table(saved(tmp_path, f"source,target\n{rows}\n"), ["source", "target"])


def test_the_encoding_reaches_an_ontology(tmp_path):
    text = "format-version: 1.2\n\n[Term]\nid: X:1\nname: Łódź\n"
    path = saved(tmp_path, text.encode("windows-1250"), "x.obo")
    assert read_vocabulary(path, TableOptions(encoding="windows-1250"))["name"][0] == "Łódź"
