import asyncio
import copy
import gc
import itertools
import pickle
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import transformers
from support import MODEL

from structured_output import (
    Constraint,
    ManagerConfig,
    StructuredOutputManager,
    TokenizerError,
    load_tokenizer,
)

TEXTS = ["Short.", "A longer text, <|im_end|> with a marker and 12345 in it. " * 2, "Zoë 好 " * 9]
IDS = [[1, 504, 2644, 2], list(range(300, 340))]
CUT = {"truncation": True, "max_length": 7}
VARIED = [{}, CUT, {"padding": "max_length", "max_length": 64}, {"split_special_tokens": True}]
VARIED += [CUT | {"max_length": 11, "padding": True, "padding_side": "left"}]


def encode(options):
    return [lambda t, x=text: t.encode(x, **options) for text in TEXTS]


def encode_batch(options):
    return [lambda t: t(TEXTS, **options).data]


OPERATIONS = {
    "encode": encode({}),
    "encode, truncated": encode(CUT),
    "encode, mixed": [call for options in VARIED for call in encode(options)],
    "batch": encode_batch({}),
    "batch, truncated": encode_batch(CUT),
    "batch, mixed": [call for options in VARIED for call in encode_batch(options)],
    "decode": [lambda t: t.decode(IDS[0]), lambda t: t.decode(IDS[0], skip_special_tokens=True)],
    "batch decode": [lambda t: t.batch_decode(IDS)],
}
CALLS = [call for calls in OPERATIONS.values() for call in calls]


@pytest.fixture
def shared(tokenizer):
    return load_tokenizer(tokenizer)


@pytest.fixture
def eager_switching():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(interval)


def count_wrong(shared, judge, work, calls_each):
    """Each list of calls in `work` gets a thread."""
    wanted = {call: call(judge) for calls in work for call in calls}
    barrier = threading.Barrier(len(work))

    def run(calls):
        barrier.wait()
        chosen = itertools.islice(itertools.cycle(calls), calls_each)
        return sum(call(shared) != wanted[call] for call in chosen)

    with ThreadPoolExecutor(len(work)) as pool:
        return sum(pool.map(run, work))


@pytest.mark.parametrize(("first", "second"), list(itertools.product(OPERATIONS, repeat=2)))
def test_each_pair_of_operations_is_exact(shared, tokenizer, eager_switching, first, second):
    assert count_wrong(shared, tokenizer, [OPERATIONS[first], OPERATIONS[second]] * 2, 30) == 0


def test_12000_mixed_calls_on_8_threads_are_exact(shared, tokenizer, eager_switching):
    assert count_wrong(shared, tokenizer, [CALLS[n:] + CALLS[:n] for n in range(8)], 1500) == 0


def test_the_same_calls_go_wrong_on_a_raw_tokenizer(tokenizer, eager_switching):
    work = [CALLS[n:] + CALLS[:n] for n in range(8)]
    assert count_wrong(copy.deepcopy(tokenizer), tokenizer, work, 500) > 0


def test_calls_from_asyncio_are_exact(shared, tokenizer):
    async def gather():
        return await asyncio.gather(*(asyncio.to_thread(call, shared) for call in CALLS * 10))

    assert asyncio.run(gather()) == [call(tokenizer) for call in CALLS] * 10


def test_truncation_keeps_a_closing_special_token():
    bert = load_tokenizer("google-bert/bert-base-uncased")
    assert bert.encode(TEXTS[1], **CUT)[-1] == bert.sep_token_id


@pytest.mark.parametrize("family", ["ByT5Tokenizer", "NllbTokenizer"])
def test_python_and_translation_tokenizers_are_safe_too(family, eager_switching):
    original = getattr(transformers, family)(src_lang="eng_Latn", tgt_lang="fra_Latn")
    calls = [*encode(CUT), lambda t: t("a", text_target="b").data, lambda t: t(TEXTS[0]).data]
    shared = pickle.loads(pickle.dumps(load_tokenizer(original)))
    assert count_wrong(shared, original, [calls[n:] + calls[:n] for n in range(4)], 200) == 0
    size = len(original)
    assert shared.add_tokens(["<new>"]) == 1 and len(original) == size
    assert size in shared.encode("<new>") and size not in original.encode("<new>")


