"""Numbers, durations and rates as people type them."""

import math
import re
from contextlib import suppress
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, WithJsonSchema

_DAY = 86400
_UNITS = {
    name: seconds
    for seconds, names in {
        0.001: "ms msec millisecond milliseconds",
        1: "s sec secs second seconds",
        60: "m min mins minute minutes",
        3600: "h hr hrs hour hours",
        _DAY: "d day days",
        7 * _DAY: "w wk week weeks",
        30 * _DAY: "mo month months",
        365 * _DAY: "y yr year years",
    }.items()
    for name in names.split()
}
_TERM = re.compile(r"(\d++(?:\.\d*+)?|\.\d++)\s*+([a-z]++)\s*+")
_DURATION = re.compile(f"(?:{_TERM.pattern})++")


def _shown(value: Any) -> str:
    """A value that is no number, with the fix if it is a percentage or has a comma."""
    text = f"{value!r:.80}"
    if isinstance(value, str) and "%" in text:
        return f"{text}; write 2% as 0.02"
    if isinstance(value, str) and re.search(r"\d,\d", text):
        return f"{text}; write numbers with no comma, as 1000 and 1.5"
    return text


def to_number(value: Any, *, infinite: bool = False) -> float:
    """A float from a number or its text. True, False and NaN are not numbers."""
    number = math.nan
    if not isinstance(value, bool):
        with suppress(TypeError, ValueError, OverflowError):
            number = float(value.replace(".inf", "inf") if isinstance(value, str) else value)
    if math.isnan(number):
        raise ValueError(f"expected a number, got {_shown(value)}")
    if math.isinf(number) and not infinite:
        raise ValueError(f"expected a finite number, got {value!r:.80}")
    return number


def to_seconds(value: Any) -> float:
    """Seconds from a number, a timedelta, or a duration such as `90s`, `1.5 h` or `1h30m`."""
    if hasattr(value, "total_seconds"):
        return float(value.total_seconds())
    if isinstance(value, str) and _DURATION.fullmatch(text := value.strip().lower()):
        with suppress(KeyError):
            return to_number(sum(float(n) * _UNITS[unit] for n, unit in _TERM.findall(text)))
    with suppress(ValueError):
        return to_number(value)
    raise ValueError(
        f"expected seconds or a duration such as 90s, 1.5 h or 1h30m, got {_shown(value)}"
    )


def to_rate(value: Any) -> float:
    """Events a second from a number, or from a count per duration such as `36/h` or `5/10 min`."""
    with suppress(ValueError, ZeroDivisionError):
        if isinstance(value, str) and "/" in value:
            count, _, period = value.partition("/")
            return to_number(count) / (_UNITS.get(period.strip().lower()) or to_seconds(period))
        return to_number(value)
    raise ValueError(f"expected a number per second or a rate such as 36/h, got {_shown(value)}")


NUMBER_OR_TEXT = WithJsonSchema({"type": ["number", "string"]})
Duration = Annotated[float, Field(ge=0), BeforeValidator(to_seconds), NUMBER_OR_TEXT]
"""The type of an option that takes seconds or a duration."""
