import csv
import gzip
import hashlib
import re
import shutil
from xml.etree import ElementTree
from xml.sax.saxutils import escape

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from foregraph import InputError, TableOptions
from foregraph.corpus import import_files
from foregraph.corpus.features.cleaning import date_corpus
from foregraph.corpus.formats import xml_records
from foregraph.corpus.formats.dates import citation_date, first_public
from foregraph.corpus.formats.recognise import read_file
from foregraph.tables.dates import day_date

XML = """<?xml version="1.0" encoding="utf-8"?>
<!DOCTYPE PubmedArticleSet SYSTEM "DTD_ADDRESS">
<PubmedArticleSet>
<PubmedArticle><MedlineCitation><PMID Version="1">10</PMID><Article>
<Journal><JournalIssue><PubDate><Year>2017</Year><Month>Jun</Month></PubDate></JournalIssue></Journal>
<ArticleTitle><i>TERT</i> &amp; CO<sub>2</sub> in Malmö.</ArticleTitle>
<Abstract><AbstractText Label="AIM">One <b>bold</b> aim.</AbstractText>
<AbstractText>Two.</AbstractText><CopyrightInformation>Not text.</CopyrightInformation></Abstract>
<ArticleDate DateType="Electronic"><Year>2016</Year><Month>10</Month><Day>21</Day></ArticleDate>
</Article>
<ChemicalList><Chemical><NameOfSubstance UI="D008687">Metformin</NameOfSubstance></Chemical>
</ChemicalList>
<SupplMeshList><SupplMeshName Type="Disease" UI="C000657245">A disease</SupplMeshName>
</SupplMeshList>
<CommentsCorrectionsList><CommentsCorrections RefType="CommentIn"><PMID>99</PMID>
</CommentsCorrections></CommentsCorrectionsList>
<MeshHeadingList><MeshHeading><DescriptorName UI="D008687">Metformin</DescriptorName>
<QualifierName UI="Q000009">adverse effects</QualifierName></MeshHeading></MeshHeadingList>
<OtherAbstract><AbstractText>Autre.</AbstractText></OtherAbstract></MedlineCitation>
<PubmedData><History><PubMedPubDate PubStatus="received"><Year>2015</Year><Month>1</Month>
<Day>9</Day></PubMedPubDate></History>
<ArticleIdList><ArticleId IdType="pubmed">10</ArticleId></ArticleIdList>
<ReferenceList><Reference><Citation>No id.</Citation></Reference>
<Reference><ArticleIdList><ArticleId IdType="doi">10.1/x</ArticleId><ArticleId>7</ArticleId>
</ArticleIdList></Reference><ReferenceList><Reference><ArticleIdList>
<ArticleId IdType="pubmed">8</ArticleId></ArticleIdList></Reference></ReferenceList></ReferenceList>
</PubmedData></PubmedArticle>
<PubmedBookArticle><BookDocument><PMID>11</PMID><Book><BookTitle>A book</BookTitle>
<PubDate><MedlineDate>1998 Dec-1999 Jan</MedlineDate></PubDate></Book>
<ArticleTitle>A chapter</ArticleTitle></BookDocument></PubmedBookArticle>
</PubmedArticleSet>
"""
MEDLINE = """
PMID- 20
OWN - NLM
DP  - 2006
TI  - A title from Malmö that runs over
      two lines.
AB  - An abstract.
DEP - 20060110
RN  - 9100L32L2N (Metformin)
RN  - EC 3.1.- (Poly(ADP) Lyase)
MH  - Diabetes Mellitus, Type 2/*drug therapy/
      metabolism
MH  - *Metformin
SO  - J. 2006.

PMID- 21
OWN - NLM
DP  - 2007 Spring
TI  - Withdrawn later.
RIN - J. 2008. PMID: 22
MH  - Fatigue
SO  - J. 2007.
"""
PUBTATOR = """30|t|Aspirin and IL-6 | a title.
30|a|Renal and hepatic failure in Malmö.
30\t0\t7\tAspirin\tChemical\tMESH:D001241
30\t12\t16\tIL-6\tGene\t3569
30\t17\t20\tmice\tSpecies\t3569;10090
30\t28\t53\tRenal and hepatic failure\tDisease\tD051437|D017093\trenal failure|hepatic failure
30\t54\t56\tin\tChemical\t-1
30\tCID\tD001241\tD051437

31|t|Second.
31|a|
31\t0\t6\tSecond\tGene\t7
31\t0\t6\tSecond\tChemical\tD001241
31\tNegative_Correlation\tD001241\t7
"""
PREDICATION = r"""1,5,40,TREATS,C0000001,"Aspirin, \"plain\"",phsu,1,C0000002,Pain,sosy,1,\N,\N,\N
2,6,40,NEG_CAUSES,C0000001,Aspirin,phsu,1,C0000003,Gout,dsyn,1,\N,\N,\N
3,7,41,compared_with,C0000004|2597,Kinase|GAPDH,gngm,1,4914|7170,NTRK1|TPM3,gngm,1,\N,\N,\N
4,8,41,TREATS,1|medd,Broken,phsu,1,C0000002,Pain,sosy,1,\N,\N,\N
"""
CITATIONS = """"40","0000-0000","2009 Dec","2009-11-20","2009"
"41",\\N,"1975","1975-1-1","1975"
"""
CORD19 = """cord_uid,sha,title,pubmed_id,abstract,publish_time,s2_id
aaaa1111,,Twice,,"An abstract, with
a break.",2020-12-31,1
aaaa1111,,Twice,50.0,,2020-05-04,2
bbbb2222,,Year only,,,2021-12-31,3
cccc3333,,Undated,,,,4
dddd4444,,A range,,,2019 Nov-Dec,5
"""
SAMPLES = {
    "xml": XML,
    "medline": MEDLINE,
    "pubtator": PUBTATOR,
    "predication": PREDICATION,
    "citations": CITATIONS,
    "cord19": CORD19,
}


