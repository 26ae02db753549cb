"""Us and our peers, behind one small interface.

`admit(schema)` gives a request or raises; `fill(requests)` gives their bitmask; and
`accept(requests, tokens)` advances each by its token. Some also have `admit_tools`,
`admit_regex` and `admit_grammar`.
"""

import itertools
import json
import os
from importlib.util import find_spec

import numpy as np

from structured_output import Constraint, ManagerConfig, StructuredOutputManager
from structured_output.tokenizer.vocabulary import read_vocabulary

CALL_START, CALL_END = '<tool_call>\n{{"name": "{}", "arguments": ', "}\n</tool_call>"


class Ours:
    def __init__(self, source, max_tokens=None, options=None, **settings):
        self.max_tokens, self.options = max_tokens, options or {}
        self.manager = StructuredOutputManager(ManagerConfig(source, **settings))
        self.manager.warm_up([Constraint.regex("a")])
        self.fill = self.manager.grammar_bitmask

    def admit(self, schema):
        return self._admit(Constraint.json_schema(schema, **self.options))

    def admit_tools(self, tools):
        return self._admit(Constraint.tools(tools, format="hermes"))

    def admit_regex(self, pattern):
        return self._admit(Constraint.regex(pattern))

    def admit_grammar(self, source):
        return self._admit(Constraint.grammar(source))

    def _admit(self, constraint):
        return self.manager.grammar_init(constraint, max_tokens=self.max_tokens).result()

    def accept(self, requests, tokens):
        return [grammar.accept([token]) for grammar, token in zip(requests, tokens, strict=True)]


