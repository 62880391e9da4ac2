# SPDX-License-Identifier: GPL-2.0
"""Downloads SmolLM2-135M, by Hugging Face, and writes it to the file argv[1] for llama.cpp."""

import json
import sys
from pathlib import Path

import gguf
import numpy as np
from gguf.utility import LocalTensor, SafetensorsLocal
from huggingface_hub import hf_hub_download

REPOSITORY = "HuggingFaceTB/SmolLM2-135M"
FILES = ["config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors"]


def add_shape(writer: gguf.GGUFWriter, config: dict) -> None:
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])


def add_vocabulary(writer: gguf.GGUFWriter, directory: Path) -> None:
    tokenizer = json.loads((directory / "tokenizer.json").read_text())
    numbers = tokenizer["model"]["vocab"]
    special = {token["content"] for token in tokenizer["added_tokens"]}
    tokens = sorted(numbers, key=numbers.get)
    kinds = {True: gguf.TokenType.CONTROL, False: gguf.TokenType.NORMAL}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types([kinds[token in special] for token in tokens])
    gguf.SpecialVocab(directory, load_merges=True).add_to_gguf(writer)


def weights(name: str, tensor: LocalTensor, config: dict) -> np.ndarray:
    values = gguf.dequantize(tensor.mmap_bytes(), gguf.GGMLQuantizationType.BF16)
    if ".q_proj." in name or ".k_proj." in name:
        # ggml rotates neighbouring rows of a head; the model was trained to pair its halves.
        half = config["hidden_size"] // config["num_attention_heads"] // 2
        values = values.reshape(-1, 2, half, tensor.shape[1]).swapaxes(1, 2)
    values = values.reshape(tensor.shape)
    return values if values.ndim == 1 else values.astype(np.float16)


def main() -> None:
    for file in FILES:
        directory = Path(hf_hub_download(REPOSITORY, file, local_dir="download")).parent
    config = json.loads((directory / "config.json").read_text())
    writer = gguf.GGUFWriter(sys.argv[1], "llama")
    add_shape(writer, config)
    add_vocabulary(writer, directory)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    with SafetensorsLocal(directory / "model.safetensors") as tensors:
        for name, tensor in tensors.items():
            writer.add_tensor(names.get_name(name, [".weight"]), weights(name, tensor, config))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


main()
