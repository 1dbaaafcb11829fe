import numpy as np
import polars as pl
import pytest

from foregraph import InputError
from foregraph.corpus import Corpus, describe, read_corpus, sample, write_corpus
from foregraph.corpus.features.cleaning import date_corpus


def simulated(links_from="mentions"):
    random = np.random.default_rng(1)
    ids = [f"p{n}" for n in range(160)]
    concepts = np.array([random.choice(40, 3, replace=False) for _ in ids]).astype(str)
    # Relations are dated by their own paper, or else by the first that has both concepts.
    relations = {
        "source": concepts[:, 0],
        "target": concepts[:, 1],
        "paper": [None] * 80 + ids[80:],
    }
    return Corpus.from_tables(
        papers=pl.DataFrame({"id": ids, "date": random.integers(2000, 2020, len(ids))}),
        mentions=pl.DataFrame({"paper": np.repeat(ids, 3), "concept": concepts.ravel()}),
        citations=pl.DataFrame({"source": ids[1:], "target": ids[:-1]}),
        relations=pl.DataFrame(relations),
        links_from=links_from,
    )


def test_the_sample_is_the_share_asked_for_with_all_that_joins_it(command, out, tmp_path):
    whole = simulated()
    write_corpus(whole, out)
    assert "Kept 30 of 200 nodes" in command("corpus", "sample", out, "--out", tmp_path / "s").out
    part = read_corpus(tmp_path / "s")
    papers, concepts = set(part.papers["id"]), set(part.concepts["id"])
    assert len(papers) + len(concepts) == 30
    assert part.mentions.rows() == [
        r for r in whole.mentions.rows() if r[0] in papers and r[1] in concepts
    ]
    assert part.citations.rows() == [r for r in whole.citations.rows() if set(r) <= papers]
    assert describe(part).counts["papers"] == len(papers)


def test_the_seed_decides_the_sample():
    first, again, other = (sample(simulated(), seed=seed).corpus.papers for seed in (1, 1, 2))
    assert first.equals(again)
    assert not first.equals(other)


def test_relations_keep_their_dates_without_their_papers():
    def links(corpus):
        dated = date_corpus(corpus)
        ids, edges = dated.concepts["id"].to_numpy(), dated.links
        pairs = map(frozenset, zip(ids[edges.source], ids[edges.target], strict=True))
        return dict(zip(pairs, edges.day, strict=True))

    whole = simulated("relations")
    part = sample(whole, keep=0.4).corpus
    kept = set(part.concepts["id"])
    assert links(part) == {pair: day for pair, day in links(whole).items() if pair <= kept}


def test_a_sample_never_replaces_a_corpus(command, out, contents):
    write_corpus(simulated(), out)
    before = contents(out)
    assert "would replace" in command("corpus", "sample", out, "--out", out).err
    assert contents(out) == before


@pytest.mark.parametrize("settings", [{"keep": 15}, {"keep": 0.001}, {"burn": 1}])
def test_settings_out_of_range(settings):
    with pytest.raises(InputError):
        sample(simulated(), **settings)
