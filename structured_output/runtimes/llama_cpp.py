"""A GGUF file on llama.cpp, through the low-level calls of llama-cpp-python. It needs no torch."""

import ctypes
import logging
import os
import re
import weakref
from collections import deque
from collections.abc import Sequence
from functools import cache
from typing import Any

import llama_cpp as lib
import numpy as np

from .._util.cpus import usable_cpus
from ..loop.model import CacheFullError, Feed, Logits
from ..tokenizer.gguf.location import locate
from ..tokenizer.gguf.weights import check_shards
from .limits import Limits

#: llama.cpp takes the memory for its cache at once. So that starts small, and doubles when full.
_FIRST_CACHE = 2048
_PASS_TOKENS = 512
_NO_ROOM, _ERROR_LEVEL = 1, 4

_log = logging.getLogger(__name__)
#: llama.cpp gives the cause of a failure only in its log.
_errors: deque[str] = deque(maxlen=4)


def obstacle_to(device: str | None) -> str:
    """Why the installed build cannot be used, or an empty text."""
    if not hasattr(lib, "llama_process"):
        return "llama-cpp-python is too old; run: pip install 'llama-cpp-python>=0.3.38'"
    _start_library()
    if str(device) not in ("None", "cpu") and not lib.llama_supports_gpu_offload():
        return f"this build of llama.cpp has no device {device}; use the CPU, or build it for one"
    return ""


