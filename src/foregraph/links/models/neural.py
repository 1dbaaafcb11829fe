"""What the paper's networks share: a vector for each concept, then heads on pairs of them."""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any, Generic, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
import optax
from scipy.special import expit, softmax

from foregraph.arrays import Bools, Floats, Ints
from foregraph.errors import check_choice, check_range
from foregraph.learn.metrics import macro_auc, roc_auc
from foregraph.learn.training import Trained, in_fixed_chunks, train
from foregraph.links.data.examples import (
    PAPER_LEADS,
    PAPER_SAMPLES,
    PAPER_SPACING,
    Examples,
    Predictions,
    Schedule,
    Study,
    study_of_the_past,
)
from foregraph.links.data.history import History, Snapshot
from foregraph.links.data.pairs import Pairs
from foregraph.links.models.base import ScoreModel
from foregraph.links.ranking.candidates import BlockScores

# A head's outputs for each pair: the link's log odds, the wait in years, then the lead classes.
LINK, WAIT, LEAD = 0, 1, slice(2, None)
Params = TypeVar("Params")
Inputs = TypeVar("Inputs")
# (parameters, first ends' vectors, second ends', dropout rate, key) to the outputs
Head = Callable[[Params, jax.Array, jax.Array, float, jax.Array | None], jax.Array]
_SMALLEST_BATCH, _LARGEST_BATCH = 128, 1024
_EDGES_AN_UPDATE = 700
_MIN_BATCHES = 24  # an epoch, so that few snapshots or few examples still give enough updates


class Labels(NamedTuple):
    linked: Floats
    lead: Ints
    wait: Floats
    present: Bools  # false for padding


def pair_outputs(
    head: Head[Params],
    symmetric: bool,
    params: Params,
    first: jax.Array,
    second: jax.Array,
    dropout: float = 0,
    key: jax.Array | None = None,
) -> jax.Array:
    outputs = head(params, first, second, dropout, key)
    return (outputs + head(params, second, first, dropout, key)) / 2 if symmetric else outputs


@partial(jax.jit, static_argnums=(0, 1))
def _outputs_of_pairs(
    head: Head[Params],
    symmetric: bool,
    params: Params,
    vectors: jax.Array,
    u: jax.Array,
    v: jax.Array,
) -> jax.Array:
    return pair_outputs(head, symmetric, params, vectors[u], vectors[v])


def joint_loss(outputs: jax.Array, labels: Labels, beta: float, lead_time: str) -> jax.Array:
    """Equation 4, with its minus sign: β · link loss + (1 - β) · lead-time loss."""
    linked, lead, wait, present = labels
    link_loss = optax.sigmoid_binary_cross_entropy(outputs[:, LINK], linked)
    if lead_time == "number":
        lead_loss = linked * (outputs[:, WAIT] - wait) ** 2
    else:
        lead_loss = optax.softmax_cross_entropy_with_integer_labels(outputs[:, LEAD], lead)
    # Padding counts in the mean, so an example weighs the same in a small batch as in a full one.
    return jnp.mean(present * (beta * link_loss + (1 - beta) * lead_loss))


