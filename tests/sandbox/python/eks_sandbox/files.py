"""The files of volumes, file systems and backups. Each has a folder, made when it is first used.

Pods write these as root, so no link among them is ever followed.
"""

import os
import shutil
import stat
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from .world import World


def root(world: World) -> Path:
    return world.options.dir / "storage"


def folder(world: World, id: str) -> Path:
    return root(world) / id


def remove(world: World, id: str) -> None:
    shutil.rmtree(folder(world, id), ignore_errors=True)


def entries(top: Path) -> Iterator[tuple[Path, os.stat_result]]:
    """All that is under `top`, a directory before what it holds. A pod may be changing it."""
    for parent, directories, others in os.walk(top):
        for name in directories + others:
            with suppress(FileNotFoundError):
                yield Path(parent, name), Path(parent, name).lstat()


def size(top: Path) -> int:
    return sum(found.st_size for _, found in entries(top) if stat.S_ISREG(found.st_mode))


def copy(source: Path, target: Path) -> None:
    """With owners and modes, but without pipes and sockets."""
    if not source.exists():
        return
    target.parent.mkdir(parents=True, exist_ok=True)
    for path, found in [(source, source.lstat()), *entries(source)]:
        new = target / path.relative_to(source)
        with suppress(FileNotFoundError):
            if stat.S_ISDIR(found.st_mode):
                new.mkdir(exist_ok=True)
            elif stat.S_ISREG(found.st_mode) or stat.S_ISLNK(found.st_mode):
                shutil.copyfile(path, new, follow_symlinks=False)
            else:
                continue
            give(new, found.st_uid, found.st_gid)
            shutil.copystat(path, new, follow_symlinks=False)


def give(path: Path, uid: int, gid: int) -> None:
    """Owners matter only to real pods, and with those the sandbox is root."""
    with suppress(OSError):
        os.chown(path, uid, gid, follow_symlinks=False)
