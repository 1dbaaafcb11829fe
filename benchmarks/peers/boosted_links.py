"""The strong trees: 250 LightGBM trees on 35 features of the graph, for a shortlist of pairs.

Usage: boosted_links.py DATA YEAR TOP OUT.csv, where DATA holds papers and mentions, or edges.

It learns from the three years up to YEAR: every new link, and about 170,000 other pairs a year,
drawn mostly by the decayed walk and weighted back. It scores the 600,000 pairs with the best walk.
"""

import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import lightgbm
import numpy as np
import polars as pl
import scipy.sparse as sp

TREES, YEARS, NEGATIVES, SHORTLIST = 250, 3, 170_000, 600_000
HALF_LIVES = (1, 1 / 4, 1 / 12, np.inf)  # in years; the first walk draws and shortlists
UNIFORM_SHARE = 0.2  # of the negatives
BLOCK = 64
CORES = len(os.sched_getaffinity(0))


def read(folder, year):
    """The ids; a (records, concepts) matrix; and each record's count and time in years."""

    def table(name, columns=None):
        return pl.read_csv(folder / f"{name}.csv.gz", columns=columns, infer_schema=False)

    if (folder / "edges.csv.gz").exists():
        records = table("edges").rename({"time": "date"}).with_row_index("paper")
        mentions = records.unpivot(["source", "target"], index="paper", value_name="concept")
    else:
        records, mentions = (
            table("papers", ["id", "date"]).rename({"id": "paper"}),
            table("mentions"),
        )
    date = pl.col("date").str
    month = date.slice(5, 2).cast(int, strict=False).fill_null(12)
    records = records.select(
        "paper",
        time=date.slice(0, 4).cast(int) + month / 12,
        count=pl.coalesce(pl.col("^count$").cast(float), 1.0),
    )
    records = records.filter(pl.col("time") <= year + 1).sort("time").with_row_index("row")
    cells = mentions.join(records, on="paper").select("row", "concept").unique()
    ids = cells["concept"].unique().sort()
    column = cells["concept"].cast(pl.Enum(ids)).to_physical().to_numpy().astype(np.int32)
    members = sp.csr_array(
        (np.ones(len(cells), np.float32), (cells["row"].to_numpy().astype(np.int32), column)),
        (len(records), len(ids)),
    )
    return ids, members, records["count"].to_numpy(), records["time"].to_numpy()


def counts(members, weights):
    found = members.T.tocsr() @ (sp.diags_array(weights.astype(np.float32)) @ members)
    found.setdiag(0)
    found.eliminate_zeros()
    return found


def inverse(values):
    return (1 / np.maximum(values, 1e-12)).astype(np.float32)


def products(half, pool):
    """The pairs v < u of half · halfᵀ, as (start, block) with block[v, u - start].

    Concepts are in order of degree, so each pair costs only its shorter row.
    """

    def block(start):
        stop = min(start + BLOCK, half.shape[0])
        before = half.data, half.indices, half.indptr[: stop + 1]
        rows = sp.csr_array((stop, half.shape[1]), dtype=np.float32)
        rows.data, rows.indices, rows.indptr = before  # a view, where a slice would copy
        return start, rows @ half[start:stop].T.toarray(order="C")

    return pool.map(block, range(0, half.shape[0], BLOCK))


