"""Subclasses of transformers' tokenizers that any number of threads may share."""

import copy
import json
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, wraps
from pathlib import Path
from typing import Any

from transformers import TokenizersBackend

from ..errors import TokenizerError
from .backend_pool import BackendPool, clone, independent_clone

_OURS = ("_pool", "_borrowed", "_lock", "_users")
_ENCODING = ("_encode_plus", "_batch_encode_plus")
_STATEFUL = ("__call__", "encode", "tokenize", "_decode", "get_vocab", *_ENCODING)


def thread_safe(tokenizer: Any) -> Any:
    """A thread-safe twin of `tokenizer`, which is left as it is."""
    if isinstance(tokenizer, _Shared):
        return tokenizer
    return _assemble(type(tokenizer), vars(tokenizer))


@contextmanager
def fixed_vocabulary(tokenizer: Any) -> Iterator[None]:
    """Refuse changes to the vocabulary until the block ends."""
    user = object()
    with tokenizer._lock:
        tokenizer._users.add(user)
    try:
        yield
    finally:
        tokenizer._users.discard(user)


def _assemble(original: type, state: dict[str, Any]) -> Any:
    twin: Any = object.__new__(_subclass(original))
    vars(twin).update(_lock=threading.RLock(), _users=set(), _borrowed=threading.local())
    for name, value in state.items():
        if name == "_tokenizer" and isinstance(twin, _Pooled):
            vars(twin)["_pool"] = BackendPool(independent_clone(value))
        elif isinstance(value, dict | list | set):
            vars(twin)[name] = copy.copy(value)
        else:
            vars(twin)[name] = copy.deepcopy(value) if name == "tokens_trie" else value
    return twin


@cache
def _subclass(original: Any) -> type:
    """It keeps the original's name, which `save_pretrained` and processors record."""
    members: dict[str, Any] = {"__module__": original.__module__, "_original": original}
    pooled = issubclass(original, TokenizersBackend)
    methods = {name: getattr(original, name) for name in _STATEFUL if hasattr(original, name)}
    if pooled:
        methods |= {name: _on_a_clone(methods[name]) for name in _ENCODING if name in methods}
        members |= {name: methods[name] for name in _ENCODING if name in methods}
    # A translation tokenizer changes its own attributes in the course of a call.
    if not pooled or hasattr(original, "_switch_to_target_mode"):
        members |= {name: _under_the_lock(method) for name, method in methods.items()}
    elif all(
        getattr(original, n) is getattr(TokenizersBackend, n) for n in ("encode", "_encode_plus")
    ):
        members["encode"] = _with_fast_path(original.encode)
    return type(original.__name__, (_Pooled if pooled else _Shared, original), members)


def _under_the_lock(method: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(method)
    def locked(self: Any, *arguments: Any, **options: Any) -> Any:
        with self._lock:
            return method(self, *arguments, **options)

    return locked


def _on_a_clone(method: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(method)
    def isolated(self: Any, *arguments: Any, **options: Any) -> Any:
        borrowed, pool = vars(self._borrowed), self._pool
        if borrowed:
            return method(self, *arguments, **options)
        borrowed["backend"] = pool.borrow()
        try:
            return method(self, *arguments, **options)
        finally:
            pool.give_back(borrowed.pop("backend"))

    return isolated


def _with_fast_path(method: Callable[..., Any]) -> Callable[..., Any]:
    """A plain `encode` changes no setting and needs no offsets, so it skips both costs."""

    @wraps(method)
    def encode(self: Any, text: Any, *arguments: Any, **options: Any) -> Any:
        main, special = self._pool.main, options.get("add_special_tokens", True)
        if (
            arguments
            or type(text) is not str
            or len(options) > ("add_special_tokens" in options)
            or main.truncation
            or main.padding
            or main.encode_special_tokens != self.split_special_tokens
        ):
            return method(self, text, *arguments, **options)
        ids = main.encode_batch_fast([text], add_special_tokens=special)[0].ids
        self._eventual_warn_about_too_long_sequence(ids, None, True)
        return ids

    return encode


class _Shared:
    """What every thread-safe tokenizer does: it pickles, and it guards its vocabulary."""

    _original: Any
    _lock: Any
    _users: set[object]

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        return thread_safe, (self._plain(),)

    def _plain(self) -> Any:
        """An instance of the original class that shares this one's state."""
        plain: Any = object.__new__(self._original)
        vars(plain).update((name, v) for name, v in vars(self).items() if name not in _OURS)
        if isinstance(self, _Pooled):
            vars(plain)["_tokenizer"] = self._pool.main
        return plain

    def __copy__(self) -> Any:
        return thread_safe(self._plain())

    @classmethod
    def from_pretrained(cls, *arguments: Any, **options: Any) -> Any:
        return thread_safe(cls._original.from_pretrained(*arguments, **options))

    def save_pretrained(self, save_directory: Any, *arguments: Any, **options: Any) -> Any:
        """A tokenizer's own files have room for one stop token, and a GGUF file may have more."""
        saved = self._original.save_pretrained(self, save_directory, *arguments, **options)
        config = Path(save_directory, "generation_config.json")
        if (stops := vars(self).get("_end_of_generation_ids")) and not config.exists():
            config.write_text(json.dumps({"eos_token_id": stops}))
        return saved

    def train_new_from_iterator(self, *arguments: Any, **options: Any) -> Any:
        return thread_safe(self._plain().train_new_from_iterator(*arguments, **options))

    def add_tokens(self, new_tokens: Any, special_tokens: bool = False) -> Any:
        with self._lock:
            self._check_unchanged(new_tokens, special_tokens)
            return self._original.add_tokens(self, new_tokens, special_tokens)

    def add_special_tokens(self, special_tokens_dict: Any, *arguments: Any, **options: Any) -> Any:
        with self._lock:
            for tokens in (special_tokens_dict or {}).values():
                self._check_unchanged(tokens, True)
            return self._original.add_special_tokens(
                self, special_tokens_dict, *arguments, **options
            )

    def _check_unchanged(self: Any, tokens: Any, special: bool) -> None:
        if not self._users or not tokens:
            return
        known = {token.content: token.special for token in self.added_tokens_decoder.values()}
        for token in tokens if isinstance(tokens, list | tuple) else [tokens]:
            if known.get(str(token)) != (special or getattr(token, "special", False)):
                raise TokenizerError(
                    f"cannot add the token {str(token)!r}: a manager has built its masks for this "
                    "vocabulary; add tokens before the first grammar_init, or close the manager"
                )


class _Pooled(_Shared):
    """For tokenizers with a Rust backend. Encoding, decoding and look-ups take no lock."""

    _pool: BackendPool
    _borrowed: threading.local

    @property
    def _tokenizer(self) -> Any:
        return getattr(self._borrowed, "backend", self._pool.main)

    @_tokenizer.setter
    def _tokenizer(self, backend: Any) -> None:
        vars(self)["_pool"] = BackendPool(backend)

    def get_vocab(self) -> dict[str, int]:
        return self._pool.vocabulary.copy()

    def _add_tokens(self, new_tokens: Any, special_tokens: bool = False) -> int:
        grown = clone(self._pool.main)
        count: int = (grown.add_special_tokens if special_tokens else grown.add_tokens)(new_tokens)
        self._tokenizer = grown
        return count
