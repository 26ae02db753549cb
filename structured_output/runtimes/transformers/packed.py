"""Run all the tokens of a pass as one row with no padding, over a cache that forks can share.

Every layer but attention treats each token by itself. So the model runs as it is, with an attention
function of ours, which keeps the keys and values and lets each token see only its own sequence.
"""

import copy
import sys
from collections.abc import Sequence
from contextlib import suppress
from contextvars import ContextVar
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch.nn.functional import scaled_dot_product_attention
from transformers import AttentionInterface, DynamicCache
from transformers.cache_utils import DynamicLayer, DynamicSlidingWindowLayer

from ...loop.model import Feed, Logits
from ..limits import Limits
from .base import TorchModel
from .cells import Cells, Group

_NAME = "structured_output"
#: What one more call of attention costs, in the units of `Cells.groups`.
_CALL_COST_ON_CPU, _CALL_COST_ELSEWHERE = 1200, 1_000_000

_current: ContextVar["_Attention"] = ContextVar("attention")
#: Whether each model that has been tried gives the same logits this way.
_is_sound: WeakKeyDictionary[Any, bool] = WeakKeyDictionary()


def packed_model(module: Any, limits: Limits) -> "PackedModel | None":
    """`None` for a model that cannot run this way."""
    config = module.config.get_text_config(decoder=True)
    # These rotary embeddings change for every token once any one sequence is long.
    rope = str(getattr(config, "rope_parameters", ""))
    if "longrope" in rope or "dynamic" in rope or getattr(config, "attention_chunk_size", None):
        return None
    layers = DynamicCache(config=module.config).layers
    if any(type(layer) not in (DynamicLayer, DynamicSlidingWindowLayer) for layer in layers):
        return None
    windows = [getattr(layer, "sliding_window", None) for layer in layers]
    if module not in _is_sound:
        _is_sound[module] = False
        with suppress(Exception):  # A model that takes no such attention fails in its own way.
            _is_sound[module] = PackedModel(
                module, windows, limits._replace(cache_tokens=8)
            ).agrees_with(module)
    return PackedModel(module, windows, limits) if _is_sound[module] else None


class PackedModel(TorchModel):
    """`windows` has the sliding window of each layer, or `None`."""

    can_truncate = True

    def __init__(self, module: Any, windows: list[int | None], limits: Limits) -> None:
        super().__init__(module, limits)
        is_on_cpu = module.device.type == "cpu"
        self.pass_tokens = 512 if is_on_cpu else 2048
        self._call_cost = _CALL_COST_ON_CPU if is_on_cpu else _CALL_COST_ELSEWHERE
        self._module, self._windows = _with_our_attention(module), windows
        self._cells = Cells(self._max_cache)
        #: For each layer, the keys and then the values of all the cells.
        self._stores: list[torch.Tensor] = []

    def forward(self, feeds: Sequence[Feed]) -> Logits:
        return self._run(self._module, feeds)

    def fork(self, source: int, target: int, length: int) -> None:
        self._cells.fork(source, target, length)

    def truncate(self, sequence: int, length: int) -> None:
        self._cells.truncate(sequence, length)

    def free(self, sequence: int) -> None:
        self._cells.truncate(sequence, 0)

    def close(self) -> None:
        self._stores.clear()

    def agrees_with(self, original: Any) -> bool:
        """Whether a sequence that is packed behind another gets the logits that it gets alone."""
        tokens = [token % self.vocab_size for token in (7, 11, 13)]
        ours = self._run(self._module.forward, [Feed([0], tokens[::-1], 0), Feed([1], tokens, 3)])
        with self._running():
            output = original.forward(input_ids=torch.tensor([tokens], device=original.device))
        theirs = output.logits[0].float().cpu().numpy()
        rounding = max(8 * torch.finfo(original.dtype).eps, 1e-4)
        return bool(self._stores) and bool(
            abs(ours - theirs).mean() <= rounding * abs(theirs).mean()
        )

    def _run(self, module: Any, feeds: Sequence[Feed]) -> Logits:
        placed, device = self._cells.place(feeds), self._module.device
        ends = np.cumsum([each.new for each in placed]).tolist()
        wanted = [
            row
            for feed, end in zip(feeds, ends, strict=True)
            for row in range(end - feed.logits, end)
        ]
        positions = [p for cells, new in placed for p in range(len(cells) - new, len(cells))]
        written = np.concatenate([cells[-new:] for cells, new in placed])
        groups = list(self._cells.groups(placed, self._call_cost))
        with self._running():
            rows = torch.tensor(wanted, dtype=torch.long, device=device)
            selects = "logits_to_keep" in self._accepted
            attention = _Attention(
                self._stores,
                self._cells.size,
                self._windows,
                torch.from_numpy(written).to(device),
                groups,
            )
            outer = _current.set(attention)
            try:
                logits = module(
                    input_ids=torch.tensor(
                        [[t for feed in feeds for t in feed.tokens]], device=device
                    ),
                    position_ids=torch.tensor([positions], device=device),
                    use_cache=False,
                    **({"logits_to_keep": rows} if selects else {}),
                ).logits[0]
            finally:
                _current.reset(outer)
            found: Logits = (logits if selects else logits[rows]).float().cpu().numpy()
        return found


