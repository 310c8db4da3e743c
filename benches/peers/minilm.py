"""Times examples/minilm.cinn against ONNX Runtime on one thread. It needs `cinn_jit`, and downloads the model."""

from __future__ import annotations

import time
import timeit
from functools import partial
from pathlib import Path

import cinn_jit
import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file

LAYERS, ROUNDS = 6, 60
EMBEDDINGS = """word_embeddings.weight position_embeddings.weight token_type_embeddings.weight LayerNorm.weight
    LayerNorm.bias""".split()
MODULES = """attention.self.query attention.self.key attention.self.value attention.output.dense
    attention.output.LayerNorm intermediate.dense output.dense output.LayerNorm""".split()


def weights() -> list[np.ndarray]:
    """In the order of the kernel's parameters."""
    saved = load_file(hf_hub_download("sentence-transformers/all-MiniLM-L6-v2", "model.safetensors"))
    parts = [f"{module}.{part}" for module in MODULES for part in ("weight", "bias")]
    layers = [np.stack([saved[f"encoder.layer.{layer}.{part}"] for layer in range(LAYERS)]) for part in parts]
    return [saved[f"embeddings.{name}"] for name in EMBEDDINGS] + layers


def main() -> None:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    peer = onnxruntime.InferenceSession(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"), options)
    source, parameters = (Path(__file__).parents[2] / "examples/minilm.cinn").read_text(), weights()
    start = time.perf_counter()
    kernel = cinn_jit.compile(source, threads=1)
    print(f"compile {(time.perf_counter() - start) * 1e3:.1f} ms")
    for tokens in (16, 128):
        ids = np.random.default_rng(0).integers(1000, 30000, (1, tokens))
        feed = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        calls = partial(kernel, ids[0], *parameters), partial(peer.run, None, feed)
        pooled = calls[1]()[0][0].mean(axis=0)
        np.testing.assert_allclose(calls[0](), pooled / np.linalg.norm(pooled), atol=1e-5)
        # The first of each pair brings the contender's weights back into the cache.
        rounds = [[timeit.repeat(call, number=1, repeat=2)[1] for call in calls] for _ in range(ROUNDS)]
        ours, theirs = np.min(rounds, axis=0) * 1e3
        print(f"{tokens:3} tokens: cinn-jit {ours:.2f} ms, ONNX Runtime {theirs:.2f} ms, {theirs / ours:.2f}x")


if __name__ == "__main__":
    main()
