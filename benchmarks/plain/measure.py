"""Times one contestant on one kernel, in a process of its own: `measure.py WHO KERNEL cpu|gpu`."""

import json
import math
import sys
import time
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np

ROOT = Path(__file__).parents[2]
sys.path += [str(ROOT), str(ROOT / "examples" / "encoder")]
RUNS = 7
WARM_UP, RUN, MAX_TUNING = 0.2, 0.03, 60
"""In seconds. A GPU's clocks take a while to rise."""


def figures(contestants):
    """For each, a sample of its first output, and its least time over runs of queued launches.

    A contestant is its functions to launch, wait and read. Their runs alternate.
    """

    def timed(who, count):
        launch, wait, _ = contestants[who]
        start = time.perf_counter()
        for _ in range(count):
            launch()
        wait()
        return (time.perf_counter() - start) / count

    found, counts = {}, {}
    for who, (_, _, read) in contestants.items():
        timed(who, 1)
        output = np.ravel(read())
        sample = output[np.random.default_rng(0).integers(0, output.size, 500)]
        found[who] = {"ms": math.inf, "sample": sample.astype(float).tolist()}
        once = min(timed(who, 1), timed(who, 1))
        counts[who] = int(RUN / once) + 1
        timed(who, int(WARM_UP / once) + 1)
    for who in [*contestants] * RUNS:
        found[who]["ms"] = min(found[who]["ms"], 1e3 * timed(who, counts[who]))
    return found


def tune(launches):
    """Repeats the launches, each a launcher and its arguments, until tuning has ended."""
    import spvbuild as spv

    end = time.monotonic() + MAX_TUNING
    while launches and time.monotonic() < end:
        for launcher, given in launches * 4:
            launcher(*given)
        spv.synchronize()
        launches = [(k, a) for k, a in launches if k.plan(*a).is_tuning]


def ours(name, sizes):
    import spvbuild as spv
    from benchmarks.plain import by_hand, cases
    from spvbuild.errors import DeviceError

    def contestant(launcher, arguments):
        given = [spv.to_device(a) if isinstance(a, np.ndarray) else a for a in arguments]
        out, width = given[len(inputs) - 1], inputs[-1].shape[-1]
        return lambda: launcher(*given), spv.synchronize, lambda: out.numpy()[..., :width]

    grid, inputs = cases.arguments(name, sizes)
    launcher, given = cases.our_kernel(name, len(grid))[grid], tuple(map(spv.to_device, inputs))
    first = launcher.plan(*given).schedule
    tune([(launcher, given)])
    launchers = {
        "plain": launcher.using("plain"),
        "first": launcher.using(first),
        "tuned": launcher,
    }
    contestants = {who: contestant(each, inputs) for who, each in launchers.items()}
    fits = name not in by_hand.NEEDS_SUBGROUPS_OF_32 or given[0].device.subgroup_size == 32
    if (hand := by_hand.schedules(sizes).get(name)) and fits:
        with suppress(AssertionError, DeviceError):  # glslc or the device lacks an extension.
            theirs = hand.kernel().groups(*hand.groups)
            theirs(*hand.arguments([each.copy() for each in inputs]))
            contestants["by hand"] = contestant(theirs, hand.arguments(inputs))
    found = figures(contestants)
    found["first"]["schedule"], found["tuned"]["schedule"] = first, launcher.plan(*given).schedule
    return found


def encoder(who, shape):
    from encoder import Encoder, reference

    weights, ids = reference.random_weights(), np.random.default_rng(0).integers(0, 30_000, shape)
    if who == "torch":
        from benchmarks.plain.peers import torch_encoder

        return figures({who: torch_encoder(weights, 12, ids)})
    import spvbuild as spv

    def contestant(launch):
        model, last = Encoder(weights, 12), {}
        model.launch = launch or model.launch
        run = partial(model, ids, [shape[1]] * shape[0])
        return lambda: last.update(out=run()), spv.synchronize, lambda: last["out"].numpy()

    launches = []
    contestant(lambda launcher, *given: launches.append((launcher, given)) or launcher(*given))[0]()
    tune(launches)
    plain = contestant(lambda launcher, *given: launcher.using("plain")(*given))
    return figures({"plain": plain, "tuned": contestant(None)})


def main(who, name, kind):
    from benchmarks.plain import cases, peers

    sizes = cases.FOR_A_CPU if kind == "cpu" else cases.FOR_A_GPU
    if name == "encoder":
        return encoder(who, (2, 32) if kind == "cpu" else (32, 128))
    if who == "ours":
        return ours(name, sizes)
    functions = getattr(peers, who)(name, *cases.arguments(name, sizes))
    return figures({who: functions}) if functions else {}


if __name__ == "__main__":
    print(json.dumps(main(*sys.argv[1:])), flush=True)
