"""Short inputs that take the native code very long."""

import threading
import time

import pytest
from support import byte_tokenizer, run_python

from structured_output import Constraint, ConstraintError, ManagerConfig, StructuredOutputManager

NESTED_COUNTS = Constraint.grammar(
    "root ::= " + "(" * 10 + '"a"' + "){2,4}" * 10 + ' | "(" root ")"'
)


@pytest.mark.parametrize("synchronous", [True, False])
def test_a_native_compile_ends_at_its_time_limit(synchronous):
    config = ManagerConfig(byte_tokenizer(), compile_timeout=0.3, synchronous=synchronous)
    with StructuredOutputManager(config) as manager:
        began = time.process_time()
        with pytest.raises(ConstraintError, match=r"more than 0\.3 s"):
            manager.grammar_init(NESTED_COUNTS).result(60)
        assert time.process_time() - began < 3
        manager.grammar_init(Constraint.regex("(?=.*a)(?=.*b)(?=.*c).{3,9}")).result(60)


def test_a_native_compile_leaves_the_quick_lane_and_ends_when_the_manager_closes():
    config = ManagerConfig(byte_tokenizer(), max_workers=1, compile_timeout=600)
    manager = StructuredOutputManager(config)
    slow = manager.grammar_init(NESTED_COUNTS)
    manager.grammar_init(Constraint.regex("a+")).result(60)
    closing = threading.Timer(1.5, manager.close)
    closing.start()
    assert "closed" in str(slow.exception(60))
    closing.join()


@pytest.mark.parametrize("synchronous", [True, False])
def test_the_search_for_a_budget_has_the_same_time_limit(synchronous):
    config = ManagerConfig(byte_tokenizer(), compile_timeout=0.5, synchronous=synchronous)
    constraint = Constraint.regex("(" * 8 + "a|bc" + "){3,7}" * 8)
    with StructuredOutputManager(config) as manager:
        manager.warm_up([constraint])
        began = time.process_time()
        request = manager.grammar_init(constraint, max_tokens=100)
        assert request.done() == synchronous
        assert "more than 0.5 s" in str(request.exception(60))
        assert time.process_time() - began < 3
        assert manager.grammar_init(constraint).result().accept(manager.tokenizer.encode("abc"))


def test_a_search_that_bad_words_make_hopeless_stays_small():
    code = """
        import resource
        from structured_output import Constraint, ManagerConfig, StructuredOutputManager

        inner = {"type": "array", "contains": {"const": 2}, "minContains": 0}
        schema = {"type": "array", "minItems": 2, "maxItems": 3, "uniqueItems": True}
        constraint = Constraint.json_schema(schema | {"contains": inner, "maxContains": 1})
        manager = StructuredOutputManager(ManagerConfig("HuggingFaceTB/SmolLM2-135M-Instruct"))
        manager.grammar_init(constraint).result()
        before = resource.getrusage(0).ru_maxrss
        manager.grammar_init(constraint, max_tokens=31, bad_words=[","]).exception()
        print(resource.getrusage(0).ru_maxrss - before)
    """
    assert int(run_python(code).stdout) < 150_000


def followed_by_x(part):
    parts = [part, {"type": "const_string", "value": "x"}]
    return Constraint.structural_tag({"format": {"type": "sequence", "elements": parts}})


@pytest.mark.parametrize(
    "constraint",
    [
        followed_by_x({"type": "any_text", "max_tokens": 5}),
        followed_by_x({"type": "any_tokens"}),
        Constraint.grammar('root ::= !<[7]>* "a"'),
        Constraint.grammar("root ::= <[98]>"),
        Constraint.grammar("start: word\nword[max_tokens=1]: /[a-z]+/"),
    ],
)
def test_explain_refuses_what_depends_on_a_tokenizer(constraint):
    with pytest.raises(ConstraintError, match="without a tokenizer"):
        constraint.explain("b\ud800")
