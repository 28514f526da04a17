"""Starting programs, and reading their memory and CPU time from Linux's /proc."""

import os
import subprocess
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

Env = Mapping[str, str]
_SAMPLE_SECONDS = 0.05


@contextmanager
def running(
    command: Sequence[str | Path], env: Env, log: Path
) -> Iterator["subprocess.Popen[bytes]"]:
    """It gets no setting but `env`, and works in the log's folder."""
    env = {"PATH": os.environ["PATH"], "HOME": str(log.parent), **env}
    with log.open("wb") as output:
        process = subprocess.Popen(
            command, env=env, cwd=log.parent, stdin=subprocess.DEVNULL, stdout=output, stderr=output
        )
    try:
        yield process
    finally:
        process.terminate()
        try:
            process.wait(60)
        except subprocess.TimeoutExpired:
            process.kill()


def cpu_seconds(pid: int) -> float:
    """Of the process alone, to a hundredth."""
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


@dataclass
class Peaks:
    """Proportional set sizes, in MB."""

    alone: float = 0
    anonymous: float = 0
    """The part of `alone` that is no file's, so that the kernel cannot drop it."""
    with_children: float = 0
    most_helms: int = 0


@contextmanager
def watching(pid: int, every: float = _SAMPLE_SECONDS) -> Iterator[Peaks]:
    peaks, done = Peaks(), threading.Event()

    def sample() -> None:
        while not done.wait(every):
            children, own = _descendants(pid), _megabytes(pid)
            peaks.alone = max(peaks.alone, own)
            peaks.anonymous = max(peaks.anonymous, _megabytes(pid, "Pss_Anon:"))
            peaks.with_children = max(peaks.with_children, own + sum(map(_megabytes, children)))
            peaks.most_helms = max(peaks.most_helms, sum(map(_is_helm, children)))

    thread = threading.Thread(target=sample)
    thread.start()
    try:
        yield peaks
    finally:
        done.set()
        thread.join()


def _descendants(pid: int) -> list[int]:
    found = []
    with suppress(OSError):
        program = os.readlink(f"/proc/{pid}/exe")
        for listing in Path(f"/proc/{pid}/task").glob("*/children"):
            for child in map(int, listing.read_text().split()):
                # Until it starts its own program, a child shows its parent's memory as its own.
                if os.readlink(f"/proc/{child}/exe") != program:
                    found += [child, *_descendants(child)]
    return found


def _is_helm(pid: int) -> bool:
    """Each has a shell beside it, which cleans up."""
    with suppress(OSError):
        return Path(f"/proc/{pid}/exe").readlink().name == "helm"
    return False


def _megabytes(pid: int, field: str = "Pss:") -> float:
    with suppress(OSError):
        for line in Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines():
            if line.startswith(field):
                return int(line.split()[1]) * 1024 / 1e6
    return 0
