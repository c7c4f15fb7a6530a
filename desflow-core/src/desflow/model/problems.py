"""What is wrong with a model, and where."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from pydantic import ValidationError
from pydantic_core import InitErrorDetails, PydanticCustomError

from desflow.plugins import DesflowError
from desflow.plugins.errors import suggest

Location = tuple[Any, ...]


class Problem(NamedTuple):
    location: Location
    message: str


@dataclass(slots=True)
class Place:
    """Where a value stands in a file, and the places of its parts."""

    file: str
    line: int
    parts: dict[Any, Place] = field(default_factory=dict)


def locate(place: Place | None, location: Location) -> tuple[Place | None, str]:
    """The closest place to a location, and the location as a user would write it."""
    found = []
    for key in location:
        if place is None or key in place.parts or str(key) in place.parts:
            found.append(f"[{key}]" if isinstance(key, int) else f".{key}")
            place = place and (place.parts.get(key) or place.parts[str(key)])
    return place, "".join(found).removeprefix(".")


def describe(root: Place | None, problem: Problem) -> str:
    place, path = locate(root, problem.location)
    prefixes = [f"{place.file}:{place.line}" if place else "", path[:200]]
    return ": ".join([*filter(None, prefixes), problem.message])


class ModelError(DesflowError, ValueError):
    """A blueprint or a builder call is wrong. Each line of the message is one problem."""

    @classmethod
    def of(cls, problems: Iterable[Problem], root: Place | None = None) -> ModelError:
        def line(problem: Problem) -> int:
            place, _ = locate(root, problem.location)
            return place.line if place else 0

        lines = list(dict.fromkeys(describe(root, each) for each in sorted(problems, key=line)))
        more = [f"... and {len(lines) - 100} more"] if len(lines) > 100 else []
        return cls("\n".join(lines[:100] + more))


def refusal(*problems: Problem) -> ValidationError:
    """An error for a validator to raise, with locations below the value that it was given."""
    details = [
        InitErrorDetails(
            type=PydanticCustomError("desflow", "{text}", {"text": message}),
            loc=tuple(key if isinstance(key, int) else str(key) for key in location),
            input=None,
        )
        for location, message in problems
    ]
    return ValidationError.from_exception_data("desflow", details)


def not_a_mapping(value: Any) -> str:
    if isinstance(value, list):
        return "expected a mapping, got a list; write `name: value` entries, with no `- ` or [ ]"
    hint = "; put a space after the colon" if isinstance(value, str) and ":" in value else ""
    return f"expected a mapping of keys and values, got {value!r:.80}{hint}"


def problems_in(error: ValidationError, keys: Iterable[str] = ()) -> list[Problem]:
    """Pydantic's errors in plain words. `keys` are those that the validated mapping takes."""
    found = []
    for each in error.errors(include_url=False):
        location, message = each["loc"], each["msg"]
        match each["type"]:
            case "extra_forbidden" | "invalid_key":
                hint = f"; {suggest(str(location[-1]), keys)}" if len(location) == 1 else ""
                message = f"unknown key {location[-1]!r:.80}{hint}"
            case "missing":
                message = f"add the missing key {location[-1]!r}"
            case "model_type" | "dict_type":
                message = not_a_mapping(each["input"])
            case "list_type":
                message = "expected a list; start each entry with `- `, or write [a, b]"
            case "string_type":
                message = f"expected a name or text, got {each['input']!r:.80}"
            case "value_error":
                message = message.removeprefix("Value error, ")
            case "desflow":
                pass
            case _:
                message = message.replace("Input should be", "expected", 1)
                message = message[0].lower() + message[1:]
        found.append(Problem(location, message))
    return found
