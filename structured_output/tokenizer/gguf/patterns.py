"""The regexes that split text into pieces before BPE merges it, in Oniguruma's syntax.

Each public name is one way of splitting: a tuple of regexes that run in turn, each on the pieces
that the one before it left. A match becomes a piece, and so does the text between two matches.
"""


def _code_points(ranges: str) -> str:
    """A character class from ranges in hexadecimal, such as "41-5a b5"."""
    spelled = ("-".join(rf"\x{{{end}}}" for end in span.split("-")) for span in ranges.split())
    return f"[{''.join(spelled)}]"


# Words. Most start with one optional space or punctuation mark, which `_LEAD` matches.
_LEAD = r"[^\r\n\p{L}\p{N}]?"
_CONTRACTION = "'(?:[sS]|[tT]|[rR][eE]|[vV][eE]|[mM]|[lL][lL]|[dD])"
_SUFFIX = f"(?:{_CONTRACTION})?"
_WORD = rf"{_CONTRACTION}|{_LEAD}\p{{L}}+"
_UPPER, _LOWER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
_CASED_WORD = f"{_LEAD}{_UPPER}*{_LOWER}+|{_LEAD}{_UPPER}+{_LOWER}*"
_CASELESS_WORD = rf"{_LEAD}[\p{{L}}\p{{M}}]+"
_DEEPSEEK_V3_WORD = (
    _code_points("21-2f 3a-40 5b-60 7b-7e") + r"[A-Za-z]+|[^\r\n\p{L}\p{P}\p{S}]?[\p{L}\p{M}]+"
)

# Digits. Grouped from the left, 1234567 is 123, 456, 7; from the right it is 1, 234, 567.
_DIGIT, _DIGITS, _THREE_DIGITS = r"\p{N}", r"\p{N}+", r"\p{N}{1,3}"
_WHOLE_GROUPS_FOLLOW = r"(?=(?:\p{N}{3})*+(?!\p{N}))"
_THREE_DIGITS_FROM_THE_RIGHT = _THREE_DIGITS + _WHOLE_GROUPS_FOLLOW
# llama.cpp cuts only after each group, so the first group stays with the text before it.
_AFTER_THREE_DIGITS_FROM_THE_RIGHT = rf"(?<=\p{{N}}){_WHOLE_GROUPS_FOLLOW}"

# Everything else.
_SYMBOLS = r" ?[^\s\p{L}\p{N}]+"
_SYMBOLS_AND_BREAKS = _SYMBOLS + r"[\r\n]*"
_SYMBOLS_BREAKS_AND_SLASHES = _SYMBOLS + r"[\r\n/]*"
_PUNCTUATION = r" ?[\p{P}\p{S}]+"
_BLANKS = r"\s+(?!\S)|\s+"
_SPACES = rf"\s*[\r\n]+|{_BLANKS}"
_SPACES_IN_POWERS_OF_TWO = "|".join(
    [r"\s*[\r\n]+", *(rf"\s{{{2**n}}}(?!\S)" for n in range(9, 1, -1)), r"\s{1,2}(?!\S)|\s"]
)

