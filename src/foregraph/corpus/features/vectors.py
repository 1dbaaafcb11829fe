"""Node features from text: the TF-IDF-weighted mean of word vectors, then PCA (section 4.2)."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl
import scipy.sparse as sp
from sklearn.decomposition import PCA

from foregraph.arrays import Floats
from foregraph.corpus.features.text import Words, inverse_frequency, tf_idf
from foregraph.errors import InputError, import_extra
from foregraph.graph.adjacency import reciprocal
from foregraph.graph.svd import truncated_svd

LSA = "lsa"
_DOWNLOAD = "gensim:"
_LSA_RANK = 128
_MIN_COVERAGE = 0.1


@dataclass(frozen=True)
class TextEncoder:
    """Everything learnt from text. PCA is linear, so it is folded into the word vectors."""

    words: list[str]
    idf: Floats
    vectors: Floats  # (words, dimensions)
    centre: Floats

    def encode(self, counts: sp.csr_array, vocabulary: pl.Series) -> Floats:
        """A row of features for each row of counts; zeros for one with no known word."""
        known = vocabulary.replace_strict(
            self.words, range(len(self.words)), default=None, return_dtype=pl.Int64
        )
        rows = known.drop_nulls().to_numpy()
        weights = _mean_weights(counts[:, known.is_not_null().to_numpy()], self.idf[rows])
        features: Floats = weights @ self.vectors[rows] - np.outer(
            weights.sum(axis=1) > 0, self.centre
        )
        return features.astype(np.float32)


def _mean_weights(counts: sp.csr_array, idf: Floats) -> sp.csr_array:
    weights = counts @ sp.diags_array(idf)
    return sp.csr_array(sp.diags_array(reciprocal(weights.sum(axis=1))) @ weights)


def fit_encoder(
    words: Words, papers: int, concepts: int, source: str, dimensions: int, seed: int
) -> TextEncoder:
    """Fit on the first so many papers and concept names, which are those of the past.

    `source` is "lsa", a word2vec file, or "gensim:NAME" for one of gensim's downloads.
    """
    counts = sp.vstack([words.papers[:papers], words.names[:concepts]], format="csr")
    idf = inverse_frequency(counts, min_documents=2 if source == LSA else 1)
    used = np.flatnonzero(idf)
    if not len(used):
        raise InputError(
            "The titles, abstracts and names share no words. Use --set features=structure."
        )
    counts, idf, vocabulary = counts[:, used], idf[used], words.vocabulary.gather(used)
    if source == LSA:
        vectors, _ = truncated_svd(sp.csr_array(tf_idf(counts, idf).T), _LSA_RANK, seed)
    else:
        vectors = _pretrained(source, vocabulary.to_list())
        found = np.abs(vectors).sum(axis=1) > 0
        coverage = counts.sum(axis=0)[found].sum() / counts.sum()
        if coverage < _MIN_COVERAGE:
            raise InputError(
                f"{source} has vectors for only {coverage:.1%} of the words in the corpus's text. "
                f"Check that it is for the same language, or use the default: --set vectors={LSA}"
            )
        counts, idf, vocabulary, vectors = (
            counts[:, found],
            idf[found],
            vocabulary.filter(found),
            vectors[found],
        )
    documents = (_mean_weights(counts, idf) @ vectors)[np.diff(counts.indptr) > 0]
    if not np.ptp(documents, axis=0).any():
        raise InputError(
            "The texts are all alike, and give no features. Use --set features=structure."
        )
    pca = PCA(min(dimensions, *documents.shape), svd_solver="covariance_eigh").fit(documents)
    # One scale for all components keeps their proportions, and gives the network inputs near 1.
    axes = np.zeros((vectors.shape[1], dimensions), np.float32)
    axes[:, : pca.n_components_] = pca.components_.T / (
        np.sqrt(pca.explained_variance_.mean()) or 1
    )
    return TextEncoder(vocabulary.to_list(), idf, vectors @ axes, pca.mean_ @ axes)


def _pretrained(source: str, words: list[str]) -> Floats:
    """A vector for each word, and zeros for one that is missing. Google News keeps letter case."""
    if source.startswith(_DOWNLOAD):
        try:
            table = import_extra("gensim.downloader", "vectors").load(
                source.removeprefix(_DOWNLOAD)
            )
        except (OSError, ValueError) as error:
            raise InputError(f"Cannot download {source}: {error}") from error
    elif not Path(source).is_file():
        raise InputError(
            f"vectors must be {LSA}, {_DOWNLOAD}NAME or a word2vec file; there is no file {source}."
        )
    else:
        binary = ".bin" in Path(source).suffixes
        reader = import_extra("gensim.models", "vectors").KeyedVectors.load_word2vec_format
        try:
            table = reader(str(Path(source).resolve()), binary=binary, unicode_errors="replace")
        except (OSError, ValueError, EOFError) as error:
            raise InputError(
                f"{source} is not a whole word2vec file in {'binary' if binary else 'text'} format "
                f"({error!s:.100}). A binary file's name must end in .bin or .bin.gz."
            ) from error
    vectors = np.zeros((len(words), table.vector_size), np.float32)
    for row, word in enumerate(words):
        spellings = [form for form in (word, word.capitalize(), word.upper()) if form in table]
        if spellings:
            vectors[row] = table[spellings[0]]
    return vectors