@pytest.fixture
def load(write, out):
    def import_text(text, name="download", **settings):
        return import_files(write(name, text), out, **{"tag": False} | settings)

    return import_text


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("2009 Dec", "2009-12"),
        ("2009 7 4", "2009-07-04"),
        ("1998 Dec-1999 Jan", "1999-01"),
        ("2020 Dec-Jan", "2021-01"),
        ("1977 Jun 15-30", "1977-06-30"),
        ("2000 Jun 22-Jul 5", "2000-07-05"),
        ("1977-1978", "1978"),
        ("1977-78", "1978"),
        ("31 May-3 June 2016", "2016-06-03"),
        ("24-27 Sept. 2019", "2019-09-27"),
        ("1 Jan.-Feb. 2019", "2019-02"),
        ("2019///", "2019"),
        ("2019/03//", "2019-03"),
        ("0000", None),
        ("Summer 2016", "2016"),
        ("1979 3rd Quarter", "1979"),
        ("2006/01/13 09:00", "2006-01-13"),
        ("20060110", "2006-01-10"),
        ("2001 Feb 30", "2001-02"),
        ("unknown", None),
    ],
)
def test_dates_keep_the_precision_given(text, expected):
    assert citation_date(text) == expected


@pytest.mark.parametrize(
    ("issue", "online", "entered", "expected"),
    [
        ("2017 Jun", "2016 10 21", "2016 11 1", "2016-10-21"),
        ("2018 Apr", "2018 6 28", "2018 7 3", "2018-04"),
        ("2020", None, "2020 5 14", "2020-05-14"),
        ("1990 Spring", None, "1990 4 1", "1990"),
        ("2021 Feb", None, "2020 12 1", "2020-12-01"),
        ("2021 Jan-Dec", "2021 11 20", "2021 11 22", "2021-11-20"),
        ("2021", None, "2021 2 1", "2021-02"),
        ("1990", None, "1990 1 1", "1990"),
        ("1998 Mar-Apr", None, "1998 3 1", "1998-04"),
        (None, None, None, None),
    ],
)
def test_the_earliest_public_date_is_taken(issue, online, entered, expected):
    assert first_public(issue, online, entered) == expected


