"""The corpus commands, on simulated literature files and graphs."""

from collections.abc import Iterator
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
    (folder / "bare").mkdir()
    ids = pl.int_range(1, count + 1, 2, eager=True)
    pl.DataFrame({"id": ids, "date": None}).write_csv(folder / "bare" / "papers.csv")
    pl.DataFrame({"paper": ids, "concept": "MESH:D000001"}).write_csv(
        folder / "bare" / "mentions.csv"
    )


def _letters(number: int) -> str:
    return f"{number:03}".translate(str.maketrans("0123456789", "aeioubdkmt"))


def _write_export(path: Path, count: int, template: str, separator: str) -> None:
    """Records with fifteen keywords. A third lack a DOI, and must be matched by title."""
    names = [_letters(n) if n % 4 == 0 else f"{_letters(n)} Factors" for n in range(50_000)]
    rows = zip(_texts(count), _skewed(1, len(names), (count, 15)), strict=True)
    with path.open("w") as file:
        file.write("FN Web of Science\nVR 1.0\n" if template is _WOS else "")
        for n, ((title, abstract), chosen) in enumerate(rows):
            keywords = [names[index] for index in chosen.tolist()]
            record = template.format(
                n=n,
                title=title,
                abstract=abstract,
                year=1990 + 30 * n // count,
                page=1 + n % 900,
                doi=f"10.1/{n}" if n % 3 else "",
                keywords=separator.join(keywords[:5] if template is _WOS else keywords),
                capitals="; ".join(keywords[5:]).upper(),
                references=_CITED,
            )
            file.write(record)


def write_ris(folder: Path, count: int) -> None:
    _write_export(folder / "export.ris", count, _RIS, "\nKW  - ")


def write_wos(folder: Path, count: int) -> None:
    _write_export(folder / "savedrecs.txt", count, _WOS, "; ")


def write_duplicates(folder: Path, count: int) -> None:
    (folder / "exports").mkdir()
    write_ris(folder / "exports", count // 2)
    write_wos(folder / "exports", count // 2)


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
_TAG = _importing("abstracts.csv", "--vocabulary names.txt", "vocabulary='names.txt'")
_DESCRIBE_EDGES, _SAMPLE_EDGES = _result("describe", "edges.csv"), _result("sample", "edges.csv")
SHAPES = [
    Shape("pubmed-xml", "records", 200, 10_000, write_xml, [_importing("xml"), _FILL]),
    Shape("ris", "records", 200, 10_000, write_ris, [_importing("export.ris")]),
    Shape("web-of-science", "records", 200, 10_000, write_wos, [_importing("savedrecs.txt")]),
    Shape("duplicates", "records", 200, 10_000, write_duplicates, [_importing("exports")]),
    Shape("abstracts", "papers", 200, 5_000, write_abstracts, [_TAG, _result("sample", "c")]),
    Shape("text-alone", "abstracts", 200, 10_000, write_prose, [_importing("prose.csv")]),
    Shape(
        "crowded-papers",
        "papers",
        20,
        1_000,
        write_crowded,
        [_importing("tables"), _result("describe", "c")],
    ),
    Shape("hubs", "edges", 1_000, 200_000, write_hubs, [_importing("edges.csv"), _DESCRIBE_EDGES]),
    Shape("sparse", "edges", 1_000, 100_000, write_sparse, [_DESCRIBE_EDGES, _SAMPLE_EDGES]),
]
