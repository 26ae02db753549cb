"""What each pre-tokenizer name stands for. A GGUF file holds the name, but not the rules."""

from dataclasses import dataclass

from ...errors import TokenizerError
from . import patterns


@dataclass(frozen=True)
class PreTokenizer:
    patterns: tuple[str, ...]
    #: A piece that is in the vocabulary is one token, whatever the merges would make of it.
    ignore_merges: bool = False
    #: Whether a text starts with the start token, where the file does not say.
    adds_bos: bool = False
    #: Whether the file may have no list of merges.
    merges_optional: bool = False
    #: Whether the text is first put in Unicode's composed form, NFC.
    composes: bool = False
    #: A regex for what is deleted from the text before it is split.
    deletes: str = ""
    #: A special token that takes up the whitespace before it.
    strips_before: str = ""


_FAMILIES = {
    "default": PreTokenizer(patterns.DEFAULT),
    "falcon": PreTokenizer(patterns.FALCON),
    (
        "gpt-2 a.x-4.0 exaone4 gigachat granite-docling jais jina-de jina-es jina-v1-en mellum "
        "modern-bert mpt olmo phi-2 roberta-bpe trillion"
    ): PreTokenizer(patterns.GPT2),
    "jina-v2-code jina-v2-de jina-v2-es": PreTokenizer(patterns.GPT2, strips_before="<mask>"),
    "starcoder codeshell command-r exaone mellum2 minerva-7b refact smollm": PreTokenizer(
        patterns.STARCODER
    ),
    "chameleon": PreTokenizer(patterns.CHAMELEON, adds_bos=True),
    "bloom gpt3-finnish poro-chat": PreTokenizer(patterns.BLOOM),
    "viking": PreTokenizer(patterns.VIKING),
    "llama-bpe falcon-h1 falcon3 jina-v5-nano lfm2 llama-v3 llama3 midm-2.0": PreTokenizer(
        patterns.LLAMA3, ignore_merges=True, adds_bos=True
    ),
    "glm4 glm5": PreTokenizer(patterns.LLAMA3, ignore_merges=True),
    "chatglm-bpe dbrx smaug-bpe": PreTokenizer(patterns.LLAMA3),
    "jais-2": PreTokenizer(patterns.JAIS2),
    "minicpm5": PreTokenizer(patterns.MINICPM5, ignore_merges=True),
    "k2-horizon": PreTokenizer(patterns.K2_HORIZON),
    (
        "qwen2 bailingmoe bailingmoe2 deepseek-r1-qwen domyn-edge f2llmv2 grok-2 hunyuan kormo "
        "llada-moe megrez solar-open stablelm2"
    ): PreTokenizer(patterns.QWEN2),
    "qwen35": PreTokenizer(patterns.QWEN35),
    "laguna": PreTokenizer(patterns.LAGUNA),
    "seed-coder": PreTokenizer(patterns.SEED_CODER),
    "ufakzeka": PreTokenizer(patterns.UFAKZEKA),
    "tekken pixtral": PreTokenizer(patterns.TEKKEN, ignore_merges=True, adds_bos=True),
    "tekken-num3": PreTokenizer(patterns.TEKKEN_NUM3, ignore_merges=True, adds_bos=True),
    "nemotron-3.5-embed": PreTokenizer(
        patterns.TEKKEN, ignore_merges=True, adds_bos=True, deletes=r"(?<=[\[<])\x{200c}"
    ),
    "gpt-4o kanana2 llama4 minimax-m2 talkie": PreTokenizer(patterns.GPT4O),
    "granite-embed-multi-97m inkling2": PreTokenizer(patterns.GPT4O, ignore_merges=True),
    "kimi-k2": PreTokenizer(patterns.KIMI_K2, merges_optional=True),
    "tiny_aya cohere2moe": PreTokenizer(patterns.TINY_AYA),
    "youtu": PreTokenizer(patterns.YOUTU, ignore_merges=True),
    "flint": PreTokenizer(patterns.FLINT),
    "deepseek-coder": PreTokenizer(patterns.DEEPSEEK_CODER),
    "deepseek-llm": PreTokenizer(patterns.DEEPSEEK_LLM),
    "deepseek-v3 hunyuan-dense hy_v4 joyai-llm": PreTokenizer(patterns.DEEPSEEK_V3),
    "afmoe": PreTokenizer(patterns.AFMOE),
    "spark2_5": PreTokenizer(patterns.SPARK),
    "exaone-moe": PreTokenizer(patterns.EXAONE_MOE),
    "raon": PreTokenizer(patterns.RAON, composes=True),
    "superbpe": PreTokenizer(patterns.SUPERBPE),
    "zonos3": PreTokenizer(patterns.ZONOS3),
}
PRE_TOKENIZERS = {name: rules for names, rules in _FAMILIES.items() for name in names.split()}

#: The names that llama.cpp knows and that are not byte-level BPE, with what they do instead.
NOT_BYTE_LEVEL = {
    **dict.fromkeys(
        ("domyn-small", "gemma4", "granite-embed-multi-311m", "mmbert", "sarvam-moe"),
        "it merges characters, with '▁' for a space",
    ),
    "soprano": "it lowers the case of the text, joins its spaces and merges characters",
    "whitespace": "it drops whitespace and merges characters",
}


def find_pre_tokenizer(name: str) -> PreTokenizer:
    if name in PRE_TOKENIZERS:
        return PRE_TOKENIZERS[name]
    cause = f"not byte-level BPE ({NOT_BYTE_LEVEL[name]})" if name in NOT_BYTE_LEVEL else "unknown"
    raise TokenizerError(
        f"the GGUF pre-tokenizer {name!r} is not supported, as it is {cause}; "
        "name the model's Hugging Face tokenizer instead"
    )
