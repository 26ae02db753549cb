"""Each pre-tokenizer name gives the ids that llama.cpp gives.

`llama_cpp_checksums.json` records llama.cpp's ids, so that they are checked without the program.
To write it again, put a current `llama-tokenize` on PATH and run
`PYTHONPATH=tests python tests/tokenizer/test_pre_tokenizers.py`.
"""

import json
import tempfile
import zlib
from dataclasses import replace
from functools import cache
from pathlib import Path

import pytest
import regex
from gguf_files import BYTE_PIECES, write_tokens, write_vocabulary
from llama_tokenize import UnknownPreTokenizer, llama_cpp_ids, needs_llama_cpp
from multilingual import mixed_text

from structured_output import TokenizerError, load_tokenizer
from structured_output.tokenizer.gguf import patterns
from structured_output.tokenizer.gguf.pre_tokenizers import NOT_BYTE_LEVEL, PRE_TOKENIZERS
from structured_output.tokenizer.vocabulary import byte_level_piece

CHECKSUMS = Path(__file__).with_name("llama_cpp_checksums.json")
TEXT = mixed_text(seed=0, count=1500)
CASED = (patterns.TEKKEN, patterns.TEKKEN_NUM3, patterns.GPT4O)


@cache
def crossing_vocabulary():
    """Merges for every two and three adjacent bytes of `TEXT`, so that a wrong cut changes the ids.

    Longer words are tokens that no merge makes, so only `ignore_merges` can choose them.
    """
    spelled = byte_level_piece(TEXT)
    runs = dict.fromkeys(spelled[i : i + n] for n in (2, 3) for i in range(len(spelled) - n + 1))
    merges = [f"{run[:cut]} {run[cut:]}" for run in runs for cut in range(1, len(run))]
    words = regex.findall("Ġ[a-z]{3,}", spelled)
    return {"<bos>": 3, "<eos>": 3} | dict.fromkeys([*BYTE_PIECES, *runs, *words], 1), merges


def write_crossing(path, pre):
    return write_tokens(path, *crossing_vocabulary(), pre=pre, bos=0, eos=1)


def comparable(text, pre):
    """llama.cpp knows the case of ASCII letters only, so other words with case are lowered."""
    if PRE_TOKENIZERS[pre].patterns not in CASED:
        return text
    word = r"[\p{L}\p{M}]*(?![A-Za-z])[\p{Lu}\p{Ll}\p{Lt}][\p{L}\p{M}]*"
    return regex.sub(word, lambda match: match[0].lower(), text)


def checksum(ids):
    return f"{zlib.crc32(str(ids).encode()):08x}"


@pytest.mark.parametrize(("pre", "recorded"), json.loads(CHECKSUMS.read_text()).items())
def test_each_name_gives_llama_cpps_recorded_ids(tmp_path, pre, recorded):
    tokenizer = load_tokenizer(write_crossing(tmp_path / "v.gguf", pre))
    assert checksum(tokenizer.encode(comparable(TEXT, pre))) == recorded


def test_the_record_tells_all_ways_of_splitting_apart():
    rules_by_checksum = {}
    for pre, recorded in json.loads(CHECKSUMS.read_text()).items():
        rules = replace(PRE_TOKENIZERS[pre], strips_before="")  # `TEXT` has no special token.
        assert rules_by_checksum.setdefault(recorded, rules) == rules, pre


@pytest.fixture(scope="module")
def is_old_build(tmp_path_factory):
    """Build 9222 is one. It has a few mistakes that llama.cpp has since corrected."""
    try:
        llama_cpp_ids(write_crossing(tmp_path_factory.mktemp("gguf") / "v.gguf", "zonos3"), "a")
    except UnknownPreTokenizer:
        return True
    return False


