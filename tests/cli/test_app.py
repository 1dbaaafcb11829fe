import subprocess
import sys

import pytest

import foregraph
from foregraph.errors import import_extra

HEAVY = "numpy", "scipy", "polars", "jax", "numba", "sklearn", "matplotlib"


def python(code):
    return subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    ).stdout


def test_the_command_starts_without_numerical_libraries():
    assert (
        python(f"import sys, foregraph.cli.app; print([m for m in {HEAVY} if m in sys.modules])")
        == "[]\n"
    )


def test_importing_leaves_jax_settings_alone():
    code = "import jax; old = dict(jax.config.values)\n"
    code += "".join(f"from foregraph.{task} import *\n" for task in ("links", "events", "nodes"))
    assert python(code + "print([k for k in old if jax.config.values[k] != old[k]])") == "[]\n"


def test_version(command):
    assert command("--version").out == f"foregraph {foregraph.__version__}\n"


@pytest.mark.parametrize(("extra", "needed"), [("cluster", "distributed"), ("vectors", "gensim")])
def test_a_missing_extra_gives_the_lines_that_install_it(extra, needed):
    with pytest.raises(foregraph.ForegraphError, match=rf'install "\.\[{extra}\]"\n.*"{needed}>='):
        import_extra("not_installed", extra)
