"""The default event model."""

from dataclasses import dataclass
from typing import ClassVar

from foregraph.errors import check_whole
from foregraph.events.data.encoding import Encoding
from foregraph.events.data.histories import Histories
from foregraph.events.models.landmark.ensemble import Ensemble, fit_ensemble
from foregraph.events.models.landmark.landmarks import LEAST_CLUSTERS
from foregraph.events.models.neural.jump_hawkes import JumpHawkes

_MOST_SLOT_UPDATES, _FEWEST_UPDATES = 20_000, 200


@dataclass(kw_only=True)
class Auto(JumpHawkes):
    """A landmark supermodel (van Houwelingen 2007) for risks, and `jump-hawkes` for intensities.

    The risk of type k by the time w after an origin is ∫₀ʷ S(u | x) h_k(u | x) du, where x is what
    was known at the origin. Each cause-specific hazard h stacks a penalised additive model, which
    has interactions and time-varying effects, with a random survival forest.

    >>> model = Auto(updates=200)  # for `events.fit(..., model=model)`
    >>> model.name, model.settings["updates"]
    ('auto', 200)

    Attributes:
        trees: in each forest; 0 for none. By default from 240, for small data, down to 60,
            or 20 with more than six outcomes.
    """

    name: ClassVar[str] = "auto"
    trees: int | None = None

    def check_data(self, histories: Histories) -> None:
        super().check_data(histories)
        if self.trees is not None:
            check_whole("trees", self.trees, 0, 10_000)

    def _default_updates(self, steps: int) -> float:
        updates = super()._default_updates(steps)
        if not self.encoding.followed:
            return updates
        # The risks owe nothing to the network, whose updates cost in proportion to the types.
        return min(updates, max(_MOST_SLOT_UPDATES / self.encoding.slots, _FEWEST_UPDATES))

    def _learn_landmarks(self, histories: Histories, encoding: Encoding) -> Ensemble | None:
        # A few long sequences say more about what sets off an event than about whole windows.
        if len(histories) < LEAST_CLUSTERS:
            return super()._learn_landmarks(histories, encoding)
        return fit_ensemble(histories, encoding, self.seed, trees=self.trees)
