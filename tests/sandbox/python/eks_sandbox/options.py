"""What the command line needs before any package beyond Python's own is known to be there."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

CURE = "Run `ci/tools`, and put the last line of its output in front of PATH."
DEPLOYMENT = "sandbox"


@dataclass(frozen=True)
class FurtherAccount:
    """An account beside the broker's own."""

    name: str
    regions: tuple[str, ...]


@dataclass(frozen=True)
class Options:
    """The flags of `eks-sandbox up`."""

    dir: Path
    """Absolute. Each service keeps its files in a folder of its own under it."""
    speed: float = 100
    regions: tuple[str, ...] = ("us-west-2",)
    """Those that have a starting state. The first is the default."""
    seed: int = 0
    zone: str = "eks.agency.example"
    """The parent hosted zone, in lower case and with no final dot."""
    charts: Path | None = None
    empty: bool = False
    """A new account: it has no parent zone, and the broker's role has no policy."""
    containers: bool = False
    accounts: Sequence[FurtherAccount] = ()
