"""Sentence embeddings with a BERT encoder such as all-MiniLM-L6-v2, on any Vulkan device."""

from collections.abc import Mapping
from typing import Any

import numpy as np

import spvbuild as spv
from encoder import kernels
from spvbuild import f32


class Encoder:
    """A BERT encoder. `weights` has a Hugging Face `BertModel`'s tensors, by their usual names."""

    def __init__(self, weights: Mapping[str, np.ndarray], heads: int) -> None:
        def linear(*names: str) -> list[spv.DeviceArray]:
            weight = np.concatenate([weights[f"{name}.weight"] for name in names])
            bias = np.concatenate([weights[f"{name}.bias"] for name in names])
            return [spv.to_device(weight.T), spv.to_device(bias)]

        def layer(name: str) -> list[list[spv.DeviceArray]]:
            qkv = (f"{name}.attention.self.{part}" for part in ("query", "key", "value"))
            others = ["attention.output.dense", "attention.output.LayerNorm", "intermediate.dense"]
            others += ["output.dense", "output.LayerNorm"]
            return [linear(*qkv), *(linear(f"{name}.{part}") for part in others)]

        words, places, types = (
            weights[f"embeddings.{name}_embeddings.weight"]
            for name in ("word", "position", "token_type")
        )
        self.heads = heads
        self.tables = spv.to_device(words), spv.to_device(places + types[0])
        self.first_norm = linear("embeddings.LayerNorm")
        count = sum(name.endswith("query.weight") for name in weights)
        self.layers = [layer(f"encoder.layer.{number}") for number in range(count)]

    def __call__(self, ids: np.ndarray, lengths: np.ndarray) -> spv.DeviceArray:
        """A unit vector for each row of token ids. `lengths` leaves out each row's padding."""
        (texts, tokens), width = ids.shape, self.tables[0].shape[1]
        ids, lengths = (spv.to_device(np.asarray(each, np.int32)) for each in (ids, lengths))
        state = spv.empty((texts * tokens, width), f32)
        self.launch(kernels.embed[width, tokens, texts], ids, *self.tables, state)
        state = self.normalized(state, self.first_norm)
        for qkv, mix, middle_norm, widen, narrow, last_norm in self.layers:
            attended = self.attention(self.dense(kernels.linear, state, qkv), lengths)
            state = self.normalized(
                self.dense(kernels.add_linear, attended, mix, state), middle_norm
            )
            wide = self.dense(kernels.linear_gelu, state, widen)
            state = self.normalized(self.dense(kernels.add_linear, wide, narrow, state), last_norm)
        out = spv.empty((texts, width), f32)
        self.launch(kernels.average[width, texts], state, lengths, tokens, out)
        self.launch(kernels.normalize[texts], out)
        return out

    def attention(self, qkv: spv.DeviceArray, lengths: spv.DeviceArray) -> spv.DeviceArray:
        """Multi-head self-attention, from each token's queries, keys and values."""
        texts, width, heads = len(lengths), qkv.shape[1] // 3, self.heads
        tokens, size, planes = len(qkv) // texts, width // heads, texts * heads
        scores, weights = (spv.empty((planes, tokens, tokens), f32) for _ in range(2))
        out = spv.empty((len(qkv), width), f32)
        self.launch(kernels.score[tokens, tokens, planes], qkv, heads, size, scores)
        self.launch(kernels.softmax[tokens, planes], scores, lengths, heads, weights)
        self.launch(kernels.attend[size, tokens, planes], weights, qkv, heads, size, out)
        return out

    def dense(
        self, kernel: Any, a: spv.DeviceArray, layer: list, out: Any = None
    ) -> spv.DeviceArray:
        """Runs a linear kernel with a layer's weight and bias, into `out` or a new array."""
        out = spv.empty((len(a), len(layer[1])), f32) if out is None else out
        self.launch(kernel[out.shape[::-1]], a, *layer, out)
        return out

    def normalized(self, a: spv.DeviceArray, layer: list) -> spv.DeviceArray:
        """Layer normalization of each row of `a`, as a new array."""
        self.launch(kernels.layer_norm[len(a)], a, *layer, out := spv.empty(a.shape, f32))
        return out

    def launch(self, launcher: Any, *arguments: Any) -> None:
        """Every launch passes through here, so that a subclass can choose its schedule."""
        launcher(*arguments)