class LlamaCppModel:
    """All sequences are in one unified cache, where a fork shares its tokens with its source."""

    stop_ids: Sequence[int] = ()  # The tokenizer has read them from the file.
    pass_tokens = _PASS_TOKENS

    def __init__(self, name: str, device: str | None, limits: Limits) -> None:
        location = locate(name)
        assert location
        settings = lib.llama_model_default_params()
        on_gpu = str(device) != "cpu" and lib.llama_supports_gpu_offload()
        settings.n_gpu_layers = -1 if on_gpu else 0
        if number := re.search(r":(\d+)$", str(device)):
            settings.split_mode, settings.main_gpu = lib.LLAMA_SPLIT_MODE_NONE, int(number[1])
        _errors.clear()
        shards = location.fetch()
        if not (model := lib.llama_model_load_from_file(os.fsencode(shards[0]), settings)):
            check_shards(shards)  # It names the common causes more plainly.
        self._model = _checked(model)
        #: The context and its batch, which are replaced when the cache grows.
        self._handles: list[Any] = []
        self._finalizer = weakref.finalize(self, _free, model, self._handles)
        # At exit, a daemon thread may still be in a pass.
        self._finalizer.atexit = False
        if lib.llama_model_has_encoder(model) or lib.llama_model_is_diffusion(model):
            raise ValueError("it is not a causal model")
        self.vocab_size: int = lib.llama_vocab_n_tokens(lib.llama_model_get_vocab(model))
        self.can_truncate = not (
            lib.llama_model_is_recurrent(model) or lib.llama_model_is_hybrid(model)
        )
        self.pass_cost = 128 if on_gpu else 2
        most: int = lib.llama_max_parallel_sequences()
        self.max_sequences = min(limits.sequences(self.can_truncate), most)
        trained = lib.llama_model_n_ctx_train(model)
        self.context_length: int | None = limits.context(trained)
        self._max_cache, self._threads = limits.cache(trained), limits.threads or usable_cpus()
        self._lengths = [0] * self.max_sequences
        self._open(min(_FIRST_CACHE, self._max_cache))

    def forward(self, feeds: Sequence[Feed]) -> Logits:
        while (status := self._process(feeds)) == _NO_ROOM:
            if self._cache >= self._max_cache:
                raise CacheFullError(f"its cache of {self._cache:,} tokens is full")
            self._grow()
        if status != 0:
            raise RuntimeError(f"llama.cpp gave the status {status}: {' '.join(_errors)}")
        for feed in feeds:
            for sequence in feed.sequences:
                self._lengths[sequence] += len(feed.tokens)
        shape = sum(feed.logits for feed in feeds), self.vocab_size
        if not shape[0]:
            return np.empty(shape, np.float32)
        return np.ctypeslib.as_array(lib.llama_get_logits(self._handles[0]), shape)

    def can_return_to(self, sequence: int, length: int) -> bool:
        first = lib.llama_memory_seq_pos_min(self._memory, sequence)
        needed = max(length + 1 - lib.llama_model_n_swa(self._model), 0)
        return self.can_truncate and bool(first <= needed)

    def fork(self, source: int, target: int, length: int) -> None:
        lib.llama_memory_seq_cp(self._memory, source, target, 0, length)
        self._lengths[target] = length

    def truncate(self, sequence: int, length: int) -> None:
        lib.llama_memory_seq_rm(self._memory, sequence, length, -1)
        self._lengths[sequence] = length

    def free(self, sequence: int) -> None:
        self.truncate(sequence, 0)

    def close(self) -> None:
        self._finalizer()

    def _process(self, feeds: Sequence[Feed]) -> int:
        context, batch = self._handles
        lib.llama_batch_ext_clear(batch)
        lengths, position = self._lengths.copy(), lib.llama_pos()
        for (first, *others), tokens, logits in feeds:
            for offset, token in enumerate(tokens):
                if (index := lib.llama_batch_ext_add_token(batch, first, token)) < 0:
                    return _NO_ROOM  # A batch is never larger than the cache.
                for sequence in others:
                    lib.llama_batch_ext_add_seq(batch, index, sequence)
                position.value = lengths[first] + offset
                lib.llama_batch_ext_set_pos(batch, index, ctypes.byref(position))
                if offset >= len(tokens) - logits:
                    lib.llama_batch_ext_set_output_logits(batch, index, True)
            for sequence in (first, *others):
                lengths[sequence] += len(tokens)
        _errors.clear()
        return int(lib.llama_process(context, lib.LLAMA_PROCESS_TYPE_DECODE, batch))

    def _open(self, size: int, state: Any = None) -> None:
        """Make a context with a cache of `size` tokens. The old one stays if that fails."""
        settings = lib.llama_context_default_params()
        # llama.cpp aborts if a context has fewer tokens than sequences.
        settings.n_ctx, settings.n_seq_max = max(size, self.max_sequences), self.max_sequences
        settings.n_batch, settings.n_ubatch = 4 * _PASS_TOKENS, _PASS_TOKENS
        settings.n_threads = settings.n_threads_batch = self._threads
        # With its full size, a sliding window's cache keeps old tokens for longer.
        settings.kv_unified = settings.swa_full = True
        context = _checked(lib.llama_init_from_model(self._model, settings))
        handles = [context, lib.llama_batch_ext_init(context)]
        try:
            memory = _checked(lib.llama_get_memory(context), "it is not a causal model")
            if state is not None:
                _checked(lib.llama_state_set_data(context, state, len(state)))
            self._memory, self._cache = memory, size
            self._handles[:], handles = handles, self._handles[:]
        finally:
            _free(None, handles)

    def _grow(self) -> None:
        context = self._handles[0]
        state = (ctypes.c_uint8 * lib.llama_state_get_size(context))()
        _checked(lib.llama_state_get_data(context, state, len(state)))
        self._open(min(2 * self._cache, self._max_cache), state)


def _free(model: Any, handles: list[Any]) -> None:
    if handles:
        lib.llama_batch_ext_free(handles.pop())
        lib.llama_free(handles.pop())
    if model:
        lib.llama_model_free(model)


def _checked(result: Any, problem: str = "") -> Any:
    if not result:
        raise RuntimeError(problem or next(iter(_errors), "llama.cpp gave no cause"))
    return result


@cache
def _start_library() -> Any:
    """Its log goes to Python's. The result keeps the callback alive."""

    def log(level: int, text: bytes, _: Any) -> None:
        line = text.decode(errors="replace").strip()
        _log.debug("%s", line)
        if level == _ERROR_LEVEL:
            _errors.append(line)

    callback = lib.llama_log_callback(log)
    lib.llama_log_set(callback, None)
    lib.llama_backend_init()
    return callback
