"""Scalars: their YAML 1.2 types, environment variables, and `!python`."""

import importlib
import os
import re
import sys
from pathlib import Path
from typing import Any

_WORDS = {"": None, "~": None} | {
    spelling: value
    for word, value in {"null": None, "true": True, "false": False}.items()
    for spelling in (word, word.title(), word.upper())
}
_WHOLE = re.compile(r"[-+]?(0|[1-9][0-9]{0,99})|0x[0-9a-fA-F]{1,64}|0o[0-7]{1,64}")
_FRACTION = re.compile(r"[-+]?(\.[0-9]+|(0|[1-9][0-9]*+)(\.[0-9]*+)?)([eE][-+]?[0-9]+)?")
_NOT_FINITE = re.compile(r"[-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN)")
_VARIABLE = re.compile(r"\$(\$\{(?:\w+\})?)|\$\{([A-Za-z_]\w*+)(?::-([^}\n]{0,4096}+))?\}|(\ue000)")
_TOKEN = re.compile("\ue000([0-9]{1,8})\ue001")


def typed(text: str) -> Any:
    """The value of an unquoted scalar. Digits with a leading zero stay text."""
    if text in _WORDS:
        return _WORDS[text]
    if _WHOLE.fullmatch(text):
        return int(text, 0)
    if _FRACTION.fullmatch(text):
        return float(text)
    return float(text.replace(".", "")) if _NOT_FINITE.fullmatch(text) else text


class Variables:
    """Each `${...}` is hidden from the YAML parser, and filled in afterwards.

    So it may stand inside `{...}`, and its value can never become structure.
    """

    def __init__(self) -> None:
        self._found: list[re.Match[str]] = []

    def hide(self, text: str) -> str:
        def token(match: re.Match[str]) -> str:
            self._found.append(match)
            return f"\ue000{len(self._found) - 1}\ue001"

        return _VARIABLE.sub(token, text)

    def fill(self, text: str) -> str:
        return _TOKEN.sub(self._value, text) if "\ue000" in text else text

    def _value(self, token: re.Match[str]) -> str:
        if int(token[1]) >= len(self._found):
            return token[0]
        escaped, name, default, own = self._found[int(token[1])].groups()
        if name is None:
            return escaped or own
        if name not in os.environ and default is None:
            raise ValueError(
                f"the environment variable {name} is not set; set it, or write ${{{name}:-default}}"
            )
        return os.environ.get(name) or default or ""


def import_object(name: str, folder: Path) -> Any:
    """The object that `!python module.name` stands for, with `folder` first on the import path."""
    if not re.fullmatch(r"\w+(\.\w+)+", name):
        raise ValueError(f"!python takes module.name, got {name!r:.80}")
    if sys.path[:1] != [str(folder)]:
        sys.path[:] = [str(folder), *(entry for entry in sys.path if entry != str(folder))]
        importlib.invalidate_caches()
    top = name.partition(".")[0]
    own, loaded = folder / f"{top}.py", getattr(sys.modules.get(top), "__file__", None)
    if own.exists() and loaded and Path(loaded) != own and Path(loaded).name == own.name:
        if top in sys.stdlib_module_names:
            raise ValueError(f"{own.name} has the name of a standard module; rename it")
        del sys.modules[top]  # another blueprint's module of the same name
    try:
        module, _, attribute = name.rpartition(".")
        return getattr(_import(module), attribute)
    except Exception as error:
        raise ValueError(f"cannot import {name}: {type(error).__name__}: {error}") from error


def _import(name: str) -> Any:
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        owner, _, attribute = name.rpartition(".")
        if error.name != name or not owner:
            raise
        return getattr(_import(owner), attribute)
