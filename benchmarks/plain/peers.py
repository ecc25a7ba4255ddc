"""Each peer on the plain kernels' own source, and PyTorch on its libraries.

Given a kernel's name, its grid and its arguments, a peer returns three functions: one launches,
one waits, and one reads the output. It returns None where it has no such kernel.
"""

import re

import numpy as np

from benchmarks.plain.cases import CASES, body_of, define


def _names(name):
    return [parameter.partition(":")[0] for parameter in CASES[name].parameters.split(", ")]


def _like_numba(module, imported, options, ids, name, grid, arguments):
    axes = "xy"[: len(grid)]
    inside = " and ".join(f"{axis} < {count}" for axis, count in zip(axes, grid, strict=True))
    kernel = define(
        name,
        f"import {imported} as peer\nfrom numpy import int32 as i32\n@peer.jit({options})\n"
        f"def k({', '.join(_names(name))}):\n    {', '.join(axes)} = {ids}\n    if {inside}:\n"
        + body_of(name, 8).replace("atomic_add", "peer.atomic.add"),
    )
    block = (16, 16) if grid[1:] else (256 if grid[0] > 100_000 else 64,)
    launch = kernel[
        tuple(-(-count // size) for count, size in zip(grid, block, strict=True)), block
    ]
    given = [module.to_device(each) for each in arguments]
    return lambda: launch(*given), module.synchronize, given[-1].copy_to_host


def numba_cuda(name, grid, arguments):
    np.row_stack = np.vstack  # The peer still uses this, which NumPy has dropped.
    from numba import cuda

    ids = f"peer.grid({len(grid)})"
    return _like_numba(cuda, "numba.cuda", "fastmath=True", ids, name, grid, arguments)


def numba_vulkan(name, grid, arguments):
    import numba_vulkan as nv

    ids = ", ".join(f"peer.global_id({axis})" for axis in range(len(grid)))
    return _like_numba(nv, "numba_vulkan", "fastmath=True, narrow=True", ids, name, grid, arguments)


def taichi(name, grid, arguments, package="taichi"):
    ti = __import__(package)
    ti.init(arch=ti.vulkan, enable_fallback=False, offline_cache=False)
    # The peer's `+=` on an array is atomic, so it is kept only for atomic updates.
    body = re.sub(r"(out\[\w\]) \+= ", r"\1 = \1 + ", body_of(name, 8))
    body = re.sub(r"atomic_add\(out, (.*), (.*)\)", r"out[\1] += \2", body)
    body = re.sub(r"f32\((\d+)\)", r"f32(\1.0)", body)
    body = re.sub(r"\b(?:math\.|(?=(?:f32|i32|max)\())", "ti.", body)
    loop = f"y, x in ti.ndrange{grid[::-1]}" if grid[1:] else f"x in range({grid[0]})"
    parameters = ", ".join(f"{each}: ti.types.ndarray()" for each in _names(name))
    kernel = define(
        name, f"import {package} as ti\n@ti.kernel\ndef k({parameters}):\n    for {loop}:\n{body}"
    )
    given = [ti.ndarray(getattr(ti, f"{a.dtype.kind}{8 * a.itemsize}"), a.shape) for a in arguments]
    for there, here in zip(given, arguments, strict=True):
        there.from_numpy(here)
    return lambda: kernel(*given), ti.sync, given[-1].to_numpy


def quadrants(name, grid, arguments):
    return taichi(name, grid, arguments, "quadrants")


def _torch():
    """The package, the device for its tensors, and the function that waits for that."""
    import torch

    torch.backends.cudnn.allow_tf32 = False
    torch.set_grad_enabled(False)
    return (
        (torch, "cuda", torch.cuda.synchronize)
        if torch.cuda.is_available()
        else (torch, "cpu", int)
    )


def torch(name, _, arguments):
    t, device, wait = _torch()
    *a, out = (t.from_numpy(each).to(device) for each in arguments)
    functions = t.nn.functional
    call = {
        "saxpy": lambda: out.add_(*a, alpha=2),
        "gelu": lambda: functions.gelu(*a, approximate="tanh"),
        "bytes": lambda: t.maximum(*a, out=out),
        "transpose": lambda: out.copy_(a[0].T),
        "gather": lambda: t.index_select(a[0], 0, a[1], out=out),
        "histogram": lambda: t.bincount(*a, minlength=256),
        "sum": lambda: a[0].sum(),
        "softmax": lambda: t.softmax(*a, 1),
        "matmul": lambda: t.mm(*a, out=out),
        "linear": lambda: t.mm(a[0], a[1].T, out=out),
        "matmul_f16": lambda: t.mm(*a),
        "l1_distances": lambda: t.cdist(*a, p=1),
        "convolution": lambda: functions.conv2d(a[0][None, None], a[1][None, None]),
    }.get(name)
    return call and _keeping(call, wait)


def torch_encoder(weights, heads, ids):
    """The encoder in PyTorch's eager mode, for texts with no padding."""
    t, device, wait = _torch()
    w = {name: t.from_numpy(a).to(device) for name, a in weights.items()}
    functions = t.nn.functional

    def dense(a, name):
        return functions.linear(a, w[f"{name}.weight"], w[f"{name}.bias"])

    def normalized(a, name):
        scale, bias = w[f"{name}.LayerNorm.weight"], w[f"{name}.LayerNorm.bias"]
        return functions.layer_norm(a, scale.shape, scale, bias, 1e-12)

    def embed():
        words, places, types = (
            w[f"embeddings.{name}_embeddings.weight"] for name in ("word", "position", "token_type")
        )
        tokens = words[t.from_numpy(ids).to(device)]
        state = normalized(tokens + places[: ids.shape[1]] + types[0], "embeddings")
        for number in range(sum(name.endswith("query.weight") for name in w)):
            layer = f"encoder.layer.{number}"
            parts = (dense(state, f"{layer}.attention.self.{p}") for p in ("query", "key", "value"))
            by_head = (part.view(*ids.shape, heads, -1).transpose(1, 2) for part in parts)
            mixed = functions.scaled_dot_product_attention(*by_head).transpose(1, 2).flatten(2)
            state = state + dense(mixed, f"{layer}.attention.output.dense")
            state = normalized(state, f"{layer}.attention.output")
            wide = functions.gelu(dense(state, f"{layer}.intermediate.dense"))
            state = normalized(state + dense(wide, f"{layer}.output.dense"), f"{layer}.output")
        return functions.normalize(state.mean(1))

    return _keeping(embed, wait)


def _keeping(call, wait):
    last = {}
    return lambda: last.update(result=call()), wait, lambda: last["result"].cpu().numpy()
