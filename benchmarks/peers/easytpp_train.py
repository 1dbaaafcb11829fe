"""Train one of EasyTPP's models on arrays of events. Runs in the peer's environment.

Times are the process's CPU seconds, and each batch has sequences of like length.
"""

import argparse
import json
import time

import numpy as np
import torch
from easy_tpp import model as models
from easy_tpp.config_factory import ModelConfig

BATCH, PATIENCE = 32, 5


def batches(sequences, types):
    """Padded batches, as EasyTPP's models take them."""
    sequences = sorted(sequences, key=lambda sequence: len(sequence[0]))
    for low in range(0, len(sequences), BATCH):
        group = sequences[low : low + BATCH]

        def pad(columns, value=0):
            tensors = [torch.as_tensor(column) for column in columns]
            return torch.nn.utils.rnn.pad_sequence(tensors, True, value)

        kinds = pad([kind for _, kind in group], types)
        later = torch.ones(kinds.shape[1], kinds.shape[1], dtype=torch.bool).triu(1)
        yield {
            "time_seqs": pad([day for day, _ in group]).float(),
            "time_delta_seqs": pad([np.diff(day, prepend=day[0]) for day, _ in group]).float(),
            "type_seqs": kinds,
            "seq_non_pad_mask": kinds < types,
            "attention_mask": later.expand(len(group), -1, -1),
        }


def update(model, optimiser, batch):
    loss, count = model.loglike_loss(**batch)
    optimiser.zero_grad()
    (loss / count).backward()
    optimiser.step()
    return count


def log_likelihood(model, held):
    with torch.no_grad():
        losses, counts = zip(*(model.loglike_loss(**batch) for batch in held), strict=True)
    return -float(sum(losses)) / sum(counts)


def epoch(model, optimiser, training, rng):
    return sum(update(model, optimiser, training[i]) for i in rng.permutation(len(training)))


def one_pass(model, optimiser, training, _, test, rng):
    start = time.process_time()
    count = epoch(model, optimiser, training, rng)
    rate = count / (time.process_time() - start)
    return {"events": count, "events_a_second": rate, "test": log_likelihood(model, test)}


def converge(model, optimiser, training, validation, test, rng):
    """Each epoch's time and scores, until validation stops improving. Testing is off the clock."""
    epochs, scores, testing = [], [], 0.0
    while not scores or len(scores) - np.argmax(scores) <= PATIENCE:
        epoch(model, optimiser, training, rng)
        scores.append(log_likelihood(model, validation))
        now = time.process_time()
        tested = log_likelihood(model, test)
        epochs.append({"seconds": now - testing, "validation": scores[-1], "test": tested})
        testing += time.process_time() - now
    return {"epochs": epochs}


def main():
    jobs = {"one-pass": one_pass, "converge": converge}
    parser = argparse.ArgumentParser()
    parser.add_argument("data")
    parser.add_argument("model")
    parser.add_argument("job", choices=jobs)
    parser.add_argument("--hidden", type=int, default=32)
    parser.add_argument("--unit", type=float, default=1, help="of the model's time, in days")
    asked = parser.parse_args()
    torch.set_num_threads(1)
    torch.manual_seed(0)
    data, rng = dict(np.load(asked.data)), np.random.default_rng(0)
    data["time"] = data["time"] / asked.unit
    starts = np.flatnonzero(np.diff(data["sequence"].astype(int), prepend=-1))
    days, kinds = (np.split(x, starts[1:]) for x in (data["time"], data["type"].astype(np.int64)))
    types = int(data["type"].max()) + 1
    parts = [
        [(days[i], kinds[i]) for i in np.flatnonzero(data["part"][starts] == part)]
        for part in range(3)
    ]
    config = ModelConfig(
        hidden_size=asked.hidden,
        num_event_types=types,
        num_event_types_pad=types + 1,
        event_pad_index=types,
        model_specs={"ode_num_sample_per_step": 2, "num_mix_components": 16, "P": 16},
    )
    log_gaps = np.log(np.concatenate([np.diff(day) for day, _ in parts[0]]))
    config.mean_log_inter_time, config.std_log_inter_time = log_gaps.mean(), log_gaps.std()
    model = getattr(models, asked.model)(config)
    optimiser = torch.optim.Adam(model.parameters(), lr=3e-3)
    padded = (list(batches(part, types)) for part in parts)
    print(json.dumps(jobs[asked.job](model, optimiser, *padded, rng)))


if __name__ == "__main__":
    main()
