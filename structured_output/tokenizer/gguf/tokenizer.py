"""Build a transformers tokenizer from GGUF metadata, to give the ids that llama.cpp gives."""

import warnings
from typing import Any

from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers
from transformers import TokenizersBackend

from ...errors import TokenizerError
from ..vocabulary import WORDPIECE_REFUSAL, byte_level_bytes, byte_level_piece
from .markers import correct_types, end_of_generation_ids
from .pre_tokenizers import PreTokenizer, find_pre_tokenizer
from .token_table import TokenTable, TokenType

_ROLES = {"bos": "bos", "eos": "eos", "unk": "unknown", "pad": "padding"}
_SENTENCEPIECE_ROLES = {"unk": 0, "bos": 1, "eos": 2}
_SENTENCEPIECE_RULES = PreTokenizer(patterns=(), adds_bos=True)
_TEMPLATE = "tokenizer.chat_template"


def build_tokenizer(metadata: dict[str, Any], name: str) -> Any:
    try:
        return _build(metadata, name)
    except TokenizerError as error:
        raise TokenizerError(f"{name}: {error}") from None


def _build(metadata: dict[str, Any], name: str) -> Any:
    kind = metadata.get("tokenizer.ggml.model")
    if kind == "bert":
        raise TokenizerError(WORDPIECE_REFUSAL)
    if kind not in ("gpt2", "llama", "gemma4"):
        problem = f"its kind of tokenizer, {kind!r}, is not supported" if kind else "no tokenizer"
        raise TokenizerError(f"{problem}; name the model's Hugging Face tokenizer instead")
    table = TokenTable(metadata)
    correct_types(table)
    rules = _pre_tokenizer(table) if kind == "gpt2" else _SENTENCEPIECE_RULES
    backend = _byte_level(table, rules) if kind == "gpt2" else _sentencepiece(table, kind)
    defaults = _SENTENCEPIECE_ROLES if kind == "llama" else {}
    roles = {role: table.role(key, defaults.get(role)) for role, key in _ROLES.items()}
    _add_tokens(backend, table, rules, str(metadata.get("general.name", "")))

    # Setting the backend first, as transformers' own subclasses do, avoids a deep copy of it.
    tokenizer: Any = TokenizersBackend.__new__(TokenizersBackend)
    tokenizer._tokenizer = backend
    tokenizer.__init__(
        **{f"{role}_token": table.pieces[i] for role, i in roles.items() if i is not None},
        add_bos_token=kind == "gemma4" or table.setting("add_bos_token", bool, rules.adds_bos),
        add_eos_token=table.setting("add_eos_token", bool, False),
        chat_template=_chat_templates(metadata),
        model_max_length=metadata.get(f"{metadata.get('general.architecture')}.context_length"),
        model_input_names=["input_ids", "attention_mask"],
    )
    tokenizer.name_or_path = name
    tokenizer._end_of_generation_ids = end_of_generation_ids(table)
    tokenizer._unused_ids = table.of_type(TokenType.UNUSED)
    return tokenizer


def _pre_tokenizer(table: TokenTable) -> PreTokenizer:
    name = table.setting("pre", str)
    if not name:
        warnings.warn(
            "the GGUF file names no pre-tokenizer, so llama.cpp's default is used; "
            "convert the model again to be sure of its tokenization",
            stacklevel=1,
        )
    return find_pre_tokenizer(name or "default")


def _byte_level(table: TokenTable, rules: PreTokenizer) -> Any:
    merges = _listed_merges(table, rules.merges_optional)
    backend = Tokenizer(_bpe(table, merges, ignore_merges=rules.ignore_merges))
    steps: list[Any] = [normalizers.NFC()] if rules.composes else []
    if rules.deletes:
        steps.append(normalizers.Replace(Regex(rules.deletes), ""))
    if steps:
        backend.normalizer = normalizers.Sequence(steps)
    splits = [pre_tokenizers.Split(Regex(pattern), "isolated") for pattern in rules.patterns]
    to_bytes = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    backend.pre_tokenizer = pre_tokenizers.Sequence([*splits, to_bytes])
    # A user-defined token is plain text, which the byte-level decoder would misread if it is "ü".
    plain = [table.pieces[index] for index in table.of_type(TokenType.USER_DEFINED)]
    repairs = [
        decoders.Replace(Regex(_exactly(piece)), byte_level_piece(piece))
        for piece in plain
        if byte_level_bytes(piece) != piece.encode()
    ]
    backend.decoder = decoders.Sequence([*repairs, decoders.ByteLevel()])
    return backend


