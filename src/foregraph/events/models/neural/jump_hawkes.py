"""A jump ODE that learns what a simple statistical model misses."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from foregraph.arrays import Floats, Ints
from foregraph.errors import check_range
from foregraph.events.data.encoding import Encoding
from foregraph.events.data.histories import Histories
from foregraph.events.data.steps import Steps
from foregraph.events.models.neural import jump_hawkes_network as parts
from foregraph.events.models.neural import jump_hawkes_setup as setup
from foregraph.events.models.neural.base import Constants, NeuralModel
from foregraph.events.models.neural.network import Network
from foregraph.events.models.neural.weights import Blocks
from foregraph.events.process.incidence import Origins
from foregraph.events.process.likelihood import score_tracked, track_at_risk
from foregraph.events.process.protocol import Memory
from foregraph.run import log

_SHRINKAGES = (0.0, 0.5, 1.0)
_MOST_SLOT_UPDATES = 75_000


@dataclass(kw_only=True)
class JumpHawkes(NeuralModel):
    """A Hawkes process (Hawkes 1971) corrected by a jump ODE (Jia and Benson, NeurIPS 2019).

    λ_k(t) = [exp g(t) + m Σ_j φ(t - t_j)] · softmax(s(t))_k.

    In the simple model, the kernel φ is a step function, and g, log m and s are linear in the
    covariates and in counts of earlier events, under sparse priors. A latent state h decays between
    events and jumps at each; networks read it and add corrections to g, log m and s. Those to
    timing and those to type are kept, halved or dropped, as validation data decides.

    The flow and the integral of the intensity both have closed forms, so there is no solver error.

    >>> model = JumpHawkes(updates=200)  # for `events.fit(..., model=model)`
    >>> model.name, model.settings["updates"]
    ('jump-hawkes', 200)

    Attributes:
        latent_size: the size of h.
        hidden_size: the width of the networks.
    """

    name: ClassVar[str] = "jump-hawkes"
    network: ClassVar[Network] = parts.NETWORK
    latent_size: int = 32
    hidden_size: int = 64

    def _default_updates(self, steps: int) -> float:
        # An update's cost grows with the types, and all of them teach the weights that they share.
        most = np.clip(_MOST_SLOT_UPDATES / self.encoding.slots, 600, 3000)
        return float(np.clip(10 * np.sqrt(steps), 400, most))

    def next_event(self, origins: Origins, quantiles: Sequence[float]) -> tuple[Floats, Floats]:
        if self.encoding.version == 1 and len(self.encoding.terms) > 10:
            log.warning(
                "This model was saved by foregraph 0.2.0, which shrank every effect where there "
                "were over ten covariate terms. Fit it again before comparing patients or arms."
            )
        return super().next_event(origins, quantiles)

    def curve(self, memory: Memory) -> Memory:
        curve: Memory = self._call(parts.curve, memory)
        return curve

    def calendar(self, time: Floats) -> Ints:
        """Rows of the calendar table: each cycle's, then the date's. Row 0 is never trained."""
        constants = self.state["constants"]
        if "dates" not in constants:
            return super().calendar(time)
        day_share, first, width, count = constants["dates"]
        days, columns, used = time * day_share + 1e-9, [], 1
        for period, bins in constants["cycles"]:
            columns.append(used + days % period / period * bins // 1)
            used += bins
        date = (days - first) // width
        columns.append(np.where((date >= 0) & (date < count), used + date, 0))
        return np.column_stack(columns).astype(np.int32)

    def _validate(self, histories: Histories) -> tuple[float, Constants]:
        state, timing, types = self.state, [], []
        steps = self.steps(histories)
        tracked = list(track_at_risk(self, steps))
        for shrinkage in _SHRINKAGES:
            self.state = state | {
                "constants": state["constants"] | {"trust": np.full(2, shrinkage)}
            }
            scores = score_tracked(self, histories, steps, tracked)
            known = histories.scored
            timing.append(np.append(scores.log_time[known], -scores.censored))
            types.append(scores.log_types[known])
        chosen = [_best_shrinkage(np.array(terms)) for terms in (timing, types)]
        score = timing[chosen[0]].sum() + types[chosen[1]].sum()
        return float(score), {"trust": np.take(_SHRINKAGES, chosen)}

    def _initial(
        self, steps: Steps, encoding: Encoding, rng: np.random.Generator
    ) -> tuple[Blocks, Constants]:
        check_range("latent_size", self.latent_size, 1, 1024)
        check_range("hidden_size", self.hidden_size, 1, 4096)
        constants = setup.constants_for(steps, encoding)
        given = constants, encoding.slots, len(encoding.terms)
        network = setup.network_weights(*given, self.latent_size, self.hidden_size, rng)
        simple = setup.simple_weights(*given, setup.noise_chances(steps, encoding.slots))
        return {"simple": simple, "network": network}, constants


def _best_shrinkage(terms: Floats) -> int:
    """The best row of log-likelihood terms, once each gain over the first has lost two errors."""
    gains = terms - terms[0]
    return int(np.argmax(gains.sum(1) - 2 * np.sqrt(gains.shape[1]) * gains.std(1)))
