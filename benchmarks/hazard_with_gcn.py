"""Does the recurrent GCN's output earn a place among the hazard model's features?

The network is fitted a step before the cutoff. Each list is the top 100,000 for the next year.
"""

import json
import time

from harness import public_data

from foregraph.learn.metrics import average_precision
from foregraph.links import Hazard, MultiTaskRecurrentGcn
from foregraph.links.data.history import read_history
from foregraph.links.data.pairs import Pairs
from foregraph.links.ranking.candidates import Candidates
from foregraph.links.ranking.survival import Predictor


class HazardWithGcn(Hazard):
    def _learn(self, history):
        self.network = MultiTaskRecurrentGcn().fit(history.until(history.day(1)))
        return super()._learn(history)

    def _describe(self, snapshot, svd, pairs):
        return super()._describe(snapshot, svd, pairs) | {
            "network": self.network.scores(snapshot, pairs)
        }


for name, cutoff in [("drug-reviews", 2002), ("long-covid", 2024)]:
    for model in (Hazard(), HazardWithGcn()):
        start, folder = time.process_time(), public_data("links", name)
        past = read_history(folder, as_of=cutoff)
        ranking = Predictor(model.fit(past), past, 1).rank(
            Candidates.among(past.present.adjacency), 100_000, 1
        )
        seconds = time.process_time() - start
        new = read_history(folder).new_links(past.origin, past.origin, past.day(-1))
        precision = average_precision(ranking.pairs.isin(Pairs(new.source, new.target)), len(new))
        figures = {"average_precision": round(precision, 4), "cpu_seconds": round(seconds)}
        print(json.dumps({"data": name, "model": type(model).__name__, **figures}), flush=True)
