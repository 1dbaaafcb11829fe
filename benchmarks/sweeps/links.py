"""Simulated graphs and literatures for the link commands."""

from pathlib import Path

from sweeps import Job, Shape


def _write_edges(folder: Path, source, target, rng) -> None:
    """Dated over twelve years of growth. Concepts 0 and 1, which are explained, always occur."""
    import numpy as np
    import polars as pl

    growth = 1.1 ** np.arange(12)
    years = 2010 + rng.choice(len(growth), len(source), p=growth / growth.sum())
    source[0], target[0] = 0, 1
    pl.DataFrame({"source": source, "target": target, "time": years}).write_csv(folder / "data.csv")


def hub_heavy(folder: Path, edges: int) -> None:
    """Popularity follows Zipf's law, so the largest hub touches most concepts."""
    import numpy as np

    rng = np.random.default_rng(0)
    popularity = 1 / np.arange(1, edges // 20 + 1)
    ends = rng.choice(len(popularity), (2, edges), p=popularity / popularity.sum())
    _write_edges(folder, *ends, rng)


def sparse(folder: Path, edges: int) -> None:
    """Two edges a concept, most of them between near neighbours on a ring."""
    import numpy as np

    rng, concepts = np.random.default_rng(0), edges // 2
    source = rng.integers(concepts, size=edges)
    _write_edges(folder, source, (source + rng.geometric(0.1, edges)) % concepts, rng)


def crowded_papers(folder: Path, papers: int) -> None:
    """Papers of 100 to 300 concepts, mostly from one stretch of the vocabulary."""
    import numpy as np
    import polars as pl

    rng, concepts = np.random.default_rng(0), 1000 + 4 * papers
    paper = np.repeat(np.arange(papers), rng.integers(100, 300, papers))
    concept = (rng.integers(concepts, size=papers)[paper] + rng.laplace(0, 150, len(paper))).round()
    (folder / "data").mkdir()
    dates = {"id": np.arange(papers), "date": rng.integers(2010, 2022, papers)}
    pl.DataFrame(dates).write_csv(folder / "data" / "papers.csv")
    mentions = {"paper": paper, "concept": concept.astype(int) % concepts}
    pl.DataFrame(mentions).write_csv(folder / "data" / "mentions.csv")


def literature(folder: Path, papers: int) -> None:
    from foregraph import corpus, links

    simulated = links.simulate_literature(papers=papers, concepts=100 + papers // 10)
    corpus.write_corpus(simulated, folder / "data")


def _job(command: str, call: str, out: str) -> Job:
    return Job(f"links {command} --out {out}", f"foregraph.links.{call}.save('{out}')")


def _forecast(data: str) -> Job:
    return _job(f"forecast {data}", f"forecast('{data}')", "out")


_LITERATURE = [
    _job("forecast data --as-of 2022", "forecast('data', as_of=2022)", "out"),
    _job(
        "forecast out --type Drug --type Disease",
        "forecast('out', types=['Drug', 'Disease'])",
        "typed",
    ),
    _job("review out data", "review('out', 'data')", "review"),
    _job(
        "compare data --model hazard,gcn,jaccard",
        "compare('data', models=['hazard', 'gcn', 'jaccard'])",
        "compared",
    ),
]
_HUB_HEAVY = [
    _forecast("data.csv"),
    _job("forecast out --about 1", "forecast('out', about='1')", "about"),
    _job("explain out 0 1", "explain('out', 0, 1)", "why"),
    _job("explain data.csv 0 1", "explain('data.csv', 0, 1)", "why"),
]
SHAPES = [
    Shape("literature", "papers", 500, 3000, literature, _LITERATURE),
    Shape("hub-heavy", "edges", 2000, 50_000, hub_heavy, _HUB_HEAVY),
    Shape("sparse", "edges", 1000, 10_000, sparse, [_forecast("data.csv")]),
    Shape("crowded-papers", "papers", 20, 50, crowded_papers, [_forecast("data")]),
]
