"""The Triton kernel of `apply_bitmask`."""

from typing import Any

import torch
import triton
import triton.language as tl

BLOCK = 4096
WARPS = 4


# These change with the batch, and Triton would otherwise compile again in the middle of serving.
@triton.jit(  # type: ignore[untyped-decorator]
    do_not_specialize=["logit_rows", "mask_rows"],
    do_not_specialize_on_alignment=["bitmask", "targets", "sources"],
)
def mask_logits(  # type: ignore[no-untyped-def]
    logits,
    bitmask,
    targets,
    sources,
    logit_rows,
    mask_rows,
    width,
    words,
    row_stride,
    column_stride,
    BLOCK: tl.constexpr,
):
    job = tl.program_id(0).to(tl.int64)
    target = job if targets is None else tl.load(targets + job).to(tl.int64)
    source = job if sources is None else tl.load(sources + job).to(tl.int64)
    if (target >= 0) & (target < logit_rows) & (source >= 0) & (source < mask_rows):
        start = tl.program_id(1) * BLOCK
        group = tl.program_id(1) * (BLOCK // 8) + tl.arange(0, BLOCK // 8)
        word = tl.load(bitmask + source * words + group // 4, mask=group // 4 < words, other=0)
        byte = (word >> (group % 4 * 8) & 0xFF)[:, None]
        lane = tl.arange(0, 8)[None, :]
        token = group[:, None] * 8 + lane
        address = logits + target * row_stride + token.to(tl.int64) * column_stride
        allowed = (byte >> lane & 1) != 0
        if start + BLOCK <= width:
            # Eight tokens share each predicate, which lets these be 128-bit accesses.
            old = tl.load(address, mask=(byte != 0) & (byte != 0xFF))
            tl.store(address, tl.where(allowed, old, float("-inf")), mask=byte != 0xFF)
        else:
            tl.store(address, float("-inf"), mask=(token < width) & ~allowed)


def launch(logits: torch.Tensor, bitmask: torch.Tensor, targets: Any, sources: Any) -> None:
    """Mask row `targets[i]` of the logits with row `sources[i]` of a contiguous bitmask.

    `None` stands for 0, 1, 2 and so on.
    """
    rows, width = logits.shape
    grid = (rows if targets is None else len(targets), triton.cdiv(width, BLOCK))
    mask_logits[grid](
        logits,
        bitmask,
        targets,
        sources,
        rows,
        len(bitmask),
        width,
        bitmask.shape[1],
        logits.stride(0),
        logits.stride(1),
        BLOCK=BLOCK,
        num_warps=WARPS,
    )
