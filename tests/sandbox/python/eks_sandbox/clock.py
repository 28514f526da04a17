"""Simulated durations. Dates stay real, since signatures and certificates depend on them."""

import random
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

Span = tuple[float, float]
"""The least and the most seconds that something takes on AWS."""

DAY = 24 * 3600


@dataclass(frozen=True)
class Draw:
    name: str
    time: float
    seconds: float
    subject: str
    """What took that long, where a measurement needs to know."""


@dataclass
class Delays:
    delay_factor: float = 1
    """Multiplies every drawn duration."""
    delay_spread: float = 1
    """Above 1, durations are drawn from that many times outside their ranges."""


class Clock:
    def __init__(self, speed: float, seed: int, delays: Callable[[], Delays]) -> None:
        self.speed = speed
        self._seed = seed
        self._delays = delays
        self._draws: Counter[str] = Counter()
        self.history: list[Draw] = []

    def now(self) -> float:
        """Seconds since the epoch."""
        return time.time()

    def scale(self, aws_seconds: float) -> float:
        """How many seconds a fixed wait on AWS lasts here."""
        return aws_seconds / self.speed

    def draw(self, name: str, span: Span, subject: str = "") -> float:
        """How many seconds the next `name` (such as `eks.cluster.create`) lasts here.

        The nth draw of a name depends on the seed alone, not on the order of other calls.
        """
        self._draws[name] += 1
        dice = random.Random(f"{self._seed}/{name}/{self._draws[name]}")
        factor, spread = self._delays().delay_factor, self._delays().delay_spread
        least, most = span[0] * factor / spread, span[1] * factor * spread
        # With both parameters below 1, most of a beta distribution lies near its ends.
        share = dice.betavariate(0.2, 0.2) if spread > 1 else dice.random()
        seconds = self.scale(least + (most - least) * share)
        self.history.append(Draw(name, self.now(), seconds, subject))
        return seconds

    def deadline(self, name: str, span: Span, subject: str = "") -> float:
        """When a `name` that starts now will end."""
        return self.now() + self.draw(name, span, subject)
