import csv
import io
import json
import re

import pandas as pd
import polars as pl
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from foregraph import InputError, TableOptions
from foregraph.corpus import import_files
from foregraph.corpus.formats.recognise import read_file
from foregraph.tables import content

# Every sample holds these two made-up papers.
TITLE, ABSTRACT = "Sleep & “mood” in Malmö nurses", "Half (50%) slept badly."
EXPECTED = [
    (TITLE, ABSTRACT, "10.1/abc", "insomnia | shift work"),
    ("Zinc", None, None, None),
]

RIS = f"""Provider: a database

TI  - Sleep & “mood” in
Malmö nurses
TY  - JOUR
AU  - Berg, A.
AB  - {ABSTRACT}
PY  - 2019///
DA  - Mar-Apr
DO  - https://doi.org/10.1/ABC
KW  - *insomnia/drug therapy
shift work
ID  - 1
ER  -

2.
TY  - JOUR
T1  - Zinc
Y1  - 2020/01/01
ER  -
"""
BIBTEX = r"""Scopus
EXPORT DATE: 08 July 2023

@ARTICLE{Berg2019,
  Title = {{Sleep} \& ``mood'' in
     Malm{\"o} nurses},
  abstract = "Half (50%) slept badly.",
  year = 2019, month = apr,
  doi = {10.1/abc},
  note = {one}, note = {two},
  keywords = {insomnia, shift work},
}
@comment{nothing}
@book{Berg2019, title = {Zinc}, date = {2020}}
"""
WOS = f"""FN Clarivate Analytics Web of Science
VR 1.0
PT J
AU Berg, A
   Lund, B
TI Sleep & “mood” in
   Malmö nurses
DE shift
   work
ID INSOMNIA
AB {ABSTRACT}
CR Lund B, 2000, SLEEP, V1, DOI 10.1/other
   Berg A, 2001, SLEEP, V2
EA APR 2019
DA 2024-05-06
DI 10.1/abc
UT WOS:0001
ER

PT J
TI Zinc
PY 2020
UT WOS:0002
ER

EF"""
WOS_TABS = f"""PT\tTI\tDE\tID\tAB\tPD\tPY\tDI\tUT
J\t{TITLE}\tshift work\tINSOMNIA\t{ABSTRACT}\tMAR-APR\t2019\t10.1/abc\tWOS:0001\t
J\tZinc\t\t\t\t\t2020\t\tWOS:0002\t
"""
ENDNOTE = f"""<?xml version="1.0" encoding="UTF-8" ?><xml><records>
<record><rec-number>1</rec-number><titles><title><style face="normal">Sleep &amp; </style>\
<style face="italic">“mood” in Malmö nurses</style></title>
<secondary-title>A journal</secondary-title></titles><abstract><style>{ABSTRACT}</style></abstract>
<keywords><keyword><style>insomnia</style></keyword><keyword>shift work</keyword></keywords>
<dates><year>2019</year><pub-dates><date>Apr</date></pub-dates></dates><edition>2nd</edition>
<electronic-resource-num>DOI 10.1/abc</electronic-resource-num></record>
<record><titles><title>Zinc</title></titles><dates><year>2020</year></dates></record>
</records></xml>"""
WORKS = [
    {
        "id": "https://openalex.org/W1001",
        "doi": "https://doi.org/10.1/abc",
        "title": TITLE,
        "publication_year": 2019,
        "publication_date": "2019-04-01",
        "authorships": [{"author": {"id": "https://openalex.org/A1", "display_name": "A Berg"}}],
        "keywords": [{"display_name": "shift work", "score": 0.5}],
        "mesh": [{"descriptor_name": "insomnia"}, {"descriptor_name": "insomnia"}],
        "abstract_inverted_index": {"badly.": [3], "Half": [0], "(50%)": [1], "slept": [2]},
        "is_retracted": False,
    },
    {
        "id": "https://openalex.org/W1002",
        "display_name": "Zinc",
        "publication_date": "2020-01-01",
        "abstract_inverted_index": None,
        "biblio": None,
    },
]


def _csv(*rows):
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue()


