"""vLLM's own model runner and rejection sampler on a CPU, with Triton's interpreter for kernels.

Unlike `cpu_worker`, this runner takes its drafts only from a speculator, as it does on a GPU. Name
`real_runner.Worker` as the worker's class. Only the attention kernels are replaced.
"""

import os

import torch
import vllm.v1.worker.cpu.shm  # noqa: F401  It patches torch for the modules below.
from triton.runtime.interpreter import InterpreterBuilder, TensorHandle
from vllm.v1.attention.backends.cpu_attn import ops
from vllm.v1.worker.cpu_worker import CPUWorker


def write_cache(keys, values, key_cache, value_cache, slots, *_, **__):
    """A cache is `[block, head, place, size]`."""
    for row, slot in enumerate(slots.tolist()):
        if slot >= 0:
            block, place = divmod(slot, key_cache.shape[2])
            key_cache[block, :, place], value_cache[block, :, place] = keys[row], values[row]


def attention(*, query, key_cache, value_cache, output, query_start_loc, seq_lens, **others):
    starts = query_start_loc.tolist()
    for index, length in enumerate(seq_lens.tolist()):
        own, places = slice(*starts[index : index + 2]), torch.arange(length)
        blocks = others["block_table"][index, places // key_cache.shape[2]].long()
        keys, values = (c[blocks, :, places % c.shape[2]] for c in (key_cache, value_cache))
        visible = places <= places[own.start - own.stop :, None]
        heads_first = (part.transpose(0, 1) for part in (query[own], keys, values))
        output[own] = torch.nn.functional.scaled_dot_product_attention(
            *heads_first, visible, scale=others["scale"], enable_gqa=True
        ).transpose(0, 1)


def splat(builder, shape, scalar, stock=InterpreterBuilder.create_splat):
    """The interpreter would give the result of a comparison its operands' type."""
    block = stock(builder, shape, scalar)
    return (
        TensorHandle(block.data.astype(bool), block.dtype) if scalar.data.dtype == bool else block
    )


assert os.environ["TRITON_INTERPRET"] == "1"
InterpreterBuilder.create_splat = splat
ops.cpu_attn_reshape_and_cache, ops.cpu_attention_with_kv_cache = write_cache, attention
ops.cpu_attn_get_scheduler_metadata = lambda *_, **__: None
torch.ops._C.init_cpu_memory_env = lambda *_: None


class Worker(CPUWorker):
    pass
