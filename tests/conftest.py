import inspect
import json
import os
from pathlib import Path

import pytest
import torch
from hypothesis import HealthCheck, Phase, settings
from support import AWKWARD, BACKENDS, MODEL, Driver, byte_tokenizer

from structured_output import ManagerConfig, StructuredOutputManager

settings.register_profile(
    "seeded",
    derandomize=True,
    phases=[Phase.explicit, Phase.generate],
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("no CUDA device")


@pytest.fixture(scope="session")
def data():
    folder = os.environ.get("STRUCTURED_OUTPUT_DATA")
    if not folder:
        pytest.skip("STRUCTURED_OUTPUT_DATA does not name the folder of public data")
    return Path(folder)


@pytest.fixture(scope="session")
def tokenizer():
    from transformers import AutoTokenizer

    return AutoTokenizer.from_pretrained(MODEL)


@pytest.fixture(scope="session")
def model():
    from transformers import AutoModelForCausalLM

    return AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)


@pytest.fixture(scope="session")
def sentencepiece():
    """A tokenizer of Llama 2's kind, with byte fallback, trained on the `json` module's source."""
    from tokenizers import Tokenizer, models, pre_tokenizers, trainers
    from transformers import LlamaTokenizer

    control = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256))]
    trained = Tokenizer(models.BPE())
    trained.pre_tokenizer = pre_tokenizers.Metaspace()
    source = "".join(map(inspect.getsource, [json, json.decoder, json.encoder]))
    trainer = trainers.BpeTrainer(vocab_size=1500, special_tokens=control, show_progress=False)
    trained.train_from_iterator(source.splitlines(), trainer)
    table = json.loads(trained.to_str())["model"]
    return LlamaTokenizer(vocab=table["vocab"], merges=[tuple(pair) for pair in table["merges"]])


@pytest.fixture(scope="session")
def model_gguf(model, tokenizer, tmp_path_factory):
    from gguf_files import write_model

    return write_model(tmp_path_factory.mktemp("gguf") / "smollm2.gguf", model, tokenizer)


@pytest.fixture(scope="session")
def tiny_model(sentencepiece):
    """A random two-layer Llama, for tests that load a model many times."""
    from transformers import LlamaConfig, LlamaForCausalLM

    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "intermediate_size": 64, "num_attention_heads": 2}
    return LlamaForCausalLM(
        LlamaConfig(vocab_size=len(sentencepiece), num_hidden_layers=2, **sizes)
    )


@pytest.fixture(scope="session")
def tiny_gguf(tiny_model, sentencepiece, tmp_path_factory):
    from gguf_files import write_model

    return write_model(tmp_path_factory.mktemp("gguf") / "tiny.gguf", tiny_model, sentencepiece)


@pytest.fixture(scope="session")
def drivers():
    """One long-lived manager for each tokenizer and backend. They start no threads."""
    made = {}

    def get(tokenizer, backend):
        if (id(tokenizer), backend) not in made:
            config = ManagerConfig(tokenizer, backend, synchronous=True)
            made[id(tokenizer), backend] = Driver(StructuredOutputManager(config))
        return made[id(tokenizer), backend]

    return get


@pytest.fixture(scope="session", params=BACKENDS)
def backend(request):
    return request.param


@pytest.fixture(scope="session")
def driver(drivers, tokenizer, backend):
    return drivers(tokenizer, backend)


@pytest.fixture(scope="session")
def awkward():
    return byte_tokenizer(AWKWARD)


@pytest.fixture(scope="session")
def small(drivers, awkward, backend):
    """A driver whose masks are quick to compute on either backend."""
    return drivers(awkward, backend)


@pytest.fixture(scope="session")
def auto(drivers, tokenizer):
    return drivers(tokenizer, "auto")
