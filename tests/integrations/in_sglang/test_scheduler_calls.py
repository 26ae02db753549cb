"""The backend under SGLang's own functions for masks, drafts and tool tags, with no server."""

import copy
import json
from types import SimpleNamespace

import cpu_server  # noqa: F401
import pytest
import torch
from families import CHOICES, FAMILIES, TOOLS, tokenizer_for
from parser_templates import LOCK, OURS, RESPONSE_TEMPLATE, template_for
from sglang.srt.constrained.base_grammar_backend import InvalidGrammarObject
from sglang.srt.constrained.grammar_manager import GrammarManager
from sglang.srt.entrypoints.openai.protocol import ChatCompletionRequest
from sglang.srt.function_call.function_call_parser import FunctionCallParser
from sglang.srt.managers.tokenizer_manager import TokenizerManager
from sglang.srt.parser.reasoning_parser import ReasoningParser
from sglang.srt.plugins import load_plugins
from sglang.srt.runtime_context import SpawnRanks, publish
from sglang.srt.sampling.grammar_mask import build_grammar_mask, build_verify_grammar_mask
from sglang.srt.sampling.sampling_params import SamplingParams
from sglang.srt.server_args import ServerArgs
from support import PERSON

from structured_output import Constraint, StructuredOutputError
from structured_output.integrations.sglang import tools as front_end
from structured_output.integrations.sglang.hooks import create_backend

LOOSE = [{"type": "function", "function": {"name": "math.sum", "parameters": PERSON}}]
LOOSE += [{"type": "function", "function": {"name": "ping"}}]
#: No marker always ends their thinking.
REFUSED_PARSERS = {"ergo", "inkling", "muse"}
#: These need a template, or token ids, of their own model's.
FOREIGN = {"ergo", "inkling", "response_template"}


def backend_for(tokenizer, **settings):
    load_plugins()
    arguments = ServerArgs(model_path="dummy", grammar_backend="structured_output", **settings)
    publish(arguments, role="scheduler", ranks=SpawnRanks(0))
    return create_backend(arguments, tokenizer, len(tokenizer), None)


def admit(backend, kind, text, thinks=False, **options):
    request = SimpleNamespace(
        sampling_params=SamplingParams(**options), eos_token_ids=None, origin_input_ids=[]
    )
    with backend.admitting(request):
        return backend.get_cached_or_future_value((kind, text), thinks)[0].result(60)


def allowed_by(mask, rows, width):
    mask.apply(logits := torch.zeros(rows, width))
    return [set(row.isfinite().nonzero()[:, 0].tolist()) for row in logits]


@pytest.fixture(scope="module")
def plain(tokenizer):
    return backend_for(tokenizer)


@pytest.fixture(scope="module")
def marked():
    tokens = {token for family in FAMILIES.values() for token in family.tokens.split()}
    return tokenizer_for(" ".join(sorted(tokens | {"[THINK]", "[/THINK]"})))


@pytest.fixture(scope="module")
def with_markers(marked):
    return backend_for(marked)


def test_a_step_masks_only_the_rows_that_are_constrained(plain, auto):
    live, over, width = *(admit(plain, "regex", r"\d") for _ in "12"), len(auto.tokenizer)
    over.finished = True
    mask = build_grammar_mask([None, live, over], vocab_size=width, device="cpu")
    wanted = [set(range(width)), auto.allowed(auto.grammar(Constraint.regex(r"\d")))]
    assert allowed_by(mask, 3, width) == [*wanted, wanted[0]]
    # As a tensor, which is how SGLang's MLX worker takes it.
    assert allowed_by(mask._replace(vocab_mask=mask.vocab_mask.to("cpu")), 3, width)[:2] == wanted


def test_each_node_of_a_tree_of_drafts_gets_the_mask_after_its_path(plain, auto):
    """The root has the children 1, x and 2. The first goes on to 3 and then to a stop token."""
    one, other, two, three = auto.encode("1x23")
    tokens, children = [0, one, other, two, three, auto.stop], [1, 4, -1, -1, 5, -1]
    siblings, width = [-1, 2, 3, -1, -1, -1], len(auto.tokenizer)
    tree = SimpleNamespace(
        resolve=lambda: torch.tensor([[children] * 2, [siblings] * 2, [tokens] * 2])
    )
    grammar = admit(plain, "regex", "13|24", max_new_tokens=3, custom_params={"token_budget": 1})
    for _ in range(2):  # The walk leaves the grammar where it was.
        mask = build_verify_grammar_mask(
            grammars=[None, grammar], tree=tree, vocab_size=width, device="cpu"
        )
        free = set(range(width))
        after = [{one, two}, {three}, free, set(auto.encode("4")), {auto.stop}, free]
        assert allowed_by(mask, 12, width) == [free] * 6 + after
    assert not grammar.is_terminated()
    assert "completions" not in plain._service.meter.take_report()["counters"]


