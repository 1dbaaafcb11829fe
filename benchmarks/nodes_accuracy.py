"""The accuracy figures of docs/node-models.md. Arguments name the parts; by default, all.

talk: the table of Jia and Benson (2021).
scattered, states: the default's intervals when scattered counties, or whole states, are missing.
classes: two citation graphs.
years: fit on 2012 and predict 2016.
"""

import sys

import numpy as np
from harness import public_data

from foregraph import nodes
from foregraph.nodes.validation.estimate import skill

OUTCOMES = {
    "climate-2008": ["land_temp", "precipitation", "pm25"],
    "election-2016": ["education", "unemployment", "election"],
}


def files(name):
    return public_data("nodes", name, "nodes.csv.gz"), public_data("nodes", name, "edges.csv.gz")


def read(name, target):
    return nodes.read_nodes(*files(name), target, for_gaps=False).data


def talk():
    for name, targets in OUTCOMES.items():
        for row in nodes.compare(*files(name), target=targets).table.iter_rows(named=True):
            print(
                {key: round(v, 3) if key != "outcome" else v for key, v in row.items()}, flush=True
            )


def _random_gaps(inputs, labelled):
    """Five sets of nodes to hide, drawn over the table's rows."""
    size, rows = len(inputs.data), np.argsort(inputs.file_order)
    return [(np.random.default_rng(s).permutation(size) >= labelled * size)[rows] for s in range(5)]


def _filled(data, hidden, scored):
    """The truth, the default's prediction and whether its interval covers, where scored."""
    training = data.hiding(hidden)
    estimate = nodes.Auto().fit(training).predict(training)
    lower, upper = estimate.interval(0.9)
    covered = (lower <= data.target) & (data.target <= upper)
    return np.array([data.target, estimate.value, covered])[:, scored & data.known]


def _outcomes():
    for name, targets in OUTCOMES.items():
        for target in targets:
            yield target, nodes.read_nodes(*files(name), target, for_gaps=False)


def _show(target, fits):
    r2 = np.mean([skill(truth, value, classes=False) for truth, value, _ in fits])
    print(f"{target}: R² {r2:.3f}, coverage {np.hstack(fits)[2].mean():.4f}", flush=True)


def scattered():
    for target, inputs in _outcomes():
        _show(target, [_filled(inputs.data, gaps, gaps) for gaps in _random_gaps(inputs, 0.3)])


def states():
    """Every state is hidden once, ten at a time; 30% of the other counties keep their labels."""
    for target, inputs in _outcomes():
        data, rng, fits = inputs.data, np.random.default_rng(0), []
        state = np.array([county[:2] for county in data.ids])
        for group in np.array_split(rng.permutation(np.unique(state)), 5):
            gone = np.isin(state, group)
            fits.append(_filled(data, gone | (rng.random(len(data)) > 0.3), gone))
        _show(target, [np.hstack(fits)])


def classes():
    for name in ("cora", "citeseer"):
        words = public_data("nodes", name, "features.csv.gz")
        inputs = nodes.read_nodes(
            *files(name), "label", classes=True, ignore=["split"], features=words
        )
        data, right = inputs.data, []
        for gaps in _random_gaps(inputs, 0.8):
            training = data.hiding(gaps)
            value = nodes.Auto().fit(training).predict(training).value
            right.append((value == data.target)[gaps & data.known].mean())
        print(f"{name}: accuracy {np.mean(right):.4f}", flush=True)


def years():
    for target in OUTCOMES["election-2016"]:
        old, new = (read(f"election-{year}", target) for year in (2012, 2016))
        hidden = np.random.default_rng(0).random(len(new)) > 0.3
        scored, figures = hidden & new.known, {}
        for model in (nodes.LGC(), nodes.LGCRP(), nodes.Auto()):
            value = model.fit(old).predict(new.hiding(hidden)).value
            figures[model.name] = round(skill(new.target[scored], value[scored], classes=False), 3)
        print(target, figures, flush=True)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (talk, scattered, states, classes, years)}
    for name in sys.argv[1:] or parts:
        parts[name]()
