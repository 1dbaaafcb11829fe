"""The figures for counts in docs/counts.md. Arguments name the parts; by default, all.

mcmc: BYM2 against Hamiltonian Monte Carlo on Ohio's lung cancer deaths.
coverage: the rates' intervals on simulated counts, by the size of the area.
level: how often a covariate that is independent of the outcome gets p < 0.05.
"""

import sys

import numpy as np
from harness import public_data
from scipy import special

from foregraph import nodes


def sample(adjacency, lower, upper, exposure, x, iterations=6000, chains=32, seed=0):
    """Draws of (rates, β, σ, φ) from BYM2 on a connected graph. It shares no code with the model.

    The field is written in the eigenvectors of the dense Laplacian, and sampled non-centred.
    """
    rng, size, dense = np.random.default_rng(seed), len(lower), adjacency.toarray().astype(float)
    values, vectors = np.linalg.eigh(np.diag(dense.sum(axis=1)) - dense)
    basis = vectors[:, 1:] / np.sqrt(values[1:])
    basis /= np.exp(np.log((basis**2).sum(axis=1)).mean() / 2)
    design, hidden = np.column_stack([np.ones(size), x]), lower < upper
    prior_sd = np.r_[10, np.full(x.shape[1], 2)]
    offset = np.log(exposure * (lower + upper).sum() / 2 / exposure.sum())
    splits = np.cumsum([1, 1, design.shape[1], size - 1])

    def evaluate(q):
        log_sd, logit, beta, u, v = np.split(q, splits, axis=1)
        sd, share, field = np.exp(log_sd), special.expit(logit), u @ basis.T
        spatial, local = sd * np.sqrt(share), sd * np.sqrt(1 - share)
        mean = np.exp(offset + beta @ design.T + spatial * field + local * v)
        logs, slope = lower * np.log(mean) - mean, lower - mean
        counts = np.arange(upper[hidden].max(initial=0) + 1)
        mass = counts * np.log(mean[:, hidden, None]) - special.gammaln(counts + 1)
        mass = np.exp(mass) * (counts >= lower[hidden, None]) * (counts <= upper[hidden, None])
        logs[:, hidden] = np.log(mass.sum(axis=2)) - mean[:, hidden]
        slope[:, hidden] = mass @ counts / mass.sum(axis=2) - mean[:, hidden]
        by_spatial = spatial * (slope * field).sum(axis=1, keepdims=True)
        by_local = local * (slope * v).sum(axis=1, keepdims=True)
        squares = np.hstack([beta / prior_sd, u, v]) ** 2
        prior = log_sd + np.log(0.01) * sd + np.log(share * (1 - share))
        gradient = [
            by_spatial + by_local + 1 + np.log(0.01) * sd,
            (by_spatial * (1 - share) - by_local * share) / 2 + 1 - 2 * share,
            slope @ design - beta / prior_sd**2,
            spatial * slope @ basis - u,
            local * slope - v,
        ]
        density = logs.sum(axis=1) - squares.sum(axis=1) / 2 + prior[:, 0]
        return density, np.hstack(gradient), np.hstack([mean / exposure, beta, sd, share])

    q = rng.normal(0, 0.1, (chains, splits[-1] + size))
    q[:, 0] -= 1.5
    scale, step, kept = np.ones(q.shape[1]), 0.01, []
    scale[2 : splits[2]] = 0.05
    state = evaluate(q)
    for iteration in range(iterations):
        start = rng.standard_normal(q.shape)
        moved, momentum, new, length = q, start, state, step * scale * rng.uniform(0.5, 1.5)
        with np.errstate(all="ignore"):
            for _ in range(20):
                momentum = momentum + length * new[1] / 2
                new = evaluate(moved := moved + length * momentum)
                momentum = momentum + length * new[1] / 2
            gain = new[0] - state[0] + (start**2 - momentum**2).sum(axis=1) / 2
        accepted = np.log(rng.random(chains)) < gain
        q = np.where(accepted[:, None], moved, q)
        state = evaluate(q)
        if iteration < iterations // 6:
            step *= np.exp(0.1 * (accepted.mean() - 0.85))
        else:
            kept.append(state[2])
    return np.array(kept)


def _ohio(below):
    files = (public_data("nodes", "ohio-lung", f"{name}.csv.gz") for name in ("nodes", "edges"))
    data = nodes.read_nodes(*files, "count", exposure="exposure").data
    hidden = data.target < below
    ranges = np.where(hidden[:, None], [0, below - 1], np.nan)
    return nodes.NodeData(
        adjacency=data.adjacency,
        target=np.where(hidden, np.nan, data.target),
        exposure=data.exposure,
        censored=ranges,
    )


