"""Fuzz one parser with atheris, under a cap on memory and on each input's time.

python tools/fuzz.py TARGET SECONDS    TARGET is binary, text, settings or python

Every module that comes out must pass spirv-val. Each new kind of failure is printed,
and its input is kept in build/fuzz.
"""

import importlib
import os
import re
import sys
import tempfile
import traceback
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
LIMITS = ["-rss_limit_mb=2048", "-timeout=60", "-print_final_stats=1", "-verbosity=0"]


def main(name: str, seconds: str) -> None:
    """Fuzz the named target for that many seconds."""
    sys.path.insert(0, str(ROOT))
    os.environ |= {"SPVBUILD_CACHE": tempfile.mkdtemp(), "SPVBUILD_DEVICE": "simulator"}
    atheris: Any = importlib.import_module("atheris")
    with atheris.instrument_imports(include=["spvbuild", "spvbuild_plugins"]):
        targets: Any = importlib.import_module("tests.fuzz.targets")
        target, seeds = targets.TARGETS[name]
        corpus = ROOT / "build" / "fuzz" / name
        corpus.mkdir(parents=True, exist_ok=True)
        for number, seed in enumerate(seeds()):
            (corpus / f"seed{number}").write_bytes(seed)
            targets.survives(target, seed)  # What it imports on the way is instrumented too.
    ir, tools = map(importlib.import_module, ("spvbuild.ir", "tests.support.tools"))
    vars(ir)["write"] = lambda module: tools.validated(ir.writer.write(module))
    seen = set()

    def run(data: bytes) -> None:
        try:
            targets.survives(target, data)
        except Exception as error:
            cause = error.__cause__ or error
            last = traceback.extract_tb(cause.__traceback__)[-1]
            words = "-".join(re.findall(r"[a-z]{4,}", str(cause))[:6])
            if (place := f"{Path(last.filename).stem}-{last.lineno}-{words}") not in seen:
                seen.add(place)
                corpus.with_name(f"{name}-{place}").write_bytes(data)
                print(f"{name}-{place}: {cause!r:.200}", flush=True)

    options = [*LIMITS, f"-max_total_time={seconds}", f"-artifact_prefix={corpus}-"]
    atheris.Setup([name, str(corpus), *options], run)
    atheris.Fuzz()


if __name__ == "__main__":
    if len(sys.argv) != 3:
        raise SystemExit(__doc__)
    main(*sys.argv[1:])
