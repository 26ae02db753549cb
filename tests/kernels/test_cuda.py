"""The CUDA path: on a GPU where there is one, and as far as possible without."""

import gc
import os
import sys
import threading
import weakref
from pathlib import Path

import numpy as np
import pytest
import torch
from kernel_cases import DTYPES, check_kernel, expected, random_bitmask
from support import PERSON, byte_tokenizer, run_python

from structured_output import (
    Constraint,
    ManagerConfig,
    StructuredOutputError,
    StructuredOutputManager,
    apply_bitmask,
    generate,
)
from structured_output.kernels import apply
from structured_output.kernels.staging import Staging
from structured_output.runtimes.transformers.weights import weights_dtype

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


def test_the_device_table_uploads_a_mask_once_and_survives_eviction_and_failed_uploads():
    run_python(
        """
        import itertools, types, weakref, numpy as np, torch
        from kernel_cases import expected, random_bitmask
        from structured_output.kernels.device_table import DeviceTable
        from structured_output.kernels.staging import Staging
        done, sent = types.SimpleNamespace(query=lambda: True), []
        def send(source, _):
            if len(sent) == failing:
                raise torch.OutOfMemoryError
            sent.append(len(source))
            return source.clone(), done
        rows = random_bitmask(np.random.default_rng(0), 6, 40)
        class Mask:
            def __init__(self, serial):
                self.serial, self.data = serial, rows[serial].tobytes()
        def step(chosen):
            logits, sent[:] = torch.randn(len(chosen), 1275), []
            wanted = expected(logits, rows[[1 if i is None else i for i in chosen]])
            masks = [None if i is None else Mask(i) for i in chosen]
            table.apply(logits, masks)
            assert torch.equal(logits, wanted)
            return weakref.ref(masks[0])
        staging, failing = Staging(lambda n: torch.empty(n, dtype=torch.int32), send), None
        table = DeviceTable(staging, 40, rows=3)
        steps = [([0, 2, 0], 2), ([2, None, 0], 0), ([3, 4, 0], 2), ([2, 0], 1), ([0, 2, 3, 5], 4)]
        for chosen, uploads in steps:
            assert step(chosen)() is None, "the table keeps a mask alive"
            assert sum(sent) == uploads * 41 + 2 * sum(i is not None for i in chosen)
        for fails_at, after in itertools.product(range(3), ([4, 5], [0, 2, 3])):
            table = DeviceTable(staging, 40, rows=3)
            step([0, 2, 3])
            try:
                failing = fails_at
                step([4, 5])
            except torch.OutOfMemoryError:
                failing = None
            assert failing is None
            step(after)
        """,
        env=INTERPRETED,
    )


@pytest.fixture
def bytewise():
    with StructuredOutputManager(ManagerConfig(byte_tokenizer())) as manager:
        yield manager


def digits(manager, count):
    return manager.grammar_init(Constraint.regex(f"[0-{count}]+")).result()


def test_masks_have_the_same_serial_number_only_if_they_are_the_same(bytewise):
    batch = bytewise.masks([digits(bytewise, count) for count in (1, 2, 1)])._batch
    first, second, third = (mask.serial for mask in batch.masks())
    assert first == third != second


def test_closing_frees_the_device_tables_of_every_thread(bytewise):
    tables, is_filled, may_end = weakref.WeakSet(), threading.Event(), threading.Event()
    masks = bytewise.masks([digits(bytewise, 1)])

    def hold():
        tables.add(masks._buffers.device_tables.setdefault("stream", Staging()))
        is_filled.set()
        may_end.wait()

    threading.Thread(target=hold).start()
    is_filled.wait()
    held = len(tables)
    bytewise.close()
    gc.collect()
    left = len(tables)
    may_end.set()
    assert (held, left) == (1, 0)


def test_pinned_buffers_are_on_the_host_whatever_the_default_device(monkeypatch):
    from structured_output.kernels.staging import _pinned

    empty = torch.empty  # Memory cannot be pinned without a driver.
    monkeypatch.setattr(torch, "empty", lambda *size, pin_memory, **rest: empty(*size, **rest))
    with torch.device("meta"):
        assert _pinned(8).is_cpu


