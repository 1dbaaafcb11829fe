"""`rank`: candidates from seeds alone, such as genes like those known for a disease."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, ClassVar

import numpy as np
import polars as pl
from scipy.stats import false_discovery_control

from foregraph.arrays import Floats, Ints
from foregraph.errors import InputError, check_range
from foregraph.nodes.data.graph_objects import in_own_type, own_type
from foregraph.nodes.data.network import Network, read_network
from foregraph.nodes.data.seeds import ONE_SET, match_seeds, read_seeds
from foregraph.nodes.evaluation.candidates import RankedSet, held_out_scores, p_values
from foregraph.nodes.models.diffusion import MIN_TO_TUNE, Graphs, tune
from foregraph.report.result import REPORT_FILE, Result
from foregraph.run import RunRecord, log
from foregraph.tables.options import TableOptions
from foregraph.tables.read import TableSource
from foregraph.wording import abridged

if TYPE_CHECKING:
    from foregraph.nodes.report.candidates import SetView
    from foregraph.report.charts import Chart

MAX_ROWS = 20_000_000  # seed sets × nodes
MAX_CELLS = 200_000_000  # one set's seeds × nodes
_SETS_IN_SUMMARY = 10
_SEEDS_BEHIND = 3
_LEAST_SHARE = 0.005
_TRIFLE = 0.01  # of AUROC or average precision


@dataclass(kw_only=True, repr=False)
class Ranking(Result):
    """`table` has every node but the seeds, best first; with several sets, one after another.

    Attributes:
        scores: the diffusion beside two simple rules, on held-out seeds.
        seeds: what became of each seed, and its rank while it was held out.
    """

    table_file: ClassVar[str] = "ranking.csv"
    files: ClassVar[tuple[str, ...]] = (table_file, REPORT_FILE, "scores.csv", "seeds.csv")
    scores: pl.DataFrame | None
    seeds: pl.DataFrame
    notes: list[str]
    network: Network
    sets: dict[str, RankedSet]

    def summary(self) -> str:
        counts = self.run.summary
        lines = [f"{counts['nodes']:,} nodes, {counts['edges']:,} edges."]
        for name, ranked in list(self.sets.items())[:_SETS_IN_SUMMARY]:
            best = ", ".join(self.network.labels.gather(ranked.order[:5]))
            lines.append(
                f"{'' if name == ONE_SET else f'{name}: '}{len(ranked.seeds):,} seeds. The best "
                f"candidates are {best}; {(ranked.table['q_value'] <= 0.05).sum():,} have q ≤ 0.05."
            )
            if ranked.scores is not None:
                rows = ranked.scores.select("method", "auroc", "average_precision").iter_rows()
                figures = ", ".join(f"{m} {auroc:.3f} and {ap:.3f}" for m, auroc, ap in rows)
                lines.append(f"AUROC and average precision on held-out seeds: {figures}.")
        if len(self.sets) > _SETS_IN_SUMMARY:
            lines.append(f"scores.csv has all {len(self.sets):,} sets.")
        return "\n".join(lines)

    def _views(self) -> list["SetView"]:
        from foregraph.nodes.report.candidates import SetView

        return [
            SetView(**vars(s), name=name, network=self.network) for name, s in self.sets.items()
        ]

    def plot(self) -> "Chart":
        """The first set's top candidates, among the seeds and the nodes that link them."""
        return self._views()[0].neighbourhood()

    def report(self) -> str:
        from foregraph.nodes.report.candidates import ranking_page

        return ranking_page(self._views(), run=self.run, caption=self.caption, result=self)

    def extra_tables(self) -> dict[str, pl.DataFrame | None]:
        return {"seeds.csv": self.seeds, "scores.csv": self.scores}


