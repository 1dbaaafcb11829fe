"""The corpus commands, on simulated literature files and graphs.

`corpus fetch` is left out, since NCBI's limit on requests sets its time. It then imports XML.
"""

import json
from collections.abc import Iterator
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from sweeps import Job, Shape

_RECORDS_A_FILE = 10_000
_ARTICLE = """<PubmedArticle><MedlineCitation Status="MEDLINE"><PMID Version="1">{pmid}</PMID>
<DateRevised><Year>2024</Year><Month>01</Month><Day>15</Day></DateRevised><Article><Journal>
<JournalIssue><Volume>1</Volume><PubDate><Year>{year}</Year><Month>Jun</Month></PubDate>
</JournalIssue><Title>Simulated Journal</Title></Journal><ArticleTitle>{title}</ArticleTitle>
<Abstract><AbstractText>{abstract}</AbstractText></Abstract><AuthorList>{authors}</AuthorList>
</Article><MeshHeadingList>{headings}</MeshHeadingList></MedlineCitation>
<PubmedData><ReferenceList>{references}</ReferenceList></PubmedData></PubmedArticle>
"""
_AUTHOR = '<Author ValidYN="Y"><LastName>A</LastName><ForeName>B</ForeName></Author>\n'
_HEADING = '<MeshHeading><DescriptorName UI="D{0:06}">term{0}</DescriptorName></MeshHeading>\n'
_REFERENCE = (
    '<Reference><ArticleIdList><ArticleId IdType="pubmed">{}</ArticleId></ArticleIdList>'
    "</Reference>\n"
)
_RIS = """TY  - JOUR
AU  - Author{n}, A.
AU  - Second, B.
TI  - {title}
T2  - Simulated Journal
PY  - {year}
SP  - {page}
DO  - {doi}
AB  - {abstract}
KW  - {keywords}
ER  -

"""
_WOS = """PT J
AU Author{n}, A
   Second, B
TI {title}
SO SIMULATED JOURNAL
DE {keywords}
ID {capitals}
AB {abstract}
CR {references}
PY {year}
BP {page}
DI {doi}
UT WOS:{n:015}
ER

"""
_BIBTEX = """@article{{key{n},
  author = {{Author{n}, A. and M{{\\"u}}ller, B.}},
  title = {{{title}}},
  journal = simulated,
  year = {year},
  pages = {{{page}}},
  doi = {{{doi}}},
  abstract = {{{abstract} in 5\\%}},
  keywords = {{{keywords}}},
}}
"""
_MEDLINE = """PMID- {pmid}
DP  - {year} Jun
TI  - {title}
AID - {doi} [doi]
AB  - {abstract}
MH  - {keywords}

"""
_ENDNOTE = """<record><titles><title><style>{title}</style></title></titles>
<abstract><style>{abstract}</style></abstract><keywords><keyword>{keywords}</keyword></keywords>
<dates><year>{year}</year></dates><electronic-resource-num>{doi}</electronic-resource-num></record>
"""
_ROW = "{title},{year},{doi},{abstract},{keywords}"
# file: its start, a record, what parts keywords, and its end
_EXPORTS = {
    "export.ris": ("", _RIS, "\nKW  - ", ""),
    "savedrecs.txt": ("FN Web of Science\nVR 1.0\n", _WOS, "; ", ""),
    "library.bib": ('@string{simulated = "Simulated Journal"}\n', _BIBTEX, ", ", ""),
    "pubmed.nbib": ("", _MEDLINE, "\nMH  - ", ""),
    "endnote.xml": ("<xml><records>", _ENDNOTE, "</keyword><keyword>", "</records></xml>"),
    "scopus.csv": ("Title,Year,DOI,Abstract,Index Keywords,EID\n", _ROW + ",2-s2.0-{n}\n", ";", ""),
    "ieee.csv": ("Document Title,Publication Year,DOI,Abstract,IEEE Terms\n", _ROW + "\n", ";", ""),
    "tabs.txt": ("PT\tTI\tPY\tDI\tAB\tDE\n", f"J,{_ROW}\n".replace(",", "\t"), "; ", ""),
}
_DESCRIPTOR = """<DescriptorRecord><DescriptorUI>D{0:06}</DescriptorUI>
<DescriptorName><String>term{0}</String></DescriptorName>
<TreeNumberList><TreeNumber>{1}</TreeNumber></TreeNumberList></DescriptorRecord>
"""
_OBO_TERM = '[Term]\nid: SIM:{0}\nname: trait{0}\nsynonym: "sign{0}" EXACT []\nis_a: SIM:{1}\n\n'
_ATOM = "C{0:07}|ENG|P|L1|PF|S1|Y|A{0}||M1|D{0:06}|MSH|MH|D{0:06}|term{0}|0|N||\n"
_CITED = "\n   ".join(f"Cited A, 1999, SIMULATED J, V1, P{n}, DOI 10.1/cited{n}" for n in range(40))