def test_pubmed_xml(load):
    built = load(XML)
    corpus = built.read()
    assert corpus.papers.select("id", "date", "title", "abstract").rows() == [
        ("10", "2016-10-21", "TERT & CO2 in Malmö.", "AIM: One bold aim. Two."),
        ("11", "1999-01", "A chapter", None),
    ]
    assert corpus.concepts.select("id", "name", "type").rows() == [
        ("MESH:C000657245", "A disease", "Disease"),
        ("MESH:D008687", "Metformin", "Chemical"),
    ]
    assert corpus.mentions["paper"].to_list() == ["10", "10"]
    assert corpus.citations["target"].to_list() == ["7", "8"]
    assert built.dropped == {"references without a PMID": 1}


def _history(**days):
    steps = (f'<PubMedPubDate PubStatus="{k}">{_parts(v)}</PubMedPubDate>' for k, v in days.items())
    return f"<History>{''.join(steps)}</History>"


def _parts(day):
    return "<Year>{}</Year><Month>{}</Month><Day>{}</Day>".format(*day.split("-"))


@pytest.mark.parametrize("contributed", ["2015-06-09", None])
def test_a_chapter_is_never_dated_by_its_books_first_year(load, contributed):
    written = f"<ContributionDate>{_parts(contributed)}</ContributionDate>" if contributed else ""
    load(
        "<PubmedArticleSet><PubmedBookArticle><BookDocument><PMID>1</PMID><Book><BookTitle>B"
        "</BookTitle><PubDate><Year>1993</Year></PubDate></Book><ArticleTitle>C</ArticleTitle>"
        f"{written}</BookDocument><PubmedBookData>{_history(entrez='2016-1-4')}</PubmedBookData>"
        "</PubmedBookArticle></PubmedArticleSet>"
    )
    line = f"CTDT- {contributed.replace('-', '')}\n" if contributed else ""
    built = load(f"PMID- 2\n{line}DP  - 1993\nTI  - C\nBTI - B\nEDAT- 2016/01/04 00:00\n")
    assert built.read().papers["date"].to_list() == [contributed or "2016-01-04"] * 2


def test_a_backdated_issue_does_not_date_a_paper_before_its_acceptance(load):
    history = _history(accepted="2019-8-2", entrez="2019-9-17")
    load(
        "<PubmedArticleSet><PubmedArticle><PMID>1</PMID><PubDate><Year>2019</Year><Month>Jan"
        f"</Month></PubDate>{history}</PubmedArticle></PubmedArticleSet>"
    )
    built = load("PMID- 2\nDP  - 2019 Jan\nEDAT- 2019/09/17\nPHST- 2019/08/02 00:00 [accepted]\n")
    assert built.read().papers["date"].to_list() == ["2019-09-17"] * 2


def test_pubtators_odd_lines_are_counted_and_a_variant_keeps_its_name(load):
    variant = "31\t0\t4\tG12D\tProteinMutation\tp|SUB|G|12|D\tRSID:121913529\n"
    built = load(PUBTATOR + "31\tA note\there\n31\tA note\tin more\tcells\n31|x|y\n" + variant)
    assert built.dropped["PubTator lines of no known form"] == 3
    assert built.counts["relations"] == 2
    assert "G12D" in built.read().concepts["name"]


def test_retractions_are_told_from_titles_about_retraction(load):
    notices = [
        "Retraction notice to “Zinc in sepsis”",
        "Retraction Note: Zinc in sepsis",
        "RETRACTED ARTICLE: Zinc in sepsis",
        "Notice of Retraction: Zinc in sepsis",
        "Retraction—Zinc in sepsis",
        "Retraction of 'Zinc in sepsis'",
        "Retraction for Lee et al.: Zinc in sepsis",
        "[Retracted] Zinc in sepsis",
        "Zinc in sepsis (Retracted article. See vol. 9)",
        "Zinc in sepsis (Retraction of Vol 8)",
    ]
    others = [
        "Retraction of the eyelid",
        "Retracted nipples",
        "Withdrawn behaviour",
        "Clot retraction",
    ]
    rows = "".join(f"p{n:02},{title}\n" for n, title in enumerate(notices + others))
    papers = load("id,title\n" + rows).read().papers
    assert papers.filter(retracted="true")["title"].to_list() == notices