SCOPUS = _csv(
    ["Title", "Year", "DOI", "Abstract", "Author Keywords", "Index Keywords", "EID"],
    [TITLE, 2019, "10.1/abc", ABSTRACT, "shift work", "insomnia; shift work", "2-s2.0-1"],
    ["<i>Zin&#99;</i>", 2020, "", "[No abstract available]", "", "", "2-s2.0-2"],
)
IEEE = _csv(
    ["Document Title", "Publication Year", "Abstract", "DOI", "IEEE Terms", "Online Date"],
    [TITLE, 2020, ABSTRACT, "10.1/abc", "insomnia;shift work", "Apr 2019"],
    ["Zinc", 2020, "", "", "", "3 Feb 2021"],
)
OPENALEX_CSV = _csv(
    ["id", "doi", "title", "publication_date", "abstract", "keywords.display_name"],
    [WORKS[0]["id"], WORKS[0]["doi"], TITLE, "2019-04-01", ABSTRACT, "insomnia|shift work"],
    [WORKS[1]["id"], "", "Zinc", "2020-01-01", "", ""],
)
WOS_EXCEL = _csv(
    [
        "ID",
        "Article Title",
        "Abstract",
        "Keywords Plus",
        "Publication Date",
        "Publication Year",
        "DOI",
    ],
    ["r1", TITLE, ABSTRACT, "INSOMNIA; SHIFT WORK", "APR", 2019, "10.1/abc"],
    ["r2", "Zinc", "", "", "", 2020, ""],
)
SAMPLES = {
    "wos excel": WOS_EXCEL,
    "ris": RIS,
    "bibtex": BIBTEX,
    "wos": WOS,
    "wos tabs": WOS_TABS,
    "endnote": ENDNOTE,
    "scopus": SCOPUS,
    "ieee": IEEE,
    "openalex csv": OPENALEX_CSV,
    "openalex page": json.dumps({"meta": {"count": 2}, "results": WORKS}, indent=1),
    "openalex list": json.dumps(WORKS),
    "openalex lines": "".join(json.dumps(work) + "\n" for work in WORKS),
}


@pytest.fixture
def papers(write):
    def read(text):
        batches = read_file(write("export", text))
        return pl.concat((batch.tables["papers"] for batch in batches), how="diagonal")

    return read


@pytest.mark.parametrize("name", SAMPLES)
def test_every_export_gives_the_same_papers(papers, name):
    found = papers(SAMPLES[name])
    assert found.select("title", "abstract", "doi", "source_keywords").rows() == EXPECTED
    assert found["date"].to_list() == ["2019" if name == "scopus" else "2019-04", "2020"]


@pytest.mark.parametrize("name", ["ris", "bibtex", "wos", "wos tabs", "openalex lines"])
def test_an_export_saved_another_way_reads_the_same(papers, monkeypatch, name):
    text = SAMPLES[name]
    clean = papers(text)
    assert papers(text.replace("\n", "\r\r\n").encode("utf-16")).equals(clean)
    assert len(papers(f"\ufeff{text}\n" * 2 if "lines" not in name else text * 2)) == 4
    monkeypatch.setattr(content, "BLOCK_BYTES", 90)
    assert papers(text).equals(clean)


def test_all_the_exports_together_are_two_papers(write, out):
    files = [
        write(name, re.sub("Zinc|Zin&#99;", "Zinc lozenges for colds", text))
        for name, text in SAMPLES.items()
    ]
    corpus = import_files(files, out).read()
    assert corpus.papers.select("id", "date").sort("date").rows() == [
        ("10.1/abc", "2019-04"),
        ("WOS:0002", "2020"),
    ]


@pytest.mark.parametrize(
    ("fields", "pmid"),
    [
        ("AN  - 123\nDP  - NLM", "123"),
        ("C2  - 123", "123"),
        ("AN  - 123\nDP  - NLM\nC2  - 456", "123"),
        ("C2  - 456\nUR  - http://www.ncbi.nlm.nih.gov/pubmed/123", "123"),
        ("UR  - https://pubmed.ncbi.nlm.nih.gov/123/", "123"),
        ("AN  - 123\nDB  - CINAHL", None),
        ("C2  - PMC123\nID  - 123", None),
    ],
)
def test_a_number_is_a_pmid_only_where_the_export_says_so(papers, fields, pmid):
    found = papers(f"TY  - JOUR\nTI  - Zinc\n{fields}\nER  - \n")
    assert found["id"].str.extract(r"^(\d+)$").item() == pmid


def test_retractions_are_marked_from_the_type_of_document(papers):
    assert papers(WOS.replace("PY 2020", "DT Article; Retracted Publication"))["retracted"][1]
    assert papers(json.dumps(WORKS[0] | {"is_retracted": True}))["retracted"][0]


def test_bibtex_fields_after_a_stray_brace_are_not_lost(papers):
    assert papers(BIBTEX.replace("{two}", "two}")).equals(papers(BIBTEX))


def test_bibtex_may_have_a_field_for_each_keyword(papers):
    repeated = BIBTEX.replace("insomnia, shift", "insomnia}, keywords = {shift")
    assert papers(repeated).equals(papers(BIBTEX))


def test_bibtex_macros_are_expanded_as_they_stand_at_each_entry(papers):
    text = r"""@string{Topic = "gout"} @STRING{both = topic # {; uric acid}}
@article{a, title = "On {"}" # TOPIC # { in C# } # "and F#", keywords = both, year = 2020,
  month = mar}
@string{topic = {zinc}}
@article{b, title = topic, keywords = {topic}, year = "20" # 21}
"""
    assert papers(text).select("title", "source_keywords", "date").rows() == [
        ('On "gout in C# and F#', "gout | uric acid", "2020-03"),
        ("zinc", "topic", "2021"),
    ]


def test_a_book_has_its_title_under_another_tag(papers):
    text = "TY  - BOOK\nBT  - Metals\nER  - \nTY  - CHAP\nBT  - Metals\nTI  - Zinc\nER  - \n"
    assert papers(text)["title"].to_list() == ["Metals", "Zinc"]


