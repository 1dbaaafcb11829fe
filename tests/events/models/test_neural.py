"""The solver, and what the neural models learn."""

import jax
import jax.numpy as jnp
import numpy as np
import polars as pl
import pytest
from scipy.integrate import solve_ivp

from foregraph import FitError, InputError, events
from foregraph.events.models.neural.runge_kutta import dense_output, rk4_step
from foregraph.events.process.likelihood import score_histories, trace
from foregraph.learn import checkpointing


def test_the_solver_converges_at_the_fourth_order_even_between_mesh_points():
    def error(count):
        # z' = z (1 - z), which the logistic function solves, read two thirds into the last step.
        state, width = np.array([0.1]), 4 / count
        for _ in range(count):
            cubic = rk4_step(lambda z: z * (1 - z), state, width)
            state = dense_output(cubic, jnp.array(1.0))
        inside = dense_output(cubic, jnp.array(2 / 3))
        exact = 1 / (1 + 9 * np.exp(-np.array([4, 4 - width / 3])))
        return abs(np.r_[state, inside] - exact)

    with jax.enable_x64():
        orders = np.log2(error(32) / error(64))
    np.testing.assert_allclose(orders, 4, atol=0.2)


def test_the_flow_and_the_jump_follow_the_paper_s_formulas(fitted, read_clinic, table):
    model = fitted("njsde")
    weights, constants = model.state["weights"]["network"], model.state["constants"]
    size = len(weights["start"])

    def network(name, x):
        for layer in weights[name][:-1]:
            x = x @ layer["weight"] + layer["bias"]
            x = np.where(x > 0, x, np.expm1(np.minimum(x, 0)))
        return x @ weights[name][-1]["weight"] + weights[name][-1]["bias"]

    def field(_, z):
        c, h = z[:size], z[size:]
        v = 2 * np.tanh(network("flow", z) / 2)
        decay = np.logaddexp(0, network("decay", c) + constants["decay_offset"])
        return np.r_[v - (v @ c) / (c @ c) * c, -decay * h]

    def flowed(z, days):
        # The clock counts median gaps at first, and then slows.
        span = 0, 4 * np.log1p(days / model.unit)
        return solve_ivp(field, span, z, rtol=1e-8, atol=1e-10).y[:, -1]

    one = read_clinic(
        table("sequence,time,type", ("a", 40, "infection")),
        table("sequence,end,age,treatment", ("a", 900, 70, "drug")),
        terminal=[],
    )
    encoding = model.encoding
    before = flowed(np.r_[weights["start"], np.zeros(size)], 40)
    mark = np.eye(encoding.slots)[encoding.types.index("infection")]
    inputs = np.r_[before[:size], mark, encoding.design(one, np.array([0]), np.zeros(1))[0]]
    after = before + np.r_[np.zeros(size), network("jump", inputs)]
    times = np.array([40.0, 41, 75, 300, 900])
    found = trace(model, one, np.zeros(5, int), times, latent=True)[:, 1:]
    expected = [before, *(flowed(after, time - 40) for time in times[1:])]
    np.testing.assert_allclose(found, expected, atol=0.01)
    assert abs(found[1] - found[-1]).max() > 0.3


def test_a_finer_solver_leaves_the_held_out_likelihood(fitted, read_clinic):
    held = read_clinic(*events.simulated_clinic(150, seed=5))
    model = fitted("njsde")
    coarse, fine = (score_histories(m, held).log_likelihood for m in (model, model.refined()))
    assert len(model.refined().steps(held)) > 2 * len(model.steps(held))
    assert abs(coarse - fine) / held.scored.sum() < 0.003


@pytest.mark.parametrize("name", ["jump-hawkes", "njsde", "rnn"])
def test_networks_beat_a_constant_rate_on_new_patients(name, fitted, read_clinic):
    held = read_clinic(*events.simulated_clinic(150, seed=5))
    own, constant = (score_histories(fitted(n), held).log_likelihood for n in (name, "poisson"))
    assert (own - constant) / held.scored.sum() > 0.1


