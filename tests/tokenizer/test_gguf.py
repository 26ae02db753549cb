"""Tokenizers and models from GGUF files."""

import http.server
import json
import os
import pickle
import random
import threading
from contextlib import suppress
from pathlib import Path

import gguf
import jsonschema
import pytest
from gguf_files import finish, write_model, write_vocabulary
from llama_tokenize import llama_cpp_ids, needs_llama_cpp
from multilingual import mixed_text
from support import BACKENDS, PERSON, Driver, allowed_in, run_python

from structured_output import (
    Constraint,
    ManagerConfig,
    StructuredOutputError,
    StructuredOutputManager,
    TokenizerError,
    generate,
    load_tokenizer,
)
from structured_output.cli import main
from structured_output.tokenizer.stop_tokens import default_stop_ids

TOKENIZED = ["deepseek-coder", "deepseek-llm", "falcon", "gpt-2", "llama-spm", "mpt", "phi-3"]
TOKENIZED += ["refact", "starcoder"]
MIXED_TEXT = mixed_text(seed=0, count=4000)


def assert_matches_expected(tokenizer, stem):
    texts = Path(f"{stem}.inp").read_bytes().decode().split("\n__ggml_vocab_test__\n")[:-1]
    wanted = [list(map(int, line.split())) for line in Path(f"{stem}.out").read_text().splitlines()]
    assert len(texts) == 46
    assert [tokenizer.encode(text, add_special_tokens=False) for text in texts] == wanted
    assert [tokenizer.decode(ids) for ids in wanted] == texts


@pytest.mark.parametrize("name", TOKENIZED)
def test_llama_cpps_expected_tokenizations_match(data, name):
    path = data / f"gguf/ggml-vocab-{name}.gguf"
    assert_matches_expected(load_tokenizer(path), path)