def test_it_is_a_drop_in(shared, tokenizer, model, tmp_path):
    chat = [{"role": "user", "content": "Hi"}]
    assert isinstance(shared, type(tokenizer)) and load_tokenizer(shared) is shared
    assert shared.apply_chat_template(chat).data == tokenizer.apply_chat_template(chat).data
    assert (
        shared("a b", return_offsets_mapping=True).data
        == tokenizer("a b", return_offsets_mapping=True).data
    )
    assert (len(shared), shared.special_tokens_map) == (
        len(tokenizer),
        tokenizer.special_tokens_map,
    )
    outputs = [
        transformers.pipeline("text-generation", model, tokenizer=t)(
            "Hi", max_new_tokens=3, do_sample=False
        )
        for t in (shared, tokenizer)
    ]
    assert outputs[0] == outputs[1]
    processor = transformers.WhisperProcessor(
        transformers.WhisperFeatureExtractor(), load_tokenizer("openai/whisper-tiny")
    )
    assert processor.decode(processor(text="Hi").input_ids, skip_special_tokens=True) == "Hi"
    shared.save_pretrained(tmp_path)
    assert type(transformers.AutoTokenizer.from_pretrained(tmp_path)) is type(tokenizer)


@pytest.mark.parametrize(
    "duplicate", [copy.copy, copy.deepcopy, lambda t: pickle.loads(pickle.dumps(t))]
)
def test_a_duplicate_is_thread_safe_and_independent(shared, duplicate):
    shared.add_tokens(["<first>"])
    twin = duplicate(shared)
    twin.add_tokens(["<second>"])
    assert type(twin) is type(shared) and len(twin) == len(shared) + 1
    assert twin.encode("<first>", **CUT) == shared.encode("<first>")


def test_wrapping_leaves_the_callers_tokenizer_alone():
    original = transformers.AutoTokenizer.from_pretrained(MODEL)
    before = type(original), original.backend_tokenizer.to_str(), original.special_tokens_map
    shared = load_tokenizer(original)
    shared.add_special_tokens({"pad_token": "<pad>", "extra_special_tokens": ["<extra>"]})
    shared.add_bos_token = True
    shared(TEXTS, padding=True, **CUT)
    assert before == (
        type(original),
        original.backend_tokenizer.to_str(),
        original.special_tokens_map,
    )


def test_changes_reach_every_thread(shared):
    def encode_both_ways(_):
        barrier.wait()
        return [shared.encode("<a><b>"), shared.encode("<a><b>", **CUT)]

    size, barrier = len(shared), threading.Barrier(4)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(encode_both_ways, range(4)))
        assert "<a>" not in shared.get_vocab()
        shared.add_tokens("<a>")
        shared.add_special_tokens({"mask_token": "<b>"})
        assert list(pool.map(encode_both_ways, range(4))) == [[[size, size + 1]] * 2] * 4
        shared.add_bos_token = True
        assert list(pool.map(encode_both_ways, range(4))) == [[[1, size, size + 1]] * 2] * 4
    assert shared.get_vocab()["<a>"] == shared.convert_tokens_to_ids("<a>") == size


def test_a_manager_fixes_the_vocabulary_from_its_first_constraint_until_it_closes(tokenizer):
    with StructuredOutputManager(ManagerConfig(tokenizer)) as manager:
        shared = manager.tokenizer
        shared.add_tokens(["<early>"])
        grammar = manager.grammar_init(Constraint.choice(["<early>"])).result(60)
        assert grammar.accept([len(tokenizer)])
        with pytest.raises(TokenizerError, match="'<late>'"):
            shared.add_tokens(["<late>"])
        with pytest.raises(TokenizerError, match="'<early>'"):
            shared.add_special_tokens({"pad_token": "<early>"})
        assert shared.pad_token == tokenizer.pad_token
        shared.add_special_tokens({"pad_token": "<|endoftext|>"})
    assert shared.add_tokens(["<late>"]) == 1


def test_look_ups_are_cached_and_do_not_wait_for_a_writer(shared):
    shared.get_vocab().clear()
    cached = shared._pool.vocabulary
    with ThreadPoolExecutor(1) as pool, shared._lock:
        assert pool.submit(shared.get_vocab).result(30)["<|im_end|>"] == 2
        assert pool.submit(shared.convert_tokens_to_ids, "<|im_end|>").result(30) == 2
    assert shared._pool.vocabulary is cached


def test_threads_that_have_ended_leave_nothing(shared):
    def live_backends():
        gc.collect()
        return len(shared._pool._idle), len(gc.get_objects())

    def run_threads(count):
        for _ in range(count):
            thread = threading.Thread(target=shared.encode, args=["Hi"], kwargs=CUT)
            thread.start()
            thread.join()

    run_threads(2)
    clones, objects = live_backends()
    run_threads(500)
    assert live_backends() <= (clones, objects + 100) and clones == 1
