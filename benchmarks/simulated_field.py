"""A simulated field of research, written as the tables that `corpus import` takes.

    python benchmarks/simulated_field.py FOLDER [SHARE]

At full size it has 5 million papers of 35 years, and 30,000 concepts. A share of the papers gets
the square root of that share of the concepts, which keeps the graph about as dense.
"""

import sys
from datetime import date
from pathlib import Path

import numpy as np
import polars as pl

PAPERS, CONCEPTS, TOPICS, WORDS = 5_000_000, 30_000, 2_000, 60_000
YEARS, GROWTH = range(1990, 2025), 1.05
HEADINGS = 12  # a paper, on average
# Where a heading comes from: the paper's topic, a second topic, or the whole vocabulary.
SOURCES = 0.5, 0.2, 0.3
_TOPIC_SIZE, _RELATED_TOPICS, _TOPIC_WORDS = 1000, 30, 100


def made_up_words(count: int, rng: np.random.Generator) -> pl.Series:
    syllables = pl.Series([first + second for first in "bcdfghklmnprstvz" for second in "aeiou"])
    digits = np.unravel_index(rng.choice(80**4, count, replace=False), (80,) * 4)
    return pl.select(pl.concat_str(syllables.gather(digit) for digit in digits)).to_series()


def zipf_ranks(size: int, count: int, rng: np.random.Generator, offset: float = 3) -> np.ndarray:
    """Ranks below `size`, each with a chance of about 1 / (rank + offset)."""
    return (offset * (1 + size / offset) ** rng.random(count) - offset).astype(np.int32)


class Field:
    """Topics and concepts lie on a sphere, and rise and fall at random. Some start late."""

    def __init__(self, share: float, seed: int = 0) -> None:
        rng = self.rng = np.random.default_rng(seed)
        self.size, topics = (round(count * share**0.5) for count in (CONCEPTS, TOPICS))
        places, centres = (rng.standard_normal((n, 6), np.float32) for n in (self.size, topics))
        places, centres = (x / np.linalg.norm(x, axis=1, keepdims=True) for x in (places, centres))
        breadth = -0.5 * np.log(np.arange(self.size) + 30)
        self.members = np.array(
            [
                np.argsort(-(9 * places @ centre + breadth + rng.gumbel(size=self.size)))
                for centre in centres
            ],
            np.int32,
        )[:, : round(_TOPIC_SIZE * share**0.5)]
        self.related = np.argsort(-centres @ centres.T)[:, 1 : _RELATED_TOPICS + 1]
        self.topic_level, self.concept_level = rng.normal(0, 1, topics), np.zeros(self.size)
        self.topic_start, self.concept_start = (
            np.where(rng.random(n) < 0.3, rng.choice(YEARS, n), 0) for n in (topics, self.size)
        )
        self.concept_start[:100] = 0
        words = made_up_words(self.size + WORDS, rng)
        self.names, self.words = words[: self.size].str.to_titlecase(), words[self.size :]
        self.topic_words = rng.integers(WORDS, size=(topics, _TOPIC_WORDS))
        self.ids = "H" + pl.Series(rng.permutation(self.size)).cast(pl.String).str.zfill(6)
        self.written = 0

    def advance(self) -> None:
        """A year passes: popularity drifts, and some topics find a new partner."""
        rng, topics = self.rng, len(self.related)
        self.topic_level = 0.97 * self.topic_level + rng.normal(0, 0.25, topics)
        self.concept_level = 0.9 * self.concept_level + rng.normal(0, 0.25, self.size)
        moved = np.flatnonzero(rng.random(topics) < 0.2)
        self.related[moved, rng.integers(5, size=len(moved))] = rng.choice(topics, len(moved))

    def _of_topics(self, topics: np.ndarray) -> np.ndarray:
        return self.members[topics, zipf_ranks(self.members.shape[1], len(topics), self.rng)]

    def _headings(self, topic: np.ndarray, year: int) -> tuple[np.ndarray, np.ndarray]:
        """Each mention's paper and concept, in order of paper."""
        rng, count = self.rng, len(topic)
        second = self.related[topic, zipf_ranks(_RELATED_TOPICS, count, rng)]
        # Draws are lost to repeats and to concepts out of favour, so there are more to start with.
        paper = np.repeat(np.arange(count), 2 + rng.poisson(rng.gamma(9, 3 * HEADINGS / 9, count)))
        source = rng.choice(3, len(paper), p=SOURCES)
        concept = self._of_topics(np.where(source == 0, topic[paper], second[paper]))
        concept[source == 2] = zipf_ranks(self.size, (source == 2).sum(), rng, offset=0.5)
        uptake = np.clip((year + 1 - self.concept_start) / 5, 0, 1)
        favour = uptake / (1 + np.exp(-self.concept_level))
        kept = rng.random(len(paper)) < favour[concept]
        keys = pl.Series(paper[kept] * self.size + concept[kept]).unique().sort().to_numpy()
        return np.divmod(keys[rng.random(len(keys)) < HEADINGS * count / len(keys)], self.size)

    def papers(self, count: int, first: date, days: int) -> dict[str, pl.DataFrame]:
        """A title names two of its paper's headings, and often a concept that is not one."""
        rng = self.rng
        weight = np.exp(self.topic_level) * (self.topic_start <= first.year)
        topic = rng.choice(len(weight), count, p=weight / weight.sum())
        paper, concept = self._headings(topic, first.year)
        starts = np.searchsorted(paper, np.arange(count + 1))
        own = starts[:-1] + (rng.random((2, count)) * np.diff(starts)).astype(int)
        named = [*concept[own.clip(max=len(concept) - 1)], self._of_topics(topic)]
        words = [zipf_ranks(WORDS, count, rng) for _ in range(5)]
        words += [self.topic_words[topic, zipf_ranks(_TOPIC_WORDS, count, rng)] for _ in range(3)]
        parts = [*map(self.names.gather, named), *map(self.words.gather, words)]
        parts[2] = pl.when(pl.Series(rng.random(count) < 0.3)).then(parts[2])
        ids = pl.Series(10_000_000 + self.written + np.arange(count))
        self.written += count
        papers = pl.select(
            id=ids,
            date=pl.Series(np.datetime64(first) + np.sort(rng.integers(days, size=count))),
            title=pl.concat_str(parts, separator=" ", ignore_nulls=True),
        )
        mentions = pl.DataFrame({"paper": ids.gather(paper), "concept": self.ids.gather(concept)})
        return {"papers": papers, "mentions": mentions}


def write_field(folder: Path, share: float = 1) -> None:
    """papers.csv, mentions.csv and concepts.csv; and under next-day/, one more day's papers."""
    field, later = Field(share), folder / "next-day"
    later.mkdir(parents=True)
    pl.DataFrame({"id": field.ids, "name": field.names}).write_csv(folder / "concepts.csv")
    output = GROWTH ** np.arange(len(YEARS))
    counts = np.diff((PAPERS * share * np.r_[0, output.cumsum()] / output.sum()).round())
    for year, count in zip(YEARS, counts.astype(int), strict=True):
        field.advance()
        first = date(year, 1, 1)
        for name, table in field.papers(count, first, (date(year + 1, 1, 1) - first).days).items():
            with (folder / f"{name}.csv").open("ab") as file:
                table.write_csv(file, include_header=year == YEARS[0])
    for name, table in field.papers(count // 365 + 1, date(YEARS.stop, 1, 1), 1).items():
        table.write_csv(later / f"{name}.csv")


if __name__ == "__main__":
    write_field(Path(sys.argv[1]), *map(float, sys.argv[2:]))