# Scripts.
_HAN_AND_KANA = _code_points("4e00-9fa5 3040-30ff")
_KIMI_HAN = _code_points("3400-4dbf 4e00-9fff f900-faff 20000-2a6df 2a700-2ebef 2f800-2fa1f")
_AFMOE_SCRIPTS = _code_points(
    "e40-eff 1000-109f 1100-11ff 1780-17ff 2f00-2fdf 3040-30ff 3400-4dbf 4e00-faff ff65-ff9f"
)
_YOUTU_SCRIPTS = (
    _code_points("ac00-d7a3 3131-318e"),
    _code_points("2014 2018-2019 201c-201d 2026 3001-303f fe30-fe4f ff01 ff0c ff1a-ff1b"),
    _code_points("3105-312f"),
    _HAN_AND_KANA,
)
_RAON_LETTER = rf"[\p{{L}}&&[^{_HAN_AND_KANA}]]\p{{M}}*"
_DEEPSEEK_CJK = rf"[{_code_points('800-9fa5 ac00-d7ff')}&&\S]+"
_DEEPSEEK_PUNCTUATION = _code_points("21-2f 3a-7e ff01-ff0f ff1a-ff5e 2018-201f 3001-3002")
_DEEPSEEK_LETTERS = _code_points("""
    41-5a 61-7a b5 c0-d6 d8-f6 f8-1ba 1bc-1bf 1c4-293 295-2af 370-373 376-377 37b-37d 37f 386
    388-38a 38c 38e-3a1 3a3-3f5 3f7-481 48a-52f 531-556 10a0-10c5 13a0-13f5 13f8-13fd 1c90-1cba
    1cbd-1cbf 1d00-1d2b 1d6b-1d77 1d79-1d9a 1e00-1f15 1f18-1f1d 1f20-1f45 1f48-1f4d 1f50-1f57 1f59
    1f5b 1f5d 1f5f-1f7d 1f80-1fb4 1fb6-1fbc 1fbe 1fc2-1fc4 1fc6-1fcc 1fd0-1fd3 1fd6-1fdb 1fe0-1fec
    1ff2-1ff4 1ff6-1ffc 2102 2107 210a-2113 2115 2119-211d 2124 2126 2128 212a-212d 212f-2134 2139
    213c-213f 2145-2149 214e 2183-2184 2c00-2c7b 2c7e-2ce4 2ceb-2cee 2cf2-2cf3 a640-a66d a680-a69b
    a722-a76f a771-a787 a78b-a78e ab70-abbf fb00-fb06 fb13-fb17 ff21-ff3a ff41-ff5a 10400-1044f
    104b0-104d3 104d8-104fb 10c80-10cb2 10cc0-10cf2 118a0-118df 1e900-1e943
""")


def _tiktoken_style(
    words: str = _WORD,
    digits: str = _DIGIT,
    symbols: str = _SYMBOLS_AND_BREAKS,
    spaces: str = _SPACES,
) -> str:
    """The shape that most recent regexes share. The defaults make Qwen 2's."""
    return "|".join((words, digits, symbols, spaces))


GPT2 = (rf"'(?:s|t|re|ve|m|ll|d)| ?\p{{L}}+| ?{_DIGITS}|{_SYMBOLS}|{_BLANKS}",)
DEFAULT = (r"[\p{P}$+<=>^~|]+", *GPT2, _DIGITS, "[0-9]{3}")
FALCON = (r"[\p{P}$+<=>^~|`]+", *GPT2, "[0-9]{3}")
STARCODER = (_DIGIT, *GPT2)
CHAMELEON = (
    "<sentinel:[0-9]+>",
    "IMGIMG[A-I]{1,4}Z",
    r"[\t\n]| {4}| {2}",
    _DIGIT,
    r"[\p{P}$+<=>^~|`]",
    *GPT2,
)

BLOOM = (r" ?[^\s()|.,!?…。，、।۔،]+",)
VIKING = (*BLOOM, _DIGIT)

LLAMA3 = (_tiktoken_style(digits=_THREE_DIGITS),)
JAIS2 = (_tiktoken_style(digits=_THREE_DIGITS, spaces=_SPACES_IN_POWERS_OF_TWO),)
MINICPM5 = (_THREE_DIGITS, _tiktoken_style(digits=_DIGITS))
K2_HORIZON = (
    _tiktoken_style(rf"{_CONTRACTION}|{_LEAD}[\p{{L}}\p{{M}}\x{{200c}}\x{{200d}}]+", _THREE_DIGITS),
)

QWEN2 = (_tiktoken_style(),)
QWEN35 = (
    _tiktoken_style(f"{_CONTRACTION}|{_CASELESS_WORD}", symbols=r" ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*"),
)
LAGUNA = (r"\n+", *QWEN2)
SEED_CODER = (_tiktoken_style(symbols=_SYMBOLS),)
UFAKZEKA = (_tiktoken_style(rf"{_LEAD}\p{{L}}+"),)

