"""Binding checked expressions to a running model."""

from collections.abc import Callable
from math import inf
from typing import Any

from desflow.model.expressions import Expression
from desflow.model.parameters import stream_name
from desflow.model.problems import Location
from desflow.plugins.errors import SimulationError
lazy from desflow.flow.flow import Flow

_BUILTINS = {each.__name__: each for each in (abs, len, max, min, round, str, sum, Exception)}
_TEMPLATE = """
def evaluate(job, t{item}):
    try:
        {fetch}
        value = {source}
        if {acceptable}:
            return value
    except Exception as error:
        raise explain(job, t, error) from None
    raise explain(job, t, value)
"""


def define(source: str, name: str, names: dict[str, Any]) -> Any:
    """The function that `source` defines. It must hold no text of a user's, except by `repr`."""
    scope = {"__builtins__": _BUILTINS, **names}
    exec(source, scope)
    return scope[name]


def compile_expression(
    flow: Flow,
    expression: Expression,
    at: Location,
    *,
    source: str | None = None,
    number: bool = False,
    positive: bool = False,
    takes_item: bool = False,
) -> Callable[..., Any]:
    """A function of a job and the time. With `source`, it gives that part of the expression."""

    def explain(job: Any, now: float, cause: Any) -> SimulationError:
        if isinstance(cause, KeyError):
            why = f"there is no field {cause}"
        elif isinstance(cause, TypeError) and "'NoneType' object is not subs" in str(cause):
            why = "it reads a field of something that has no value here"
        elif isinstance(cause, Exception):
            why = str(cause)
        else:
            why = f"expected a {'number above 0' if positive else 'number'}, got {cause!r:.80}"
        entity = f" for {job.key}" if job is not None else ""
        return flow.error(at, f"cannot evaluate {expression.text!r}{entity} at {now:.10g} s: {why}")

    names = {
        "explain": explain,
        "stocks": flow.stocks,
        "resources": flow.resources,
        "signals": flow.signals,
        "registry": {path: flow.env.registry.get(path) for path in expression.paths},
        "inf": inf,
    }
    if "random" in expression.uses:
        stream = flow.sampler.stream(stream_name(at), lambda rng, size: rng.random(size).tolist())
        names["random"] = stream.draw
    bounds = "0 < value < inf" if positive else "-inf <= value <= inf"
    acceptable = f"value.__class__ is not str and {bounds}" if positive or number else "True"
    text = _TEMPLATE.format(
        item=", item" if takes_item else "",
        fetch="item = job.item" if "item" in expression.uses and not takes_item else "",
        source=source or expression.source,
        acceptable=acceptable,
    )
    function: Callable[..., Any] = define(text, "evaluate", names)
    return function
