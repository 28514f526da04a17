"""Images made of the programs on PATH. None is ever pulled."""

import hashlib
import io
import json
import platform
import shutil
import subprocess
import tarfile
from pathlib import Path

_START: dict[str, dict[str, object]] = {
    "pause": {"Entrypoint": ["/bin/sleep", "inf"], "User": "65535"},
    "busybox": {"Cmd": ["sh"]},
    "coredns": {"Entrypoint": ["/bin/coredns"]},
    "traefik": {"Entrypoint": ["/bin/traefik"]},
}
AT_HAND = tuple(_START)
_ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}


def local_name(name: str) -> str:
    return f"sandbox.invalid/{name}:local"


def stand_in(reference: str) -> str | None:
    """By the last part of its name, whatever the registry and the version."""
    name = reference.partition("@")[0].rpartition("/")[2].partition(":")[0]
    return local_name(name) if name in AT_HAND else None


def archive(name: str) -> bytes:
    """In the format of `docker save`."""
    layer = _layer("busybox" if name == "pause" else name)
    config = {
        "os": "linux",
        "architecture": _ARCHITECTURES[platform.machine()],
        "config": {"Env": ["PATH=/bin"], **_START[name]},
        "rootfs": {"type": "layers", "diff_ids": [f"sha256:{hashlib.sha256(layer).hexdigest()}"]},
    }
    manifest = [{"Config": "config.json", "RepoTags": [local_name(name)], "Layers": ["layer.tar"]}]
    whole = io.BytesIO()
    with tarfile.open(fileobj=whole, mode="w") as tar:
        _add(tar, "layer.tar", layer)
        _add(tar, "config.json", json.dumps(config).encode())
        _add(tar, "manifest.json", json.dumps(manifest).encode())
    return whole.getvalue()


def _layer(program: str) -> bytes:
    layer = io.BytesIO()
    with tarfile.open(fileobj=layer, mode="w") as tar:
        _add(tar, f"bin/{program}", Path(shutil.which(program) or program).read_bytes())
        # conda-forge's Traefik needs no library, but is started by the loader.
        for loader in Path("/").glob("lib*/ld-linux-*"):
            _add(tar, str(loader.relative_to("/")), loader.read_bytes())
        temporary = tarfile.TarInfo("tmp")
        temporary.type, temporary.mode = tarfile.DIRTYPE, 0o1777
        tar.addfile(temporary)
        if program == "busybox":
            applets = subprocess.check_output([program, "--list"], text=True).split()
            for applet in set(applets) - {program}:
                link = tarfile.TarInfo(f"bin/{applet}")
                link.type, link.linkname = tarfile.SYMTYPE, program
                tar.addfile(link)
    return layer.getvalue()


def _add(tar: tarfile.TarFile, path: str, content: bytes) -> None:
    entry = tarfile.TarInfo(path)
    entry.size, entry.mode = len(content), 0o755
    tar.addfile(entry, io.BytesIO(content))
