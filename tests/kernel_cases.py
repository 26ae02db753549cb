"""The cases that every kernel must get right, and the judge of them."""

import itertools

import numpy as np
import torch

DTYPES = [torch.float32, torch.float16, torch.bfloat16]
LAYOUTS = {
    "contiguous": lambda base, width: base[:4, :width].contiguous(),
    "offset": lambda base, width: base[:4, 3 : width + 3],
    "row stride": lambda base, width: base[::2, :width],
    "column stride": lambda base, width: base[:4, : 2 * width : 2],
}


def random_bitmask(rng, rows, words):
    mixed = rng.integers(-(2**31), 2**31, (rows, words))
    bitmask = np.choose(rng.integers(0, 3, (rows, words)), [0, -1, mixed]).astype(np.int32)
    bitmask[1] = -1
    return bitmask


def expected(logits, bitmask, indices=None):
    result = logits.cpu().clone()
    tokens = np.arange(logits.shape[1])
    for row in range(len(logits)) if indices is None else indices:
        words = np.append(bitmask[row], np.zeros(len(tokens), np.int32))
        result[row, torch.from_numpy(words[tokens // 32] >> tokens % 32 & 1 == 0)] = -torch.inf
    return result


def check_kernel(apply, dtype, device="cpu", widths=(1, 31, 64, 1000, 8192 + 77)):
    rng = np.random.default_rng(0)
    for width, layout, indices in itertools.product(widths, LAYOUTS.values(), [None, [3, 0]]):
        base = torch.from_numpy(rng.normal(size=(8, 2 * width + 3))).to(device, dtype)
        reference = base.cpu().clone()
        logits, wanted = layout(base, width), layout(reference, width)
        words = max(1, -(-width // 32) + rng.integers(-2, 2))
        bitmask = random_bitmask(rng, 4, words)
        wanted.copy_(expected(logits, bitmask, indices))
        apply(logits, bitmask, None if indices is None else np.array(indices))
        assert torch.equal(logits.cpu(), wanted)
        assert torch.equal(base.cpu(), reference), "memory outside the logits changed"
