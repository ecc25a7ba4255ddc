"""Times one contestant on one kernel, in a process of its own: `measure.py WHO KERNEL cpu|gpu`."""

import json
import sys
import time
from pathlib import Path

import numpy as np

ROOT = Path(__file__).parents[2]
sys.path += [str(ROOT), str(ROOT / "examples" / "encoder")]
WARM_UP, RUN, MAX_TUNING = 0.2, 0.03, 60
"""In seconds. A GPU's clocks take a while to rise."""


def figures(launch, wait, read):
    """A sample of the first output, and the least time of three runs of queued launches."""

    def timed(count):
        start = time.perf_counter()
        for _ in range(count):
            launch()
        wait()
        return (time.perf_counter() - start) / count

    timed(1)
    output = np.ravel(read())
    sample = output[np.random.default_rng(0).integers(0, output.size, 500)].astype(float)
    once = min(timed(1), timed(1))
    timed(int(WARM_UP / once) + 1)
    return {
        "ms": 1e3 * min(timed(int(RUN / once) + 1) for _ in range(3)),
        "sample": sample.tolist(),
    }


def tune(launches):
    """Repeats the launches, each a launcher and its arguments, until tuning has ended."""
    import spvbuild as spv

    end = time.monotonic() + MAX_TUNING
    while launches and time.monotonic() < end:
        for launcher, given in launches * 4:
            launcher(*given)
        spv.synchronize()
        launches = [(k, a) for k, a in launches if k._selector.choose(k._prepare(a)[2]).search]


def ours(name, sizes):
    import spvbuild as spv
    from benchmarks.plain import by_hand, cases

    def measured(launcher, arguments, read=np.asarray):
        given = [spv.to_device(a) if isinstance(a, np.ndarray) else a for a in arguments]
        out = given[len(inputs) - 1]
        return figures(lambda: launcher(*given), spv.synchronize, lambda: read(out.numpy()))

    grid, inputs = cases.arguments(name, sizes)
    launcher, given = cases.our_kernel(name, len(grid))[grid], tuple(map(spv.to_device, inputs))
    first = launcher.plan(*given).schedule
    found = {"plain": measured(launcher.using("plain"), inputs)}
    found["first"] = measured(launcher.using(first), inputs) | {"schedule": first}
    tune([(launcher, given)])
    found["tuned"] = measured(launcher, inputs) | {"schedule": launcher.plan(*given).schedule}
    fits = name not in by_hand.NEEDS_SUBGROUPS_OF_32 or given[0].device.subgroup_size == 32
    fits &= name != "matmul_f16" or given[0].device.has("cooperativeMatrix")
    fits &= name != "sum" or given[0].device.has("shaderSharedFloat32AtomicAdd")
    if (hand := by_hand.schedules(sizes).get(name)) and fits:
        theirs, width = hand.kernel().groups(*hand.groups), inputs[-1].shape[-1]
        found["by hand"] = measured(theirs, hand.arguments(inputs), lambda out: out[..., :width])
    return found


def encoder(who, shape):
    ids = np.random.default_rng(0).integers(0, 30_000, shape)
    from encoder import Encoder, reference

    if who == "torch":
        from benchmarks.plain.peers import torch_encoder

        return {who: figures(*torch_encoder(reference.random_weights(), 12, ids))}
    import spvbuild as spv

    model, last, launches = Encoder(reference.random_weights(), 12), {}, []

    def measured(launch):
        model.launch = launch
        lengths = [shape[1]] * shape[0]
        return figures(
            lambda: last.update(out=model(ids, lengths)),
            spv.synchronize,
            lambda: last["out"].numpy(),
        )

    found = {"plain": measured(lambda launcher, *given: launcher.using("plain")(*given))}
    model.launch = lambda launcher, *given: launches.append((launcher, given)) or launcher(*given)
    model(ids, [shape[1]] * shape[0])
    tune(launches)
    return found | {"tuned": measured(lambda launcher, *given: launcher(*given))}


def main(who, name, kind):
    from benchmarks.plain import cases, peers

    sizes = cases.FOR_A_CPU if kind == "cpu" else cases.FOR_A_GPU
    if name == "encoder":
        return encoder(who, (2, 32) if kind == "cpu" else (32, 128))
    if who == "ours":
        return ours(name, sizes)
    functions = getattr(peers, who)(name, *cases.arguments(name, sizes))
    return {who: figures(*functions)} if functions else {}


if __name__ == "__main__":
    print(json.dumps(main(*sys.argv[1:])), flush=True)
