from dataclasses import replace
from datetime import date

import polars as pl
import pytest

from foregraph.corpus import Corpus, read_corpus, write_corpus
from foregraph.corpus.vocabulary.vocabulary import MESH_SOURCE, entries
from foregraph.links import forecast, simulate_literature
from foregraph.links.data.calendar import YEAR
from foregraph.links.data.history import Snapshot, linked_corpus
from foregraph.links.data.memo import Memo
from foregraph.tables.dates import day_number


@pytest.fixture(scope="session")
def literature():
    return simulate_literature(papers=1500, concepts=200, years=(2016, 2023))


@pytest.fixture(scope="session")
def small():
    """A literature for tests that fit several models, with a vocabulary of four branches."""
    corpus = simulate_literature(papers=300, concepts=60, years=(2018, 2023))
    terms = corpus.concepts.select("id", "name", parents=pl.concat_list("type").list.drop_nulls())
    return replace(corpus, vocabulary=entries("SIM", terms))


@pytest.fixture(scope="session")
def folder(literature, tmp_path_factory):
    return write_corpus(literature, tmp_path_factory.mktemp("corpus"))


@pytest.fixture(scope="session")
def result(literature):
    """The default forecast of every pair, from a year before the literature ends."""
    return forecast(literature, as_of=2022, top=100_000)


@pytest.fixture(scope="session")
def first_links(literature):
    """Each linked pair of ids with its first month, worked out without the product."""
    dates, concepts, first = dict(literature.papers.select("id", "date").rows()), {}, {}
    for paper, concept in literature.mentions.rows():
        for other in concepts.setdefault(paper, []):
            pair = frozenset((concept, other))
            first[pair] = min(first.get(pair, "9"), dates[paper])
        concepts[paper].append(concept)
    return first


# id: (name, type, tree numbers, synonyms). The tree is a small imitation of MeSH's.
HEADINGS = {
    "D1": ("Glaucoma", "Disease", "C11.525", []),
    "D2": ("Glaucoma, Open-Angle", "Disease", "C11.525.407", []),
    "D3": ("Fatigue Syndrome, Chronic", "Disease", "C05.310 C23.550.291.500.1", ["ME/CFS"]),
    "D4": ("Chronic Disease", "Disease", "C23.550.291.500", []),
    "D5": ("Aspirin", "Chemical", "D02.455.1", ["Acetylsalicylic Acid"]),
    "D6": ("Timolol", "Chemical", "D02.033.1", []),
    "D7": ("Peru", "Place", "Z01.107", []),
    "D8": ("Humans", "Organism", "B01.050.150.900.649.1", []),
    "D9": ("Telemedicine", "Health care", "N04.590", []),
    "D10": ("Enzymes", "Chemical", "D08.811", []),
    "D11": ("Headache", "Disease", "C23.888.441", ["Cephalgia"]),
    "D12": ("Exfoliation Syndrome", "Disease", "C11.525.300", []),
    "D14": ("Salicylates", "Chemical", "D02.455", []),
    "D13": ("Eye Diseases", "Disease", "C11", []),
    **{f"D2{n:02}": (f"Kinase {n}", "Chemical", f"D08.811.{n}", []) for n in range(150)},
}


@pytest.fixture(scope="session")
def indexed():
    """Make a corpus with that vocabulary. Each concept's one partner is Telemedicine.

    The function takes more papers, as (date, title, concepts).
    """
    rows = [
        {
            "id": f"MESH:{key}",
            "name": name,
            "types": [kind],
            "tree_numbers": tree.split(),
            "synonyms": synonyms,
        }
        for key, (name, kind, tree, synonyms) in HEADINGS.items()
    ]
    vocabulary = entries(MESH_SOURCE, pl.DataFrame(rows))

    def corpus(*more):
        first = [("2015", None, ["D9", f"D{n}"]) for n in [*range(1, 9), 10, 11, 12]]
        papers = [*first, ("2016", None, ["D9", "D200"]), *more]
        mentions = [
            (str(paper), f"MESH:{key}" if key in HEADINGS else key)
            for paper, (_, _, concepts) in enumerate(papers)
            for key in concepts
        ]
        tables = Corpus.from_tables(
            papers=pl.DataFrame(
                [(str(n), *p[:2]) for n, p in enumerate(papers)],
                ["id", "date", "title"],
                orient="row",
            ),
            mentions=pl.DataFrame(mentions, ["paper", "concept"], orient="row"),
        )
        return replace(tables, vocabulary=vocabulary)

    return corpus


@pytest.fixture(scope="session")
def snapshot_of():
    def snapshot(data, year=2030):
        dated = linked_corpus(read_corpus(data), None, None)
        return Snapshot(dated, day_number(date(year, 12, 31)), YEAR, Memo())

    return snapshot