def mcmc():
    for below, iterations in [(0, 6000), (10, 1500)]:
        data = _ohio(below)
        lower, upper = np.where(data.suppressed, data.censored.T, data.target)
        x = np.zeros((len(data), 0))
        chains = sample(data.adjacency, lower, upper, data.exposure, x, iterations)
        draws = chains[..., : len(data)].reshape(-1, len(data))
        estimate = nodes.BYM2().fit(data).predict(data)
        exact = np.array([draws.mean(axis=0), *np.quantile(draws, [0.05, 0.95], axis=0)])
        ours = np.array([estimate.rate, *estimate.rate_interval(0.9)])
        errors = np.abs((ours - exact) / draws.std(axis=0))
        chance = np.abs(estimate.exceedance(estimate.overall) - (draws > estimate.overall).mean(0))
        noise = chains[..., : len(data)].mean(axis=0).std(axis=0) / np.sqrt(chains.shape[1])
        print(
            f"{data.suppressed.sum()} suppressed, {len(draws):,} draws. Largest error in posterior "
            f"sds of the mean and limits: {errors.max(axis=1).round(3)}; of a chance: "
            f"{chance.max():.3f}. Monte Carlo error: {(noise / draws.std(axis=0)).max():.3f} sds.",
            flush=True,
        )


def _counties():
    files = (public_data("nodes", "homicide", f"{name}.csv.gz") for name in ("nodes", "edges"))
    return nodes.read_nodes(*files, "count", exposure="exposure").data


def _surface(graph, rng, alpha):
    values = graph.smooth(rng.standard_normal(graph.size), alpha, "laplacian")
    return (values - values.mean()) / values.std()


def coverage():
    """On the US counties' borders and populations. The true risk is smoother than BYM2's."""
    real = _counties()
    graph, fifths = nodes.Graph(real.adjacency), np.array_split(np.argsort(real.exposure), 5)
    for rate, below in [(1e-3, 0), (1e-4, 0), (1e-4, 10), (1e-5, 0)]:
        held, widths = [], []
        for rng in map(np.random.default_rng, range(20)):
            truth = rate * np.exp(0.4 * _surface(graph, rng, 0.9) + rng.normal(0, 0.2, graph.size))
            counts = rng.poisson(truth * real.exposure).astype(float)
            data = nodes.NodeData(
                adjacency=real.adjacency,
                target=np.where(counts < below, np.nan, counts),
                exposure=real.exposure,
                censored=np.where(counts[:, None] < below, [0, below - 1], np.nan),
            )
            lower, upper = nodes.BYM2().fit(data).predict(data).rate_interval(0.9)
            held.append((lower <= truth) & (truth <= upper))
            widths.append(upper / lower)
        figures = [f"{np.mean(held, 0)[rows].mean():.1%}" for rows in (fifths[0], fifths[-1])]
        ratios = [f"{np.mean(widths, 0)[rows].mean():.2f}" for rows in (fifths[0], fifths[-1])]
        print(f"rate {rate:g}, under {below} hidden: {figures}, upper/lower {ratios}", flush=True)


def level(runs=200):
    """On a simulated island of 500 districts. x and y are independent, and equally smooth."""
    from foregraph.nodes.evaluation.inference import area_coefficients, coefficients

    region = nodes.simulated_region(across=40)
    graph = nodes.Graph(nodes.read_nodes(region.nodes, region.edges, "rate").data.adjacency)
    for alpha in (0, 0.9, 0.99, 0.999):
        p_values = []
        for rng in map(np.random.default_rng, range(runs)):
            x, y = _surface(graph, rng, alpha), _surface(graph, rng, alpha)
            shared = {"adjacency": graph.adjacency, "columns": {"x": x}}
            data = nodes.NodeData(target=y, **shared).hiding(rng.random(graph.size) < 0.3)
            table = coefficients(nodes.LinearRegression().fit(data), data)[0]
            expected = rng.lognormal(3, 0.8, graph.size)
            counts = rng.poisson(expected * np.exp(0.4 * y)).astype(float)
            data = nodes.NodeData(target=counts, exposure=expected, **shared)
            of_counts = area_coefficients(nodes.BYM2().fit(data, intervals=False), data)
            p_values.append([table["p_value"][1], of_counts["p_value"][1]])
        print(f"α = {alpha}: numbers, counts", (np.array(p_values) < 0.05).mean(axis=0), flush=True)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (mcmc, coverage, level)}
    for name in sys.argv[1:] or parts:
        parts[name]()
