"""The figures of docs/maps.md. The argument is the `examples` folder of the libpysal package."""

import sys
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
from sklearn.gaussian_process import GaussianProcessRegressor, kernels

from foregraph import nodes

# The file, the target, the covariates and the number of splits.
CASES = [
    ("columbus/columbus.shp", "CRIME", ["INC", "HOVAL"], 20),
    ("stl/stl_hom.shp", "HR8893", ["RDAC90", "PE87"], 10),
    ("georgia/G_utm.shp", "PctPov", ["PctRural", "PctBach"], 5),
    ("baltim/baltim.shp", "PRICE", ["NROOM", "AGE", "SQFT"], 5),
]


def default(data):
    return nodes.Auto().fit(data, intervals=False).predict(data).value


def kriging(data):
    """Least squares, and scikit-learn's process with an exponential kernel for its residuals."""
    known, terms = data.known, np.column_stack([np.ones(len(data)), *data.columns.values()])
    trend = terms @ np.linalg.lstsq(terms[known], data.target[known])[0]
    points = data.coordinates - data.coordinates.mean(axis=0)
    points /= points.std()
    kernel = kernels.ConstantKernel() * kernels.Matern(nu=0.5) + kernels.WhiteKernel(0.3)
    process = GaussianProcessRegressor(kernel, normalize_y=True)
    with warnings.catch_warnings(action="ignore"):  # that a variance has reached its bound
        return trend + process.fit(points[known], (data.target - trend)[known]).predict(points)


METHODS = {
    "kriging": kriging,
    "graph only": lambda data: default(replace(data, coordinates=None)),
    "auto": default,
}

if __name__ == "__main__":
    for file, target, covariates, splits in CASES:
        data = nodes.read_nodes(Path(sys.argv[1], file), None, target, covariates=covariates).data
        rng, truth = np.random.default_rng(1), data.target
        gaps = [rng.permutation(len(data)) < 0.3 * len(data) for _ in range(splits)]
        for name, method in METHODS.items():
            error = np.mean([(method(data.hiding(gap)) - truth)[gap] ** 2 for gap in gaps])
            print(file, name, f"{1 - error / truth.var():.3f}", flush=True)