def test_no_dtd_is_loaded(load, write, services):
    broken = write("pubmed.dtd", "reading this would be an error")
    for address in (broken.as_uri(), f"{services.url}/pubmed.dtd"):
        assert load(XML.replace("DTD_ADDRESS", address)).counts["papers"] == 2
    assert not services.requests


def test_entities_are_refused(load, write, out):
    private = write("private.txt", "private words")
    declared = XML.replace('"DTD_ADDRESS"', f'"x" [<!ENTITY e SYSTEM "{private.as_uri()}">]')
    with pytest.raises(InputError, match="declares XML entities"):
        load(declared.replace("A chapter", "&e;"))
    assert not out.exists()


def test_an_endless_record_is_refused(load, monkeypatch):
    monkeypatch.setattr(xml_records, "MAX_RECORD_BYTES", 200_000)
    with pytest.raises(InputError, match="runs past the limit"):
        load(XML.replace("A chapter", "<i>a</i>" * 50_000))


def test_medline(load):
    built = load(MEDLINE)
    corpus = built.read()
    assert corpus.papers.select("id", "date", "title", "retracted").rows() == [
        ("20", "2006-01-10", "A title from Malmö that runs over two lines.", None),
        ("21", "2007", "Withdrawn later.", "true"),
    ]
    expected = ["Diabetes Mellitus, Type 2", "Metformin", "Poly(ADP) Lyase"]
    assert corpus.mentions["concept"].to_list() == expected
    assert built.dropped == {"mentions in retracted papers": 1}


def test_pubtator(load):
    built = load(PUBTATOR)
    corpus = built.read()
    assert corpus.papers["title"].to_list() == ["Aspirin and IL-6 | a title.", "Second."]
    names = dict(corpus.concepts.select("id", "name").rows())
    assert names.keys() == {
        *("MESH:D001241", "MESH:D051437", "MESH:D017093"),
        *("Gene:3569", "Gene:7", "Species:3569", "Species:10090"),
    }
    assert names["MESH:D017093"] == "hepatic failure"
    assert corpus.relations.select("source", "target", "paper", "relation").rows() == [
        ("MESH:D001241", "MESH:D051437", "30", "cid"),
        ("MESH:D001241", "Gene:7", "31", "negative_correlation"),
    ]
    assert built.counts["papers without a date"] == 2
    assert built.dropped == {"annotations without an id": 1}


def test_pubtators_bulk_tables(load):
    load("5\tGene\t3569;7\tIL-6|IL6\tPubTator3\n5\tDisease\t-\tpain\tPubTator3\n", "entities")
    corpus = load("5\ttreat\tChemical|MESH:D001241\tGene|3569\n", "relations").read()
    assert set(corpus.mentions["concept"]) == {"Gene:3569", "Gene:7", "MESH:D001241"}
    assert corpus.relations.select("source", "target").rows() == [("MESH:D001241", "Gene:3569")]
    assert corpus.papers["id"].to_list() == ["5"]


@pytest.mark.parametrize("nulls", [r",\N,\N,\N", ""])
def test_semmeddb(write, out, nulls):
    predications = write("a.csv", PREDICATION.replace(r",\N,\N,\N", nulls))
    built = import_files([predications, write("b.csv", CITATIONS)], out)
    corpus = built.read()
    assert corpus.relations.select("source", "target", "paper", "relation").rows() == [
        ("C0000001", "C0000002", "40", "TREATS"),
        ("C0000004", "Gene:4914", "41", "COMPARED_WITH"),
        ("C0000004", "Gene:7170", "41", "COMPARED_WITH"),
    ]
    assert set(corpus.concepts["name"]) == {'Aspirin, "plain"', "Pain", "Kinase", "NTRK1", "TPM3"}
    assert corpus.papers["date"].to_list() == ["2009-11-20", "1975"]
    assert corpus.links_from == "relations"
    assert built.dropped == {"negated relations": 1, "relations without two usable concepts": 1}


