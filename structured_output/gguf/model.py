"""Load the weights of a GGUF file, whole or split, through transformers."""

import gc
import shutil
import struct
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from ..errors import StructuredOutputError
from .location import Location, open_file


def load_model(location: Location, dtype: Any) -> Any:
    from transformers import AutoModelForCausalLM

    with _one_file(location.fetch()) as path:
        loaded: Any = AutoModelForCausalLM.from_pretrained(
            path.parent, gguf_file=str(path.absolute()), dtype=dtype, output_loading_info=True
        )
        gc.collect()  # The file stays mapped, and so open, until its reader is collected.
    model, report = loaded
    # transformers fills missing weights with random numbers, and only logs it.
    if missing := sorted(report["missing_keys"]):
        raise StructuredOutputError(f"it lacks {len(missing)} weights, such as {missing[0]}")
    return model


@contextmanager
def _one_file(shards: list[Path]) -> Iterator[Path]:
    """transformers reads only a single file, so shards are joined in a temporary one."""
    if len(shards) == 1:
        yield shards[0]
        return
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        path = Path(folder, "joined.gguf")
        with path.open("wb") as joined:
            _join(shards, joined)
        yield path


def _join(shards: list[Path], joined: BinaryIO) -> None:
    table, base = [], 0
    data_starts: list[int] = []
    for shard in shards:
        with open_file(shard) as reader:
            metadata, tensors = reader.metadata(), reader.tensors()
        own_alignment = metadata.get("general.alignment", 32)
        if not data_starts:
            alignment = own_alignment
            spans = [span for key, span in reader.spans.items() if not key.startswith("split.")]
        data_starts.append(_round_up(reader.position, own_alignment))
        for tensor in tensors:
            name, rank = tensor.name.encode(), len(tensor.dimensions)
            fields = (len(name), name, rank, *tensor.dimensions, tensor.type, base + tensor.offset)
            table.append(struct.pack(f"<Q{len(name)}sI{rank}QIQ", *fields))
        base += _round_up(max(shard.stat().st_size - data_starts[-1], 0), alignment)
    joined.write(struct.pack("<4sIQQ", b"GGUF", 3, len(table), len(spans)))
    with shards[0].open("rb") as first:
        for start, end in spans:
            first.seek(start)
            joined.write(first.read(end - start))
    joined.writelines(table)
    for shard, start in zip(shards, data_starts, strict=True):
        joined.write(bytes(-joined.tell() % alignment))
        with shard.open("rb") as source:
            source.seek(start)
            shutil.copyfileobj(source, joined, 1 << 24)


def _round_up(size: int, alignment: int) -> int:
    return size + -size % alignment
