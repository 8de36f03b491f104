"""Download SmolLM2-135M-Instruct, and write it in llama.cpp's format: `to_gguf.py FILE`.

llama.cpp's own converter needs PyTorch. This one needs only the packages of pins/gguf.txt.
"""

import json
import sys
from urllib.request import urlopen

import gguf
import numpy

MODEL = "https://huggingface.co/HuggingFaceTB/SmolLM2-135M-Instruct"
REVISION = "12fd25f77366fa6b3b4b768ec3050bf629380bac"


def fetch(name):
    with urlopen(f"{MODEL}/resolve/{REVISION}/{name}", timeout=120) as reply:
        return reply.read()


def tensors(data):
    """Those of a safetensors file of bfloat16, which is the upper half of a float32."""
    start = 8 + int.from_bytes(data[:8], "little")
    for name, entry in json.loads(data[8:start]).items():
        if name != "__metadata__":
            begin, end = entry["data_offsets"]
            halves = numpy.frombuffer(data, "<u2", (end - begin) // 2, start + begin)
            yield name, (halves.astype("<u4") << 16).view("<f4").reshape(entry["shape"])


config, tokenizer = json.loads(fetch("config.json")), json.loads(fetch("tokenizer.json"))
heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
writer = gguf.GGUFWriter(sys.argv[1], "llama")
writer.add_block_count(config["num_hidden_layers"])
writer.add_context_length(config["max_position_embeddings"])
writer.add_embedding_length(config["hidden_size"])
writer.add_feed_forward_length(config["intermediate_size"])
writer.add_head_count(heads["q_proj"])
writer.add_head_count_kv(heads["k_proj"])
writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
writer.add_rope_freq_base(config["rope_theta"])

vocabulary, special = tokenizer["model"]["vocab"], {token["content"] for token in tokenizer["added_tokens"]}
words = sorted(vocabulary, key=vocabulary.get)
writer.add_tokenizer_model("gpt2")
writer.add_tokenizer_pre("smollm")
writer.add_token_list(words)
writer.add_token_types(
    [gguf.TokenType.CONTROL if word in special else gguf.TokenType.NORMAL for word in words]
)
writer.add_token_merges(tokenizer["model"]["merges"])
writer.add_bos_token_id(config["bos_token_id"])
writer.add_eos_token_id(config["eos_token_id"])
writer.add_chat_template(json.loads(fetch("tokenizer_config.json"))["chat_template"])

names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
for name, weights in tensors(fetch("model.safetensors")):
    if count := heads.get(name.split(".")[-2]):  # llama.cpp rotates neighbouring rows, and not two halves
        weights = weights.reshape(count, 2, -1, weights.shape[1]).swapaxes(1, 2).reshape(weights.shape)
    writer.add_tensor(
        names.get_name(name, (".weight",)), weights.astype("<f2" if weights.ndim == 2 else "<f4")
    )
writer.write_header_to_file()
writer.write_kv_data_to_file()
writer.write_tensors_to_file()
writer.close()
