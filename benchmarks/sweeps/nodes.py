"""Simulated values on a graph: counts, maps, protein networks, hubs, paths and a wide table."""

import math
from pathlib import Path

from sweeps import Job, Shape

_COUNTIES_PER_CELL = 0.305  # the share of the simulated island's grid that is land
_BIOGRID = "BIOGRID-ALL.tab3.zip"
_STRING = "9606.protein.links.v12.0.txt.gz"


def counties(folder: Path, size: int) -> None:
    from foregraph.nodes import simulated_region

    simulated_region(across=round(math.sqrt(size / _COUNTIES_PER_CELL))).write(folder)


def _areas(folder: Path, size: int, rng):
    """Write the borders of random places. Returns their people, poverty and relative risk."""
    import numpy as np
    import polars as pl
    from scipy.spatial import Delaunay

    places, people = rng.random((size, 2)), rng.lognormal(8.2, 0.5, size).round()
    triangles, poverty = Delaunay(places).simplices, rng.normal(15, 4, size).round(1)
    waves = np.sin(places * size**0.5 / 12).prod(axis=1)
    sides = np.sort([triangles.ravel(), np.roll(triangles, 1, axis=1).ravel()], axis=0)
    edges = pl.DataFrame({"source": sides[0], "target": sides[1]}).unique(maintain_order=True)
    edges.write_csv(folder / "edges.csv")
    return people, poverty, np.exp(0.5 * waves + 0.03 * (poverty - 15) + rng.normal(0, 0.2, size))


def _deaths(people, poverty, risk, rng):
    import numpy as np
    import polars as pl

    deaths = pl.Series(rng.poisson(people * risk / 500))
    columns = {"deaths": deaths.cast(str).set(deaths < 10, "Suppressed"), "people": people}
    return pl.DataFrame({"id": np.arange(len(people)), "poverty": poverty} | columns)


def tracts(folder: Path, size: int) -> None:
    """Deaths in areas of about 4,000 people. Two thirds of the counts are suppressed."""
    import numpy as np

    rng = np.random.default_rng(0)
    _deaths(*_areas(folder, size, rng), rng).write_csv(folder / "nodes.csv")


def years(folder: Path, size: int) -> None:
    """Five years of such deaths, with a trend of each area's own."""
    import numpy as np
    import polars as pl

    rng = np.random.default_rng(0)
    (people, poverty, risk), trend = _areas(folder, size, rng), rng.normal(0.02, 0.05, size)
    tables = (
        _deaths(people, poverty, risk * np.exp(year * trend), rng).with_columns(year=2018 + year)
        for year in range(5)
    )
    pl.concat(tables).write_csv(folder / "nodes.csv")


def wells(folder: Path, size: int) -> None:
    """One GeoPackage of clustered points, which is the table, the graph and the map."""
    import geopandas
    import numpy as np

    rng = np.random.default_rng(0)
    x, y = rng.random((2, 20))[:, rng.integers(20, size=size)] + rng.normal(0, 0.05, (2, size))
    depth = rng.lognormal(3, 0.5, size)
    arsenic = np.exp(np.sin(9 * x) * np.cos(7 * y) + rng.normal(0, 0.3, size)) * 200 / depth
    arsenic[rng.random(size) < 0.7] = np.nan
    points = geopandas.points_from_xy(90 + x, 23 + y, crs=4326)
    columns = {"id": np.arange(size), "depth": depth, "arsenic": arsenic}
    geopandas.GeoDataFrame(columns, geometry=points).to_file(folder / "wells.gpkg")


def _write(folder: Path, source, target, columns: dict, outcome, labelled: float) -> None:
    import numpy as np
    import polars as pl

    known = pl.Series(np.random.default_rng(1).random(len(outcome)) < labelled)
    table = pl.DataFrame({"id": np.arange(len(outcome)), "y": outcome} | columns)
    table = table.with_columns(pl.when(known).then("y").alias("y"))
    table.write_csv(folder / "nodes.csv", float_precision=3)
    pl.DataFrame({"source": source, "target": target}).write_csv(folder / "edges.csv")