def test_semmeddbs_generic_concepts_are_marked_and_stay_so(load):
    load(PREDICATION.replace("Pain,sosy,1", "Pain,sosy,0").replace("phsu,1", "phsu,0", 1))
    concepts = load(PREDICATION).read().concepts
    assert concepts.filter(generic="true")["id"].to_list() == ["C0000001", "C0000002"]
    concepts = load("id,name,Generic\nx,X,Yes\ny,Y,no\n").read().concepts
    assert concepts.filter(generic="true")["id"].to_list() == ["C0000001", "C0000002", "x"]


def test_negated_relations_can_be_kept(load):
    assert "NEG_CAUSES" in load(PREDICATION, keep_negated=True).read().relations["relation"]


def test_cord19(load):
    papers = load(CORD19).read().papers
    assert papers.select("id", "date", "abstract").rows() == [
        ("50", "2020-05-04", "An abstract, with\na break."),
        ("bbbb2222", "2021", None),
        ("cccc3333", None, None),
        ("dddd4444", "2019-12", None),
    ]


def test_the_ornl_files(write, out):
    write("in/papers.csv", "id,year,month\n1,2020.0,3.0\n2,2019,\n3,,\nab12,2021,1\n")
    pairs = [f"{paper},C000000{n}" for paper in (1, 3, "ab12") for n in (1, 2)]
    junk = ["2,C0000001", "2,nan", "2,1", "2,"]
    write("in/edges_pc.csv", "\n".join(["src,dst", *pairs, *junk]))
    write("in/edges_cc.csv", "src,dst\nC0000002,C0000001\nC0000001,C0000009\n")
    folder = write("in/edges_pp.csv", "src,dst\n1,2\n").parent
    built = import_files(folder, out)
    corpus = built.read()
    assert corpus.papers["date"].to_list() == ["2020-03", "2019", None, "2021-01"]
    assert built.dropped == {"mentions with a missing or junk id": 3}
    dated = date_corpus(corpus)
    assert [str(day_date(day)) for day in dated.links.day] == ["2020-03-31"]
    assert (dated.links_from, len(dated.citations)) == ("relations", 1)


def test_any_table_of_titles(load):
    text = "My search\n\nName;Publication Year;PMID\nOne;2020;5\nTwo;2021;\n"
    options = TableOptions(columns={"title": "Name"})
    load(text, "a.csv", options=options)
    papers = load(text, "a.csv", options=options).read().papers
    assert papers.select("date", "title").rows() == [("2020", "One"), ("2021", "Two")]
    assert papers["id"][0] == "5"


def test_papers_that_share_only_a_title_stay_apart(load):
    text = "title,abstract,year\nEditorial,A,2001\nEditorial,B,2001\nReply,,2001\nReply,,2021\n"
    papers = load(text).read().papers
    assert len(papers) == 4
    # Stored corpora have these ids.
    digest = hashlib.sha256(b"Reply\n2021").hexdigest()
    assert papers.filter(date="2021")["id"].item() == f"text:{digest[:16]}"


def test_pubmeds_own_csv(load):
    text = "PMID,Title,Publication Year,Create Date\n5,A,2021,2020/11/03\n6,B,1990,1990/01/01\n"
    assert load(text).read().papers["date"].to_list() == ["2020-11-03", "1990"]


def test_pmids_as_a_spreadsheet_writes_them(load):
    text = "pmid;title\n33,000,001;A\n33 000 002;B\n33000003.0;C\nPMID: 33000004;D\n"
    assert load(text).read().papers["id"].to_list() == [f"3300000{n}" for n in range(1, 5)]


