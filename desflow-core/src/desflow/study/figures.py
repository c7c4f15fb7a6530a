"""Numbers as people read them."""

from dataclasses import dataclass


def figure(value: float, digits: int = 4) -> str:
    """So many significant digits, and all those of a large whole part."""
    return f"{value:,.0f}" if abs(value) >= 10**digits / 10 else f"{value + 0.0:.{digits}g}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


@dataclass
class Figure:
    """Shown with the digits that an interval needs, and still aligned as a number in a table."""

    value: float

    def __str__(self) -> str:
        return figure(self.value)
