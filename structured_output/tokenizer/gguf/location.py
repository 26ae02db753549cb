"""Where a GGUF file is: on disk or on the hub, whole or in shards."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ...errors import TokenizerError
from .reader import Reader

_CHUNK = 1 << 20
_ON_THE_HUB = re.compile(r"(\w[\w.-]*/\w[\w.-]*)[/:](.+)")
_SHARD = re.compile(r"(.*-)(\d{5})(-of-(\d{5})\.gguf)", re.IGNORECASE)


@dataclass(frozen=True)
class Location:
    repository: str | None
    file: str

    def read_metadata(self) -> dict[str, Any]:
        """From the hub, only as much as the metadata is downloaded."""
        with self._open() as reader:
            metadata = reader.metadata()
        if metadata.get("split.no", 0) != 0:
            raise TokenizerError(f"{self.file} is a later shard; name the one numbered 00001")
        return metadata

    def fetch(self) -> list[Path]:
        """The local paths of all its shards, in order."""
        names = [self.file]
        if shard := _SHARD.fullmatch(self.file):
            names = [f"{shard[1]}{n + 1:05}{shard[3]}" for n in range(int(shard[4]))]
        if self.repository is None:
            return [Path(name) for name in names]
        from huggingface_hub import hf_hub_download

        return [Path(hf_hub_download(self.repository, name)) for name in names]

    @contextmanager
    def _open(self) -> Iterator[Reader]:
        path: Any = self.file
        if self.repository:
            from huggingface_hub import try_to_load_from_cache

            path = try_to_load_from_cache(self.repository, self.file)
        with open_file(Path(path)) if isinstance(path, str) else self._stream() as reader:
            yield reader

    @contextmanager
    def _stream(self) -> Iterator[Reader]:
        from huggingface_hub import get_session, hf_hub_url
        from huggingface_hub.utils import build_hf_headers  # type: ignore[attr-defined]

        url = hf_hub_url(str(self.repository), self.file)
        headers = build_hf_headers() | {"Accept-Encoding": "identity"}
        with get_session().stream("GET", url, headers=headers, timeout=60) as response:
            if not response.is_success:
                raise TokenizerError(
                    f"cannot load {self.repository}/{self.file}: there is no such local file, "
                    f"and the hub answered {response.status_code}"
                )
            size = int(response.headers.get("Content-Length", 1 << 62))
            yield Reader(self.file, response.iter_bytes(_CHUNK), size)


@contextmanager
def open_file(path: Path) -> Iterator[Reader]:
    with path.open("rb", buffering=0) as file:
        yield Reader(str(path), iter(lambda: file.read(_CHUNK), b""), path.stat().st_size)


def locate(name: str) -> Location | None:
    """`None` unless `name` is a GGUF file. Any local file counts: some tools drop the ending."""
    path = os.path.expanduser(name)
    if os.path.isfile(path):
        return Location(None, path)
    if os.path.isdir(path) or not name.lower().endswith(".gguf"):
        return None
    remote = _ON_THE_HUB.fullmatch(name)
    # A mistyped file in a local folder is not sent to the hub.
    if remote and not os.path.isdir(os.path.dirname(path)):
        return Location(remote[1], remote[2])
    return Location(None, path)
