"""The errors that desflow raises on purpose. The command shows them without a traceback."""

from collections.abc import Iterable
from difflib import get_close_matches


class DesflowError(Exception):
    """A fault that its message explains in full."""


class ConnectorError(DesflowError):
    """A sink or a source cannot do its work."""


class PluginError(DesflowError, ValueError):
    """A name leads to no plugin that works."""


class SimulationError(DesflowError, RuntimeError):
    """The model cannot go on."""


class Failure(SimulationError):
    """Something that a process waited for has failed. Its text is the reason."""

    @property
    def reason(self) -> str:
        return str(self)


def suggest(name: str, known: Iterable[str]) -> str:
    """The end of a message about an unknown name: the closest known one, or else all of them."""
    names = sorted(known)
    if closest := get_close_matches(name[:200], names, n=1):
        return f"did you mean '{closest[0]}'?"
    if not names:
        return "there are none"
    return f"choose from {', '.join(names[:20])}{', ...' if len(names) > 20 else ''}"