def test_mentions_may_date_their_papers(load):
    corpus = load("paper,concept,Year\np,a,2001\np,b,2001\nq,a,\n").read()
    assert corpus.papers.select("id", "date").rows() == [("p", "2001"), ("q", None)]
    assert len(corpus.mentions) == 3


@pytest.mark.parametrize("name", SAMPLES)
@pytest.mark.parametrize("saved", ["gzip", "crlf", "cr", "utf-8-sig", "utf-16", "cp1252"])
def test_a_file_saved_another_way_reads_the_same(write, name, saved):
    text, file = SAMPLES[name], "other"
    if saved == "gzip":
        content, file = gzip.compress(text.encode()), "other.gz"
    elif saved in ("crlf", "cr"):
        content = text.replace("\n", "\r\n" if saved == "crlf" else "\r")
    else:
        content = text.replace("utf-8", saved.removesuffix("-sig")).encode(saved)

    def rows(path):
        return [
            {k: sorted(v.rows(), key=str) for k, v in b.tables.items()} for b in read_file(path)
        ]

    assert rows(write(file, content)) == rows(write("clean", text))


@pytest.mark.parametrize("name", SAMPLES)
def test_importing_a_file_again_changes_nothing(load, name):
    first, again = (load(SAMPLES[name], tag=True).read().tables for _ in range(2))
    assert {k: v.rows() for k, v in again.items()} == {k: v.rows() for k, v in first.items()}


@pytest.fixture(scope="module")
def imported(tmp_path_factory):
    folder = tmp_path_factory.mktemp("imported")
    (folder / "a.nbib").write_text(MEDLINE, encoding="utf-8")
    return import_files(folder / "a.nbib", folder / "corpus").folder


@pytest.mark.parametrize(
    ("content", "place"),
    [
        (XML[: XML.index("<ChemicalList>")], "line 11"),
        (XML.replace("</sub>", ""), "line 6"),
        (XML.replace("<PMID>11</PMID>", ""), "line 28: this record has no PMID"),
        (gzip.compress(XML.encode())[:-30], "is cut short or damaged"),
        ("<html><body>Please log in</body></html>", "holds html"),
        (MEDLINE[: MEDLINE.index("RIN")], "line 16"),
        (MEDLINE.replace("AB  - ", ""), "line 7"),
        (PUBTATOR[: PUBTATOR.index("1241")], "line 3"),
        (PUBTATOR[: PUBTATOR.index("hepatic")], "line 2"),
        (PUBTATOR[: PUBTATOR.index("ical")], "line 3"),
        ("pmid,title\n3.3E+07,A\n", "row 2, column pmid"),
        (PUBTATOR.replace("30\t12\t16\tIL-6\tGene\t", "stray words "), "line 4"),
        (PREDICATION[:-20], "line 4"),
        (CITATIONS[:-12], "line 2"),
        (CORD19[: CORD19.index("a break")], "row 2"),
        (CORD19[: CORD19.index("only")], "row 4"),
        ('{"PubTator3": [{"id": ', "line 1"),
        ("a,b\n1,2\n", "no format that foregraph knows"),
        (CORD19.replace("2020-05-04", "43955"), "row 3, column publish_time"),
        ("id,year,month\n1,2020,13\n", "row 2, column month"),
        ("src,dst\n1,2\n", "edges_cc.csv"),
        ("", "is empty"),
    ],
    ids=lambda value: str(value)[-20:],
)
def test_a_damaged_file_is_named_with_the_place(imported, load, out, contents, content, place):
    shutil.copytree(imported, out)
    before = contents(out)
    with pytest.raises(InputError, match=rf"damaged\b.*{re.escape(place)}"):
        load(content, "damaged")
    assert contents(out) == before