def _sentencepiece(table: TokenTable, kind: str) -> Any:
    merges = _scored_merges(table) if kind == "llama" else _listed_merges(table)
    unknown = table.role("unknown", 0)
    backend = Tokenizer(
        _bpe(table, merges, byte_fallback=True, unk_token=table.pieces[unknown or 0])
    )
    encoding: list[Any] = [normalizers.Replace(" ", "▁")]
    decoding = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()]
    if table.setting("add_space_prefix", bool, kind == "llama"):
        encoding.append(normalizers.Prepend("▁"))
        decoding.append(decoders.Strip(" ", 1, 0))
    backend.normalizer = normalizers.Sequence(encoding)
    backend.decoder = decoders.Sequence(decoding)
    return backend


def _listed_merges(table: TokenTable, optional: bool = False) -> list[tuple[str, str]]:
    merges = table.array("merges", str, [] if optional else None)
    return [merge.partition(" ")[::2] for merge in merges]


def _scored_merges(table: TokenTable) -> list[tuple[str, str]]:
    """SentencePiece joins whichever neighbours make the piece with the best score."""
    known = table.ids
    # Of pairs with equal scores SentencePiece joins the leftmost. Ranking the longer left part
    # first imitates that: "aa" + "a" goes before "a" + "aa".
    ranked = sorted(
        (-score, -cut, piece)
        for piece, score, kind in zip(table.pieces, table.scores(), table.types, strict=True)
        if kind in (TokenType.NORMAL, TokenType.USER_DEFINED) and len(piece) <= 256
        for cut in range(1, len(piece))
        if piece[:cut] in known and piece[cut:] in known
    )
    return [(piece[:-cut], piece[-cut:]) for _, cut, piece in ranked]


def _bpe(table: TokenTable, merges: list[tuple[str, str]], **options: Any) -> Any:
    # llama.cpp tolerates a merge that makes no token, where `tokenizers` raises or even panics.
    ids = table.ids
    if not all(map(ids.__contains__, map("".join, merges))):
        merges = [merge for merge in merges if "".join(merge) in ids]
    try:
        return models.BPE(ids, merges, **options)
    except Exception:
        return models.BPE(ids, [(a, b) for a, b in merges if a in ids and b in ids], **options)


def _add_tokens(backend: Any, table: TokenTable, rules: PreTokenizer, model_name: str) -> None:
    control = set(table.of_type(TokenType.CONTROL, TokenType.UNKNOWN))
    # Phi-3's markers swallow the whitespace after them, which GGUF has no field for.
    swallows = "phi-3" in model_name.lower() or "phi3" in model_name.lower()
    backend.add_tokens(
        [
            AddedToken(
                piece := table.pieces[index],
                special=index in control,
                normalized=False,
                lstrip=piece == rules.strips_before,
                rstrip=swallows and piece not in ("<unk>", "<s>", "<|endoftext|>"),
            )
            for index in sorted(control.union(table.of_type(TokenType.USER_DEFINED)))
        ]
    )


def _chat_templates(metadata: dict[str, Any]) -> str | dict[str, str] | None:
    templates = {
        key[len(_TEMPLATE) + 1 :] or "default": value
        for key, value in metadata.items()
        if (key + ".").startswith(_TEMPLATE + ".") and isinstance(value, str)
    }
    return templates if templates.keys() - {"default"} else templates.get("default")


def _exactly(piece: str) -> str:
    return r"\A" + "".join(rf"\x{{{ord(character):x}}}" for character in piece) + r"\z"
