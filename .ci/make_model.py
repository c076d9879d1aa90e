"""make_model.py OUT.gguf: download SmolLM2-135M-Instruct, and write it as the file that Ollama and llama.cpp load."""

import json
import sys
from pathlib import Path

import gguf
import ml_dtypes  # noqa: F401  It gives numpy the weights' type, bfloat16.
import numpy
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file

REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"
REVISION = "12fd25f77366fa6b3b4b768ec3050bf629380bac"
FILES = ("config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors")


def download():
    paths = [hf_hub_download(REPOSITORY, name, revision=REVISION) for name in FILES]
    return Path(paths[0]).parent


def add_shape(writer, config):
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])


def add_tokenizer(writer, folder):
    tokenizer = json.loads((folder / "tokenizer.json").read_bytes())
    tokens = {number: token for token, number in tokenizer["model"]["vocab"].items()}
    types = dict.fromkeys(range(len(tokens)), gguf.TokenType.NORMAL)
    for added in tokenizer["added_tokens"]:
        types[added["id"]] = gguf.TokenType.CONTROL
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list([tokens[number] for number in types])
    writer.add_token_types(list(types.values()))
    gguf.SpecialVocab(folder, load_merges=True).add_to_gguf(writer, quiet=True)  # with the chat template


def add_weights(writer, folder, config):
    names = gguf.TensorNameMap(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    head_size = config["hidden_size"] // config["num_attention_heads"]
    for name, stored in load_file(folder / "model.safetensors").items():
        weights = stored.astype(numpy.float32)
        if name.endswith(("q_proj.weight", "k_proj.weight")):
            weights = weights[rotary_order(len(weights), head_size)]
        kind = gguf.GGMLQuantizationType.Q8_0 if weights.ndim == 2 else gguf.GGMLQuantizationType.F32
        writer.add_tensor(names.get_name(name, [".weight"]), gguf.quantize(weights, kind), raw_dtype=kind)


def rotary_order(rows, head_size):
    """Hugging Face rotates a head's row with the one half a head further on, and llama.cpp with its neighbour."""
    half = head_size // 2
    return [head + row + offset for head in range(0, rows, head_size) for row in range(half) for offset in (0, half)]


def main(path):
    folder = download()
    config = json.loads((folder / "config.json").read_bytes())
    writer = gguf.GGUFWriter(path, "llama")
    add_shape(writer, config)
    add_tokenizer(writer, folder)
    add_weights(writer, folder, config)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    main(sys.argv[1])