@pytest.mark.parametrize("name", sorted(FunctionCallParser.ToolCallParserEnum.keys() - FOREIGN))
def test_the_tags_of_every_tool_parser_compile(with_markers, marked, name):
    for tools in (TOOLS, LOOSE):
        for choice in CHOICES if tools is TOOLS else ("auto", "required"):
            request = ChatCompletionRequest(
                messages=[{"role": "user", "content": "Go."}], tools=tools, tool_choice=choice
            )
            parser = FunctionCallParser(request.tools, name, tokenizer=marked)
            found = parser.get_structure_constraint(request.tool_choice)
            kind, value = found or ("json_schema", {})
            if kind == "structural_tag":
                value = value.model_dump(by_alias=True)
            text = value if isinstance(value, str) else json.dumps(value)
            grammar = admit(with_markers, kind.removesuffix("_schema"), text)
            assert not isinstance(grammar, InvalidGrammarObject), grammar


@pytest.mark.parametrize("name", sorted(ReasoningParser.DetectorMap.keys() - {"response_template"}))
def test_the_answer_starts_where_each_reasoning_parser_says(marked, drivers, name):
    try:
        backend = backend_for(marked, reasoning_parser=name)
    except StructuredOutputError as error:
        assert name in REFUSED_PARSERS and "--grammar-backend xgrammar" in str(error)
        return
    on, detector = drivers(marked, "auto"), ReasoningParser(name, tokenizer=marked).detector
    grammar = admit(backend, "regex", "a", thinks=True)
    tokens = on.encode(f"{detector.think_start_token}Hm.{detector.think_end_token}")
    for count in (len(tokens), 0):
        for token in tokens:
            grammar.accept_token(token)
        grammar.rollback(count)
    mask = build_grammar_mask([grammar], vocab_size=len(marked), device="cpu")
    assert allowed_by(mask, 1, len(marked)) == [set(on.encode("a"))]


def test_thinking_that_a_model_could_skip_is_opened_for_it(marked):
    grammar = admit(backend_for(marked, reasoning_parser="mistral"), "regex", "a", thinks=True)
    mask = build_grammar_mask([grammar], vocab_size=len(marked), device="cpu")
    assert allowed_by(mask, 1, len(marked)) == [{marked.convert_tokens_to_ids("[THINK]")}]


@pytest.mark.parametrize(("kind", "text"), [("regex", 5), ("json", True), ("ebnf", [])])
def test_a_constraint_that_is_no_text_fails_only_its_request(plain, kind, text):
    assert "is given as text" in admit(plain, kind, text).error_message


@pytest.mark.parametrize("name", sorted(FunctionCallParser.ToolCallParserEnum.keys() - {"ergo"}))
def test_every_parsers_calls_are_constrained_though_no_tool_is_strict(
    with_markers, marked, data, name
):
    """Ergo's parser makes its own constraints, but works only with its model's own tokenizer."""
    tokenizer = copy.copy(marked)
    tokenizer.chat_template, tokenizer.response_template = (
        template_for(name, data),
        RESPONSE_TEMPLATE,
    )
    own = front_end.own_calls_for(name, tokenizer, {})
    for choice in ("auto", "required"):
        request = ChatCompletionRequest(messages=[], tools=[LOCK], tool_choice=choice)
        strict = list(map(front_end.made_strict, request.tools))
        if own:
            kind, text = "structural_tag", own.tag(strict, choice, True, None)
        else:
            kind, value = FunctionCallParser(strict, name, tokenizer).get_structure_constraint(
                choice
            )
            text = json.dumps(
                value.model_dump(by_alias=True) if kind == "structural_tag" else value
            )
        assert "zq-481" in text
        grammar = admit(with_markers, kind.removesuffix("_schema"), text)
        assert not isinstance(grammar, InvalidGrammarObject), grammar


def test_a_parser_that_does_not_read_the_templates_calls_is_reported_at_start_up(marked, caplog):
    tokenizer = copy.copy(marked)
    tokenizer.chat_template = OURS["dots"]
    assert front_end.own_calls_for("step3", tokenizer, {}) is None
    assert "--tool-call-parser step3" in caplog.text and "does not read" in caplog.text


def test_a_response_format_that_is_not_strict_holds_under_any_renderer(plain):
    form = {"type": "json_schema", "json_schema": {"name": "p", "schema": PERSON, "strict": False}}
    request = ChatCompletionRequest(messages=[], response_format=form)
    sampling = request.to_sampling_params([], {}, renderer_handles_response_format=True)
    assert json.loads(sampling["json_schema"]) == PERSON


def test_the_chat_route_makes_the_tags_that_it_makes_for_xgrammar(plain):
    assert TokenizerManager.config_value(None, "grammar_backend") == "xgrammar"


def test_other_hooks_stop_sglang_at_start_up(tokenizer, monkeypatch):
    monkeypatch.setattr(GrammarManager, "process_req_with_grammar", lambda self, request: True)
    with pytest.raises(StructuredOutputError, match="process_req_with_grammar now takes"):
        backend_for(tokenizer)
