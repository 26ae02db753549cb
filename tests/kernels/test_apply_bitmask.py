from functools import partial

import numpy as np
import pytest
import torch
from kernel_cases import DTYPES, check_kernel, expected, random_bitmask
from support import run_python

from structured_output import StructuredOutputError, apply_bitmask
from structured_output.kernels import any_device, cpu


def public(logits, bitmask, rows):
    apply_bitmask(logits, bitmask, indices=rows)


@pytest.mark.parametrize("dtype", [*DTYPES, torch.float64])
@pytest.mark.parametrize("kernel", [public, partial(cpu.apply, portable=True), any_device.apply])
def test_exactly_the_banned_logits_change(kernel, dtype):
    check_kernel(kernel, dtype)


def test_tensors_single_rows_and_strided_bitmasks_are_taken():
    bitmask = random_bitmask(np.random.default_rng(1), 3, 8)[:, ::2]
    logits = torch.randn(3, 100, requires_grad=True)
    wanted = expected(logits.detach(), bitmask, [0, 2])
    apply_bitmask(logits, torch.from_numpy(bitmask), indices=torch.tensor([2]))
    apply_bitmask(logits[0], bitmask[0])
    apply_bitmask(logits, bitmask, indices=[])
    assert torch.equal(logits, wanted)


def test_a_banned_nan_becomes_minus_infinity():
    logits = torch.full((1, 64), torch.nan)
    apply_bitmask(logits, np.array([[1, 0]], np.int32))
    assert logits[0, 0].isnan() and (logits[0, 1:] == -torch.inf).all()


def test_numpy_logits_need_no_torch():
    run_python("""
        import sys, numpy as np
        from structured_output import apply_bitmask
        logits = np.zeros(3, np.float32)
        apply_bitmask(logits, np.array([0b101], np.int32))
        assert logits.tolist() == [0, -np.inf, 0] and "torch" not in sys.modules
    """)


@pytest.mark.parametrize(
    ("logits", "bitmask", "indices", "message"),
    [
        (torch.zeros(2, 32), np.zeros((3, 1), np.int32), None, "2 rows of logits and 3"),
        (torch.zeros(2, 32), np.zeros((2, 1), np.int64), None, "int32"),
        (torch.zeros(2, 32).int(), np.zeros((2, 1), np.int32), None, "float32"),
        (torch.zeros(2, 1, 32), np.zeros((2, 1), np.int32), None, "dimensions"),
        (torch.zeros(2, 32), np.zeros((2, 1), np.int32), [2], "indices"),
        (torch.zeros(2, 32), np.zeros((2, 1), np.int32), [-1], "indices"),
        (torch.zeros(2, 32), np.zeros((2, 1), np.int32), [True, False], "integers"),
        (torch.zeros(32).expand(2, 32), np.zeros((2, 1), np.int32), None, "share memory"),
    ],
)
def test_bad_arguments_are_refused_before_anything_is_written(logits, bitmask, indices, message):
    with pytest.raises(StructuredOutputError, match=message):
        apply_bitmask(logits, bitmask, indices=indices)
    assert not logits.any()


@pytest.mark.parametrize("dtype", [*DTYPES, torch.float64])
def test_a_bitmask_of_no_width_bans_everything(dtype):
    logits = torch.zeros(2, 70, dtype=dtype)
    apply_bitmask(logits, np.zeros((2, 0), np.int32))
    assert logits.isneginf().all()
