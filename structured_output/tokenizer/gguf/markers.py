"""The tokens that llama.cpp knows by name, because files often give them no role or type."""

from .token_table import TokenTable, TokenType

_END_NAMES = (
    *("<|eot_id|>", "<|eom_id|>", "<|eot|>", "<|im_end|>", "<|end|>", "<|return|>", "<|call|>"),
    *("<|endoftext|>", "<|end_of_text|>", "<end_of_turn>", "<end_of_utterance>", "<turn|>"),
    *("<|tool_response>", "</s>", "<eos>", "<EOT>", "[EOT]", "[EOS]", "<｜end▁of▁sentence｜>"),
    *("_<EOT>", "<|calls|>", "<|flush|>", "[e~[", "<|ifm|im_end|>"),
)
_END_NAMES_BY_PRE_TOKENIZER = {"flint": ("<|user|>", "<|observation|>")}

# The roles in fill-in-the-middle prompts. Where the file gives no id, the first name found has it.
_FILL_IN_NAMES = {
    "fim_pre": (
        *("<|fim_prefix|>", "<fim-prefix>", "<fim_prefix>", "<｜fim▁begin｜>", "<PRE>", "▁<PRE>"),
        *("<|code_prefix|>", "<|prefix|>"),
    ),
    "fim_suf": (
        *("<|fim_suffix|>", "<fim-suffix>", "<fim_suffix>", "<｜fim▁hole｜>", "<SUF>", "▁<SUF>"),
        *("<|code_suffix|>", "<|suffix|>"),
    ),
    "fim_mid": (
        *("<|fim_middle|>", "<fim-middle>", "<fim_middle>", "<｜fim▁end｜>", "<MID>", "▁<MID>"),
        *("<|code_middle|>", "<|middle|>"),
    ),
    "fim_pad": ("<|fim_pad|>", "<fim-pad>", "<fim_pad>", "<PAD>", "[PAD]"),
    "fim_rep": ("<|fim_repo|>", "<|repo_name|>", "<fim-repo>", "<REPO>", "<reponame>"),
    "fim_sep": ("<|file_sep|>",),
}
_OLDER_ROLE_NAMES = {"fim_pre": "prefix", "fim_suf": "suffix", "fim_mid": "middle"}
_ENDING_ROLES = ("eos", "eot", "eom", "fim_pad", "fim_rep", "fim_sep")

# A vocabulary with one of these (Gemma 4's, Beam's) has "</s>" as an HTML tag.
_SIGNS_OF_AN_HTML_END_TAG = ("<|tool_response>", '<rfl:parameter name="')


def end_of_generation_ids(table: TokenTable) -> list[int]:
    """The stop tokens, with the end-of-text token first."""
    names = _END_NAMES + _END_NAMES_BY_PRE_TOKENIZER.get(table.setting("pre", str), ())
    found = [*(_find_role(table, role) for role in _ENDING_ROLES), *map(table.ids.get, names)]
    not_ends = {_html_end_tag(table), _end_of_message(table)} - {table.role("eos")}
    return list(dict.fromkeys(i for i in found if i is not None and i not in not_ends))


def correct_types(table: TokenTable) -> None:
    """Make the markers control tokens, and an HTML tag text, whatever types the file gives them."""
    markers = [*end_of_generation_ids(table), _end_of_message(table)]
    markers += [_find_role(table, role) for role in _FILL_IN_NAMES]
    if (tag := _html_end_tag(table)) is not None:
        table.types[tag] = TokenType.NORMAL
    for index in markers:
        if index is not None:
            table.types[index] = TokenType.CONTROL


def _find_role(table: TokenTable, role: str) -> int | None:
    marked = (table.role(_OLDER_ROLE_NAMES.get(role, role)), table.role(role))
    named = map(table.ids.get, _FILL_IN_NAMES.get(role, ()))
    return next((index for index in (*marked, *named) if index is not None), None)


def _html_end_tag(table: TokenTable) -> int | None:
    is_html = any(sign in table.ids for sign in _SIGNS_OF_AN_HTML_END_TAG)
    return table.ids.get("</s>") if is_html else None


def _end_of_message(table: TokenTable) -> int | None:
    """In gpt-oss's and Solar Open's chats a turn has several messages, each ended by "<|end|>"."""
    has_calls = "<|call|>" in table.ids or "<|calls|>" in table.ids
    has_final_end = "<|return|>" in table.ids or "<|flush|>" in table.ids
    return table.ids.get("<|end|>") if has_calls and has_final_end else None
