"""Helpers that several test modules share."""

import re
import subprocess
import sys
import textwrap
from functools import cached_property

import numpy as np

from structured_output.tokenizer.vocabulary import read_vocabulary

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
BACKENDS = ["auto", "llguidance", "xgrammar"]
#: The real schemas that are properties with no `properties` around them.
ONLY_PROPERTIES = {"JME_19", "JME_45"}
PERSON = {
    "type": "object",
    "properties": {
        "name": {"type": "string", "maxLength": 20},
        "age": {"type": "integer", "minimum": 0, "maximum": 120},
    },
    "required": ["name", "age"],
    "additionalProperties": False,
}


def allowed_in(row):
    return np.flatnonzero(np.unpackbits(row.view(np.uint8), bitorder="little"))


class Driver:
    """Drives a manager's grammars with text."""

    def __init__(self, manager):
        self.manager = manager
        self.tokenizer = manager.tokenizer
        self.stop = self.tokenizer.eos_token_id

    @cached_property
    def vocabulary(self):
        return read_vocabulary(self.tokenizer)

    @property
    def pieces(self):
        """The bytes of each token."""
        return self.vocabulary.tokens

    def grammar(self, constraint, **options):
        return self.manager.grammar_init(constraint, **options).result(60)

    def encode(self, text):
        # After a line break, SentencePiece adds no space of its own.
        lead = self.tokenizer.encode("<|lead|>\n", add_special_tokens=False)
        ids = self.tokenizer.encode("<|lead|>\n" + text, add_special_tokens=False)
        if ids[: len(lead)] == lead:
            return ids[len(lead) :]
        return self.tokenizer.encode(text, add_special_tokens=False)

    def row(self, grammar):
        return self.manager.grammar_bitmask([grammar])[0].copy()

    def allowed(self, grammar):
        return set(allowed_in(self.row(grammar)).tolist())

    def takes(self, grammar, text):
        """As `passes`, but quicker: by `validate`, which leaves the grammar as it is."""
        ids = [*self.encode(text), self.stop]
        return grammar.validate(ids) == len(ids)

    def passes(self, constraint, text):
        """Whether the masks let `text` through to a stop token. `accept` must agree with them."""
        grammar = self.grammar(constraint)
        for token in [*self.encode(text), self.stop]:
            in_mask = bool(self.row(grammar)[token >> 5] >> (token & 31) & 1)
            if grammar.error:
                return False
            assert grammar.accept([token]) == in_mask
            if not in_mask:
                return False
        assert grammar.is_finished
        return True


def byte_tokenizer(extra=()):
    """A token for each byte, and tokens that straddle JSON's syntax in awkward ways."""
    from tokenizers import Tokenizer, decoders, models, pre_tokenizers
    from transformers import TokenizersBackend

    spell = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    pieces = sorted(spell.alphabet()) + [spell.pre_tokenize_str(text)[0][0] for text in extra]
    backend = Tokenizer(models.BPE({piece: i for i, piece in enumerate(pieces)}, []))
    backend.pre_tokenizer, backend.decoder = spell, decoders.ByteLevel()
    return TokenizersBackend(tokenizer_object=backend, eos_token="<end>")


AWKWARD = [
    *('{"', '":', '","', '"}', '"]', "},", "],", "}]", "]}", "}}", "[]", "{}", '""', ', "', '":"'),
    *('"a"', '"a":', ',"a', ',"b":', 'a"', 'b":', '"a":1,"a"', '"a","a"', "1,", "1,1", "1]", "0}"),
    *("[1,1]", "true", "false", "null", "ab", "abc", "10", "00", ".0", "é", "\\u00", '\\"', "  "),
]


def random_output(on, grammar, rng, liked=b""):
    """The text of `run_at_random`."""
    ids = run_at_random(on, grammar, rng, liked)
    assert not grammar.error, on.tokenizer.decode(ids)
    return b"".join(on.pieces[token] for token in ids).decode()


def needed(on, constraint, **options):
    """The smallest budget that is taken."""
    error = on.manager.grammar_init(constraint, max_tokens=1, **options).exception()
    return int(re.search(r"needs (\d+) tokens", str(error))[1]) if error else 1


def sample_document(on, grammar, rng, limit=150):
    """Random tokens through the masks, leaning to those that end things. `None` if it runs on."""
    pieces, ids = on.pieces, []
    while not grammar.is_finished and len(ids) < limit:
        allowed = allowed_in(on.row(grammar)).tolist()
        assert not grammar.error, f"a dead end after {on.tokenizer.decode(ids)!r}"
        wanted = rng.choice([b'"]},', b'"]},', b"ab01", b"[{tn-.", b""])
        pool = [t for t in allowed if not pieces[t] or any(byte in wanted for byte in pieces[t])]
        ids.append(rng.choice(pool or allowed))
        assert grammar.accept(ids[-1:]), "the mask allowed a token that accept refused"
    return on.tokenizer.decode(ids[:-1]) if grammar.is_finished else None


def resident_bytes():
    import psutil

    return psutil.Process().memory_info().rss


def run_python(code, *arguments, env=None):
    done = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(code), *map(str, arguments)],
        capture_output=True,
        text=True,
        timeout=300,
        env=env,
    )
    assert done.returncode == 0, done.stderr
    return done


def run_at_random(on, grammar, rng, liked=b""):
    """The tokens of a sampler that has no wish to finish. It leans to the `liked` bytes."""
    ids = []
    while not grammar.is_finished:
        allowed = allowed_in(on.row(grammar))
        if not grammar.error:
            some = [int(allowed[rng.randrange(len(allowed))]) for _ in range(8 if liked else 1)]
            ids.append(max(some, key=lambda token: not set(liked).isdisjoint(on.pieces[token])))
            assert grammar.accept(ids[-1:]), "the mask allowed a token that accept refused"
    return ids


def own_logprobs(model, tokenizer, text, ids):
    """The model's for each of `ids`, as its answer to `text`, from one plain forward pass."""
    import torch

    chat = [{"role": "user", "content": text}]
    prompt = tokenizer.apply_chat_template(chat, add_generation_prompt=True)["input_ids"]
    with torch.inference_mode():
        logits = model(torch.tensor([[*prompt, *ids]])).logits[0, len(prompt) - 1 : -1]
    return logits.log_softmax(dim=-1)[range(len(ids)), list(ids)].tolist()