class Library:
    def __init__(self, source):
        from transformers import AutoTokenizer

        self.tokenizer = AutoTokenizer.from_pretrained(source)
        self.bitmask = np.zeros((2560, (len(self.tokenizer) + 31) // 32), np.int32)
        self.grammars = {}


class LLGuidance(Library):
    """Bare llguidance, with its own parallel executor."""

    def __init__(self, source):
        import llguidance.hf

        super().__init__(source)
        self.library = llguidance
        self.vocabulary = llguidance.hf.from_tokenizer(self.tokenizer)
        self.executor = llguidance.LLExecutor(os.cpu_count())

    def admit(self, schema):
        return self._admit(self.library.LLMatcher.grammar_from_json_schema(json.dumps(schema)))

    def admit_tools(self, tools):
        """Free text and calls in Hermes's format, as llguidance's own structural tags."""
        tags = [
            self.library.StructTag(
                trigger="<tool_call>",
                begin=CALL_START.format(tool["name"]),
                grammar=tool["parameters"],
                end=CALL_END,
            )
            for tool in tools
        ]
        return self._admit(self.library.StructTag.to_grammar(tags, assume_special=False))

    def admit_regex(self, pattern):
        return self._admit(self.library.LLMatcher.grammar_from_regex(pattern))

    def admit_grammar(self, source):
        """As a server with a cache would: a known grammar's matcher is copied."""
        if source not in self.grammars:
            self.grammars[source] = self._admit(self.library.grammar_from("grammar", source))
        return self.grammars[source].deep_copy()

    def _admit(self, grammar):
        matcher = self.library.LLMatcher(self.vocabulary, grammar, log_level=0)
        if matcher.is_error():
            raise ValueError(matcher.get_error())
        return matcher

    def fill(self, requests):
        address, size = self.bitmask.ctypes.data, self.bitmask.strides[0]
        if len(requests) == 1:
            requests[0].unsafe_compute_mask_ptr(address, size)
        else:
            jobs = list(zip(requests, itertools.count()))
            self.executor.unsafe_compute_mask_ptr(jobs, address, size, len(requests))
        return self.bitmask

    def accept(self, requests, tokens):
        return [matcher.consume_token(t) for matcher, t in zip(requests, tokens, strict=True)]


class XGrammar(Library):
    """Bare xgrammar, not strict."""

    def __init__(self, source):
        import xgrammar

        super().__init__(source)
        self.library = xgrammar
        info = xgrammar.TokenizerInfo.from_huggingface(self.tokenizer)
        self.compiler = xgrammar.GrammarCompiler(
            info, cache_enabled=False, enable_dynamic_compilation=True
        )

    def admit(self, schema):
        compiled = self.compiler.compile_json_schema(json.dumps(schema), strict_mode=False)
        return self.library.GrammarMatcher(compiled)

    def admit_grammar(self, source):
        if source not in self.grammars:
            grammar = source if "::=" in source else self.library.Grammar.from_lark(source)
            self.grammars[source] = self.compiler.compile_grammar(grammar)
        return self.library.GrammarMatcher(self.grammars[source])

    def admit_tools(self, tools):
        tags = [
            {
                "type": "tag",
                "begin": CALL_START.format(tool["name"]),
                "content": {"type": "json_schema", "json_schema": tool["parameters"]},
                "end": CALL_END,
            }
            for tool in tools
        ]
        calls = {"type": "triggered_tags", "triggers": ["<tool_call>"], "tags": tags}
        tag = json.dumps({"type": "structural_tag", "format": calls})
        return self.library.GrammarMatcher(self.compiler.compile_structural_tag(tag))

    def fill(self, requests):
        for row, matcher in enumerate(requests):
            matcher.fill_next_token_bitmask(self.bitmask, row)
        return self.bitmask

    def accept(self, requests, tokens):
        return [matcher.accept_token(t) for matcher, t in zip(requests, tokens, strict=True)]


class GLRMask(Library):
    """It knows no stop token, so it is spared setting that bit."""

    def __init__(self, source):
        import glrmask

        super().__init__(source)
        self.library, self.compiled, self.rows = glrmask, {}, list(self.bitmask)
        tokens = read_vocabulary(self.tokenizer).tokens
        self.vocabulary = glrmask.Vocab.from_id_to_bytes({i: t for i, t in enumerate(tokens) if t})

    def admit(self, schema):
        text = json.dumps(schema)
        if text not in self.compiled:
            self.compiled[text] = self.library.Grammar.from_json_schema(text).compile(
                self.vocabulary
            )
        return self.compiled[text].start()

    def fill(self, requests):
        for state, row in zip(requests, self.rows, strict=False):
            state.fill_mask(row)
        return self.bitmask

    def accept(self, requests, tokens):
        stop, pairs = self.tokenizer.eos_token_id, zip(requests, tokens, strict=True)
        return [token == stop or state.commit_token(token) for state, token in pairs]


class VLLM:
    """vLLM's own manager and validation, under `auto`, with no model."""

    def __init__(self, source):
        os.environ.update(VLLM_NO_USAGE_STATS="1", DO_NOT_TRACK="1", VLLM_LOGGING_LEVEL="CRITICAL")
        os.environ.update(
            VLLM_TARGET_DEVICE="cpu", VLLM_HOST_IP="127.0.0.1", CUDA_VISIBLE_DEVICES=""
        )
        from vllm import EngineArgs, sampling_params
        from vllm.v1.request import Request
        from vllm.v1.structured_output import StructuredOutputManager as Manager

        engine = EngineArgs(model=source, max_model_len=1024, max_num_seqs=256, enforce_eager=True)
        self.config, self.ids = engine.create_engine_config(), map(str, itertools.count())
        self.manager, self.params, self.request = Manager(self.config), sampling_params, Request

    def admit(self, schema):
        wanted = self.params.StructuredOutputsParams(json=json.dumps(schema))
        params, config = self.params.SamplingParams(structured_outputs=wanted), self.config
        tokenizer = self.manager.tokenizer
        params._validate_structured_outputs(
            config.model_config, config.structured_outputs_config, tokenizer
        )
        params.update_from_generation_config({}, tokenizer.eos_token_id)
        request = self.request(next(self.ids), [0], params, None)
        self.manager.grammar_init(request)
        request.structured_output_request._grammar.result()
        return request

    def fill(self, requests):
        by_id = {request.request_id: request for request in requests}
        return self.manager.grammar_bitmask(by_id, list(by_id), {})

    def accept(self, requests, tokens):
        accept = self.manager.accept_tokens
        return [accept(request, [token]) for request, token in zip(requests, tokens, strict=True)]


PEERS = {
    "vLLM": ("vllm", VLLM),
    "llguidance": ("llguidance", LLGuidance),
    "xgrammar": ("xgrammar", XGrammar),
    "GLRMask": ("glrmask", GLRMask),
    "ours": ("structured_output", Ours),
}


def installed(*names):
    """The peers among `names` that can run here."""
    for name in names:
        if find_spec(PEERS[name][0]):
            yield name, PEERS[name][1]
        else:
            print(f"skipped: {name} is not installed")