def test_a_last_id_like_a_footnotes_mark_is_a_paper(papers):
    assert papers("id,title,year\na,Zinc,2020\n#7,,\n# Our note,,\n")["id"].to_list() == ["a", "#7"]


@pytest.mark.parametrize("tag_end", [" - ", "\xa0\xa0-\xa0", "  – ", "  -"])
def test_ris_tags_may_be_spaced_otherwise(papers, tag_end):
    text = RIS.replace("  -", " -") if tag_end == " - " else RIS.replace("AB  - ", f"AB{tag_end}")
    assert papers(text).equals(papers(RIS))


def test_naming_a_column_of_keywords_leaves_the_others_out(write):
    options = TableOptions(columns={"keywords": "Author Keywords"})
    (batch,) = read_file(write("scopus.csv", SCOPUS), options)
    assert batch.tables["papers"]["source_keywords"].to_list() == ["shift work", None]


def test_a_table_that_quotes_a_record_is_still_a_table(papers):
    assert len(papers('title,note\nOne,"see\n@article{key,\nTY  - JOUR"\n')) == 1


@pytest.mark.parametrize(
    ("text", "place"),
    [
        (RIS[: RIS.index("Y1")], "record 2 (line 17)"),
        (RIS.replace("ID  - 1\nER  -\n", ""), "record 1 (line 3)"),
        (WOS[: WOS.index("2020")], "record 2 (line 20)"),
        (WOS.replace("ER\n", "", 1), "record 1 (line 3)"),
        (WOS_TABS[: WOS_TABS.index("\t2020")], "line 3"),
        (WOS_TABS.replace("2020", "2,020"), "line 3: PY is '2,020'"),
        (WOS.replace("2020", "202"), "record 2 (line 20): PY"),
        (BIBTEX[:-10], "record 2 (line 14)"),
        (BIBTEX[: BIBTEX.index("ook{")], "record 2"),
        (BIBTEX.replace("{{Sleep}", "{{Sleep"), "record 1 (line 4)"),
        (BIBTEX.replace("@book{Berg2019, ", ""), "record 2 (line 14)"),
        (ENDNOTE[: ENDNOTE.index("Zinc")], "record 2"),
        (SAMPLES["openalex list"][:-30], "record 2"),
        (SAMPLES["openalex lines"][:-30], "record 2 (line 2)"),
        ('{"items": [{"title": "Zinc"}]}', "does not hold OpenAlex's works"),
        (SCOPUS[: SCOPUS.index("available")], "row 3"),
        (SCOPUS.replace(",2020,", ",soon,"), "row 3, column year"),
        ("id,title\n1,Sleep in nurses\n1,Zinc for colds\n", "row 3, column id"),
    ],
    ids=lambda value: value[-12:],
)
def test_a_damaged_export_is_named_with_its_record(papers, text, place):
    with pytest.raises(InputError, match=rf"export\b.*{re.escape(place)}"):
        papers(text)


def test_a_damaged_export_leaves_the_corpus_whole(write, out, contents):
    import_files(write("whole", WOS), out)
    before = contents(out)
    with pytest.raises(InputError):
        import_files([write("more", SCOPUS), write("cut", RIS[:-12])], out)
    assert contents(out) == before


@pytest.mark.parametrize("name", ["ris", "bibtex", "wos", "endnote", "openalex lines"])
@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=10)
@given(share=st.floats(0.25, 1))
def test_a_cut_never_gives_part_of_a_record(papers, name, share):
    text = SAMPLES[name]
    try:
        found = papers(text[: int(share * len(text))])
    except InputError:
        return
    assert found.select("title", "abstract", "doi", "source_keywords").rows() in (
        EXPECTED,
        EXPECTED[:1],
    )


def test_data_frames_are_read_as_files_are(write, out):
    own = pl.DataFrame({"title": ["Gout"], "year": [2021], "keywords": [["uric acid", "Crohn's"]]})
    import_files(own, out)
    mentions = pd.DataFrame({"paper": ["10.1/abc"], "concept": ["nursing"]})
    corpus = import_files([pd.read_csv(write("scopus.csv", SCOPUS)), mentions], out).read()
    assert sorted(corpus.papers["date"]) == ["2019", "2020", "2021"]
    assert set(corpus.concepts["name"].fill_null(corpus.concepts["id"])) == {
        *("uric acid", "Crohn's", "insomnia", "shift work", "nursing")
    }


@pytest.mark.parametrize(
    ("name", "start"),
    [("ptsd.ris", "TY  - "), ("example.ris", "TY  - "), ("wos.bib", "@"), ("wos-plain.txt", "PT ")],
)
def test_no_record_of_a_real_export_is_lost(public_data, name, start):
    path = public_data.parent / "formats" / "exports" / f"{name}.gz"
    starts = sum(line.startswith(start) for line in content.text_lines(path))
    assert sum(len(batch.tables["papers"]) for batch in read_file(path)) == starts
