"""The layers of a BERT encoder. Each invocation computes one number, or one row.

The state has a row for each token of each text, and all texts are padded to one length.
"""

import math

import numpy as np

import spvbuild as spv
from spvbuild import Array, Array2D, Array3D, f32, i32

EPSILON = 1e-12


@spv.kernel(fastmath=True)
def embed(ids: Array2D[i32], words: Array2D[f32], places: Array2D[f32], out: Array2D[f32]) -> None:
    x, token, text = spv.global_id.xyz
    out[text * ids.shape[1] + token, x] = words[ids[text, token], x] + places[token, x]


@spv.kernel(fastmath=True)
def layer_norm(a: Array2D[f32], scale: Array[f32], bias: Array[f32], out: Array2D[f32]) -> None:
    y = spv.global_id.x
    out[y] = (a[y] - a[y].mean()) * (1 / np.sqrt(a[y].var() + EPSILON)) * scale + bias


@spv.kernel(fastmath=True)
def linear(a: Array2D[f32], weight: Array2D[f32], bias: Array[f32], out: Array2D[f32]) -> None:
    x, y = spv.global_id.xy
    out[y, x] = a[y] @ weight[:, x] + bias[x]


@spv.kernel(fastmath=True)
def linear_gelu(a: Array2D[f32], weight: Array2D[f32], bias: Array[f32], out: Array2D[f32]) -> None:
    x, y = spv.global_id.xy
    value = a[y] @ weight[:, x] + bias[x]
    out[y, x] = 0.5 * value * (1 + math.erf(value / math.sqrt(2)))


@spv.kernel(fastmath=True)
def add_linear(a: Array2D[f32], weight: Array2D[f32], bias: Array[f32], out: Array2D[f32]) -> None:
    x, y = spv.global_id.xy
    out[y, x] += a[y] @ weight[:, x] + bias[x]


@spv.kernel(fastmath=True)
def score(qkv: Array2D[f32], heads: int, size: int, out: Array3D[f32]) -> None:
    """Scaled dot products. A row of `qkv` has a token's queries, keys and values, head by head."""
    key, query, z = spv.global_id.xyz
    text, head = divmod(z, heads)
    first, total = text * out.shape[1], f32(0)
    for k in range(size):
        total += qkv[first + query, head * size + k] * qkv[first + key, (heads + head) * size + k]
    out[z, query, key] = total / math.sqrt(size)


@spv.kernel(fastmath=True)
def softmax(scores: Array3D[f32], lengths: Array[i32], heads: int, out: Array3D[f32]) -> None:
    """Turns scores into attention weights. The padding after a text's last token gets none."""
    query, z = spv.global_id.xy
    row = np.where(np.arange(scores.shape[2]) < lengths[z // heads], scores[z, query], -1e30)
    weights = np.exp(row - row.max())
    out[z, query] = weights / weights.sum()


@spv.kernel(fastmath=True)
def attend(
    weights: Array3D[f32], qkv: Array2D[f32], heads: int, size: int, out: Array2D[f32]
) -> None:
    """Sums the values of all tokens, weighted by attention."""
    x, query, z = spv.global_id.xyz
    text, head = divmod(z, heads)
    first, total = text * weights.shape[1], f32(0)
    for key, weight in enumerate(weights[z, query]):
        total += weight * qkv[first + key, (2 * heads + head) * size + x]
    out[first + query, head * size + x] = total


@spv.kernel(fastmath=True)
def average(state: Array2D[f32], lengths: Array[i32], tokens: int, out: Array2D[f32]) -> None:
    """Mean pooling over the tokens of each text."""
    x, text = spv.global_id.xy
    out[text, x] = state[text * tokens : text * tokens + lengths[text], x].mean()


@spv.kernel(fastmath=True)
def normalize(a: Array2D[f32]) -> None:
    row = a[spv.global_id.x]
    row /= np.linalg.norm(row)