def test_real_valued_marks_are_learnt_and_drawn():
    # One long sequence whose marks alternate between two narrow clusters.
    rng = np.random.default_rng(0)
    size = 100 + 20 * (np.arange(1500) % 2) + rng.normal(size=1500)
    frame = pl.DataFrame(
        {"sequence": "a", "time": rng.exponential(size=1500).cumsum(), "size": size}
    )
    model = events.NeuralJumpSDE(updates=150, lanes=8, components=4, learning_rate=0.02)
    result = events.fit(frame[:1200], model=model, marks="size")
    model, (own, without_memory) = result.model, result.table["log_likelihood"][:2]
    assert own > without_memory + 0.2
    density = events.score(model, frame[1200:]).table["log_mark_density"].mean()
    knowing_the_cluster = -0.5 * np.log(2 * np.pi * np.e)
    assert knowing_the_cluster - 0.5 < density < knowing_the_cluster + 0.15
    drawn = events.simulate(model, sequences=40, end=30).table
    steps = drawn.select(pl.col("size").diff().over("sequence").abs()).drop_nulls()["size"]
    assert steps.is_between(14, 26).mean() > 0.8
    with pytest.raises(InputError, match="Use the model njsde"):
        events.fit(frame, marks="size")


def test_a_fit_that_diverges_says_so_and_keeps_the_last_fit(fitted, unfitted, clinic, read_clinic):
    model = unfitted("rnn")
    model.state, model.learning_rate = fitted("rnn").state, 1e30
    with pytest.raises(FitError, match="diverged"):
        model.fit(read_clinic(*clinic))
    assert model.state is fitted("rnn").state


def test_the_default_predicts_the_repeat_of_a_type_it_never_saw(unfitted, clinic, read_clinic):
    table, subjects = clinic
    habits = table.with_columns(type=pl.col("sequence").rank("dense") % 4)
    model = unfitted("jump-hawkes").fit(read_clinic(habits, subjects, terminal=[]))
    new = pl.DataFrame({"sequence": "P0001", "time": range(10, 130, 10), "type": "new"})
    predicted = events.score(model, new, subjects[:1]).table["predicted_type"]
    assert predicted[0] != "new" == predicted[-1]


def test_an_interrupted_fit_resumes_to_the_same_model(
    fitted, unfitted, clinic, read_clinic, monkeypatch, tmp_path, caplog
):
    whole, validate, calls = fitted("jump-hawkes").state, events.JumpHawkes._validate, []

    def interrupted(*arguments):
        calls.append(None)
        if len(calls) == 2:
            raise KeyboardInterrupt
        return validate(*arguments)

    monkeypatch.setattr(checkpointing, "SECONDS_BETWEEN", 0)
    monkeypatch.setattr(events.JumpHawkes, "_validate", interrupted)
    with pytest.raises(KeyboardInterrupt), checkpointing.checkpoints(tmp_path):
        unfitted("jump-hawkes").fit(read_clinic(*clinic))
    with checkpointing.checkpoints(tmp_path):
        resumed = unfitted("jump-hawkes").fit(read_clinic(*clinic)).state
    assert "resuming after epoch 1 of 2" in caplog.text
    jax.tree.map(np.testing.assert_array_equal, resumed, whole)


def test_a_second_fit_compiles_no_update(fitted, unfitted, clinic, read_clinic, caplog):
    fitted("jump-hawkes")
    jax.config.update("jax_log_compiles", True)  # `jax.log_compiles` misses the fit's own thread
    try:
        unfitted("jump-hawkes").fit(read_clinic(*clinic).select(np.arange(200) > 20))
    finally:
        jax.config.update("jax_log_compiles", False)
    assert "jit(init" in caplog.text
    assert "jit(step)" not in caplog.text


def test_lanes_inside_one_long_sequence_start_with_its_past(fitted, read_clinic, table):
    rows = table("sequence,time,type", *[("a", day, "infection") for day in range(1, 800)])
    subjects = table("sequence,end,age,treatment", ("a", 800, 70, "drug"))
    histories, model = read_clinic(rows, subjects, terminal=[]), fitted("jump-hawkes")
    lanes = model._batches(histories, model.validation_part(histories))
    assert model._first_memory(lanes)["count"].sum(1)[1:].tolist() == list(range(99, 700, 100))


def test_many_covariates_of_pure_noise_cost_the_default_little(fitted, unfitted, read_clinic):
    rng, names = np.random.default_rng(0), [f"x{number}" for number in range(60)]

    def noisy(table, subjects):
        subjects = subjects.with_columns(**{name: rng.normal(size=200) for name in names})
        return read_clinic(table, subjects, covariates=["age", "treatment", *names])

    training, held = (noisy(*events.simulated_clinic(200, seed)) for seed in (0, 5))
    models = fitted("jump-hawkes"), unfitted("jump-hawkes").fit(training)
    plain, burdened = (score_histories(model, held).log_likelihood for model in models)
    assert (plain - burdened) / held.scored.sum() < 0.06
