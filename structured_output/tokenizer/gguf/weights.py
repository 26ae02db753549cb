"""The weights of a GGUF model, whole or split, as one file that transformers can load."""

import gc
import shutil
import struct
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import BinaryIO

from ...errors import StructuredOutputError
from .location import Location, open_file


def check_shards(shards: list[Path]) -> None:
    """Raise if the weights are missing or cut short."""
    for shard in shards:
        with open_file(shard) as reader:
            reader.metadata()
            offsets = [tensor.offset for tensor in reader.tensors()]
        if not offsets and len(shards) == 1:
            raise StructuredOutputError("it holds a vocabulary but no weights")
        if offsets and reader.position + max(offsets) >= shard.stat().st_size:
            raise StructuredOutputError(f"{shard} is truncated; download it again")


@contextmanager
def whole_file(location: Location) -> Iterator[Path]:
    """transformers reads only a single file, so shards are joined in a temporary one."""
    # transformers would build the whole model before it noticed.
    check_shards(shards := location.fetch())
    with ExitStack() as stack:
        path = shards[0]
        if len(shards) > 1:
            folder = stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True))
            with (path := Path(folder, "joined.gguf")).open("wb") as joined:
                _join(shards, joined)
        stack.callback(gc.collect)  # The file stays mapped until transformers' reader is collected.
        yield path.absolute()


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
