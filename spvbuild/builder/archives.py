"""Adds our files to the wheel and the sdist that a backend made, and makes both reproducible."""

from __future__ import annotations

import base64
import csv
import gzip
import hashlib
import io
import os
import re
import stat
import tarfile
import time
import zipfile
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path, PurePosixPath

from spvbuild.artifact.manifest import KERNEL_FOLDER, source_checksum
from spvbuild.builder.built import BuiltKernel
from spvbuild.builder.origins import installed_files
from spvbuild.files import atomic_path

_EARLIEST_ZIP_TIME = 315532800  # 1980
_GENERATOR = re.compile(rb"^Generator:[^\r\n]*", re.MULTILINE)
_OUR_REQUIREMENT = re.compile(
    rb"^Requires-Dist:\s*spvbuild(?![\w.-])", re.MULTILINE | re.IGNORECASE
)
_LATEST_GZIP_TIME = (1 << 32) - 1


def match_shipped_sources(draft: Path, built: Sequence[BuiltKernel], started: int) -> None:
    """Take each input's checksum from the wheel's copy, which a build step may have rewritten.

    A source that was saved after the time `started` keeps its own, as the copy may be older.
    """
    with zipfile.ZipFile(draft) as wheel:
        names = installed_files(wheel)
        shipped_checksum = cache(lambda name: source_checksum(wheel.read(names[name])))
        for each in built:
            places = each.kernel.installed_inputs().items()
            each.inputs = tuple(
                found._replace(checksum=shipped_checksum(str(place)))
                if str(place) in names and not started < path.stat().st_mtime_ns <= time.time_ns()
                else found
                for found, (place, path) in zip(each.inputs, places, strict=True)
            )


def finish_wheel(
    draft: Path, wheel: Path, added: Mapping[PurePosixPath, bytes], requirements: Sequence[str] = ()
) -> None:
    """Copy `draft` to `wheel` with the added files, in place of any stale `__spv__` files."""
    with (
        zipfile.ZipFile(draft) as old,
        atomic_path(wheel) as path,
        zipfile.ZipFile(path, "w") as new,
    ):
        record_name = f"{_dist_info(old)}/RECORD"
        record = io.StringIO()
        rows = csv.writer(record, lineterminator="\n")

        def put(name: str, data: bytes, mode: int = 0) -> None:
            info = zipfile.ZipInfo(name, time.gmtime(_timestamp())[:6])
            info.external_attr = (stat.S_IFREG | _plain_mode(mode)) << 16
            info.create_system = 3  # Unix, wherever it is built.
            new.writestr(info, data, zipfile.ZIP_DEFLATED)
            digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=")
            rows.writerow([name, f"sha256={digest.decode()}", len(data)])

        for name, data in sorted(added.items()):
            put(str(name), data)
        for info in old.infolist():
            is_stale = info.filename == record_name or KERNEL_FOLDER in info.filename.split("/")
            if not is_stale and not info.is_dir():
                data = old.read(info)
                if info.filename == record_name.removesuffix("RECORD") + "METADATA":
                    data = add_requirements(requirements, data)
                elif info.filename == record_name.removesuffix("RECORD") + "WHEEL":
                    data = _GENERATOR.sub(rb"\g<0> with spvbuild", data, 1)
                put(info.filename, data, info.external_attr >> 16)
        rows.writerow([record_name, "", ""])
        put(record_name, record.getvalue().encode())


def depends_on_spvbuild(draft: Path) -> bool:
    """Whether the wheel, or one of its extras, requires spvbuild."""
    with zipfile.ZipFile(draft) as wheel:
        metadata = wheel.read(f"{_dist_info(wheel)}/METADATA")
    headers = re.split(rb"\r?\n\r?\n", metadata, maxsplit=1)[0]
    return bool(_OUR_REQUIREMENT.search(headers))


def _dist_info(wheel: zipfile.ZipFile) -> str:
    tops = (name.partition("/")[0] for name in wheel.namelist())
    return next(top for top in tops if top.endswith(".dist-info"))


def add_requirements(requirements: Sequence[str], metadata: bytes) -> bytes:
    """Return a distribution's METADATA with a `Requires-Dist` line for each requirement."""
    first, *rest = metadata.splitlines(keepends=True)
    lines = (f"Requires-Dist: {requirement}\n".encode() for requirement in requirements)
    return b"".join([first, *(line for line in lines if line not in rest), *rest])


def finish_sdist(draft: Path, sdist: Path, added: Mapping[str, Path]) -> None:
    """Copy `draft` to `sdist` with the added files, each given by its path in the project."""
    with tarfile.open(draft) as old:
        members = {member.name: member for member in old.getmembers()}
        top = next(iter(members)).split("/")[0]
        files = {f"{top}/{name}": path for name, path in added.items()}
        with (
            atomic_path(sdist) as path,
            path.open("wb") as file,
            gzip.GzipFile(sdist.name, "wb", fileobj=file, mtime=_timestamp()) as compressed,
            tarfile.open(fileobj=compressed, mode="w", format=tarfile.PAX_FORMAT) as new,
        ):
            for name in sorted({*members, *files}):
                info = tarfile.TarInfo(name)
                info.mtime = _timestamp()
                info.mode = _plain_mode(members[name].mode if name in members else 0)
                # The backend's own copy wins, as it may have written a version into it.
                if name in files and not (name in members and members[name].isfile()):
                    data = files[name].read_bytes()
                elif members[name].issym():
                    data, info.type, info.linkname = b"", tarfile.SYMTYPE, members[name].linkname
                elif content := old.extractfile(members[name]):
                    data = content.read()
                else:
                    data, info.type = b"", tarfile.DIRTYPE
                info.size = len(data)
                new.addfile(info, io.BytesIO(data))


def _timestamp() -> int:
    return min(
        max(int(os.environ.get("SOURCE_DATE_EPOCH") or 0), _EARLIEST_ZIP_TIME), _LATEST_GZIP_TIME
    )


def _plain_mode(mode: int) -> int:
    """A file mode that is the same under any umask."""
    return 0o755 if mode & stat.S_IXUSR else 0o644
