"""AWS's cron expressions: `cron(MINUTE HOUR DAY MONTH WEEKDAY YEAR)`."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime, tzinfo
from zoneinfo import ZoneInfo

from ..clock import DAY

_MONTHS = "JAN FEB MAR APR MAY JUN JUL AUG SEP OCT NOV DEC"
_WEEKDAYS = "SUN MON TUE WED THU FRI SAT"
# For each field: its least and greatest values, and their names.
_FIELDS = (
    (0, 59, ""),
    (0, 23, ""),
    (1, 31, ""),
    (1, 12, _MONTHS),
    (1, 7, _WEEKDAYS),
    (1970, 2199, ""),
)


@dataclass(frozen=True)
class Schedule:
    fields: list[set[int]]
    zone: tzinfo

    def last_due(self, now: float) -> float | None:
        """Within the day that ends `now`."""
        minute = int(now) // 60 * 60
        for when in range(minute, minute - DAY, -60):
            at = datetime.fromtimestamp(when, self.zone)
            values = (at.minute, at.hour, at.day, at.month, at.isoweekday() % 7 + 1, at.year)
            if all(value in field for value, field in zip(values, self.fields, strict=True)):
                return when
        return None


def parse(expression: str, zone: str) -> Schedule:
    """Raises `ValueError`, or `NotImplementedError` for `L`, `W` and `#`."""
    found = re.fullmatch(r"cron\((.*)\)", expression)
    words = found[1].upper().split() if found else []
    if len(words) != 6:
        raise ValueError("it must be cron() with six fields")
    if (words[2] == "?") == (words[4] == "?") or words.count("?") != 1:
        raise ValueError("either the day of the month or the day of the week must be ?")
    if re.search("[LW]", words[2]) or re.search("[L#]", words[4]):
        raise NotImplementedError
    fields = [_values(word, *field) for word, field in zip(words, _FIELDS, strict=True)]
    if len(fields[0]) > 1:
        raise ValueError("the interval between backups must be at least 60 minutes")
    try:
        return Schedule(fields, UTC if zone in ("UTC", "Etc/UTC") else ZoneInfo(zone))
    except (LookupError, OSError):
        raise ValueError(f"{zone} is no time zone") from None


def _values(word: str, least: int, most: int, names: str) -> set[int]:
    numbers = {name: number for number, name in enumerate(names.split(), least)}
    values: set[int] = set()
    for part in word.split(","):
        span, slash, step = part.partition("/")
        ends = [least, most]
        if span not in ("*", "?"):
            ends = [numbers.get(end) or int(end) for end in span.split("-", 1)]
        if len(ends) == 1:
            ends.append(most if slash else ends[0])
        if not least <= ends[0] <= ends[1] <= most or (slash and int(step) < 1):
            raise ValueError(f"{part} is out of range")
        values.update(range(ends[0], ends[1] + 1, int(step or 1)))
    return values