TEKKEN = (_tiktoken_style(_CASED_WORD, _DIGIT, _SYMBOLS_BREAKS_AND_SLASHES),)
TEKKEN_NUM3 = (
    _tiktoken_style(_CASED_WORD, _THREE_DIGITS_FROM_THE_RIGHT, _SYMBOLS_BREAKS_AND_SLASHES),
)
GPT4O = (
    _tiktoken_style(f"(?:{_CASED_WORD}){_SUFFIX}", _THREE_DIGITS, _SYMBOLS_BREAKS_AND_SLASHES),
)

# The next four models' own regexes also cut "camelCase" in two. llama.cpp's do not, nor do these.
KIMI_K2 = (
    _tiktoken_style(rf"{_KIMI_HAN}+|{_LEAD}[\p{{L}}&&[^{_KIMI_HAN}]]+{_SUFFIX}", _THREE_DIGITS),
)
TINY_AYA = (
    _AFTER_THREE_DIGITS_FROM_THE_RIGHT,
    _tiktoken_style(_CASELESS_WORD + _SUFFIX, _THREE_DIGITS, _SYMBOLS_BREAKS_AND_SLASHES),
)
YOUTU = (
    "|".join(f"{script}+" for script in _YOUTU_SCRIPTS),
    _tiktoken_style(_CASELESS_WORD + _SUFFIX, _DIGIT, _SYMBOLS_BREAKS_AND_SLASHES),
)
FLINT = (
    _THREE_DIGITS,
    f"{_HAN_AND_KANA}+",
    rf"{_CASELESS_WORD}{_SUFFIX}|{_PUNCTUATION}[\r\n]*|{_SPACES}",
)

DEEPSEEK_CODER = (r"[\r\n]", r"\s?\p{L}+", r"\s?\p{P}+", _DEEPSEEK_CJK, _DIGIT)
DEEPSEEK_LLM = (
    r"[\r\n]",
    rf"\s?{_DEEPSEEK_LETTERS}+",
    rf"\s?{_DEEPSEEK_PUNCTUATION}+",
    r"\s+\z",
    _DEEPSEEK_CJK,
    _DIGITS,
)
_DEEPSEEK_V3_TEXT = rf"{_DEEPSEEK_V3_WORD}|{_PUNCTUATION}[\r\n]*|{_SPACES}"
DEEPSEEK_V3 = (_THREE_DIGITS, f"{_HAN_AND_KANA}+", _DEEPSEEK_V3_TEXT)
AFMOE = (_AFTER_THREE_DIGITS_FROM_THE_RIGHT, f"{_AFMOE_SCRIPTS}+", _DEEPSEEK_V3_TEXT)
SPARK = (
    _THREE_DIGITS,
    f"{_HAN_AND_KANA}+",
    rf"{_DEEPSEEK_V3_WORD}|{_PUNCTUATION}|[\r\n]|{_BLANKS}",
    _DIGIT,
)

# In these four a piece, and so a token, can hold several words.
EXAONE_MOE = (
    _tiktoken_style(
        rf"{_CONTRACTION}|{_LEAD}\p{{L}}\p{{M}}*(?: ?\p{{L}}\p{{M}}*)*",
        symbols=_SYMBOLS + r"[\r\n/]?",
    ),
)
RAON = (
    _tiktoken_style(
        f" ?{_HAN_AND_KANA}+|(?: ?{_RAON_LETTER})+",
        _THREE_DIGITS_FROM_THE_RIGHT,
        _SYMBOLS_BREAKS_AND_SLASHES,
    ),
)
SUPERBPE = (_DIGITS, "(?=(?:[0-9]{3})++(?![0-9]))")
ZONOS3 = (rf"{_THREE_DIGITS}| ?[^\s\p{{L}}\p{{N}}]{{2,}}[\r\n/]*| +(?!\S)",)
