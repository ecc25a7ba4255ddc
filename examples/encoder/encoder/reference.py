"""The same model in NumPy, in 64-bit floats, and random weights for it."""

import math

import numpy as np


def embeddings(weights, heads, ids, lengths):
    """The embeddings that `Encoder` should give."""

    def dense(a, name):
        return a @ weights[f"{name}.weight"].T + weights[f"{name}.bias"]

    def normalized(a, name):
        standard = (a - a.mean(-1, keepdims=True)) / np.sqrt(a.var(-1, keepdims=True) + 1e-12)
        return standard * weights[f"{name}.LayerNorm.weight"] + weights[f"{name}.LayerNorm.bias"]

    def one(ids):
        places = {"word": ids, "position": np.arange(len(ids)), "token_type": [0]}
        tables = (
            weights[f"embeddings.{name}_embeddings.weight"][at] for name, at in places.items()
        )
        state = normalized(sum(tables).astype(float), "embeddings")
        for number in range(sum(name.endswith("query.weight") for name in weights)):
            layer = f"encoder.layer.{number}"
            q, k, v = (
                dense(state, f"{layer}.attention.self.{part}").reshape(len(ids), heads, -1)
                for part in ("query", "key", "value")
            )
            scores = np.einsum("qhd,khd->hqk", q, k) / math.sqrt(q.shape[-1])
            shares = np.exp(scores - scores.max(-1, keepdims=True))
            mixed = np.einsum("hqk,khd->qhd", shares / shares.sum(-1, keepdims=True), v)
            state = state + dense(mixed.reshape(state.shape), f"{layer}.attention.output.dense")
            state = normalized(state, f"{layer}.attention.output")
            wide = dense(state, f"{layer}.intermediate.dense")
            wide *= (1 + np.vectorize(math.erf)(wide / math.sqrt(2))) / 2
            state = normalized(state + dense(wide, f"{layer}.output.dense"), f"{layer}.output")
        return state.mean(0) / np.linalg.norm(state.mean(0))

    return np.array([one(row[:length]) for row, length in zip(ids, lengths, strict=True)])


def random_weights(layers=6, width=384, words=30522, places=512):
    """Random weights, by default in the shapes of all-MiniLM-L6-v2."""
    tables = {"word": words, "position": places, "token_type": 2}
    shapes = {f"embeddings.{name}_embeddings": (n, width) for name, n in tables.items()}
    shapes["embeddings.LayerNorm"] = (width,)
    for layer in (f"encoder.layer.{number}" for number in range(layers)):
        for part in ("self.query", "self.key", "self.value", "output.dense"):
            shapes[f"{layer}.attention.{part}"] = (width, width)
        shapes[f"{layer}.intermediate.dense"] = (4 * width, width)
        shapes[f"{layer}.output.dense"] = (width, 4 * width)
        for part in ("attention.output", "output"):
            shapes[f"{layer}.{part}.LayerNorm"] = (width,)
    generator, weights = np.random.default_rng(0), {}
    for name, shape in shapes.items():
        spread = shape[1] ** -0.5 if shape[1:] else 1
        weights[f"{name}.weight"] = generator.standard_normal(shape, np.float32) * spread
        weights[f"{name}.bias"] = generator.standard_normal(shape[0], np.float32) / 10
    return weights