class Snapshot:
    """The graph at the end of a year, among the concepts seen by then."""

    def __init__(self, members, count, time, year, pool):
        known, self.pool = np.searchsorted(time, year + 1, "right"), pool
        members, count, age = members[:known], count[:known], year + 1 - time[:known]
        degree = np.diff(counts(members, count).indptr)
        self.concepts = np.argsort(degree, kind="stable")[(degree == 0).sum() :]
        members, degree = members[:, self.concepts], degree[self.concepts].astype(np.float32)
        weights = [count * (np.exp2(-age / life) + 1e-6) for life in HALF_LIVES]
        decayed = list(pool.map(lambda weight: counts(members, weight), weights))
        self.strengths = [matrix.sum(axis=1) for matrix in decayed]
        self.linked, self.degree = decayed[-1].sign(), degree

        def through(matrix, total):
            return matrix @ sp.diags_array(np.sqrt(inverse(total)))

        def unit(matrix):
            return sp.diags_array(np.sqrt(inverse(matrix.power(2).sum(axis=1)))) @ matrix

        self.halves = [
            *map(through, decayed, self.strengths),
            self.linked,
            through(self.linked, degree),
            *(unit(decayed[kind].sqrt()) for kind in (0, -1)),
        ]
        by_concept, older = members.tocsc(), np.searchsorted(time, year, "right")
        by_concept.sort_indices()
        first, last = (
            by_concept.indices[i] for i in (by_concept.indptr[:-1], by_concept.indptr[1:] - 1)
        )
        yearly, quarterly, monthly, ever = self.strengths
        self.ends = [
            *(degree, yearly, quarterly, monthly, ever),
            *(yearly * inverse(ever), quarterly * inverse(yearly), monthly * inverse(quarterly)),
            degree - np.diff(counts(members[:older], count[:older]).indptr),
            age[first],
            age[last],
        ]

    def unlinked(self):
        """Each block's walks, with -1 for a pair that is linked or is another block's."""
        for start, block in products(self.halves[0], self.pool):
            width = block.shape[1]
            block[start:][np.tril_indices(width)] = -1
            u, v = self.linked[start : start + width, : len(block)].nonzero()
            block[v, u] = -1
            yield start, block

    def shortlist(self):
        found, floor = [], 0
        for start, block in reversed(list(self.unlinked())):
            v, u = np.nonzero(block >= floor)
            found.append((u + start, v, block[v, u]))
            if sum(len(part[0]) for part in found) > 2 * SHORTLIST:
                found = [best(found, SHORTLIST)]
                floor = found[0][2].min()
        return best(found, SHORTLIST)

    def sample(self, new, rng):
        """Every new link and some other pairs: their ends, walks, labels and weights."""
        blocks, found = list(self.unlinked()), []
        total = sum(np.maximum(block, 0).sum() for _, block in blocks)
        pairs = len(self.degree) * (len(self.degree) - 1) // 2 - self.linked.nnz // 2
        for start, block in blocks:
            chance = block * np.float32((1 - UNIFORM_SHARE) * NEGATIVES / total)
            chance += np.float32(UNIFORM_SHARE * NEGATIVES / pairs)
            u, v = new[start : start + block.shape[1], : len(block)].nonzero()
            chance[v, u] = np.inf
            v, u = np.nonzero((rng.random(block.shape, np.float32) < chance) & (block >= 0))
            chance = chance[v, u]
            found.append((u + start, v, block[v, u], np.isinf(chance), 1 / np.minimum(chance, 1)))
        return tuple(map(np.concatenate, zip(*found, strict=True)))

    def features(self, u, v, walk):
        """For pairs in order of u."""
        walks = [walk]
        for half in self.halves[1:]:
            values = np.empty(len(u), np.float32)
            for start, block in products(half, self.pool):
                rows = slice(*np.searchsorted(u, [start, start + BLOCK]))
                values[rows] = block[v[rows], u[rows] - start]
            walks.append(values)
        common = walks[len(HALF_LIVES)]
        return np.stack(
            [
                *walks,
                common / (self.degree[u] + self.degree[v] - common),
                *(
                    walk * strength.sum() * inverse(strength[u]) * inverse(strength[v])
                    for walk, strength in zip(walks, self.strengths, strict=False)
                ),
                *(values[end] for values in self.ends for end in (u, v)),
            ],
            axis=1,
            dtype=np.float32,
        )


def best(parts, count):
    columns = [np.concatenate(column) for column in zip(*parts, strict=True)]
    kept = np.argpartition(-columns[-1], min(count, len(columns[-1]) - 1))[:count]
    return tuple(column[kept] for column in columns)


def by_first_end(columns):
    order = np.argsort(columns[0], kind="stable")
    return [column[order] for column in columns]


def main(folder, year, top, out):
    ids, members, count, time = read(folder, year)
    rng, examples = np.random.default_rng(0), []
    with ThreadPoolExecutor(CORES) as pool:
        for past in range(year - YEARS, year):
            if time[0] > past + 1:
                continue
            snapshot = Snapshot(members, count, time, past, pool)
            rows = slice(*np.searchsorted(time, [past + 1, past + 2], "right"))
            new = counts(members[rows][:, snapshot.concepts], count[rows])
            u, v, walk, linked, weight = by_first_end(snapshot.sample(new, rng))
            examples.append((snapshot.features(u, v, walk), linked, weight))
        present = Snapshot(members, count, time, year, pool)
        u, v, walk = by_first_end(present.shortlist())
        asked = present.features(u, v, walk)
    x, linked, weight = map(np.concatenate, zip(*examples, strict=True))
    settings = {"objective": "binary", "num_leaves": 31, "learning_rate": 0.05, "seed": 0}
    # Weighted back, links are rare, and a leaf's Newton step on a few of them overshoots.
    settings |= {"min_sum_hessian_in_leaf": 10, "lambda_l2": 50, "max_delta_step": 4}
    settings |= {"num_threads": CORES, "force_row_wise": True, "verbose": -1}
    trees = lightgbm.train(settings, lightgbm.Dataset(x, linked, weight=weight), TREES)
    score = trees.predict(asked, raw_score=True, num_threads=CORES)
    order = np.argsort(-score)[:top]
    source, target = (ids.gather(present.concepts[end[order]]) for end in (u, v))
    pl.DataFrame({"source": source, "target": target}).write_csv(out)


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3]), sys.argv[4])
