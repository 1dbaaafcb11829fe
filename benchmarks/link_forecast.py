"""`links forecast` against the strong trees: LightGBM on 35 features, with its own shortlist.

Both list the best 100,000 of drug-reviews' 16 million unlinked pairs at the end of 2002, as whole
processes, and are scored on the links of 2003. `ratio` is for our whole command, which also fits a
second model for its backtest, ranks six baselines and saves a cache. The peer does none of that,
and `list_only_ratio` leaves it out. Our evidence and report are in both.
"""

import compileall
import os
import shutil
import statistics
import sys
import tempfile
from pathlib import Path

import polars as pl
from harness import Measured, finish, in_turn, measure, peer_python, public_data

import foregraph
from foregraph.corpus import read_corpus
from foregraph.learn.metrics import average_precision

YEAR, TOP = 2002, 100_000
PEER = Path(__file__).parent / "peers" / "boosted_links.py"


def pair_names(table: pl.DataFrame) -> pl.Series:
    ends = "source", "target"
    return table.select(pl.min_horizontal(ends) + "|" + pl.max_horizontal(ends)).to_series()


def links(corpus: Path) -> tuple[pl.Series, pl.Series]:
    """Those made by the cutoff, and the next year's new ones between the concepts known by then."""
    tables = read_corpus(corpus)
    papers = tables.papers.select(paper="id", year=pl.col("date").str.slice(0, 4).cast(int))
    mentions = tables.mentions.join(papers, on="paper")
    mentions = mentions.filter(pl.col("year").min().over("concept") <= YEAR)
    ends = mentions.select("paper", "year", source="concept").join(
        mentions.select("paper", target="concept"), on="paper"
    )
    ends = ends.filter(pl.col("source") < pl.col("target"))
    first = ends.group_by("source", "target").agg(pl.col("year").min())
    return pair_names(first.filter(pl.col("year") <= YEAR)), pair_names(first.filter(year=YEAR + 1))


def precisions(corpus: Path, lists: dict[str, Path]) -> dict[str, float]:
    (old, new), found = links(corpus), {}
    for side, path in lists.items():
        listed = pair_names(pl.read_csv(path, infer_schema=False))
        if listed.n_unique() != TOP or listed.is_in(old.implode()).any():
            sys.exit(f"{path} does not hold {TOP:,} distinct unlinked pairs.")
        hits = listed.is_in(new.implode()).to_numpy()
        found[f"{side}_average_precision"] = round(average_precision(hits, len(new)), 4)
    return found


def main() -> None:
    corpus = public_data("links", "drug-reviews")
    python = peer_python("lightgbm", ["lightgbm", "polars", "scipy"])
    compileall.compile_dir(Path(foregraph.__file__).parent, quiet=1)  # as pip did for the peer
    with tempfile.TemporaryDirectory() as name:
        work = Path(name)
        # Empty at the first run, which compiles the kernels as it would after installing.
        env = os.environ | {"NUMBA_CACHE_DIR": str(work / "numba")}

        def ours(*arguments: object) -> Measured:
            return measure([sys.executable, "-m", "foregraph", "links", *arguments], env=env)

        def forecast(data: Path, out: str, *options: object) -> Measured:
            shutil.rmtree(work / out, ignore_errors=True)
            return ours("forecast", data, *options, "--out", work / out)

        asked = "--as-of", YEAR, "--top", TOP, "--unfiltered"
        first = forecast(corpus, "whole", *asked)
        runs = in_turn(
            {
                "peer": lambda: measure([python, PEER, corpus, YEAR, TOP, work / "peer.csv"]),
                "whole": lambda: forecast(corpus, "whole", *asked),
                "list only": lambda: forecast(
                    corpus, "list", *asked, "--no-backtest", "--no-cache"
                ),
                "about": lambda: forecast(work / "whole", "about", "--about", "Metformin"),
                "explain": lambda: ours("explain", work / "whole", "Metformin", "Asthma"),
            }
        )
        found = precisions(corpus, {"peer": work / "peer.csv", "our": work / "whole" / "links.csv"})
    seconds = {side: statistics.median(run.seconds for run in of) for side, of in runs.items()}
    finish(
        *([run.seconds for run in runs[side]] for side in ("peer", "whole")),
        our_first_run_seconds=round(first.seconds, 1),
        list_only_seconds=round(seconds["list only"], 2),
        list_only_ratio=round(seconds["peer"] / seconds["list only"], 2),
        **found,
        second_question_seconds={side: round(seconds[side], 2) for side in ("about", "explain")},
        cpu_seconds={side: round(runs[side][-1].cpu_seconds, 1) for side in runs},
        peak_gb={side: round(runs[side][-1].peak_gb, 2) for side in ("peer", "whole")},
    )


if __name__ == "__main__":
    main()