class _Attention:
    """For one pass. The layers call it in their order, and each writes the cells `written`."""

    def __init__(
        self,
        stores: list[torch.Tensor],
        size: int,
        windows: list[int | None],
        written: torch.Tensor,
        groups: list[Group],
    ) -> None:
        self._stores, self._size, self._windows = stores, size, windows
        self._written, self._groups, self._used = written, groups, 0
        # Cells that lie side by side are read in place.
        self._cells = [
            slice(cells[0], cells[-1] + 1)
            if cells[-1] - cells[0] < len(cells)
            else torch.from_numpy(cells).to(written.device)
            for _, cells, _ in groups
        ]
        self._masks: dict[tuple[int | None, int], list[torch.Tensor]] = {}

    def __call__(
        self, layer: Any, query: Any, key: Any, value: Any, options: dict[str, Any]
    ) -> torch.Tensor:
        """Tensors are `[1, heads, tokens, size]`, and the result is `[1, tokens, heads, size]`."""
        number = getattr(layer, "layer_idx", None) or 0
        window = options.get("sliding_window", self._windows[min(number, len(self._windows) - 1)])
        stores = self._store(key), self._store(value)
        # The fused kernel knows nothing of these, so the model's own plain function is used.
        is_special = any(options.get(name) is not None for name in ("softcap", "s_aux"))
        # Heads that share their keys are laid out as more tokens, which needs no copy of the keys.
        heads, sharing = query.shape[1], 1 if is_special else query.shape[1] // key.shape[1]
        parts = []
        for group, cells, mask in zip(
            self._groups, self._cells, self._masks_for(window, sharing, query), strict=True
        ):
            own = query[:, :, group.tokens]
            keys, values = (_read(store, cells) for store in stores)
            if is_special:
                plain = sys.modules[type(layer).__module__].eager_attention_forward
                parts.append(plain(layer, own, keys, values, mask, **options)[0])
                continue
            folded = own.reshape(1, heads // sharing, -1, own.shape[-1])
            found = scaled_dot_product_attention(
                folded, keys, values, mask, scale=options.get("scaling")
            )
            parts.append(found.reshape(1, heads, own.shape[2], -1).transpose(1, 2))
        return torch.cat(parts, dim=1)

    def _store(self, states: torch.Tensor) -> torch.Tensor:
        """Write the new keys or values into the next store, which is made or grown as needed."""
        new, stores, index = states[0].transpose(0, 1), self._stores, self._used
        self._used += 1
        if index == len(stores):
            stores.append(new[:0])
        if len(stores[index]) < self._size:
            grown = new.new_empty(self._size, *new.shape[1:])
            grown[: len(stores[index])] = stores[index]
            stores[index] = grown
        return stores[index].index_copy_(0, self._written, new)

    def _masks_for(self, window: int | None, copies: int, like: torch.Tensor) -> list[torch.Tensor]:
        if (window, copies) not in self._masks:
            masks = []
            for group in self._groups:
                hidden = (group.distances < 0) | (group.distances >= (window or 1 << 30))
                mask = like.new_zeros(hidden.shape)
                mask.masked_fill_(torch.from_numpy(hidden).to(like.device), -torch.inf)
                masks.append(mask.repeat(copies, 1)[None, None])
            self._masks[window, copies] = masks
        return self._masks[window, copies]


def _read(store: torch.Tensor, cells: slice | torch.Tensor) -> torch.Tensor:
    found = store[cells] if isinstance(cells, slice) else store.index_select(0, cells)
    return found.transpose(0, 1)[None]


def _attend(
    layer: Any, query: Any, key: Any, value: Any, attention_mask: Any, **options: Any
) -> Any:
    if attention_mask is not None or options.get("position_bias") is not None:
        raise ValueError("the model makes attention masks of its own")
    return _current.get()(layer, query, key, value, options), None


def _with_our_attention(module: Any) -> Any:
    """A twin with the same weights and hooks. The caller's model stays as it is."""
    AttentionInterface.register(_NAME, _attend)
    configs: dict[int, Any] = {}
    copy.deepcopy(module.config, configs)._attn_implementation = _NAME

    def twin_of(part: Any) -> Any:
        twin = copy.copy(part)
        twin._modules = {name: c if c is None else twin_of(c) for name, c in part._modules.items()}
        if "config" in vars(part):
            twin.config = configs.get(id(part.config), part.config)
        return twin

    return twin_of(module)
