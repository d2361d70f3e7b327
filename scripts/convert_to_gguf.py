"""Download a small model of the Llama architecture from Hugging Face, and write it in llama.cpp's format, GGUF.

Usage: convert_to_gguf.py REPOSITORY OUTPUT. `install_tools.py` runs this with the packages that it needs.
"""

import json
import sys
from pathlib import Path

import gguf
import numpy as np
import safetensors
from huggingface_hub import snapshot_download

FILES = ["config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json"]


def write_shape(writer: gguf.GGUFWriter, config: dict) -> None:
    setters = {
        "num_hidden_layers": writer.add_block_count,
        "hidden_size": writer.add_embedding_length,
        "intermediate_size": writer.add_feed_forward_length,
        "num_attention_heads": writer.add_head_count,
        "num_key_value_heads": writer.add_head_count_kv,
        "max_position_embeddings": writer.add_context_length,
        "rms_norm_eps": writer.add_layer_norm_rms_eps,
        "rope_theta": writer.add_rope_freq_base,
    }
    for key, setter in setters.items():
        setter(config[key])


def write_tokenizer(writer: gguf.GGUFWriter, folder: Path) -> None:
    tokenizer = json.loads((folder / "tokenizer.json").read_bytes())
    by_id = {number: token for token, number in tokenizer["model"]["vocab"].items()}
    kinds = [gguf.TokenType.NORMAL] * len(by_id)
    for added in tokenizer["added_tokens"]:
        kinds[added["id"]] = gguf.TokenType.CONTROL
    writer.add_tokenizer_model("gpt2")  # This is llama.cpp's name for byte-pair encoding.
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list([by_id[number] for number in range(len(by_id))])
    writer.add_token_types(kinds)
    gguf.SpecialVocab(folder, load_merges=True).add_to_gguf(writer, quiet=True)  # It adds the chat template too.


def write_weights(writer: gguf.GGUFWriter, folder: Path, config: dict) -> None:
    names = gguf.TensorNameMap(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    head_size = config["hidden_size"] // config["num_attention_heads"]
    for name, stored in sorted(safetensors.deserialize((folder / "model.safetensors").read_bytes())):
        # NumPy has no bfloat16, which is the upper half of a float32.
        bits = np.frombuffer(stored["data"], np.uint16).astype(np.uint32) << 16
        weights = bits.view(np.float32).reshape(stored["shape"])
        if ".q_proj." in name or ".k_proj." in name:
            weights = weights[rotary_order(len(weights), head_size)]
        # The weights stay float32, which conda-forge's build of llama.cpp runs twice as fast as quantized ones.
        writer.add_tensor(names.get_name(name.removesuffix(".weight")) + ".weight", weights)


def rotary_order(rows: int, head_size: int) -> list[int]:
    """Hugging Face rotates each row of a head with the one half a head later. llama.cpp wants them side by side."""
    half = head_size // 2
    return [head + row + offset for head in range(0, rows, head_size) for row in range(half) for offset in (0, half)]


def convert(repository: str, output: Path) -> None:
    folder = Path(snapshot_download(repository, allow_patterns=FILES))
    config = json.loads((folder / "config.json").read_bytes())
    unfinished = output.with_suffix(".partial")
    writer = gguf.GGUFWriter(unfinished, "llama")
    write_shape(writer, config)
    write_tokenizer(writer, folder)
    write_weights(writer, folder, config)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    unfinished.rename(output)


if __name__ == "__main__":
    convert(sys.argv[1], Path(sys.argv[2]))