def _skewed(seed: int, kinds: int, shape: Any, power: float = 3) -> Any:
    """Numbers below `kinds`; the greater `power`, the commoner the small ones."""
    import numpy as np

    return (kinds * np.random.default_rng(seed).random(shape) ** power).astype(int)


def _texts(count: int) -> Iterator[tuple[str, str]]:
    """Titles and abstracts, in which one word in ten is a concept's name."""
    words = [f"word{n}" if n % 10 else f"term{n // 10}" for n in range(200_000)]
    for row in _skewed(0, len(words), (count, 160)):
        text = [words[n] for n in row.tolist()]
        yield " ".join(text[:10]), " ".join(text[10:])


def articles(count: int) -> Iterator[str]:
    """Records with the PMIDs from 1 up. One in twenty is not yet indexed."""
    rows = zip(_texts(count), _skewed(1, 20_000, (count, 12)), strict=True)
    for pmid, ((title, abstract), headings) in enumerate(rows, 1):
        yield _ARTICLE.format(
            pmid=pmid,
            year=1990 + 30 * pmid // count,
            title=title,
            abstract=abstract,
            authors=5 * _AUTHOR,
            headings="".join(map(_HEADING.format, headings.tolist() if pmid % 20 else ())),
            references="".join(_REFERENCE.format(1 + pmid * n // 11) for n in range(1, 9)),
        )


def write_xml(folder: Path, count: int) -> None:
    import polars as pl
    from isal import igzip

    (folder / "xml").mkdir()
    records = articles(count)
    for start in range(0, count, _RECORDS_A_FILE):
        body = "".join(islice(records, _RECORDS_A_FILE))
        text = f"<PubmedArticleSet>\n{body}</PubmedArticleSet>\n"
        (folder / "xml" / f"{start:08}.xml.gz").write_bytes(igzip.compress(text.encode(), 1))
    _write_vocabularies(folder, count)
    (folder / "bare").mkdir()
    ids = pl.int_range(1, count + 1, 2, eager=True)
    pl.DataFrame({"id": ids, "date": None}).write_csv(folder / "bare" / "papers.csv")
    pl.DataFrame({"paper": ids, "concept": "MESH:D000001"}).write_csv(
        folder / "bare" / "mentions.csv"
    )


def _letters(number: int) -> str:
    return f"{number:03}".translate(str.maketrans("0123456789", "aeioubdkmt"))


def _records(count: int) -> Iterator[dict[str, Any]]:
    """Papers with fifteen keywords. A third lack a DOI, and must be matched by title."""
    names = [_letters(n) if n % 4 == 0 else f"{_letters(n)} Factors" for n in range(50_000)]
    rows = zip(_texts(count), _skewed(1, len(names), (count, 15)), strict=True)
    for n, ((title, abstract), chosen) in enumerate(rows):
        yield {
            "n": n,
            "pmid": n + 1,
            "title": title,
            "abstract": abstract,
            "year": 1990 + 30 * n // count,
            "page": 1 + n % 900,
            "doi": f"10.1/{n}" if n % 3 else "",
            "keywords": [names[index] for index in chosen.tolist()],
        }


def write_export(name: str, folder: Path, count: int) -> None:
    start, template, separator, end = _EXPORTS[name]

    def written(record: dict[str, Any]) -> str:
        keywords = record.pop("keywords")
        return template.format(
            keywords=separator.join(keywords[:5] if template is _WOS else keywords),
            capitals="; ".join(keywords[5:]).upper(),
            references=_CITED,
            **record,
        )

    (folder / name).write_text(start + "".join(map(written, _records(count))) + end)


def _openalex_work(record: dict[str, Any]) -> str:
    places: dict[str, list[int]] = {}
    for place, word in enumerate(record["abstract"].split()):
        places.setdefault(word, []).append(place)
    work = {
        "id": f"https://openalex.org/W{10_000 + record['n']}",
        "doi": record["doi"],
        "title": record["title"],
        "publication_year": record["year"],
        "keywords": [{"display_name": keyword} for keyword in record["keywords"]],
        "abstract_inverted_index": places,
    }
    return json.dumps(work) + "\n"


def write_duplicates(folder: Path, count: int) -> None:
    """The same papers in every format of export."""
    (exports := folder / "exports").mkdir()
    papers = count // (len(_EXPORTS) + 1)
    for name in _EXPORTS:
        write_export(name, exports, papers)
    (exports / "openalex.jsonl").write_text("".join(map(_openalex_work, _records(papers))))


def write_annotated(folder: Path, count: int) -> None:
    """The same papers in CORD-19, PubTator, SemMedDB and the ORNL challenge's files."""
    (folder / "annotated").mkdir()
    files = {
        "metadata.csv": ["cord_uid,title,pubmed_id,abstract,publish_time"],
        **{name: [] for name in ("pubtator.txt", "predication.csv", "citations.csv")},
        **{f"edges_{kind}.csv": ["src,dst"] for kind in ("cc", "pc", "pp")},
    }
    cord19, pubtator, predications, citations, cc, pc, pp = files.values()
    rows = zip(_texts(count), _skewed(1, 20_000, (count, 3, 2)).tolist(), strict=True)
    for pmid, ((title, abstract), pairs) in enumerate(rows, 1):
        year = 1990 + 30 * pmid // count
        cord19.append(f"u{pmid:07},{title},{pmid},{abstract},{year}")
        pubtator += [f"{pmid}|t|{title}", f"{pmid}|a|{abstract}"]
        pubtator += [f"{pmid}\t0\t5\tgene{n}\tGene\t{n + 1}" for pair in pairs for n in pair] + [""]
        citations.append(f"{pmid},0000-0000,{year} Jun,{year}-6-15,{year}")
        for pair in pairs:
            ends = ",".join(f"C{n:07},term{n},dsyn,1" for n in pair)
            predications.append(f"{len(predications)},1,{pmid},TREATS,{ends}")
            cc.append(",".join(f"C{n:07}" for n in pair))
            pc += [f"{pmid},C{n:07}" for n in pair]
            pp.append(f"{pmid},{1 + pair[0] % pmid}")
    for name, lines in files.items():
        (folder / "annotated" / name).write_text("\n".join(lines) + "\n")


def _write_vocabularies(folder: Path, count: int) -> None:
    """MeSH's XML, an OBO ontology and MRCONSO.RRF, with so many concepts each."""
    mesh = (_DESCRIPTOR.format(n, "C01." + ".".join(str(n))) for n in range(count))
    terms = (_OBO_TERM.format(n, n // 10 or "root") for n in range(count))
    (folder / "desc.xml").write_text(f"<DescriptorRecordSet>{''.join(mesh)}</DescriptorRecordSet>")
    (folder / "traits.obo").write_text("[Term]\nid: SIM:root\nname: trait\n\n" + "".join(terms))
    (folder / "MRCONSO.RRF").write_text("".join(map(_ATOM.format, range(count))))


def write_papers(folder: Path, count: int) -> None:
    from simulated_field import PAPERS, write_field

    write_field(folder / "field", count / PAPERS)


def write_abstracts(folder: Path, count: int) -> None:
    import polars as pl

    papers = pl.DataFrame(list(_texts(count)), ["title", "abstract"], orient="row")
    papers.with_columns(year=1990 + pl.int_range(count) % 30).write_csv(folder / "abstracts.csv")
    (folder / "names.txt").write_text("".join(f"term{n}\n" for n in range(20_000)))


def write_prose(folder: Path, count: int) -> None:
    """Abstracts of 200 words dated by day, with stop words, marks, phrases and abbreviations."""
    import numpy as np
    import polars as pl

    letters = np.random.default_rng(0).choice(list("abcdefghiklmnoprtu"), (200_000, 8))
    words = ["".join(row) for row in letters]
    phrases = [f"{words[n]} {words[n * n % 5_000]} {words[n // 7]}" for n in range(30_000)]
    defined = [f"{p} ({''.join(word[0] for word in p.split()).upper()})" for p in phrases[::10]]
    fillers = ["the", "of", "and", "in", "we show", "with", "a", ",", ".", "for"]

    def paper(seed: int) -> tuple[str, str]:
        random = np.random.default_rng(seed)
        topics = [phrases[n] for n in _skewed(seed, len(phrases), 5)]
        text = [words[n] for n in _skewed(seed, len(words), 90, power=6)] + 2 * topics
        text += [defined[n] for n in _skewed(seed, len(defined), 2)] + 7 * fillers
        return " and ".join(topics[:2]), " ".join(text[n] for n in random.permutation(len(text)))

    papers = pl.DataFrame(list(map(paper, range(count))), ["title", "abstract"], orient="row")
    days = pl.int_range(count) * 7_300 // count + 11_000
    papers.with_columns(date=days.cast(pl.Date)).write_csv(folder / "prose.csv")


def write_crowded(folder: Path, count: int) -> None:
    import numpy as np
    import polars as pl

    (folder / "tables").mkdir()
    papers = pl.DataFrame({"id": np.arange(count), "date": 1990 + np.arange(count) % 30})
    papers.write_csv(folder / "tables" / "papers.csv")
    mentions = {"paper": np.arange(count).repeat(300), "concept": _skewed(0, 5_000, 300 * count)}
    pl.DataFrame(mentions).write_csv(folder / "tables" / "mentions.csv")


def _write_edges(folder: Path, count: int, concepts: int, power: float) -> None:
    import polars as pl

    edges = {
        "source": _skewed(0, concepts, count, power),
        "target": _skewed(1, concepts, count, 1),
        "time": 1990 + _skewed(2, 30, count, 1),
    }
    pl.DataFrame(edges).write_csv(folder / "edges.csv")


def write_hubs(folder: Path, count: int) -> None:
    _write_edges(folder, count, count // 10, power=12)


def write_sparse(folder: Path, count: int) -> None:
    _write_edges(folder, count, 2 * count // 3, power=1)


def _importing(source: str, options: str = "", arguments: str = "") -> Job:
    return Job(
        f"corpus import {source} {options} --out c",
        f"foregraph.corpus.import_files({source!r}, 'c', {arguments})",
    )


def _result(verb: str, source: str) -> Job:
    return Job(
        f"corpus {verb} {source} --out {verb}",
        f"foregraph.corpus.{verb}({source!r}).save({verb!r})",
    )


_FILL = Job(
    "corpus fill bare xml --offline --out filled",
    "foregraph.corpus.fill('bare', 'xml', offline=True, out='filled')",
)
_VOCABULARIES = ["desc.xml", "traits.obo", "MRCONSO.RRF"]
_VOCABULARY = Job(
    f"corpus vocabulary c {' '.join(_VOCABULARIES)} --out typed",
    f"foregraph.corpus.add_vocabulary('c', {_VOCABULARIES}, out='typed')",
)
# Spelled with =, the folder is not emptied before each run. Later runs replace the day's papers.
_ADD = Job(
    "corpus import field/next-day --out=c", "foregraph.corpus.import_files('field/next-day', 'c')"
)
_TAG = _importing("abstracts.csv", "--vocabulary names.txt", "vocabulary='names.txt'")


def _export(name: str, file: str, usual: int) -> Shape:
    return Shape(name, "records", 200, usual, partial(write_export, file), [_importing(file)])


SHAPES = [
    Shape("pubmed-xml", "records", 200, 1_000, write_xml, [_importing("xml"), _FILL, _VOCABULARY]),
    _export("ris", "export.ris", 2_000),
    _export("web-of-science", "savedrecs.txt", 1_000),
    _export("bibtex", "library.bib", 500),
    Shape("nine-exports", "records", 200, 900, write_duplicates, [_importing("exports")]),
    Shape("annotated", "papers", 200, 1_000, write_annotated, [_importing("annotated")]),
    Shape("abstracts", "papers", 200, 2_000, write_abstracts, [_TAG]),
    Shape("text-alone", "abstracts", 200, 1_000, write_prose, [_importing("prose.csv")]),
    Shape(
        "field-then-a-day",
        "papers",
        2_000,
        20_000,
        write_papers,
        [_importing("field"), _ADD, _result("describe", "c"), _result("sample", "c")],
    ),
    Shape("crowded-papers", "papers", 20, 300, write_crowded, [_importing("tables")]),
    Shape("hubs", "edges", 1_000, 50_000, write_hubs, [_importing("edges.csv")]),
    Shape("sparse", "edges", 1_000, 30_000, write_sparse, [_result("describe", "edges.csv")]),
]
