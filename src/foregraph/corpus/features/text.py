"""Words of titles, abstracts and concept names, and their TF-IDF weights."""

from dataclasses import dataclass

import numpy as np
import polars as pl
import scipy.sparse as sp

from foregraph.arrays import Floats
from foregraph.corpus.features.dated import DatedCorpus, in_order
from foregraph.graph.adjacency import reciprocal, scaled


@dataclass(frozen=True)
class Words:
    """Counts of lower-case words, which are numbered alphabetically.

    Counting learns nothing. Whatever is fitted, IDF first, takes the rows of the past alone.
    """

    vocabulary: pl.Series
    papers: sp.csr_array  # (papers, words), from title and abstract
    names: sp.csr_array  # (concepts, words)


def count_words(corpus: DatedCorpus, start: int = 0, stop: int | None = None) -> Words:
    """Of all the concepts, and of all the papers or those from `start` to `stop`."""
    parts = corpus.texts(start, len(corpus.papers) if stop is None else stop)
    text = pl.concat_str("title", "abstract", separator=" ", ignore_nulls=True)
    names = corpus.concepts.select(text="name")
    texts = pl.concat([*(part.read().select(text=text) for part in parts), names])
    words = pl.col("text").str.to_lowercase().str.extract_all(r"\p{L}[\p{L}\d]+")
    lists = texts.select(words).to_series()
    tokens = lists.explode().drop_nulls()
    vocabulary = tokens.unique().sort()
    columns = tokens.cast(pl.Enum(vocabulary)).to_physical().to_numpy().astype(np.int32)
    starts = np.concatenate([[0], lists.list.len().to_numpy().cumsum()]).astype(np.int32)
    counts = sp.csr_array(
        (np.ones(len(columns), np.float32), columns, starts), (len(texts), len(vocabulary))
    )
    # Transposing twice sorts the rows in linear time, after which repeats are neighbours.
    counts = counts.tocsc().tocsr()
    counts.sum_duplicates()
    papers = len(texts) - len(names)
    return Words(vocabulary, in_order(parts, counts[:papers]), counts[papers:])


def inverse_frequency(counts: sp.csr_array, min_documents: int = 1) -> Floats:
    """log((documents + 1) / documents with the word), and 0 for a word in too few of them."""
    documents = np.bincount(counts.indices, minlength=counts.shape[1])
    weights = np.log((counts.shape[0] + 1) / np.maximum(documents, 1))
    return np.where(documents >= min_documents, weights, 0).astype(np.float32)


def tf_idf(counts: sp.csr_array, idf: Floats) -> sp.csr_array:
    """(1 + log count) · IDF, with rows of length 1."""
    values = (1 + np.log(counts.data)) * idf[counts.indices]
    weights = sp.csr_array((values, counts.indices, counts.indptr), counts.shape)
    lengths = np.sqrt(weights.power(2).sum(axis=1))
    return scaled(weights, reciprocal(lengths), np.ones_like(idf))
