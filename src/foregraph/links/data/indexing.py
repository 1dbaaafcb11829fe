"""The indexing lag: the newest papers of a download have no headings yet, or only text tags."""

from dataclasses import dataclass

import numpy as np

from foregraph.arrays import Ints
from foregraph.corpus.features.dated import DatedCorpus, count_until

# A smaller shortfall from the usual share of indexed papers is drift, and not a lag.
_LEAST_SHORTFALL, _STANDARD_ERRORS = 0.05, 3


@dataclass(frozen=True)
class IndexingLag:
    """Some papers are never indexed. Those beyond the usual share are taken to be waiting.

    Attributes:
        indexed: how many of the first 0, 1, 2, ... papers are indexed.
        usual: the share that is indexed in the end.
        since: papers up to this day are settled.
    """

    paper_day: Ints
    indexed: Ints
    usual: float
    since: int

    @classmethod
    def find(cls, corpus: DatedCorpus, days: list[int]) -> "IndexingLag | None":
        """`days` are the origin and the starts of the three steps before it, latest first."""
        if corpus.links_from != "mentions":
            return None
        indexed = np.r_[0, corpus.papers["indexed"].to_numpy().cumsum()]
        bounds = np.array([count_until(corpus.paper_day, day) for day in days])
        papers = -np.diff(bounds)
        # The extra paper keeps a step with very few from setting the usual share.
        shares = -np.diff(indexed[bounds]) / (papers + 1)
        settled = 1 + int(shares[1:].argmax())
        usual = float(shares[settled])
        error = np.sqrt(usual * (1 - usual) * np.sum(1 / (papers[[0, settled]] + 1)))
        shortfall = usual * papers[0] - shares[0] * (papers[0] + 1)
        if shortfall <= papers[0] * max(_LEAST_SHORTFALL, _STANDARD_ERRORS * error):
            return None
        return cls(corpus.paper_day, indexed, usual, days[settled])

    def counts(self, after: int, until: int) -> tuple[int, int]:
        """The indexed papers of (after, until], and the others."""
        start, stop = (count_until(self.paper_day, day) for day in (after, until))
        indexed = int(self.indexed[stop] - self.indexed[start])
        return indexed, stop - start - indexed

    def waiting(self, after: int, until: int) -> float:
        """How many papers of (after, until] are still to be indexed."""
        indexed, others = self.counts(min(max(after, self.since), until), until)
        return max(0.0, self.usual * (indexed + others) - indexed)
