from collections import Counter

import numpy as np
import pytest

from foregraph import InputError
from foregraph.corpus.features.cleaning import date_corpus
from foregraph.corpus.features.text import count_words
from foregraph.corpus.features.vectors import fit_encoder
from foregraph.links import simulate_literature


@pytest.fixture(scope="module")
def corpus():
    return date_corpus(simulate_literature(papers=200, concepts=40))


def vector_table(words):
    table = pytest.importorskip("gensim.models").KeyedVectors(6)
    table.add_vectors(list(words), np.random.default_rng(0).normal(size=(len(words), 6)))
    return table


def test_words_are_counted_in_title_and_abstract(corpus):
    words, paper = count_words(corpus), corpus.papers.row(0, named=True)
    row = words.papers[[0]]
    ours = dict(zip(words.vocabulary.gather(row.indices), row.data, strict=True))
    text = f"{paper['title']} {paper['abstract']}".lower().translate(str.maketrans(",.:-", "    "))
    assert ours == Counter(word for word in text.split() if len(word) > 1)


@pytest.mark.parametrize("name", ["vectors.bin.gz", "vectors.txt"])
def test_features_are_the_pca_of_tf_idf_weighted_means(corpus, tmp_path, name):
    words = count_words(corpus)
    table = vector_table([word.capitalize() for word in words.vocabulary])
    table.save_word2vec_format(str(tmp_path / name), binary=".bin" in name)
    encoder = fit_encoder(words, 200, 0, str(tmp_path / name), dimensions=3, seed=0)
    counts = words.papers.toarray()
    weights = counts * np.log(201 / np.maximum((counts > 0).sum(axis=0), 1))
    means = weights @ table.vectors / weights.sum(axis=1, keepdims=True)
    left, values, _ = np.linalg.svd(means - means.mean(axis=0), full_matrices=False)
    expected = left[:, :3] * values[:3]
    ours = encoder.encode(words.papers, words.vocabulary)
    np.testing.assert_allclose(
        abs(ours), abs(expected) / np.sqrt(expected.var(axis=0, ddof=1).mean()), atol=1e-2
    )


def test_later_text_does_not_change_the_encoder(corpus):
    past = date_corpus(
        simulate_literature(papers=200, concepts=40), until=np.datetime64("2016-12-31").item()
    )
    sizes = len(past.papers), len(past.concepts)
    first, second = (fit_encoder(count_words(c), *sizes, "lsa", 8, seed=0) for c in (past, corpus))
    assert first.words == second.words
    np.testing.assert_array_equal(first.vectors, second.vectors)


def test_vectors_can_come_from_gensims_downloader(corpus, monkeypatch):
    words = count_words(corpus)
    monkeypatch.setattr("gensim.downloader.load", {"tiny": vector_table(words.vocabulary)}.get)
    assert fit_encoder(words, 200, 40, "gensim:tiny", 4, seed=0).words == words.vocabulary.to_list()


def test_unusable_vector_files_are_refused(corpus, tmp_path):
    vector_table(["hund", "katze"]).save_word2vec_format(str(tmp_path / "other.txt"))
    (tmp_path / "cut.bin").write_bytes(b"5 6\nword \x00\x00")
    for name, message in [
        ("other.txt", "only 0.0% of the words"),
        ("cut.bin", "not a whole"),
        ("none", "no file"),
    ]:
        with pytest.raises(InputError, match=message):
            fit_encoder(count_words(corpus), 200, 40, str(tmp_path / name), 4, seed=0)
