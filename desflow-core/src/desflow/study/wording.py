"""Numbers and findings as people read them."""


def figure(value: float) -> str:
    """Four significant digits, and all those of a large whole part."""
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value + 0.0:.4g}"
