"""Batched forward passes over a KV cache whose rows come and go."""

import copy
import inspect
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby, islice
from typing import Any

import torch
from torch.nn.functional import pad
from transformers import DynamicCache
from transformers.cache_utils import DynamicLayer, DynamicSlidingWindowLayer

from .heap import trim_if_grown
from .model import cache_argument
from .options import Path

# The fixed cost of a forward pass, as the number of tokens that would take the same time.
_PASS_COST_ON_CPU, _PASS_COST_ELSEWHERE = 24, 256
_MAX_COPIES = 8


def can_share_cache(model: Any) -> bool:
    """Whether rows can be padded into one batch without changing each other's logits."""
    # These rotary embeddings change for every row once any one row is long.
    rope = str(getattr(model.config.get_text_config(decoder=True), "rope_parameters", ""))
    if "longrope" in rope or "dynamic" in rope:
        return False
    plain = (DynamicLayer, DynamicSlidingWindowLayer)
    return all(type(layer) in plain for layer in DynamicCache(config=model.config).layers)


class Batch:
    """The cached sequences, padded on the left to one length."""

    def __init__(self, model: Any, shared: bool) -> None:
        self._model = model
        self._shared = shared
        self._accepted = inspect.signature(model.forward).parameters
        self._cache_name = str(cache_argument(model))
        self._cache: Any = None
        self._mask = torch.zeros(0, 0, dtype=torch.long)
        # When rows are fed different numbers of tokens, padding ends up in the middle of the cache.
        # A model that measures distances by cache index would count that padding as text.
        layers = DynamicCache(config=model.config).layers if shared else []
        windowed = any(type(layer) is not DynamicLayer for layer in layers)
        self._takes_gaps = shared and "position_ids" in self._accepted and not windowed
        config = model.config.get_text_config(decoder=True)
        has_any_mask = config._attn_implementation in ("eager", "sdpa")
        self._takes_trees = (
            self._takes_gaps and has_any_mask and not getattr(config, "alibi", False)
        )
        self.pass_cost = _PASS_COST_ON_CPU if model.device.type == "cpu" else _PASS_COST_ELSEWHERE

    def __len__(self) -> int:
        return len(self._mask)

    def best_width(self, lengths: Sequence[int]) -> int:
        """How many of their pending tokens the rows should be fed in the next pass."""
        if not (self._takes_gaps or (self._shared and len(lengths) == 1)):
            return 1
        fixed = self.pass_cost
        return max(
            sorted({1, *lengths}),
            key=lambda width: sum(min(n, width) for n in lengths) / (fixed + width * len(lengths)),
        )

    def forward(self, feeds: Sequence[Sequence[int]]) -> torch.Tensor:
        """Append `feeds[i]` to row `i`, and return the logits that follow each row."""
        distinct = {} if len(self) else dict.fromkeys(map(tuple, feeds))
        if 0 < len(distinct) < len(feeds):
            # The samples of one prompt share its pass.
            numbers = {feed: number for number, feed in enumerate(distinct)}
            logits, rows = self.forward(list(distinct)), [numbers[tuple(feed)] for feed in feeds]
            self.keep(rows)
            return logits[rows]
        width = max(map(len, feeds))
        ids = torch.tensor([[0] * (width - len(feed)) + [*feed] for feed in feeds])
        fed = torch.tensor([[0] * (width - len(feed)) + [1] * len(feed) for feed in feeds])
        if not len(self):
            # Made without the config, a sliding layer keeps all its keys, so that rows can join.
            self._cache = DynamicCache() if self._shared else None
        self._mask = torch.cat([self._mask, fed], dim=1) if len(self) else fed
        positions = (self._mask.cumsum(dim=1)[:, -width:] - 1).clamp(min=0)
        device = self._model.device
        optional = {"position_ids": positions.to(device), "logits_to_keep": 1}
        output = self._model(
            input_ids=ids.to(device),
            # A row on its own has no padding, and recurrent layers misread a mask with a cache.
            attention_mask=self._mask.to(device) if self._shared else None,
            use_cache=True,
            **{self._cache_name: self._cache},
            **{name: value for name, value in optional.items() if name in self._accepted},
        )
        self._cache = output[self._cache_name]
        if device.type == "cpu":
            trim_if_grown()
        last: torch.Tensor = output.logits[:, -1]
        return last

    def logits_after(
        self, paths: Mapping[int, Sequence[Path]]
    ) -> Iterator[tuple[int, Path, torch.Tensor]]:
        """For each row and each of its paths, the logits if the row went on with those tokens.

        A path comes after any shorter one that it starts with. The batch is left as it is.
        """
        if paths and self._takes_trees:
            yield from self._copy_of(list(paths))._read_trees(paths)
            return
        for row, own in paths.items():
            for _, group in groupby(sorted(own, key=len), len):
                while some := list(islice(group, _MAX_COPIES if self._shared else 1)):
                    copies = self._copy_of([row] * len(some))
                    width = len(some[0]) if self._shared else 1
                    for start in range(0, len(some[0]), width):
                        logits = copies.forward([path[start : start + width] for path in some])
                    yield from zip([row] * len(some), some, logits, strict=True)

    def _read_trees(
        self, paths: Mapping[int, Sequence[Path]]
    ) -> Iterator[tuple[int, Path, torch.Tensor]]:
        """One pass, in which a row is fed all its paths, and each token sees only its own path."""
        places: list[dict[Path, int]] = []
        for own in paths.values():
            nodes = dict.fromkeys(path[:end] for path in own for end in range(1, len(path) + 1))
            places.append({node: place for place, node in enumerate(nodes)})
        width = max(map(len, places))
        ids, depths = torch.zeros(2, len(places), width, dtype=torch.long)
        sees = torch.eye(width, dtype=torch.bool).repeat(len(places), 1, 1)
        for row, tree in enumerate(places):
            ids[row, : len(tree)] = torch.tensor([node[-1] for node in tree])
            depths[row, : len(tree)] = torch.tensor([len(node) for node in tree])
            for node, place in tree.items():
                if len(node) > 1:
                    sees[row, place] |= sees[row, tree[node[:-1]]]
        sees = torch.cat([self._mask.bool()[:, None].expand(-1, width, -1), sees], dim=-1)
        device, dtype = self._model.device, self._model.dtype
        mask = torch.zeros(sees.shape, dtype=dtype).masked_fill(~sees, torch.finfo(dtype).min)
        logits = self._model(
            input_ids=ids.to(device),
            attention_mask=mask[:, None].to(device),
            position_ids=(self._mask.sum(dim=1, keepdim=True) + depths - 1).to(device),
            use_cache=True,
            **{self._cache_name: self._cache},
        ).logits
        for (row, own), tree, found in zip(paths.items(), places, logits, strict=True):
            yield from ((row, path, found[tree[path]]) for path in own)

    def _copy_of(self, rows: list[int]) -> "Batch":
        twin = copy.copy(self)
        if self._shared:
            # These layers replace their tensors and never write to them, so both can use those.
            twin._cache = copy.copy(self._cache)
            twin._cache.layers = list(map(copy.copy, self._cache.layers))
        else:
            twin._cache = copy.deepcopy(self._cache)
        twin.keep(rows)
        return twin

    def join(self, other: "Batch") -> None:
        """Take over the rows of `other`, after this batch's own."""
        if not len(self):
            self._cache, self._mask = other._cache, other._mask
            return
        for ours, theirs in zip(self._cache.layers, other._cache.layers, strict=True):
            if ours.is_initialized:
                ours.keys = _stack(ours.keys, theirs.keys)
                ours.values = _stack(ours.values, theirs.values)
        self._mask = _stack(self._mask[..., None], other._mask[..., None])[..., 0]

    def keep(self, rows: list[int]) -> None:
        """Drop the other rows, and close up the padding and the gaps. Rows may be repeated."""
        if rows == list(range(len(self))):
            return
        self._mask = self._mask[rows]
        if not rows:
            self._cache = None
            return
        columns = self._mask.argsort(dim=1, stable=True)[:, -int(self._mask.sum(dim=1).max()) :]
        self._mask = self._mask.gather(1, columns)
        index = torch.tensor(rows)[:, None], slice(None), columns
        for layer in self._cache.layers:
            if layer.is_initialized:
                layer.keys = layer.keys[index].transpose(1, 2)
                layer.values = layer.values[index].transpose(1, 2)


def _stack(*parts: torch.Tensor) -> torch.Tensor:
    length = max(part.shape[-2] for part in parts)
    return torch.cat([pad(part, (0, 0, length - part.shape[-2], 0)) for part in parts])
