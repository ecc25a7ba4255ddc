"""Set up what is missing, then run the demo, the checks or the benchmarks.

python tools/dev.py demo
python tools/dev.py test [PYTEST ARGUMENTS]    with arguments, only pytest runs
python tools/dev.py bench [NAME ...]
"""

import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import on_driver
import system_packages

ROOT = Path(__file__).resolve().parent.parent
ENVIRONMENTS = ROOT / ".venvs"


def run(*command: str | Path, cwd: Path = ROOT, **environment: str) -> None:
    """Print a command and run it. A failure ends this script."""
    words = [str(word) for word in command]
    print("$", shlex.join(word.replace(f"{ROOT}{os.sep}", "") for word in words), flush=True)
    if status := subprocess.call(words, cwd=cwd, env={**os.environ, **environment}):
        raise SystemExit(status)


def new_environment(folder: Path) -> Path:
    """Make an empty virtual environment, and return its Python."""
    run(sys.executable, "-m", "venv", "--clear", folder)
    return python_in(folder)


def python_in(folder: Path) -> Path:
    """The Python of the virtual environment in `folder`."""
    return folder / ("Scripts" if os.name == "nt" else "bin") / "python"


def environment_with(name: str, *requirements: str) -> Path:
    """The Python of a named environment, which is made again when the dependencies change."""
    stamp = ENVIRONMENTS / name / "made-from"
    made_from = f"{ROOT}\n{sys.version}\n{(ROOT / 'pyproject.toml').read_text('utf-8')}"
    if not stamp.exists() or stamp.read_text("utf-8") != made_from:
        python = new_environment(stamp.parent)
        run(python, "-m", "pip", "install", "--quiet", "pip>=25.1")  # For dependency groups.
        run(python, "-m", "pip", "install", "--quiet", *requirements)
        stamp.write_text(made_from, "utf-8")
    return python_in(stamp.parent)


def demo() -> None:
    """Install spvbuild in a new environment, and run the demonstration."""
    system_packages.require(system_packages.FOR_DEMO)
    with tempfile.TemporaryDirectory(prefix="spvbuild-demo-") as temporary:
        wheels = Path(temporary)
        python = new_environment(ENVIRONMENTS / "demo")
        pip = (python, "-m", "pip", "--quiet")
        shutil.rmtree(ROOT / "build", ignore_errors=True)  # setuptools ships what is left there.
        run(*pip, "wheel", "--no-deps", "--wheel-dir", wheels, ".")
        find = ("--find-links", wheels)
        run(*pip, "wheel", "--no-deps", "--wheel-dir", wheels, *find, "./examples/demo")
        run(*pip, "install", *sorted(wheels.glob("*.whl")))
        run(python, "-m", "demo", cwd=wheels, XDG_RUNTIME_DIR=_runtime_dir())


def test(*arguments: str) -> None:
    """Run every check, or only pytest if there are arguments for it."""
    system_packages.require(system_packages.FOR_TESTS)
    python = environment_with("test", "--editable", ".", "--group", "dev")
    if not arguments:
        run(python, "-m", "ruff", "check")
        run(python, "-m", "ruff", "format", "--check")
        with tempfile.TemporaryDirectory() as path:
            # mypy cannot follow the mapping of plugins/ to its installed name.
            Path(path, "spvbuild_plugins").symlink_to(ROOT / "plugins", target_is_directory=True)
            run(python, "-m", "mypy", "-p", "spvbuild", "-p", "spvbuild_plugins", MYPYPATH=path)
        run(python, "-m", "mypy", "tools")
        run(python.with_name("lint-imports"), "--no-cache")
    # Now, or several of pytest's workers would install a driver at once.
    for driver, installer in (("new-mesa", "micromamba"), ("swiftshader", "apt-get")):
        if shutil.which(installer):
            on_driver.environment(driver)
    # Tests start hundreds of processes, which PYTHONDONTWRITEBYTECODE would have compile it all.
    run(python, "-m", "compileall", "-q", "spvbuild", "plugins")
    run(python, "-m", "pytest", *(arguments or ("-q", "-n", "auto", "--dist", "worksteal")))


def bench(*names: str) -> None:
    """Run the named benchmarks, with the peers installed."""
    system_packages.require(system_packages.FOR_TESTS)
    python = environment_with("bench", "--group", "peers", "--group", "dev")
    shutil.rmtree(ROOT / "build", ignore_errors=True)
    run(python, "-m", "pip", "install", "--quiet", ".")  # Measured as users install it.
    run(python, "-I", ROOT / "benchmarks" / "run.py", *names, XDG_RUNTIME_DIR=_runtime_dir())


def _runtime_dir() -> str:
    """Mesa complains if it is not set."""
    return os.environ.get("XDG_RUNTIME_DIR") or tempfile.gettempdir()


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["demo"]:
            demo()
        case ["test", *rest]:
            test(*rest)
        case ["bench", *rest]:
            bench(*rest)
        case _:
            raise SystemExit(__doc__)