@dataclass(kw_only=True)
class NeuralModel(ScoreModel, Generic[Params, Inputs]):
    """Trained with Adam on balanced examples, and stopped early on the validation AUC.

    Attributes:
        leads, spacing: shrunk and rounded to what the data can support.
        lead_time: "classes", as in the paper, or "number" for a regression.
        total_updates: the budget, over all `epochs`, from which the batch is chosen. By default
            one for every 700 edges of the whole graph, since a larger one takes more to learn.
        batch: the most examples in one update, which share one pass over their snapshot. By default
            the size, from 128 to 1,024, that spends the budget.
    """

    leads: tuple[str, ...] = PAPER_LEADS
    spacing: str = PAPER_SPACING
    lead_time: str = "classes"
    samples: int = PAPER_SAMPLES
    epochs: int = 10
    patience: int = 3
    total_updates: int | None = None
    batch: int | None = None
    learning_rate: float = 0.01
    dropout: float = 0.5

    @abstractmethod
    def _prepare(self, study: Study) -> dict[str, Any]:
        """What is learnt before the network, such as text features."""

    @abstractmethod
    def _initial(self, rng: np.random.Generator, outputs: int) -> Params:
        """Starting parameters."""

    @abstractmethod
    def _inputs(self, history: History | Snapshot, day: int, last_day: int) -> Inputs:
        """What `_encode` needs for one day. Days with the same `last_day` share their shapes."""

    @staticmethod
    @abstractmethod
    def _encode(params: Params, inputs: Inputs, concepts: jax.Array) -> jax.Array:
        """The vectors of these concepts."""

    @staticmethod
    @abstractmethod
    def _head(
        params: Params, first: jax.Array, second: jax.Array, rate: float, key: jax.Array | None
    ) -> jax.Array:
        """The outputs for pairs of vectors, with dropout at this rate if there is a key."""

    def _betas(self) -> list[float]:
        """The weights of the link task to choose from; none for a single-task model."""
        return []

    def _training_examples(self, study: Study) -> tuple[Examples, Examples]:
        return study.training, study.validation

    def _learn_scores(self, history: History) -> dict[str, Any]:
        check_range("samples", self.samples, 100)
        schedule = Schedule.fitted(history, self.leads, self.spacing, repeats=1)
        self._fit_study(study_of_the_past(history, schedule, self.samples, self.seed))
        return self.state

    def _fit_study(self, study: Study) -> None:
        check_choice("lead_time", self.lead_time, ["classes", "number"])
        check_range("epochs", self.epochs, 1)
        check_range("total_updates", 1 if self.total_updates is None else self.total_updates, 1)
        check_range("batch", 1 if self.batch is None else self.batch, 1)
        check_range("learning_rate", self.learning_rate, 0)
        check_range("dropout", self.dropout, 0, 0.99)
        notes = [study.schedule.describe()]
        self.state = {
            "schedule": asdict(study.schedule),
            "as_published": study.as_published,
            "cutoff": study.cutoff,
            "notes": notes,
        }
        self.state |= self._prepare(study)
        edges = study.history.corpus.whole_graph(study.history.origin).nnz // 2
        updates = int(self.total_updates or 1 + edges // _EDGES_AN_UPDATE)
        spending = len(self._training_examples(study)[0]) * self.epochs // updates
        batch = int(self.batch or np.clip(spending, _SMALLEST_BATCH, _LARGEST_BATCH))
        fits = {beta: self._train(study, beta, batch) for beta in self._betas() or [1.0]}
        aucs = {beta: max(fit.scores) for beta, fit in fits.items()}
        beta = max(aucs, key=aucs.__getitem__)
        if len(fits) > 1:
            tried = ", ".join(f"{each:g}: {auc:.4f}" for each, auc in aucs.items())
            notes.append(f"For {self.name}, β = {beta:g} had the best validation AUC ({tried}).")
        self.state |= {
            "beta": beta,
            "batch": batch,
            "params": fits[beta].params,
            "validation_auc": aucs[beta],
        }

    def loss(
        self,
        beta: float,
        symmetric: bool,
        params: Params,
        batch: tuple[Inputs, Ints, Labels],
        key: jax.Array,
    ) -> jax.Array:
        """A batch is one day's inputs, its pairs' first ends and then their second, and labels."""
        inputs, ends, labels = batch
        first, second = jnp.split(self._encode(params, inputs, jnp.asarray(ends)), 2)
        outputs = pair_outputs(self._head, symmetric, params, first, second, self.dropout, key)
        return joint_loss(outputs, labels, beta, self.lead_time)

    def _train(self, study: Study, beta: float, batch: int) -> Trained[Params]:
        training, validation = self._training_examples(study)
        last_day = int(max(training.day.max(), validation.day.max()))
        size = min(batch, -(-len(training) // _MIN_BATCHES))

        def batches(rng: np.random.Generator) -> Iterator[tuple[Inputs, Ints, Labels]]:
            parts = [
                (day, part)
                for day, rows in training.by_day()
                for part in np.array_split(rng.permutation(rows), -(-len(rows) // size))
            ]
            for day, rows in (parts[number] for number in rng.permutation(len(parts))):
                chosen, present = training[np.resize(rows, size)], np.arange(size) < len(rows)
                labels = Labels(
                    chosen.linked.astype(np.float32),
                    chosen.lead,
                    np.nan_to_num(chosen.wait),
                    present,
                )
                yield (
                    self._inputs(study.history, day, last_day),
                    np.r_[chosen.pairs.u, chosen.pairs.v],
                    labels,
                )

        def score(params: Params) -> float:
            outputs, linked = self._outputs(params, study.history, validation), validation.linked
            if beta > 0:
                return roc_auc(linked, outputs[:, LINK])
            if self.lead_time == "number":
                return -float(np.mean((outputs[linked, WAIT] - validation.wait[linked]) ** 2))
            return macro_auc(validation.lead, softmax(outputs[:, LEAD], axis=1))

        params = self._initial(np.random.default_rng(self.seed), 2 + study.schedule.never + 1)
        return train(
            partial(self.loss, beta, not study.as_published),
            params,
            batches,
            optax.adam(self.learning_rate),
            epochs=self.epochs,
            seed=self.seed,
            identity=(self.settings, beta, size, dict(self.state, notes=[]), study.contents()),
            score=score,
            patience=self.patience,
            label=f"Training {self.name}",
        )

    def _scorer(
        self, params: Params, source: History | Snapshot, day: int, last_day: int
    ) -> Callable[[Ints, Ints], Floats]:
        """All outputs, for any pairs of one day."""
        everyone = jnp.arange(len(source.corpus.concepts))
        vectors = jax.jit(self._encode)(params, self._inputs(source, day, last_day), everyone)
        outputs = partial(
            _outputs_of_pairs,
            self._head,
            not self.state["as_published"],
            jax.device_put(params),
            vectors,
        )
        return partial(in_fixed_chunks, outputs)

    def _outputs(self, params: Params, history: History, examples: Examples) -> Floats:
        outputs = np.empty((len(examples), 3 + len(self.state["schedule"]["leads"])), np.float32)
        for day, rows in examples.by_day():
            outputs[rows] = self._scorer(params, history, day, int(examples.day.max()))(
                examples.pairs.u[rows], examples.pairs.v[rows]
            )
        return outputs

    def _snapshot_scorer(self, snapshot: Snapshot) -> Callable[[Ints, Ints], Floats]:
        last_day = max(snapshot.day, self.state["cutoff"])
        return self._scorer(self.state["params"], snapshot, snapshot.day, last_day)

    def scores(self, snapshot: Snapshot, pairs: Pairs) -> Floats:
        return self._snapshot_scorer(snapshot)(pairs.u, pairs.v)[:, LINK]

    def block_scores(self, snapshot: Snapshot) -> BlockScores:
        outputs = self._snapshot_scorer(snapshot)

        def block(rows: Ints, width: int) -> Floats:
            u, v = (
                np.repeat(rows.astype(np.int32), width),
                np.tile(np.arange(width, dtype=np.int32), len(rows)),
            )
            return outputs(u, v)[:, LINK].reshape(len(rows), width)

        return block

    def classify(self, study: Study, test: Examples) -> Predictions:
        """A single-task model is trained twice: once for links and once for lead time."""
        self._fit_study(study)
        link = lead = self._outputs(self.state["params"], study.history, test)
        if not self._betas():
            trained = self._train(study, 0, self.state["batch"])
            lead = self._outputs(trained.params, study.history, test)
        if self.lead_time == "number":
            return Predictions(expit(link[:, LINK]), None, lead[:, WAIT])
        return Predictions(expit(link[:, LINK]), softmax(lead[:, LEAD], axis=1))