@needs_llama_cpp
@pytest.mark.parametrize("pre", PRE_TOKENIZERS)
def test_each_name_agrees_with_llama_tokenize(tokenizer, tmp_path, is_old_build, pre):
    text, their_name = comparable(mixed_text(seed=1, count=4000), pre), pre
    adds_bos = None
    if is_old_build:
        # It does not count "~" as a symbol, and it parts a combining mark from a cased word.
        text = text.replace("~", "") if r"\p{S}" in PRE_TOKENIZERS[pre].patterns[-1] else text
        text = regex.sub(r"\p{M}", "", text) if PRE_TOKENIZERS[pre].patterns in CASED else text
        # It has the right rules for these two only under other names.
        corrected = {"pixtral": ("tekken", True), "glm4": ("llama-bpe", False)}
        their_name, adds_bos = corrected.get(pre, (pre, None))
    theirs = write_vocabulary(tmp_path / "a.gguf", tokenizer, pre=their_name, adds_bos=adds_bos)
    try:
        wanted = llama_cpp_ids(theirs, text)
    except UnknownPreTokenizer:
        pytest.skip("this build of llama.cpp is older than the name")
    ours = write_vocabulary(tmp_path / "b.gguf", tokenizer, pre=pre)
    assert load_tokenizer(ours).encode(text) == wanted


@pytest.mark.parametrize(
    ("pre", "pieces"),
    [
        # Case outside ASCII counts, as in the models' own tokenizers.
        ("tekken", ["ÉCOLE", " мой", "Дом", " é", "Ab"]),
        ("minimax-m2", ["ÉCOLE's", " мой", "Дом", " é", "Ab"]),
        ("raon", ["two words", " 漢字かな", "한 글", " ", "1", "234", "567", " ?!/", " ", " é"]),
    ],
)
def test_text_is_split_as_the_models_own_regex_does(tmp_path, pre, pieces):
    backend = load_tokenizer(write_crossing(tmp_path / "v.gguf", pre)).backend_tokenizer
    split = backend.pre_tokenizer.pre_tokenize_str("".join(pieces))
    assert [piece for piece, _ in split] == list(map(byte_level_piece, pieces))


def test_raon_composes_accents(tmp_path):
    tokenizer = load_tokenizer(write_crossing(tmp_path / "v.gguf", "raon"))
    assert tokenizer.decode(tokenizer.encode("cafe\u0301")) == "caf\u00e9"


def test_jinas_mask_token_takes_the_space_before_it(tmp_path):
    tokens = {"a": 1, "Ġ": 1, "<mask>": 3}
    path = write_tokens(tmp_path / "v.gguf", tokens, ["x y"], pre="jina-v2-de")
    assert load_tokenizer(path).encode("a <mask> a") == [0, 2, 1, 0]


def test_only_kimi_k2_may_have_no_merges(tmp_path):
    path = write_tokens(tmp_path / "v.gguf", {"a": 1, "b": 1}, [], pre="kimi-k2")
    assert load_tokenizer(path).encode("ab") == [0, 1]
    with pytest.raises(TokenizerError, match="merges"):
        load_tokenizer(write_tokens(path, {"a": 1, "b": 1}, [], pre="qwen2"))


@pytest.mark.parametrize("pre", NOT_BYTE_LEVEL)
def test_a_name_that_is_not_byte_level_is_refused_with_the_cause(tmp_path, pre):
    with pytest.raises(TokenizerError, match=f"'{pre}'.*not byte-level BPE.*Hugging Face"):
        load_tokenizer(write_tokens(tmp_path / "v.gguf", {"a": 1}, ["x y"], pre=pre))


def record_checksums():
    checksums = {}
    with tempfile.TemporaryDirectory() as folder:
        for pre in PRE_TOKENIZERS:
            try:
                path = write_crossing(Path(folder, "v.gguf"), pre)
                checksums[pre] = checksum(llama_cpp_ids(path, comparable(TEXT, pre)))
            except UnknownPreTokenizer:
                print(f"left out {pre}: this build of llama.cpp is older than the name")
    CHECKSUMS.write_text(json.dumps(checksums, indent=2) + "\n")


if __name__ == "__main__":
    record_checksums()
