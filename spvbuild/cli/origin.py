"""A requirement that gets this very spvbuild. An index may have none, or a stranger's."""

from __future__ import annotations

import io
import json
import zipfile
from importlib import metadata
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

from spvbuild.errors import BuildError

_FROM_THE_INSTALLER = ("INSTALLER", "REQUESTED", "RECORD", "direct_url.json", "uv_cache.json")


def requirement(project: Path) -> tuple[str, dict[Path, bytes]]:
    """The requirement, and the files that it needs: a wheel, if our origin is unknown or gone."""
    # A checkout's spvbuild.egg-info, in the working directory, would be found first.
    found = (d for d in metadata.distributions(name="spvbuild") if d.read_text("RECORD"))
    if (installed := next(found, None)) is None:
        raise BuildError("spvbuild is not installed; install it with pip first")
    if url := _origin(installed):
        return f"spvbuild @ {url}", {}
    wheel = project / "wheels" / f"spvbuild-{installed.version}-py3-none-any.whl"
    return f"spvbuild @ {wheel.as_uri()}", {wheel: _repacked(installed)}


def _origin(installed: metadata.Distribution) -> str | None:
    origin = json.loads(installed.read_text("direct_url.json") or '{"url": ""}')
    url: str = origin["url"]
    if url.startswith("file:") and not Path(url2pathname(urlsplit(url).path)).exists():
        return None
    if vcs := origin.get("vcs_info"):
        url = url.replace("file:///", "file://localhost/")  # Older pips need a host.
        url = f"{vcs['vcs']}+{url}@{vcs['commit_id']}"
    return url + (f"#subdirectory={origin['subdirectory']}" if "subdirectory" in origin else "")


def _repacked(installed: metadata.Distribution) -> bytes:
    data, rows = io.BytesIO(), []
    with zipfile.ZipFile(data, "w") as wheel:
        for file in installed.files or ():
            if file.hash and file.parts[0] != ".." and file.name not in _FROM_THE_INSTALLER:
                wheel.writestr(zipfile.ZipInfo(str(file)), file.read_binary(), zipfile.ZIP_DEFLATED)
                rows.append(f"{file},{file.hash.mode}={file.hash.value},{file.size}\n")
        record = f"spvbuild-{installed.version}.dist-info/RECORD"
        wheel.writestr(zipfile.ZipInfo(record), "".join([*rows, f"{record},,\n"]))
    return data.getvalue()
