"""Maximum likelihood for the Gaussian field, by Newton's method, with labels missing.

With all attributes Z known, the negative log-likelihood is convex:

    ½ tr(H ZᵀZ) + ½ Σ_i h_i Z_iᵀ N Z_i - ½ Σ_k log det(H + λ_k diag h)

where λ are the eigenvalues of N. Integrating out the unknown labels U amounts to setting them to
their conditional mean and adding ½ Σ_j log(H_yy + μ_j h_y), for μ the eigenvalues of N_UU.

That is the joint likelihood. When real features are not Gaussian it can bend the unknown labels
to explain them, and predict badly. The conditional likelihood, of the labels given the features,
cannot; it settles the target's parameters, and the features' own likelihood settles the rest.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import LinAlgError, cho_factor, cho_solve, eigh
from scipy.optimize import minimize_scalar
from scipy.special import expit

from foregraph.arrays import Bools, Floats
from foregraph.errors import FitError
from foregraph.nodes.data.graph import Graph
from foregraph.nodes.models.gmrf.field import GaussianField
from foregraph.nodes.models.gmrf.spectrum import Spectrum

# A prior worth this fraction of one node keeps H and h finite and h positive, even when features
# are collinear or the graph has no edges.
_PRIOR = 0.02
_MAX_STEPS = 300
_MAX_ALPHA = 1 - 1e-7
_LOGITS = (-7, 10)  # of α, where the conditional likelihood is searched


@dataclass(frozen=True)
class _Point:
    """A field, and what the loss and its derivatives share there."""

    field: GaussianField
    loss: float  # without the barrier
    log_barrier: float  # log det H + Σ log h; the barrier is minus a multiple of this
    attributes: Floats  # with the unknown labels at their conditional mean
    products: Floats  # ZᵀZ
    roughness: Floats  # diag(ZᵀNZ)
    omegas: Floats
    axes: Floats  # V, with VᵀHV = I and Vᵀ diag(h) V = diag(omegas)


class Likelihood:
    """Of standardised features and labels. `whole` is the spectrum of N, and `gaps` of N_UU."""

    def __init__(
        self,
        graph: Graph,
        features: Floats,
        target: Floats,
        known: Bools,
        whole: Spectrum,
        gaps: Spectrum,
    ) -> None:
        self.graph, self.known, self.whole, self.gaps = graph, known, whole, gaps
        self.features, self.target = features.astype(float), target.astype(float)
        self.feature_roughness = (self.features * self._laplacian(self.features)).sum(axis=0)
        # Symmetric matrices are written as vectors of their upper triangles, keeping lengths.
        self.upper = np.triu_indices(features.shape[1] + 1)
        self.svec_scale = np.where(self.upper[0] == self.upper[1], 1, np.sqrt(2))

    def _laplacian(self, values: Floats) -> Floats:
        image: Floats = values - self.graph.normalised @ values
        return image

    def _at(self, field: GaussianField) -> _Point | None:
        """None where the parameters are not allowed."""
        if field.h.min() <= 0 or np.linalg.eigvalsh(field.H)[0] <= 0 or field.alpha > _MAX_ALPHA:
            return None
        omegas, axes = eigh(np.diag(field.h), field.H)
        y = field.mean(self.graph, self.features, self.target, self.known)
        attributes = np.column_stack([self.features, y])
        products = attributes.T @ attributes + _PRIOR * np.eye(len(field.h))
        roughness = np.r_[self.feature_roughness, y @ self._laplacian(y)] + _PRIOR / 10
        determinants = np.log1p(np.outer(self.whole.values, omegas)).sum(axis=1)
        determinants += (of_big_h := np.linalg.slogdet(field.H)[1])
        hidden = self.gaps.weights @ np.log(field.h_yy + self.gaps.values * field.h[-1])
        energy = (field.H * products).sum() + field.h @ roughness
        loss = (energy - self.whole.weights @ determinants + hidden) / 2
        log_barrier = of_big_h + np.log(field.h).sum()
        return _Point(field, loss, log_barrier, attributes, products, roughness, omegas, axes)

    def _complete(self, point: _Point, dual_axes: Floats) -> tuple[Floats, Floats]:
        """The gradient and Hessian if no label were missing, in the coordinates (Vᵀ dH V, dh).

        In those coordinates the Hessian's large block is diagonal.
        """
        (a, b), (values, weights) = self.upper, self.whole
        shares = 1 / (1 + np.outer(values, point.omegas))
        m0, m1, m2 = (((shares.T * (weights * values**r)) @ shares)[a, b] for r in range(3))
        by_h = point.axes[:, a] * point.axes[:, b] * self.svec_scale
        by_big_h = dual_axes.T @ point.products @ dual_axes - np.diag(weights @ shares)
        gradient = np.r_[
            by_big_h[a, b] * self.svec_scale,
            point.roughness - point.axes**2 @ ((weights * values) @ shares),
        ]
        hessian = np.block([[np.diag(m0), (by_h * m1).T], [by_h * m1, (by_h * m2) @ by_h.T]])
        return gradient / 2, hessian / 2

    def _missing(self, point: _Point) -> tuple[Floats, Floats]:
        """What the gaps add to the gradient and take from the Hessian, in (H_·y, h_y)."""
        field, (values, weights) = point.field, self.gaps
        derivatives = np.column_stack([point.attributes, self._laplacian(point.attributes[:, -1])])
        lost = (
            derivatives.T
            @ self.graph.smooth(derivatives, field.alpha, zero_at=self.known)
            / field.h_yy
        )
        slopes = np.stack([np.ones_like(values), values]) / (field.h_yy + values * field.h[-1])
        lost[-2:, -2:] += (slopes * weights) @ slopes.T / 2
        return np.r_[np.zeros(len(lost) - 2), slopes @ weights / 2], lost

    def _newton(
        self, point: _Point, barrier: float, hold_target: bool
    ) -> tuple[GaussianField, float, Floats]:
        """The step, the Newton decrement, and the covariance of (H_·y, h_y)."""
        (a, b), h = self.upper, point.field.h
        dual_axes = point.field.H @ point.axes  # V^-T
        gradient, hessian = self._complete(point, dual_axes)
        gradient -= barrier * np.r_[a == b, 1 / h]
        hessian += barrier * np.diag(np.r_[np.ones(len(a)), 1 / h**2])
        target_row = np.zeros((len(h) + 1, len(gradient)))
        pairs = dual_axes[:, a] * dual_axes[-1, b] + dual_axes[:, b] * dual_axes[-1, a]
        target_row[:-1, : len(a)], target_row[-1, -1] = pairs * self.svec_scale / 2, 1
        lost = np.zeros_like(hessian)
        if not hold_target:
            added, lost = self._missing(point)
            gradient += added @ target_row
            lost = target_row.T @ lost @ target_row
        # Far from the optimum the loss need not be convex. Counting less of the lost information
        # moves the step towards that of the EM algorithm, which always descends.
        for share in (1, 0.999, 0.99, 0.9, 0.5, 0):
            try:
                factor = cho_factor(hessian - share * lost)
                break
            except LinAlgError:
                continue
        else:
            raise FitError("The Gaussian MRF cannot be fitted. Remove near-duplicate features.")
        step, responses = -cho_solve(factor, gradient), cho_solve(factor, target_row.T)
        covariance = target_row @ responses
        if hold_target:
            step -= responses @ np.linalg.solve(covariance, target_row @ step)
        change = np.zeros((len(h), len(h)))
        change[a, b] = change[b, a] = step[: len(a)] / self.svec_scale
        return (
            GaussianField(dual_axes @ change @ dual_axes.T, step[len(a) :]),
            -gradient @ step,
            covariance,
        )

    def maximise(self) -> tuple[GaussianField, Floats]:
        """The likeliest field, and the covariance of the estimates of H's last row and h_y."""
        start = self._start(np.zeros(self.features.shape[1]), 0.5, 0.5)
        return self._descend(start, hold_target=False)

    def maximise_conditional(self) -> tuple[GaussianField, Floats]:
        """As `maximise`, with the target's parameters from the likelihood given the features."""
        logit = _LOGITS[0]
        if self.graph.degree[self.known].any():  # labels without neighbours say nothing of α
            logit = minimize_scalar(
                lambda x: self._profile(expit(x))[0], bounds=_LOGITS, options={"xatol": 0.01}
            ).x
        _, beta, precision = self._profile(expit(logit))
        start = self._start(beta, precision, precision * np.exp(logit))
        field = self._descend(start, hold_target=True)[0]
        # The labels' information is what would be lost without any of them, less what is lost now.
        nothing = np.zeros_like(self.known)
        unlabelled = Likelihood(
            self.graph, self.features, self.target, nothing, self.whole, self.whole
        )
        without, given = unlabelled._at(field), self._at(field)
        assert without is not None
        assert given is not None
        amounts, axes = np.linalg.eigh(unlabelled._missing(without)[1] - self._missing(given)[1])
        return field, (axes / np.maximum(np.abs(amounts), _PRIOR / field.h_yy**2)) @ axes.T

    def _profile(self, alpha: float) -> tuple[float, Floats, float]:
        """The least conditional loss at this α, with the β and H_yy that give it."""
        omega, labels = alpha / (1 - alpha), self.known.sum()
        columns = np.column_stack([self.graph.smooth(self.features, alpha), self.target])
        # The labels' precision is the Schur complement of G, and this is its quadratic form.
        columns = self.graph.extend(columns, self.known, alpha)
        products = columns.T @ (columns + omega * self._laplacian(columns))
        ridge = _PRIOR * (1 - alpha) * np.eye(len(products) - 1)
        beta = np.linalg.solve(products[:-1, :-1] + ridge, products[:-1, -1])
        precision = labels / (products[-1, -1] - beta @ products[:-1, -1] + _PRIOR)
        whole, gaps = (s.weights @ np.log1p(omega * s.values) for s in (self.whole, self.gaps))
        return (gaps - whole - labels * np.log(precision)) / 2, beta, precision

    def _start(self, beta: Floats, precision: float, smoothing: float) -> GaussianField:
        """A field with these β, H_yy and h_y, and a fair guess for the features."""
        size, slope = len(self.known), np.r_[-beta, 1]
        big_h = precision * np.outer(slope, slope) + np.diag(np.r_[np.full(len(beta), 0.5), 0])
        return GaussianField(
            big_h, np.r_[size / (2 * self.feature_roughness + size / 100), smoothing]
        )

    def _descend(self, start: GaussianField, hold_target: bool) -> tuple[GaussianField, Floats]:
        point, count, labels = self._at(start), len(start.h), self.known.sum()
        assert point is not None
        # An interior-point method: a barrier that fades keeps early steps away from singular H.
        barrier, least = max(labels / 10, _PRIOR), _PRIOR / 2
        for _ in range(_MAX_STEPS):
            step, decrement, covariance = self._newton(point, barrier, hold_target)
            moved = self._line_search(point, step, decrement, barrier) if decrement > 1e-5 else None
            if moved is None and decrement > 0.1:  # more than rounding can explain
                break
            if moved is None and barrier == least:
                return point.field, covariance
            if moved is None or decrement < barrier * count:
                barrier = max(barrier / 10, least)
            point = moved or point
        raise FitError("The Gaussian MRF's likelihood did not converge. Try lgc-rp or auto.")

    def _line_search(
        self, point: _Point, step: GaussianField, decrement: float, barrier: float
    ) -> _Point | None:
        start = point.field
        for length in 0.5 ** np.arange(30):
            moved = self._at(GaussianField(start.H + length * step.H, start.h + length * step.h))
            if moved is not None:
                fall = point.loss - moved.loss + barrier * (moved.log_barrier - point.log_barrier)
                if fall >= 0.1 * length * decrement:
                    return moved
        return None