def rank(
    edges: TableSource,
    *,
    seeds: TableSource,
    names: TableSource | None = None,
    weights: str | None = None,
    min_weight: float = 0,
    where: Mapping[str, object] | None = None,
    alpha: float | None = None,
    seed: int = 0,
    options: TableOptions | None = None,
) -> Ranking:
    """Rank every other node by how closely the graph ties it to the seeds.

    Args:
        edges: a table `source,target[,weight]`, a download from STRING or BioGRID, a GAL or GWT
            file, a networkx graph, libpysal weights or a SciPy matrix.
        seeds: a table `id[,set]`, a file with an id on each line, a GMT file, a list of ids, or a
            dictionary of such lists.
        names: a table `id,name` or STRING's protein.info file. Seeds may then be names.
        weights: what the edges' values are: "strength", "distance" or "none".
        min_weight: leave out weaker edges. STRING's scores run from 0 to 1 here.
        where: keep the edges that have these values.
        alpha: the chance that the walk goes on at each step. By default held-out seeds choose it.
    """
    check_range("min_weight", min_weight, 0)
    if alpha is not None:
        check_range("alpha", alpha, 0.01, 0.999)
    options = options or TableOptions()
    settings = {"weights": weights, "min_weight": min_weight, "where": where, "alpha": alpha}
    run = RunRecord("nodes rank", seed, {k: v for k, v in settings.items() if v})
    with run.stage("Reading"):
        given, checksums, of_seeds = read_seeds(seeds, options)
        network = read_network(
            edges,
            options,
            names=names,
            weights=weights,
            min_weight=min_weight,
            where=where,
            seeds=given["seed"].to_list(),
        )
        matched, notes = match_seeds(given, network)
        matched, usable = _usable(matched, network, notes)
    run.inputs |= network.checksums | checksums
    graphs = Graphs(network.adjacency)
    with run.stage("Ranking"):
        sets = {name: _rank(network, graphs, rows, alpha, seed) for name, rows in usable.items()}
    notes = network.notes + of_seeds + notes + _cautions(sets)
    for note in notes:
        log.warning(note)
    run.summary = {
        "nodes": graphs.size,
        "edges": network.adjacency.nnz // 2,
        "sets": {name: {"seeds": len(s.seeds)} | s.settings for name, s in sets.items()},
    }
    id_type = own_type(edges, options.columns.get("source", "source"))

    def finished(frame: pl.DataFrame) -> pl.DataFrame:
        if "id" in frame.columns:
            frame = frame.with_columns(in_own_type(frame["id"], id_type))
        return frame.drop("set") if (given["set"] == ONE_SET).all() else frame

    scores = [_of_set(name, s.scores) for name, s in sets.items() if s.scores is not None]
    return Ranking(
        table=finished(pl.concat(_of_set(name, s.table) for name, s in sets.items())),
        run=run,
        scores=finished(pl.concat(scores)) if scores else None,
        seeds=finished(_seed_table(matched, sets, network)),
        notes=notes,
        network=network,
        sets=sets,
    )


def _of_set(name: str, frame: pl.DataFrame) -> pl.DataFrame:
    return frame.select(pl.lit(name).alias("set"), pl.all())


def _usable(
    matched: pl.DataFrame, network: Network, notes: list[str]
) -> tuple[pl.DataFrame, dict[str, Ints]]:
    """Each set's rows. A seed without an edge can say nothing of any other node."""
    islands = np.flatnonzero(np.diff(network.adjacency.indptr) == 0)
    is_island = matched["row"].is_in(islands.tolist()).fill_null(False)
    matched = matched.with_columns(matched["status"].set(is_island, "has no edges"))
    if alone := matched.filter(is_island)["seed"].unique(maintain_order=True).to_list():
        notes.append(f"Seeds with no edge are left out: {len(alone):,} ({abridged(alone)}).")
    used = matched.filter(pl.col("status").str.starts_with("used"))
    sets = {
        str(name): np.unique(rows["row"].to_numpy()).astype(int)
        for (name,), rows in used.group_by("set", maintain_order=True)
    }
    if not sets:
        raise InputError("No seed has an edge, so there is nothing to rank by.")
    if any(len(rows) == len(network.ids) for rows in sets.values()):
        raise InputError(
            "Every node is a seed, so there is nothing to rank. List only the known members or, "
            "if a column says which set each is in, give --column set=NAME."
        )
    if len(sets) * len(network.ids) > MAX_ROWS:
        raise InputError(
            f"A run on this graph can take {MAX_ROWS // len(network.ids):,} seed sets; got "
            f"{len(sets):,}. Split the seeds' file."
        )
    if (most := max(map(len, sets.values()))) * len(network.ids) > MAX_CELLS:
        raise InputError(
            f"On this graph a set can have {MAX_CELLS // len(network.ids):,} seeds; got {most:,}."
        )
    if empty := [name for name in matched["set"].unique(maintain_order=True) if name not in sets]:
        notes.append(f"Sets with no usable seed are not ranked: {abridged(empty)}.")
    return matched, sets


