"""The CUDA path: on a GPU where there is one, and as far as possible without."""

import os
from pathlib import Path

import numpy as np
import pytest
import torch
from kernel_cases import DTYPES, check_kernel, expected, random_bitmask
from support import PERSON, run_python

from structured_output import Constraint, apply_bitmask, generate
from structured_output.kernels.staging import Staging

triton = pytest.importorskip("triton")
INTERPRETED = os.environ | {"TRITON_INTERPRET": "1", "PYTHONPATH": str(Path(__file__).parents[1])}


def test_the_kernel_is_exact_in_tritons_interpreter():
    # The interpreter is chosen when Triton is imported, hence a process of its own.
    run_python(
        """
        import types, torch
        from kernel_cases import DTYPES, check_kernel
        from structured_output.kernels import cuda, staging, triton_kernel
        done = types.SimpleNamespace(query=lambda: True)
        host = staging.Staging(
            lambda size: torch.empty(size, dtype=torch.int32), lambda t, _: (t.clone(), done)
        )
        def resident(logits, bitmask, rows):
            rows = None if rows is None else torch.tensor([*rows, 99, -1])
            triton_kernel.launch(logits, torch.from_numpy(bitmask), rows, rows)
        for dtype in DTYPES:
            check_kernel(lambda *arguments: cuda.apply_staged(host, *arguments), dtype)
            check_kernel(resident, dtype, widths=[4096 + 9])
        """,
        env=INTERPRETED,
    )


def test_the_device_table_uploads_a_mask_once_and_survives_eviction():
    run_python(
        """
        import types, numpy as np, torch
        from kernel_cases import expected, random_bitmask
        from structured_output.kernels.device_table import DeviceTable
        from structured_output.kernels.staging import Staging
        done, sent = types.SimpleNamespace(query=lambda: True), []
        def send(source, _):
            sent.append(len(source))
            return source.clone(), done
        table = DeviceTable(Staging(lambda n: torch.empty(n, dtype=torch.int32), send), 40, rows=3)
        rows = random_bitmask(np.random.default_rng(0), 6, 40)
        masks = [type("Mask", (), {"data": row.tobytes()})() for row in rows]
        steps = [([0, 2, 0], 2), ([2, None, 0], 0), ([3, 4, 0], 2), ([2, 0], 1), ([0, 2, 3, 5], 4)]
        for chosen, uploads in steps:
            logits, sent[:] = torch.randn(len(chosen), 1275), []
            wanted = expected(logits, rows[[1 if i is None else i for i in chosen]])
            table.apply(logits, [None if i is None else masks[i] for i in chosen])
            assert torch.equal(logits, wanted)
            assert sum(sent) == uploads * 41 + 2 * sum(i is not None for i in chosen)
        """,
        env=INTERPRETED,
    )


@pytest.mark.parametrize("architecture", [80, 90])
@pytest.mark.parametrize("dtype", ["fp32", "fp16", "bf16"])
def test_the_kernel_compiles_to_128_bit_stores(architecture, dtype):
    from triton.backends.compiler import GPUTarget
    from triton.compiler import ASTSource

    from structured_output.kernels.triton_kernel import BLOCK, WARPS, mask_logits

    constants = {"sources": None, "column_stride": 1, "BLOCK": BLOCK}
    types = {"logits": f"*{dtype}", "bitmask": "*i32", "targets": "*i32"}
    names = mask_logits.arg_names
    signature = {n: "constexpr" if n in constants else types.get(n, "i32") for n in names}
    aligned = {(names.index(n),): [["tt.divisibility", 16]] for n in ("logits", "row_stride")}
    compiled = triton.compile(
        ASTSource(mask_logits, signature, constants, aligned),
        target=GPUTarget("cuda", architecture, 32),
        options={"num_warps": WARPS},
    )
    assert compiled.asm["cubin"]
    assert "st.global.v4" in compiled.asm["ptx"]


class DelayedCopy:
    """A copy that reads its source only when it ends, as a device that lags behind does."""

    def __init__(self, source):
        self.source, self.target, self.done = source, torch.empty_like(source), False

    def end(self):
        self.target.copy_(self.source)
        self.done = True

    def query(self):
        return self.done


def test_a_staging_buffer_is_reused_only_after_its_copy_ends():
    copies, allocations, uploads = [], [], []

    def allocate(size):
        allocations.append(size)
        return torch.empty(size, dtype=torch.int32)

    def send(source, _device):
        copies.append(DelayedCopy(source))
        return copies[-1].target, copies[-1]

    staging = Staging(allocate, send)
    for number in range(50):
        uploads.append(staging.upload("cpu", np.full((2, 8), number, np.int32)))
        if len(copies) > 2:
            copies.pop(0).end()
    for copy in copies:
        copy.end()
    assert [upload.unique().item() for upload in uploads] == list(range(50))
    assert len(allocations) == 3


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("resident", [False, True])
def test_exactly_the_banned_logits_change_on_a_gpu(dtype, resident):
    def apply(logits, bitmask, rows):
        if resident:
            bitmask = torch.from_numpy(bitmask).cuda()
            rows = None if rows is None else torch.from_numpy(rows).cuda()
        apply_bitmask(logits, bitmask, indices=rows)

    check_kernel(apply, dtype, "cuda", widths=(1, 1000, 50257, 128256))


@pytest.mark.gpu
def test_a_busy_gpu_neither_stalls_the_host_nor_sees_a_later_bitmask():
    rng = np.random.default_rng(0)
    masks = [random_bitmask(rng, 4, 4008) for _ in range(20)]
    batches = torch.zeros(20, 4, 128256, device="cuda")
    buffer = masks[0].copy()
    apply_bitmask(batches[0], buffer, indices=[0, 2])
    torch.cuda._sleep(10_000_000_000)
    torch.cuda.set_sync_debug_mode("error")
    try:
        for logits, mask in zip(batches, masks, strict=True):
            buffer[:] = mask
            apply_bitmask(logits, buffer, indices=[0, 2])
        assert not torch.cuda.current_stream().query(), "the host waited for the device"
    finally:
        torch.cuda.set_sync_debug_mode("default")
    for logits, mask in zip(batches, masks, strict=True):
        assert torch.equal(logits.cpu(), expected(torch.zeros(4, 128256), mask, [0, 2]))


@pytest.mark.gpu
def test_the_engine_runs_on_a_gpu():
    result = generate(
        "Ada is 36.", Constraint.json_schema(PERSON), temperature=0.7, top_p=0.9, seed=1
    )
    assert set(result.value) == {"name", "age"}
