"""The directory that a pod gets when it mounts EFS.

Through an access point, every user acts as the access point's. A real pod keeps its own user here,
so the directory's mode is set to give everyone what that user has.
"""

import os
import stat
from contextlib import suppress
from pathlib import Path

from .. import files
from ..call import Shape

_TRUE_MODE = "user.eks-sandbox.mode"
"""An attribute with the mode that a directory would have on EFS. Backups copy it."""
NOBODY = 65534
"""The user that root becomes where it has no root access."""


def locate(top: Path, point: Shape, subpath: str) -> Path | None:
    """`top` is the file system's folder. Makes the access point's root if it says how."""
    top.mkdir(0o755, parents=True, exist_ok=True)
    top, settings = top.resolve(), point.get("RootDirectory", {})
    root = (top / settings.get("Path", "/").lstrip("/")).resolve()
    path = (root / subpath.lstrip("/")).resolve()
    # A pod may have left a link that leads out of the file system.
    if not (root.is_relative_to(top) and path.is_relative_to(root)):
        return None
    if not root.exists() and (info := settings.get("CreationInfo")):
        with suppress(OSError):
            root.mkdir(parents=True)
            files.give(root, info["OwnerUid"], info["OwnerGid"])
            root.chmod(int(info["Permissions"], 8))
    return path if path.is_dir() else None


def open_as(path: Path, uid: int, gid: int) -> None:
    found, mode = path.stat(), _true_mode(path)
    shift = 6 if uid == found.st_uid else 3 if gid == found.st_gid else 0
    rights = 7 if uid == 0 else mode >> shift & 7
    path.chmod(rights * 0o111)
    for inner, found in files.entries(path) if rights == 7 else ():
        with suppress(FileNotFoundError):
            if stat.S_ISDIR(found.st_mode):
                inner.chmod(_true_mode(inner) | 0o777)
            elif stat.S_ISREG(found.st_mode):
                inner.chmod(stat.S_IMODE(found.st_mode) | 0o666)


def _true_mode(path: Path) -> int:
    """Notes it down, if this is the first time."""
    with suppress(OSError):
        return int(os.getxattr(path, _TRUE_MODE), 8)
    mode = stat.S_IMODE(path.stat().st_mode)
    with suppress(OSError):
        os.setxattr(path, _TRUE_MODE, f"{mode:o}".encode())
    return mode
