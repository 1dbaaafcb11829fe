import jax
import numpy as np
import optax
import pytest

import foregraph
from foregraph.learn import checkpointing
from foregraph.learn.training import train


@pytest.fixture(autouse=True)
def after_every_epoch(monkeypatch):
    monkeypatch.setattr(checkpointing, "SECONDS_BETWEEN", 0)


def descend(goal=8.0, stop_after=None):
    """Both random streams and Adam's moments bear on the result. Also counts the epochs run."""
    scored = []

    def score(x):
        if len(scored) == stop_after:
            raise KeyboardInterrupt
        scored.append(x)
        return -abs(float(x) - goal)

    trained = train(
        lambda x, batch, key: (x - batch - jax.random.normal(key)) ** 2,
        np.float32(0),
        lambda rng: rng.normal(goal, size=3),
        optax.adam(0.5),
        epochs=8,
        seed=0,
        identity=(goal,),
        score=score,
    )
    return trained, len(scored)


@pytest.fixture
def interrupted(tmp_path):
    with pytest.raises(KeyboardInterrupt), foregraph.checkpoints(tmp_path / "kept"):
        descend(stop_after=4)
    return tmp_path / "kept"


def test_a_resumed_run_skips_finished_epochs_and_ends_as_an_unbroken_one(interrupted):
    unbroken, _ = descend()
    with foregraph.checkpoints(interrupted):
        assert descend() == (unbroken, 5)
    assert not interrupted.exists()


def test_a_checkpoint_of_other_data_is_not_taken_up(interrupted):
    with foregraph.checkpoints(interrupted):
        assert descend(goal=7.0)[1] == 9


def test_a_damaged_checkpoint_means_starting_again_and_other_files_stay(interrupted):
    (file,) = interrupted.iterdir()
    file.write_bytes(file.read_bytes()[:-4])
    (interrupted / "mine.checkpoint").touch()
    with foregraph.checkpoints(interrupted):
        assert descend()[1] == 9
    assert [path.name for path in interrupted.iterdir()] == ["mine.checkpoint"]
