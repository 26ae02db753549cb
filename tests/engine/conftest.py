import math
from contextlib import ExitStack

import pytest
import torch
import transformers
from transformers import LlamaConfig, LlamaForCausalLM

from structured_output import Engine
from structured_output.tokenizer.vocabulary import read_vocabulary


@pytest.fixture(scope="session", params=["transformers", "llama.cpp"])
def source(request):
    """The real model, as each runtime takes it."""
    if request.param == "transformers":
        return request.getfixturevalue("model")
    pytest.importorskip("llama_cpp", reason="scripts/setup-llama-cpp installs llama.cpp")
    return request.getfixturevalue("model_gguf")


@pytest.fixture
def new_engine(source, tokenizer):
    # With the file's own tokenizer, llama.cpp would have more stop tokens than transformers.
    common = {"tokenizer": tokenizer, "threads": 1}
    with ExitStack() as stack:
        yield lambda **options: stack.enter_context(Engine(source, **common | options))


@pytest.fixture
def engine(new_engine):
    return new_engine(max_batch_size=4)


class Puppet:
    """An engine on a stand-in model, whose wishes a test dictates, for one request at a time."""

    def __init__(self, tokenizer):
        sizes = {"hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 1}
        config = LlamaConfig(vocab_size=len(tokenizer), num_hidden_layers=1, **sizes)
        model = LlamaForCausalLM(config)
        model.register_forward_hook(self._steer, with_kwargs=True)
        self.engine = Engine(model, tokenizer=tokenizer, jump_forward=False, reuse_prefixes=False)
        self._tokenizer, self._seen = tokenizer, []
        self._spell = read_vocabulary(tokenizer).spell

    def wants(self, *steps):
        """A step is a text, or the probabilities of some tokens, of which the first is taken."""
        encode, self._steps = self._tokenizer.encode, []
        for step in steps:
            if isinstance(step, str):
                self._steps += [{token: 1.0} for token in encode(step)]
            else:
                assert all(len(encode(text)) == 1 for text in step), step
                self._steps.append({encode(text)[0]: share for text, share in step.items()})
        self._steps.append({self._tokenizer.eos_token_id: 1.0})
        return self.engine

    @property
    def prompt(self):
        return self._tokenizer.decode(self._seen).rpartition(_ANSWER)[0]

    def _steer(self, module, arguments, options, output):
        self._seen[int(options["position_ids"][0, 0]) :] = options["input_ids"][0].tolist()
        taken = self._spell(self._seen).rpartition(_ANSWER.encode())[2]
        output.logits = output.logits * 0 - 40
        # It goes on with its text however that was laid out, and prefers to keep its own layout.
        script = b""
        for rank, step in enumerate(self._steps):
            if _bare(script) == _bare(taken):
                for token, share in step.items():
                    bonus = 0 if script == taken else -20 + rank / 100
                    output.logits[..., token] = math.log(share) + bonus
            script += self._spell([next(iter(step))])
        return output


_ANSWER = "<|im_start|>assistant\n"


def _bare(text):
    return b"".join(text.split())


@pytest.fixture(scope="module")
def puppet(tokenizer):
    made = Puppet(tokenizer)
    with made.engine:
        yield made


@pytest.fixture
def small_model(tokenizer):
    """Makes a model of some family, with random weights."""

    def make(family, **settings):
        torch.manual_seed(0)
        sizes = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}
        config = transformers.AutoConfig.for_model(
            family, vocab_size=len(tokenizer), num_key_value_heads=2, **sizes | settings
        )
        return transformers.AutoModelForCausalLM.from_config(config)

    return make
