"""A GGUF file's stop tokens are llama.cpp's end-of-generation tokens."""

import pytest
from gguf_files import BYTE_PIECES, write_tokens
from llama_tokenize import llama_cpp_ids, llama_cpp_stop_ids, needs_llama_cpp
from support import Driver

from structured_output import Constraint, ManagerConfig, StructuredOutputManager, load_tokenizer
from structured_output.tokenizer.stop_tokens import default_stop_ids

NORMAL, CONTROL, USER_DEFINED = 1, 3, 4
# For each family: its stop tokens, its other markers, and the ids that the file gives to roles.
FAMILIES = {
    "qwen": (
        dict.fromkeys(["<|im_end|>", "<|endoftext|>", "<|repo_name|>", "<|file_sep|>"], CONTROL)
        | {"</s>": NORMAL, "<|fim_pad|>": USER_DEFINED},
        {"<|im_start|>": CONTROL, "<|fim_prefix|>": NORMAL},
        {},
    ),
    "gemma4": (
        {"<eos>": CONTROL, "<turn|>": CONTROL, "<|tool_response>": USER_DEFINED},
        {"</s>": USER_DEFINED},
        {},
    ),
    "phi": ({"<|endoftext|>": CONTROL, "<|end|>": CONTROL, "</s>": USER_DEFINED}, {}, {}),
    "gpt-oss": ({"<|return|>": CONTROL, "<|call|>": CONTROL}, {"<|end|>": CONTROL}, {"eot": 2}),
    "solar-open": ({"<|flush|>": CONTROL, "<|calls|>": CONTROL}, {"<|end|>": CONTROL}, {}),
    "kimi": (dict.fromkeys(["<|im_end|>", "[EOS]", "[EOT]", "[PAD]"], CONTROL), {}, {}),
    "marked": (
        dict.fromkeys(["<a>", "<b>", "<c>", "<d>", "<e>", "<f>"], CONTROL),
        {"<fim_pad>": CONTROL},
        {"eot": 1, "eom": 2, "fim_pad": 3, "fim_rep": 4, "fim_sep": 5},
    ),
}


def write_family(folder, stops, others, roles, pre="qwen2"):
    tokens = stops | others | dict.fromkeys(BYTE_PIECES, NORMAL)
    return write_tokens(folder / "v.gguf", tokens, ["x y"], pre=pre, eos=0, **roles)


@pytest.mark.parametrize("family", FAMILIES)
def test_each_family_has_its_stop_tokens(tmp_path, family):
    stop_ids = default_stop_ids(load_tokenizer(write_family(tmp_path, *FAMILIES[family])))
    assert stop_ids[0] == 0 and sorted(stop_ids) == list(range(len(FAMILIES[family][0])))


@pytest.mark.parametrize(
    ("pre", "marker", "ends"),
    [
        ("minimax-m2", "[e~[", True),
        ("k2-horizon", "<|ifm|im_end|>", True),
        ("flint", "<|user|>", True),
        ("qwen2", "<|user|>", False),
    ],
)
def test_recent_models_end_markers_are_known(tmp_path, pre, marker, ends):
    path = write_family(tmp_path, {"<e>": CONTROL}, {marker: CONTROL}, {}, pre)
    assert default_stop_ids(load_tokenizer(path)) == ((0, 1) if ends else (0,))


@needs_llama_cpp
@pytest.mark.parametrize("family", FAMILIES)
def test_each_familys_markers_agree_with_llama_cpp(tmp_path, family):
    stops, others, _ = FAMILIES[family]
    path = write_family(tmp_path, *FAMILIES[family])
    tokenizer, text = load_tokenizer(path), " a".join(stops | others)
    assert set(default_stop_ids(tokenizer)) == llama_cpp_stop_ids(path)
    assert tokenizer.encode(text) == llama_cpp_ids(path, text)


@needs_llama_cpp
@pytest.mark.filterwarnings("ignore:the GGUF file names no pre-tokenizer")
def test_real_vocabularies_stop_tokens_agree_with_llama_cpp(data):
    paths = [path for path in (data / "gguf").glob("*.gguf") if "bert" not in path.name]
    ours = {path.name: set(default_stop_ids(load_tokenizer(path))) for path in paths}
    assert ours and ours == {path.name: llama_cpp_stop_ids(path) for path in paths}


@pytest.mark.parametrize(("family", "is_text"), [("qwen", False), ("gemma4", True)])
def test_a_constraint_can_spell_the_html_tag_either_way(tmp_path, family, is_text):
    path = write_family(tmp_path, *FAMILIES[family])
    with StructuredOutputManager(ManagerConfig(path)) as manager:
        on = Driver(manager)
        tag, *characters = on.tokenizer.convert_tokens_to_ids(["</s>", *"</s>"])
        grammar = on.grammar(Constraint.regex("</s>"))
        assert (tag in on.allowed(grammar)) == is_text
        assert grammar.accept([*characters, 0]) and grammar.is_finished