def hubs(folder: Path, size: int) -> None:
    """Proteins in 12 classes, with words for features. Degrees follow a power law."""
    import numpy as np
    import polars as pl

    rng, classes = np.random.default_rng(0), 12
    source = rng.integers(0, size, 8 * size)
    target = (size * rng.random(8 * size) ** 4).astype(int)
    alike = rng.random(8 * size) < 0.3
    target = (target + alike * (source - target) % classes) % size
    names = np.char.add("function ", (np.arange(size) % classes).astype(str))
    _write(folder, source, target, {}, names, 0.3)
    owner = np.repeat(np.arange(size), 10)
    word = (2000 * rng.random(len(owner)) ** 2).astype(int)
    word += (rng.random(len(owner)) < 0.2) * (owner - word) % classes
    words = pl.DataFrame({"id": owner, "feature": word, "value": 1})
    words.unique(maintain_order=True).write_csv(folder / "features.csv")


def paths(folder: Path, size: int) -> None:
    """Half the nodes lie on one path, like stations on a river; the rest, on paths of about 4."""
    import numpy as np

    rng = np.random.default_rng(0)
    source = np.arange(size - 1)
    source = source[(source < size // 2) | (rng.random(size - 1) < 0.75)]
    x = rng.standard_normal((3, size))
    outcome = np.sin(np.arange(size) / 30) + x[0] + x[1] * x[2] / 2 + rng.normal(0, 0.3, size)
    _write(folder, source, source + 1, dict(zip("abc", x, strict=True)), outcome, 0.3)


def wide(folder: Path, size: int) -> None:
    """2,000 samples on a ring, with this many genes that share ten factors."""
    import numpy as np

    rng, samples = np.random.default_rng(0), 2000
    factors = rng.standard_normal((10, samples))
    genes = rng.normal(0, 0.3, (size, 10)) @ factors + rng.standard_normal((size, samples))
    source = np.repeat(np.arange(samples), 4)
    target = (source + rng.integers(1, 20, len(source))) % samples
    outcome = factors[0] + np.sin(np.arange(samples) / 50) + rng.normal(0, 0.3, samples)
    _write(folder, source, target, {f"gene {i}": x for i, x in enumerate(genes)}, outcome, 0.5)


def proteins(folder: Path, size: int) -> None:
    """In STRING's layout, and at 20,000 of its human network's size: 13.7 million rows.

    Proteins fall into modules of 100, whose links score highly. The seeds are from three of them.
    """
    import numpy as np
    import polars as pl
    from isal import igzip

    rng, count = np.random.default_rng(0), min(342 * size, size * size // 20)
    source, target = (size * rng.random((2, count)) ** 1.5).astype(int)
    alike = rng.random(count) < 0.01
    target = (target + alike * (source - target) % max(size // 100, 3)) % size
    score = np.where(alike, rng.integers(300, 1000, count), 150 + rng.exponential(110, count) % 849)
    ids = pl.Series([f"9606.ENSP{number:011}" for number in range(size)])
    ends = {"protein1": np.r_[source, target], "protein2": np.r_[target, source]}
    links = pl.DataFrame(ends | {"combined_score": np.tile(score.astype(int), 2)}).sort("protein1")
    with igzip.open(folder / _STRING, "wb") as file:
        for number, part in enumerate(links.iter_slices(500_000)):
            named = part.with_columns(ids.gather(part[end]).alias(end) for end in ends)
            file.write(named.write_csv(separator=" ", include_header=not number).encode())
    info = pl.DataFrame({"#string_protein_id": ids})
    info = info.with_columns(preferred_name=pl.format("GENE{}", pl.int_range(size)))
    info.write_csv(folder / "9606.protein.info.v12.0.txt", separator="\t")
    members = np.flatnonzero(np.arange(size) % max(size // 100, 3) < 3)
    seeds = info["preferred_name"].gather(rng.choice(members, 60, replace=False))
    (folder / "genes.txt").write_text("\n".join(seeds))


def studies(folder: Path, size: int) -> None:
    """In BioGRID's layout, 30 records a gene; and five sets of seeds in a GMT file."""
    import zipfile

    import numpy as np
    import polars as pl

    rng, count, modules = np.random.default_rng(0), 30 * size, max(size // 100, 5)
    source, target = (size * rng.random((2, count)) ** 2).astype(int)
    target = (target + (rng.random(count) < 0.2) * (source - target) % modules) % size
    columns = {"#BioGRID Interaction ID": pl.int_range(count)}
    kinds = {"Entrez Gene": "{}", "Systematic Name": "Y{}", "Official Symbol": "GENE{}"}
    for kind, pattern in (kinds | {"Synonyms": "OLD{}|-"}).items():
        columns |= {f"{kind} Interactor {end}": pl.format(pattern, end) for end in "AB"}
    columns |= {f"Organism ID Interactor {end}": pl.lit(9606) for end in "AB"}
    columns |= {"Publication Source": pl.format("PUBMED:{}", "study"), "Score": pl.lit("-")}
    records = pl.DataFrame({"A": source, "B": target, "study": rng.zipf(1.3, count)})
    with zipfile.ZipFile(folder / _BIOGRID, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("all.tab3.txt", records.select(**columns).write_csv(separator="\t"))
    members = (rng.choice(np.arange(k, size, modules), 30, replace=False) for k in range(5))
    rows = (["disease " + str(k), "", *(f"GENE{g}" for g in own)] for k, own in enumerate(members))
    (folder / "sets.gmt").write_text("\n".join(map("\t".join, rows)))


def _job(verb: str, files: str, options: str, keywords: str) -> Job:
    return Job(
        f"nodes {verb} {files} {options} --out {verb}",
        f"foregraph.nodes.{verb}(*{files.split()}, {keywords}).save('{verb}')",
    )


_TABLES = "nodes.csv edges.csv"
_DEATHS = "--target deaths --exposure people --suppressed 0-9"
_OF_DEATHS = "target='deaths', exposure='people', suppressed='0-9'"
_COUNTS = _job("predict", _TABLES, _DEATHS, _OF_DEATHS)
_YEARS = [
    _job(verb, _TABLES, f"{_DEATHS} --time year", f"{_OF_DEATHS}, time='year'")
    for verb in ("predict", "simulate")
]
_ON_COUNTIES = [
    _job("predict", "nodes.csv districts.geojson", "--target rate", "target='rate'"),
    _job("simulate", _TABLES, "--target rate --conditional", "target='rate', conditional=True"),
]
_COMPARE = _job("compare", _TABLES, "--target rate --splits 1", "target='rate', splits=1")
_POINTS = _job("predict", "wells.gpkg", "--target arsenic", "target='arsenic'")
_CLASSES = _job(
    "predict",
    _TABLES,
    "--target y --classes --features features.csv",
    "target='y', classes=True, features='features.csv'",
)
_PREDICT = _job("predict", _TABLES, "--target y", "target='y'")
_RANK = _job("rank", _STRING, "--seeds genes.txt", "seeds='genes.txt'")
_RANK_SETS = _job("rank", _BIOGRID, "--seeds sets.gmt", "seeds='sets.gmt'")
SHAPES = [
    Shape("tracts", "tracts", 88, 2000, tracts, [_COUNTS]),
    Shape("years", "areas", 30, 30, years, _YEARS),
    Shape("counties", "counties", 100, 600, counties, _ON_COUNTIES),
    Shape("districts", "districts", 60, 100, counties, [_COMPARE]),
    Shape("wells", "points", 100, 200, wells, [_POINTS]),
    Shape("hubs", "nodes", 300, 2000, hubs, [_CLASSES]),
    Shape("proteins", "proteins", 500, 1000, proteins, [_RANK]),
    Shape("studies", "genes", 300, 500, studies, [_RANK_SETS]),
    Shape("paths", "nodes", 300, 20_000, paths, [_PREDICT]),
    Shape("wide", "features", 30, 200, wide, [_PREDICT]),
]
