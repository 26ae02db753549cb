"""Write GGUF files with the `gguf` package."""

import json

import gguf
import numpy as np
from tokenizers.pre_tokenizers import ByteLevel

BYTE_PIECES = sorted(ByteLevel.alphabet())


def finish(writer):
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def add_vocabulary(writer, tokenizer, kind=None, pre="smollm", adds_bos=None, score_type=float):
    pieces = tokenizer.convert_ids_to_tokens(list(range(len(tokenizer))))
    control = {i for i, token in tokenizer.added_tokens_decoder.items() if token.special}
    kind = kind or ("llama" if "<0x00>" in pieces else "gpt2")
    writer.add_tokenizer_model(kind)
    writer.add_token_list(pieces)
    writer.add_token_types(
        [3 if i in control else 6 if p.startswith("<0x") else 1 for i, p in enumerate(pieces)]
    )
    if kind == "llama":
        writer.add_token_scores([score_type(-index) for index in range(len(pieces))])
    else:
        merges = json.loads(tokenizer.backend_tokenizer.to_str())["model"]["merges"]
        writer.add_token_merges(list(map(" ".join, merges)))
        writer.add_tokenizer_pre(pre)
    writer.add_bos_token_id(tokenizer.bos_token_id)
    writer.add_eos_token_id(tokenizer.eos_token_id)
    if adds_bos is not None:
        writer.add_add_bos_token(adds_bos)
    if tokenizer.chat_template:
        writer.add_chat_template(tokenizer.chat_template)


def write_vocabulary(path, tokenizer, extra=lambda writer: None, **options):
    writer = gguf.GGUFWriter(path, "llama")
    add_vocabulary(writer, tokenizer, **options)
    extra(writer)
    finish(writer)
    return path


def write_tokens(path, types, merges, pre, **roles):
    """A byte-level vocabulary. `types` maps each piece to its type, and `roles` are as `eos=2`."""
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(pre)
    writer.add_token_list(list(types))
    writer.add_token_types(list(types.values()))
    if merges:
        writer.add_token_merges(merges)
    for role, index in roles.items():
        writer.add_uint32(f"tokenizer.ggml.{role}_token_id", index)
    finish(writer)
    return path


def write_model(path, model, tokenizer, leave_out=None, **options):
    """A Llama model in float16."""
    config = model.config
    writer = gguf.GGUFWriter(path, "llama", **options)
    writer.add_name("Test")
    writer.add_block_count(config.num_hidden_layers)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_rope_freq_base(config.rope_parameters["rope_theta"])
    add_vocabulary(writer, tokenizer)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    for name, weight in model.named_parameters():
        values = weight.detach().numpy().astype("float16" if weight.ndim > 1 else "float32")
        if "q_proj" in name or "k_proj" in name:
            # llama.cpp interleaves the two halves of each rotary head.
            halves = values.reshape(-1, 2, config.head_dim // 2, values.shape[1])
            values = halves.swapaxes(1, 2).reshape(values.shape)
        if name != leave_out:
            writer.add_tensor(names.get_name(name, try_suffixes=[".weight"]), values)
    finish(writer)
    return path


def write_sliding_model(path, tokenizer, window):
    """A Gemma 3 model with random weights, whose one layer has a sliding window."""
    writer, width = gguf.GGUFWriter(path, "gemma3"), 32
    writer.add_block_count(1)
    writer.add_context_length(8192)
    writer.add_embedding_length(width)
    writer.add_feed_forward_length(width)
    writer.add_head_count(1)
    writer.add_layer_norm_rms_eps(1e-6)
    writer.add_sliding_window(window)
    add_vocabulary(writer, tokenizer)
    norms = ["attn", "attn_q", "attn_k", "post_attention", "ffn", "post_ffw"]
    for name in ["output", *(f"blk.0.{name}" for name in norms)]:
        writer.add_tensor(f"{name}_norm.weight", np.ones(width, "float32"))
    matrices = ["attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down"]
    rows = {"token_embd": len(tokenizer)} | {f"blk.0.{name}": width for name in matrices}
    random = np.random.default_rng(0)
    for name, count in rows.items():
        writer.add_tensor(f"{name}.weight", random.normal(0, 0.2, (count, width)).astype("float32"))
    finish(writer)
    return path