def test_llama_3s_expected_tokenizations_match(data, monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
    from common import llama3_gguf

    tokenizer = load_tokenizer(llama3_gguf())
    assert len(tokenizer) == 128256 and tokenizer.encode("a")[0] == 128000
    assert_matches_expected(tokenizer, data / "gguf/ggml-vocab-llama-bpe.gguf")


@pytest.mark.filterwarnings("ignore:the GGUF file names no pre-tokenizer")
@pytest.mark.parametrize("name", [*TOKENIZED, "baichuan", "gpt-neox"])
def test_constrained_decoding_works_on_each_causal_vocabulary(data, name):
    tokenizer, rng = load_tokenizer(data / f"gguf/ggml-vocab-{name}.gguf"), random.Random(0)
    for backend in BACKENDS:
        with StructuredOutputManager(ManagerConfig(tokenizer, backend)) as manager:
            on, constraint = Driver(manager), Constraint.json_schema(PERSON)
            assert on.passes(constraint, '{"name": "Zoë   Müller 好", "age": 36}')
            grammar, ids = on.grammar(constraint), []
            while not grammar.is_finished:
                ids.append(int(rng.choice(allowed_in(on.row(grammar)))))
                assert grammar.accept(ids[-1:])
            jsonschema.validate(json.loads(tokenizer.decode(ids[:-1])), PERSON)


def test_wordpiece_is_refused(data):
    with pytest.raises(TokenizerError, match="WordPiece"):
        load_tokenizer(data / "gguf/ggml-vocab-bert-bge.gguf")


@needs_llama_cpp
@pytest.mark.parametrize(("kind", "prefix"), [("llama", True), ("llama", False), ("gemma4", False)])
def test_sentencepiece_agrees_with_llama_cpp(sentencepiece, tmp_path, kind, prefix):
    path = write_vocabulary(
        tmp_path / "v.gguf", sentencepiece, lambda w: w.add_add_space_prefix(prefix), kind=kind
    )
    assert load_tokenizer(path).encode(MIXED_TEXT) == llama_cpp_ids(path, MIXED_TEXT)


def test_int32_scores_are_read_like_float32_ones(sentencepiece, tmp_path):
    floats = write_vocabulary(tmp_path / "floats.gguf", sentencepiece)
    integers = write_vocabulary(tmp_path / "integers.gguf", sentencepiece, score_type=int)
    stored = gguf.GGUFReader(integers).fields["tokenizer.ggml.scores"]
    assert stored.types[-1] == gguf.GGUFValueType.INT32
    assert load_tokenizer(integers).encode(MIXED_TEXT) == load_tokenizer(floats).encode(MIXED_TEXT)


def test_a_converted_tokenizer_equals_its_original(tokenizer, model_gguf):
    ours = pickle.loads(pickle.dumps(load_tokenizer(model_gguf)))
    chat = [{"role": "user", "content": "It's 12,345 o'clock, Zoë 好"}]
    assert ours.get_vocab() == tokenizer.get_vocab()
    assert (
        ours.apply_chat_template(chat)["input_ids"]
        == tokenizer.apply_chat_template(chat)["input_ids"]
    )


def test_token_types_templates_and_stop_tokens_come_from_the_file(tmp_path):
    tokens = {"a": 1, "</b>": 1, "ü": 4, "[PAD3]": 5, "<c>": 3, "<e>": 3, "<t>": 3, "<|im_end|>": 3}
    writer = gguf.GGUFWriter(tmp_path / "v.gguf", "llama")
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("qwen2")
    writer.add_token_list(list(tokens))
    writer.add_token_types(list(tokens.values()))
    writer.add_token_merges(["x y", "a-merge-longer-than every-token"])
    writer.add_eos_token_id(5)
    writer.add_eot_token_id(6)
    writer.add_chat_template([{"name": n, "template": n} for n in ("default", "tool_use")])
    finish(writer)
    with StructuredOutputManager(ManagerConfig(tmp_path / "v.gguf")) as manager:
        on = Driver(manager)
        assert on.allowed(on.grammar(Constraint.regex(".*"))) == {0, 1, 2, 5, 6, 7}
        assert on.tokenizer.decode(on.tokenizer.encode("aü<c>"), skip_special_tokens=True) == "aü"
        on.tokenizer.save_pretrained(tmp_path / "saved")
        assert default_stop_ids(load_tokenizer(tmp_path / "saved")) == (5, 6, 7)
        assert on.tokenizer.chat_template == {"default": "default", "tool_use": "tool_use"}


@pytest.mark.parametrize("options", [{"pre": "mystery"}, {"kind": "mystery"}])
def test_an_unknown_tokenizer_is_refused_by_name(tokenizer, tmp_path, options):
    with pytest.raises(TokenizerError, match="'mystery'"):
        load_tokenizer(write_vocabulary(tmp_path / "v.gguf", tokenizer, **options))


def test_the_command_runs_a_gguf_model(model_gguf, capsys):
    arguments = ["generate", "--model", str(model_gguf), "--schema", json.dumps(PERSON)]
    assert main([*arguments, "Ada is 36. Describe her as JSON."]) == 0
    assert json.loads(capsys.readouterr().out) == {"name": "Ada", "age": 36}


def test_a_split_model_equals_the_whole_one(tiny_model, sentencepiece, tiny_gguf, tmp_path):
    write_model(tmp_path / "m.gguf", tiny_model, sentencepiece, split_max_tensors=8)
    first, second, third = sorted(tmp_path.iterdir())
    whole, split = (generate("Hi", model=path, max_tokens=8) for path in (tiny_gguf, first))
    assert whole.token_ids == split.token_ids
    with pytest.raises(TokenizerError, match="later shard"):
        load_tokenizer(second)
    third.unlink()
    assert len(load_tokenizer(first)) == len(sentencepiece)
    with pytest.raises(StructuredOutputError, match=third.name):
        generate("Hi", model=first)


def test_missing_weights_are_refused(tiny_model, sentencepiece, tmp_path):
    path = write_model(
        tmp_path / "m.gguf", tiny_model, sentencepiece, leave_out="model.norm.weight"
    )
    with pytest.raises(StructuredOutputError, match=r"model\.norm\.weight"):
        generate("Hi", model=path, runtime="transformers")
    with pytest.raises(StructuredOutputError, match=r"(model\.|output_)norm\.weight"):
        generate("Hi", model=path)


def test_a_file_without_all_its_tensors_is_refused_early(sentencepiece, tiny_gguf, tmp_path):
    with pytest.raises(StructuredOutputError, match="no weights"):
        generate("Hi", model=write_vocabulary(tmp_path / "v.gguf", sentencepiece))
    (tmp_path / "cut.gguf").write_bytes(tiny_gguf.read_bytes()[:100_000])
    with pytest.raises(StructuredOutputError, match="truncated"):
        generate("Hi", model=tmp_path / "cut.gguf")


def test_a_file_on_the_hub_is_downloaded_only_for_its_weights(tiny_gguf, tmp_path):
    content, huge = tiny_gguf.read_bytes(), 400 << 20
    sent = {}

    class Hub(http.server.BaseHTTPRequestHandler):
        def do_HEAD(self):
            name = self.path.removeprefix("/owner/repo/resolve/main/")
            self.size = {"huge.gguf": huge, "sub/tiny.gguf": len(content)}.get(name, 0)
            self.send_response(200 if self.size else 404)
            self.send_header("Content-Length", str(self.size))
            self.send_header("ETag", "1" * 40)
            self.send_header("X-Repo-Commit", "2" * 40)
            self.end_headers()

        def do_GET(self):
            self.do_HEAD()
            with suppress(OSError):
                count = self.wfile.write(content[: self.size])
                while count < self.size:
                    count = sent[self.size] = count + self.wfile.write(bytes(1 << 16))

        def log_message(self, *_):
            pass

    with http.server.HTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever).start()
        hub = {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}", "HF_HOME": str(tmp_path)}
        try:
            run_python(
                """
                import pytest
                from structured_output import *
                assert len(load_tokenizer("owner/repo/huge.gguf")) == 1500
                with pytest.raises(TokenizerError, match="404"):
                    load_tokenizer("owner/repo/absent.gguf")
                result = generate("Hi", Constraint.choice(["ok"]), model="owner/repo:sub/tiny.gguf")
                assert result.value == "ok"
                """,
                env=os.environ | hub | {"HF_HUB_ETAG_TIMEOUT": "10"},
            )
        finally:
            server.shutdown()
    assert sent[huge] < huge / 10


def test_the_path_for_llama_cpp_imports_no_torch(tiny_gguf):
    code = """
        import sys
        import numpy as np
        from structured_output import Constraint, ManagerConfig, StructuredOutputManager
        from structured_output.integrations.llama_cpp import ConstraintLogitsProcessor

        manager = StructuredOutputManager(ManagerConfig(sys.argv[1]))
        for constraint in Constraint.json_object(), Constraint.grammar('root ::= "{"+ "}"'):
            scores = np.zeros(len(manager.tokenizer), np.float32)
            masked = ConstraintLogitsProcessor(manager, constraint)(np.array([1], np.intc), scores)
            assert 0 < np.isfinite(masked).sum() < 20
        assert "torch" not in sys.modules
    """
    run_python(code, tiny_gguf)