def _rank(
    network: Network, graphs: Graphs, seeds: Ints, alpha: float | None, seed: int
) -> RankedSet:
    rng = np.random.default_rng(seed)  # anew, so that no set's result depends on the others
    tuning = tune(graphs, seeds, alpha, rng)
    given = tuning.chosen.contributions(graphs, seeds)
    scores = given.sum(axis=1, dtype=float)
    log.info("Testing against random seeds of like degree")
    chances = p_values(graphs, tuning.chosen, seeds, rng)
    order = np.delete(np.arange(graphs.size), seeds)
    order = order[np.argsort(-scores[order], kind="stable")]
    links = graphs.with_power(0.0).adjacency
    names = {} if network.names is None else {"name": network.names.gather(order)}
    table = pl.DataFrame(
        {
            "id": network.ids.gather(order),
            **names,
            "score": scores[order].astype(np.float32),
            "rank": pl.Series(scores[order]).rank("min", descending=True),
            "p_value": chances[order],
            "q_value": false_discovery_control(chances[order]),
            "degree": np.diff(links.indptr)[order],
            "seed_neighbours": links[seeds].sum(axis=0)[order].astype(int),
            "seeds_behind": _seeds_behind(network.labels.gather(seeds), given)[order],
        }
    )
    checks = held_out_scores(graphs, seeds, tuning) if len(seeds) >= MIN_TO_TUNE else None
    return RankedSet(seeds, order, table, tuning.outranked, checks, asdict(tuning.chosen))


def _seeds_behind(labels: pl.Series, given: Floats) -> pl.Series:
    """Those that give each node most of its score, as in "TP53 41%; ATM 12%"."""
    who = np.argsort(-given, axis=1, kind="stable")[:, :_SEEDS_BEHIND]
    totals = given.sum(axis=1, keepdims=True)
    shares = np.take_along_axis(given, who, 1) / np.where(totals > 0, totals, 1)
    each = [
        pl.when(pl.Series(share >= _LEAST_SHARE)).then(
            pl.format("{} {}%", labels.gather(rows), pl.Series(np.rint(100 * share).astype(int)))
        )
        for rows, share in zip(who.T, shares.T, strict=True)
    ]
    words = pl.select(pl.concat_str(each, separator="; ", ignore_nulls=True))
    return words.to_series().replace("", None)


def _seed_table(
    matched: pl.DataFrame, sets: Mapping[str, RankedSet], network: Network
) -> pl.DataFrame:
    held = pl.concat(
        _of_set(name, pl.DataFrame({"row": s.seeds, "held_out_rank": s.outranked + 1}))
        for name, s in sets.items()
    ).cast({"row": pl.UInt32})
    names = {} if network.names is None else {"name": network.names.gather(matched["row"])}
    seeds = matched.with_columns(id=network.ids.gather(matched["row"]), **names)
    return seeds.join(held, ["set", "row"], "left", maintain_order="left").drop("row")


def _cautions(sets: Mapping[str, RankedSet]) -> list[str]:
    few, weak, beaten = [], [], {}
    for name, ranked in sets.items():
        if ranked.scores is None:
            few.append(name)
            continue
        ours, _, degree = ranked.scores.iter_rows(named=True)
        is_chance = ours["auroc"] - 1.645 * ours["auroc_std_error"] <= 0.5
        if is_chance or all(ours[k] <= degree[k] for k in ("auroc", "average_precision")):
            weak.append(name)
        elif defeat := _defeat(ranked.scores):
            beaten[name] = defeat
    cautions = {
        f"With fewer than {MIN_TO_TUNE} seeds, a ranking is neither tuned nor checked": few,
        "Held-out seeds rank no better than by chance or by degree alone, so the graph may say "
        "little about these seeds": weak,
    }
    notes = [
        words + ("." if names == [ONE_SET] else f": {abridged(names)}.")
        for words, names in cautions.items()
        if names
    ]
    if beaten:
        each = [how if name == ONE_SET else f"for {name}, {how}" for name, how in beaten.items()]
        notes.append(
            f"A simple rule beat the diffusion on held-out seeds: {abridged(each, '; ', 3)}. "
            "Read the ranking beside that rule's column in ranking.csv."
        )
    return notes


def _defeat(scores: pl.DataFrame) -> str | None:
    """A simple rule that leads the diffusion, with the figures of both.

    People read the top of a list, so a lead in AUROC counts only if that is no worse.
    """
    (_, ap, auroc), *rules = scores["method", "average_precision", "auroc"].iter_rows()
    for rule, its_ap, its_auroc in sorted(rules, key=lambda row: -row[1]):
        if its_ap > ap + max(ap / 10, _TRIFLE) or (its_ap >= ap and its_auroc > auroc + _TRIFLE):
            return (
                f"{rule} (average precision {its_ap:.3f} against {ap:.3f}, AUROC {its_auroc:.3f} "
                f"against {auroc:.3f})"
            )
    return None
