"""Small simulated histories, and each model fitted once to them."""

from functools import cache

import polars as pl
import pytest

from foregraph import events
from foregraph.events.models.registry import MODELS

CLINIC = {"covariates": ["age", "treatment"], "terminal": ["death"], "time_unit": "d"}


@pytest.fixture(scope="session", autouse=True)
def _reuse_compiled_code(tmp_path_factory):
    """As the command does, so that a second fit of one network does not compile again."""
    import jax
    from jax.experimental.compilation_cache import compilation_cache

    names = "jax_compilation_cache_dir", "jax_persistent_cache_min_compile_time_secs"
    before = [getattr(jax.config, name) for name in names]
    for name, value in zip(names, [str(tmp_path_factory.mktemp("jax")), 0.5], strict=True):
        jax.config.update(name, value)
    compilation_cache.reset_cache()
    yield
    for name, value in zip(names, before, strict=True):
        jax.config.update(name, value)


@pytest.fixture(scope="session")
def clinic():
    return events.simulated_clinic(200)


@pytest.fixture(scope="session")
def read_clinic():
    def read(table, subjects, **changes):
        return events.read_histories(table, subjects, **CLINIC | changes)

    return read


@pytest.fixture(scope="session")
def unfitted():
    def create(name):
        brief = {"updates": 100} if "updates" in MODELS.create(name).settings else {}
        return MODELS.create(name, **brief | ({"trees": 12} if name == "auto" else {}))

    return create


@pytest.fixture(scope="session")
def fitted(clinic, read_clinic, unfitted):
    return cache(lambda name: unfitted(name).fit(read_clinic(*clinic)))


@pytest.fixture
def table():
    """A data frame from a header and rows."""

    def make(header, *rows):
        text = [[None if cell is None else str(cell) for cell in row] for row in rows]
        frame = pl.DataFrame(text, dict.fromkeys(header.split(","), pl.String), orient="row")
        # A covariate that is typed as text would be a category.
        return frame.with_columns(
            frame[:, index].cast(float)
            for index, cells in enumerate(zip(*rows, strict=True))
            if all(cell is None or type(cell) in (int, float) for cell in cells) and any(cells)
        )

    return make