def test_doing_without_triton_is_announced(monkeypatch):
    monkeypatch.setitem(sys.modules, "triton", None)
    with pytest.warns(RuntimeWarning, match="Triton cannot run.*install triton"):
        assert not apply._has_triton.__wrapped__()


def test_warming_up_compiles_the_kernel_only_where_cuda_is_in_use(bytewise, monkeypatch):
    from structured_output.kernels import cuda

    widths = []
    monkeypatch.setattr(apply, "_has_triton", lambda: True)
    monkeypatch.setattr(cuda, "compile_kernels", lambda width, _: widths.append(width))
    for is_in_use in (False, True):
        monkeypatch.setattr(torch.cuda, "is_initialized", is_in_use.__bool__)
        bytewise.warm_up()
    assert widths == [len(bytewise.tokenizer)]


class OnDevice(torch.Tensor):
    is_cuda, is_cpu = True, False


def test_a_capture_refuses_whatever_is_on_the_host(bytewise, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_current_stream_capturing", lambda: True)
    monkeypatch.setattr(apply, "_has_triton", lambda: False)
    logits, bitmask = torch.zeros(1, 32).as_subclass(OnDevice), np.ones((1, 1), np.int32)
    resident = torch.from_numpy(bitmask).as_subclass(OnDevice)
    for call in (
        lambda: apply_bitmask(logits, bitmask),
        lambda: apply_bitmask(logits, resident, indices=[0]),
        lambda: bytewise.masks([digits(bytewise, 1)]).apply(logits),
    ):
        with pytest.raises(StructuredOutputError, match="while a CUDA graph is captured"):
            call()
    apply_bitmask(logits, resident)
    assert logits.isfinite().sum() == 1


@pytest.mark.parametrize(
    ("device", "capability", "dtype"),
    [("cpu", 0, torch.float32), ("cuda", 7, torch.float16), ("cuda", 9, torch.bfloat16)],
)
def test_gguf_weights_have_half_precision_on_a_gpu(device, capability, dtype, monkeypatch):
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: (capability, 0))
    assert weights_dtype(torch.device(device), is_gguf=True) is dtype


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
def test_after_warming_up_no_batch_compiles_on_a_gpu(bytewise, monkeypatch):
    torch.cuda.init()
    bytewise.warm_up()
    compiled = []
    monkeypatch.setattr(triton.knobs.runtime, "jit_cache_hook", lambda **k: compiled.append(k))
    for count in range(1, 10):
        grammars = [digits(bytewise, each) for each in range(count)]
        bitmask, width = bytewise.grammar_bitmask(grammars), len(bytewise.tokenizer)
        wanted = expected(torch.zeros(count, width), bitmask)
        with torch.device("cuda"):
            first, second, third = (torch.zeros(count, width) for _ in range(3))
            bytewise.masks(grammars).apply(first)
            apply_bitmask(second, bitmask)
            apply_bitmask(third, bitmask, indices=range(count))
        assert all(torch.equal(logits.cpu(), wanted) for logits in (first, second, third))
    assert not compiled
    before = torch.cuda.memory_allocated()
    bytewise.close()
    assert torch.cuda.memory_allocated() < before


@pytest.mark.gpu
def test_a_graph_replays_with_whatever_its_bitmask_holds_on_a_gpu():
    rng = np.random.default_rng(0)
    logits, rows = torch.zeros(4, 1275, device="cuda"), torch.tensor([0, 2], device="cuda")
    bitmask, graph = torch.zeros(4, 40, dtype=torch.int32, device="cuda"), torch.cuda.CUDAGraph()
    apply_bitmask(logits, bitmask, indices=rows)
    with torch.cuda.graph(graph):
        with pytest.raises(StructuredOutputError, match="CUDA graph"):
            apply_bitmask(logits, random_bitmask(rng, 4, 40))
        apply_bitmask(logits, bitmask, indices=rows)
    for _ in range(3):
        bitmask.copy_(torch.from_numpy(mask := random_bitmask(rng, 4, 40)))
        logits.zero_()
        graph.replay()
        assert torch.equal(logits.cpu(), expected(torch.zeros(4, 1275), mask, [0, 2]))


@pytest.mark.gpu
def test_the_engine_runs_on_a_gpu():
    result = generate(
        "Ada is 36.", Constraint.json_schema(PERSON), temperature=0.7, top_p=0.9, seed=1
    )
    assert set(result.value) == {"name", "age"}