@pytest.mark.parametrize("name", SAMPLES)
@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=15)
@given(start=st.floats(0, 1), length=st.integers(0, 60), noise=st.text('\t\n|,"<-5', max_size=3))
def test_damage_gives_records_or_a_clear_error(write, name, start, length, noise):
    text = SAMPLES[name]
    cut = int(start * len(text))
    try:
        batches, problem = (
            list(read_file(write("x", text[:cut] + noise + text[cut + length :]))),
            "",
        )
    except InputError as error:
        batches, problem = [], str(error)
    assert "/x" in problem or batches
    assert not any(b.tables["papers"]["id"].has_nulls() for b in batches if "papers" in b.tables)


def test_publishers_own_files_against_counts_made_another_way(public_data, tmp_path):
    folder = public_data.parent / "formats"

    def counts(name):
        found = import_files(folder / name, tmp_path / name, tag=False).counts
        return found["papers"], found["mentions"], found["relations"]

    root = ElementTree.parse(folder / "pubmed-efetch.xml").getroot()
    headings = {e.get("UI") for e in root.iter() if e.tag in ("DescriptorName", "NameOfSubstance")}
    assert counts("pubmed-efetch.xml") == (len(root), len(headings), 0)

    records = (folder / "medline.nbib").read_text().split("PMID- ")[1:]
    names = [set(re.findall(r"(?m)^(?:MH  - \*?|RN  - \S+ \()([^/)\n]+)", r)) for r in records]
    assert counts("medline.nbib") == (len(records), sum(map(len, names)), 0)

    rows = [line.split("\t") for line in (folder / "cdr.pubtator").read_text().splitlines()]
    pairs = {(r[0], c) for r in rows if len(r) > 5 for c in r[5].split("|") if c != "-1"}
    pairs |= {(r[0], c) for r in rows if len(r) == 4 for c in r[2:]}
    titles, relations = sum("|t|" in r[0] for r in rows), sum(len(r) == 4 for r in rows)
    assert counts("cdr.pubtator") == (titles, len(pairs), relations)

    with (folder / "cord19-metadata.csv").open(encoding="utf-8") as file:
        papers = {r["pubmed_id"].removesuffix(".0") or r["cord_uid"] for r in csv.DictReader(file)}
    assert counts("cord19-metadata.csv") == (len(papers), 0, 0)


def test_semmeddbs_citations_as_a_spreadsheet_saves_them(load):
    text = "40;;2010 Jan;03/11/2009;2010\n   \n41;;1975;;1975\n"
    with pytest.raises(InputError, match="--date-order"):
        load(text)
    papers = load(text, options=TableOptions(date_order="dmy")).read().papers
    assert papers["date"].to_list() == ["2009-11-03", "1975"]


def test_a_last_line_without_an_end_is_reported(load, caplog):
    load(PUBTATOR[: PUBTATOR.index("69\n")])
    assert "cut short" in caplog.text


def test_runaway_entities_are_refused(load):
    nested = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(10))
    declared = XML.replace('"DTD_ADDRESS"', f'"x" [<!ENTITY e0 "a">{nested}]')
    with pytest.raises(InputError, match="declares XML entities"):
        load(declared.replace("A chapter", "&e10;"))


def _medline(title):
    return "PMID- 1\nTI  - " + title.replace(" ", "\n      ") + "\n"


def _predication(title):
    name = re.sub(r'(["\\])', r"\\\1", title)
    return f'1,1,1,TREATS,C0000001,"{name}",a,1,C0000002,"{name}",a,1\n'


WRITERS = {
    "xml": lambda title: XML.replace("A chapter", escape(title)),
    "medline": _medline,
    "pubtator": lambda title: f"1|t|{title}\n1|a|\n",
    "predication": _predication,
}


@pytest.mark.parametrize("name", WRITERS)
@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=10)
@given(words=st.lists(st.text('aé岛<&|"\\,;=-', min_size=1), min_size=1, max_size=4))
def test_any_text_comes_through_as_written(write, name, words):
    text = " ".join(words)
    (batch,) = read_file(write("x", WRITERS[name](text)))
    table, column = ("concepts", "name") if name == "predication" else ("papers", "title")
    expected = text.split("|")[0].strip() if name == "predication" else text
    assert (batch.tables[table][column][-1] or "").strip() == expected
