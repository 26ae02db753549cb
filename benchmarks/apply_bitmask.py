"""Time apply_bitmask beside xgrammar's kernels, on real masks over the Llama 3 vocabulary."""

import json
import random
import sys
import time
from functools import partial
from importlib.util import find_spec

import numpy as np
import torch
import xgrammar
from common import (
    ROOT,
    check_target,
    make_parser,
    print_table,
    race,
    read_records,
    tokenizer_source,
)

from structured_output import Constraint, ManagerConfig, StructuredOutputManager, apply_bitmask
from structured_output.kernels import cpu

TARGET = 6


def real_masks(arguments, count):
    """The mask at a random token of each of `count` random documents."""
    if arguments.data:
        records = read_records(arguments.data, "serving.jsonl.gz")
    else:
        print("No --data: the masks come from examples/person.json alone.")
        schema = json.loads((ROOT / "examples/person.json").read_text())
        person = {"name": "Augusta Ada King", "age": 36, "city": "Greater London"}
        records = [{"schema": schema, "documents": [json.dumps(person)]}]
    rng, grammars = random.Random(0), []
    with StructuredOutputManager(ManagerConfig(tokenizer_source(arguments))) as manager:
        for record in rng.choices(records, k=count):
            text = rng.choice(record["documents"])
            ids = manager.tokenizer.encode(text, add_special_tokens=False)
            grammars.append(manager.grammar_init(Constraint.json_schema(record["schema"])).result())
            assert grammars[-1].accept(ids[: rng.randrange(len(ids))])
        return manager.grammar_bitmask(grammars).copy(), len(manager.tokenizer)


def numba_kernel():
    """The alternative to the C extension, measured where Numba is installed."""
    start = time.perf_counter()
    import numba

    @numba.njit(nogil=True)
    def kernel(values, bitmask, fill):
        for row in range(len(values)):
            for w in range(values.shape[1] // 32):
                word, chunk = bitmask[row, w], values[row, w * 32 : w * 32 + 32]
                if word == 0:
                    chunk[:] = fill
                elif word != -1:
                    for bit in range(32):
                        chunk[bit] = chunk[bit] if word >> bit & 1 else fill

    def apply(logits, bitmask):
        bits = {2: torch.int16, 4: torch.int32}[logits.itemsize]
        fill = torch.tensor([-torch.inf], dtype=logits.dtype).view(bits).numpy()[0]
        kernel(logits.view(bits).numpy(), bitmask, fill)

    apply(torch.zeros(1, 32), np.zeros((1, 1), np.int32))
    print(f"Numba took {time.perf_counter() - start:.2f} s to import and compile.")
    return apply


def cpu_kernels():
    kernels = {
        "ours": apply_bitmask,
        "xgrammar": lambda x, m: xgrammar.apply_token_bitmask_inplace(x, torch.from_numpy(m)),
        "ours without AVX2": partial(cpu.apply, rows=None, portable=True),
    }
    return kernels | ({"Numba": numba_kernel()} if find_spec("numba") else {})


def cuda_kernels():
    """Each starts from a bitmask on the host. xgrammar gets one that is already pinned."""
    pinned = {}

    def theirs(logits, bitmask, backend):
        if len(bitmask) not in pinned:
            pinned[len(bitmask)] = torch.from_numpy(bitmask).pin_memory()
        uploaded = pinned[len(bitmask)].cuda(non_blocking=True)
        xgrammar.apply_token_bitmask_inplace(logits, uploaded, backend=backend)

    kernels = {"ours": apply_bitmask, "xgrammar": partial(theirs, backend="triton")}
    try:
        theirs(torch.zeros(2, 32, device="cuda"), np.zeros((2, 1), np.int32), "cuda")
    except (ImportError, OSError, RuntimeError) as error:
        print(f"xgrammar's CUDA kernel could not be built: {error}")
        return kernels
    return kernels | {"xgrammar CUDA": partial(theirs, backend="cuda")}


def measure(kernels, masks, width, dtype, batch, device):
    """Microseconds a row, over all the masks, `batch` at a time."""
    original = torch.randn(batch, width, dtype=dtype, device=device)
    logits, results = original.clone(), []
    for kernel in kernels.values():
        results.append(original.clone())
        kernel(results[-1], masks[:batch])
    assert all(torch.equal(results[0], other) for other in results), "the kernels disagree"

    def sweep(kernel):
        for start in range(0, len(masks), batch):
            kernel(logits, masks[start : start + batch])

    contenders = kernels | {"plain fill": lambda x, _: x.fill_(-torch.inf)}
    wait = torch.cuda.synchronize if logits.is_cuda else lambda: None
    seconds = race({name: partial(sweep, k) for name, k in contenders.items()}, 9, wait, wait)
    return {name: value / len(masks) * 1e6 for name, value in seconds.items()}


def main():
    parser = make_parser(__doc__)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    masks, width = real_masks(arguments, 256)
    kernels = cuda_kernels() if arguments.device == "cuda" else cpu_kernels()
    rows, worst = [], float("inf")
    for dtype in (torch.float32, torch.bfloat16, torch.float16):
        for batch in (1, 16, 256):
            times = measure(kernels, masks, width, dtype, batch, arguments.device)
            ratio = times["xgrammar"] / times["ours"]
            worst = min(worst, ratio)
            cells = [f"{value:.1f}" for value in times.values()]
            rows.append([str(dtype).removeprefix("torch."), batch, *cells, f"{ratio:.1f}×"])
    print_table(["µs a row", "batch", *times, "xgrammar / ours"], rows)
    if arguments.device == "cpu":
        sys.exit(not check_target(f"{TARGET}× xgrammar", f"{worst:.1f}× at worst", worst >= TARGET))


if __name__ == "__main__":
    main()
