"""The probability of each whole option of a choice."""

from collections.abc import Mapping, Sequence

import torch

from .batch import Batch


def option_probabilities(
    batch: Batch,
    prompt: list[int],
    options: Mapping[str, list[int]],
    stop_ids: Sequence[int],
    rows: int,
) -> dict[str, float]:
    """For each option, the probability that the model writes it and stops, scaled to sum to 1.

    `batch` is empty, and may grow to `rows` rows.
    """
    first = batch.forward([prompt]).float().log_softmax(dim=-1)
    names = sorted(options, key=lambda name: len(options[name]))
    totals = dict.fromkeys(options, 0.0)
    for start in range(0, len(names), rows):
        unfinished = names[start : start + rows]
        fork, logprobs, position = batch.copy(), first.expand(len(unfinished), -1), 0
        fork.keep([0] * len(unfinished))
        while unfinished:
            for name, row in zip(unfinished, logprobs, strict=True):
                wanted = options[name][position : position + 1] or list(stop_ids)
                totals[name] += row[wanted].logsumexp(dim=0).item()
            kept = [row for row, name in enumerate(unfinished) if position < len(options[name])]
            if unfinished := [unfinished[row] for row in kept]:
                fork.keep(kept)
                logits = fork.forward([[options[name][position]] for name in unfinished])
                logprobs, position = logits.float().log_softmax(dim=-1), position + 1
    shares = torch.tensor(list(totals.values()), dtype=torch.float64).softmax(dim=0).tolist()
    return dict(sorted(zip(totals, shares, strict=True), key=lambda pair: -pair[1]))
