"""A transformer's kernels, as a user of NumPy would first write them. Each does row `i`."""

import numpy as np

_rng = np.random.default_rng(0)
ROWS, WIDTH = 6, 24


def _floats(*shape):
    return _rng.standard_normal(shape).astype(np.float32)


ARGUMENTS = {
    **{name: _floats(ROWS, WIDTH) for name in ("x", "q", "k", "v", "out")},
    **{name: _floats(WIDTH) for name in ("w", "b")},
    **{name: _floats(ROWS, WIDTH // 2) for name in ("cos", "sin")},
    "half": _floats(ROWS, WIDTH).astype(np.float16),
    "table": _floats(50, WIDTH),
    "weight": _floats(WIDTH, WIDTH),
    "states": _floats(ROWS, 7, WIDTH),
    "tokens": _rng.integers(0, 50, (ROWS, 7), np.int32),
    "labels": _rng.integers(0, WIDTH, ROWS, np.int32),
    "lengths": _rng.integers(1, 8, ROWS, np.int32),
    "mask": (np.arange(WIDTH) < _rng.integers(1, WIDTH, (ROWS, 1))).astype(np.int32),
    "keep": (np.arange(7) < _rng.integers(1, 8, (ROWS, 1))).astype(np.int32),
    "scores": _floats(ROWS, ROWS),
    "loss": _floats(ROWS),
    "best": np.zeros(ROWS, np.int32),
    "eps": 1e-5,
    "heads": 3,
    "causal": True,
}
HELPERS = """
def softmax(z, axis=-1):
    e = np.exp(z - np.max(z, axis=axis, keepdims=True))
    return e / e.sum(axis=axis, keepdims=True)
def rotate_half(z):
    h = z.shape[-1] // 2
    return np.concatenate([-z[..., h:], z[..., :h]], axis=-1)
erf = np.vectorize(math.erf)
"""
DRAFTS = {
    "softmax": "e = np.exp(x[i] - x[i].max())\nout[i] = e / e.sum()",
    "softmax by a helper": "out[i] = softmax(x[i])",
    "softmax in place": "row = x[i]\nrow -= row.max()\nnp.exp(row, out=row)\nrow /= row.sum()",
    "softmax of a copy": "p = x[i].copy()\np -= p.max()\np = np.exp(p)\np /= p.sum()\nout[i] = p",
    "log softmax": "z = x[i] - np.max(x[i])\nout[i] = z - np.log(np.sum(np.exp(z)))",
    "masked softmax": "out[i] = softmax(np.where(mask[i] > 0, x[i], -np.inf))",
    "softmax with an added mask": "out[i] = softmax(x[i] + (1 - mask[i]) * -1e9)",
    "layer norm": "out[i] = (x[i] - x[i].mean()) / np.sqrt(x[i].var() + eps) * w + b",
    "layer norm in place": "x[i] = (x[i] - x[i].mean()) / (x[i].std() + eps) * w + b",
    "layer norm of halves": """
        h = half[i].astype(np.float32)
        mean, var = h.mean(-1, keepdims=True), h.var(-1, keepdims=True)
        half[i] = ((h - mean) / np.sqrt(var + eps)).astype(half.dtype)
    """,
    "add and norm": "h = x[i] + q[i]\nout[i] = w * (h - np.mean(h)) / np.std(h, ddof=1) + b",
    "rms norm": "out[i] = x[i] / np.sqrt(np.mean(x[i] ** 2) + eps) * w",
    "rms norm by a generator": """
        scale = 1 / math.sqrt(sum(value * value for value in x[i]) / len(w) + eps)
        out[i, :] = x[i, :] * scale * w
    """,
    "unit length": "x[i] /= max(np.linalg.norm(x[i]), eps)",
    "gelu": """
        z = x[i]
        out[i] = 0.5 * z * (1 + np.tanh(np.sqrt(2 / np.pi) * (z + 0.044715 * z**3)))
    """,
    "exact gelu": "out[i] = 0.5 * x[i] * (1 + erf(x[i] / math.sqrt(2)))",
    "swiglu": """
        gate, up = np.split(x[i], 2)
        silu = lambda z: z / (1 + np.exp(-z))
        cos[i] = silu(gate) * up
    """,
    "linear": "out[i] = np.maximum(x[i] @ weight + b, 0)",
    "linear by a transpose": "out[i] += np.dot(x[i], weight.T)",
    "attention": "out[i] = softmax(k @ q[i] / np.sqrt(q.shape[1])) @ v",
    "causal attention": "out[i] = softmax(q[i] @ k[: i + 1].T * len(w) ** -0.5) @ v[: i + 1]",
    "attention with an optional mask": """
        s = (k * q[i]).sum(axis=1)
        if causal:
            s = np.where(np.arange(len(s)) <= i, s, -np.inf)
        scores[i] = softmax(s / 4)
    """,
    "attention with an assigned mask": """
        s = k @ q[i] / 4
        s[i + 1 :] = -np.inf
        s[s > 1] = 1
        scores[i] = softmax(s)
    """,
    "attention by heads": """
        d = q.shape[1] // heads
        for h in range(heads):
            lo, hi = h * d, (h + 1) * d
            out[i, lo:hi] = softmax(k[:, lo:hi] @ q[i, lo:hi] / math.sqrt(d)) @ v[:, lo:hi]
    """,
    "norm by heads": """
        z = x[i].reshape(heads, -1)
        out[i] = (z / np.linalg.norm(z, axis=-1, keepdims=True)).ravel()
    """,
    "rotary by halves": """
        h = x.shape[1] // 2
        x1, x2 = x[i, :h], x[i, h:]
        out[i, :h] = x1 * cos[i] - x2 * sin[i]
        out[i, h:] = x1 * sin[i] + x2 * cos[i]
    """,
    "rotary by pairs": """
        d = x.shape[1]
        angle = i / 10000 ** (np.arange(0, d, 2) / d)
        even, odd = x[i, 0::2], x[i, 1::2]
        out[i, 0::2] = even * np.cos(angle) - odd * np.sin(angle)
        out[i, 1::2] = even * np.sin(angle) + odd * np.cos(angle)
    """,
    "rotary by rotate_half": "out[i] = x[i] * q[i] + rotate_half(x[i]) * k[i]",
    "embedding": "out[i] = table[tokens[i, 0]] * math.sqrt(table.shape[1]) + x[i]",
    "embedding of a text": "states[i] = table[tokens[i]] + table[: tokens.shape[1]]",
    "mean pooling": "out[i] = states[i, : lengths[i]].mean(axis=0)",
    "mean pooling by a mask": """
        m = keep[i][:, None].astype(np.float32)
        out[i] = (states[i] * m).sum(0) / np.clip(m.sum(), 1e-9, None)
    """,
    "mean pooling by selection": "out[i] = states[i][keep[i] > 0].mean(axis=0)",
    "top-1": "best[i] = x[i].argmax()\nloss[i] = softmax(x[i]).max()",
    "nearest word": "best[i] = np.argmin(((table - x[i]) ** 2).sum(axis=-1))",
    "cross entropy": """
        top = x[i].max()
        loss[i] = np.log(np.exp(x[i] - top).sum()) + top - x[i, labels[i]]
    """,
    "cross entropy by probabilities": "loss[i] = -np.log(softmax(x[i])[labels[i]])",
    "gradient of cross entropy": "p = softmax(x[i])\np[labels[i]] -= 1\nout[i] = p / len(x)",
}
