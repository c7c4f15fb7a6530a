"""Reading a blueprint's files. It works on the parser's events, so no input can make it recurse."""

from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from desflow.blueprint.scalars import Variables, import_object, typed
from desflow.model.problems import ModelError, Place

MOST_BYTES, MOST_LEVELS, MOST_NODES = 10_000_000, 100, 1_000_000
_TOO_DEEP = f"a blueprint may nest at most {MOST_LEVELS} levels"
_PARSER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_TEXT_TAGS = ("tag:yaml.org,2002:str", "!")


class Blueprint(NamedTuple):
    data: dict[str, Any]
    root: Place
    path: Path


@dataclass(slots=True)
class _Node:
    value: Any
    place: Place
    size: int = 1
    height: int = 0
    anchor: str | None = None
    tag: str | None = None
    key: _Node | None = None
    """In a mapping that is being read, the key that awaits its value."""
    merged: list[_Node] = field(default_factory=list)


def read_blueprint(path: str | Path) -> Blueprint:
    """A blueprint's data, not yet checked as a model."""
    path = Path(path)
    reader = _Reader(path.resolve().parent)
    node = reader.read(path, None, 0)
    if not isinstance(node.value, dict):
        reader.note(node.place, "a blueprint is a mapping of sections, starting with `simulation:`")
    if reader.problems:
        raise ModelError("\n".join(reader.problems[:100]))
    return Blueprint(node.value, node.place, path)


def read_value(text: str, name: str) -> Any:
    """One value written in the blueprint's YAML, such as an argument of the command."""
    reader = _Reader(Path.cwd())
    node = reader.parse(text, Path(name), 0)
    if reader.problems:
        raise ModelError("\n".join(reader.problems[:100]))
    return node.value


class _Reader:
    def __init__(self, folder: Path) -> None:
        self.problems: list[str] = []
        self._folder = folder
        self._open: list[Path] = []
        self._bytes = self._nodes = 0

    def note(self, place: Place, message: str) -> None:
        self.problems.append(f"{place.file}:{place.line}: {message}")

    def _refuse(self, place: Place | None, message: str) -> ModelError:
        line = f"{place.file}:{place.line}: {message}" if place else message
        return ModelError("\n".join([*self.problems[:100], line]))

    def read(self, path: Path, included_at: Place | None, depth: int) -> _Node:
        try:
            if path.resolve() in self._open:
                raise self._refuse(included_at, f"{path} includes itself")
            with path.open("rb") as file:
                raw = file.read(MOST_BYTES + 1)
        except (OSError, ValueError) as error:
            if isinstance(error, ModelError):
                raise
            why = getattr(error, "strerror", error)
            raise self._refuse(included_at, f"cannot read {path}: {why}") from None
        self._bytes += max(len(raw), 1000)
        if self._bytes > MOST_BYTES:
            raise self._refuse(Place(str(path), 1), "a blueprint may have at most 10 MB of text")
        self._open.append(path.resolve())
        try:
            return self.parse(raw.decode("utf-8-sig"), path, depth)
        except UnicodeDecodeError as error:
            place = Place(str(path), raw.count(b"\n", 0, error.start) + 1)
            raise self._refuse(place, "this is not UTF-8 text; save the file as UTF-8") from None
        finally:
            self._open.pop()

    def parse(self, text: str, path: Path, depth: int) -> _Node:
        variables = Variables()
        try:
            return self._document(variables.hide(text), path, variables, depth)
        except yaml.YAMLError as error:
            raise self._refuse(*_syntax(error, path, text)) from None

    def _document(self, text: str, path: Path, variables: Variables, depth: int) -> _Node:
        stack: list[_Node] = []
        anchors: dict[str, _Node] = {}
        root: _Node | None = None
        events: Any = pairwise(yaml.parse(text, _PARSER))
        for before, event in events:
            mark = event.start_mark
            place = Place(str(path), mark.line + 1)
            if isinstance(event, yaml.CollectionStartEvent):
                empty: Any = {} if isinstance(event, yaml.MappingStartEvent) else []
                stack.append(_Node(empty, place, anchor=event.anchor, tag=event.tag))
                self._count(stack[-1], depth + len(stack))
                continue
            if isinstance(event, yaml.CollectionEndEvent):
                node = self._close(stack.pop(), path, depth + len(stack))
            elif isinstance(event, yaml.ScalarEvent):
                node = self._scalar(event, place, variables, path, depth + len(stack))
                key = stack[-1].key if stack and not event.value else None
                if key and ":" not in text[before.end_mark.index : mark.index]:
                    self.note(key.place, _stray(str(key.value)))
            elif isinstance(event, yaml.AliasEvent):
                if event.anchor not in anchors:
                    raise self._refuse(place, f"no anchor &{event.anchor} ends before this alias")
                node = anchors[event.anchor]
                self._count(node, depth + len(stack))
            else:
                continue
            if node.anchor:
                anchors[node.anchor] = node
            if stack:
                self._add(stack[-1], node)
            elif root is None:
                root = node
            elif node.value is not None:
                raise self._refuse(place, "a blueprint is one YAML document; remove the `---`")
        return root or _Node(None, Place(str(path), 1))

    def _count(self, node: _Node, depth: int) -> None:
        self._nodes += node.size
        if self._nodes > MOST_NODES:
            message = "a blueprint may have at most a million nodes, with aliases and includes"
            raise self._refuse(node.place, message)
        if depth + node.height > MOST_LEVELS:
            raise self._refuse(node.place, _TOO_DEEP)

    def _scalar(self, event: Any, place: Place, names: Variables, path: Path, depth: int) -> _Node:
        node = _Node(None, place, size=1 + len(event.value) // 100, anchor=event.anchor)
        self._count(node, depth)
        try:
            node.value = text = names.fill(event.value)
            if event.tag == "!python":
                node.value = import_object(text.strip(), self._folder)
            elif event.tag is None and not event.style:
                node.value = typed(text)
            elif event.tag not in (None, "!include", *_TEXT_TAGS):
                raise ValueError(f"unknown tag {event.tag}; the tags are !python and !include")
        except ValueError as error:
            self.note(place, str(error))
            return node
        return self._include(node, text, path, depth) if event.tag == "!include" else node

    def _add(self, parent: _Node, node: _Node) -> None:
        parent.size += node.size
        parent.height = max(parent.height, node.height + 1)
        if isinstance(parent.value, list):
            parent.place.parts[len(parent.value)] = node.place
            parent.value.append(node.value)
        elif parent.key is None:
            parent.key = node
        else:
            key, parent.key = parent.key, None
            self._set(parent, key, node)

    def _set(self, parent: _Node, key: _Node, node: _Node) -> None:
        name = str(key.value) if not isinstance(key.value, dict | list) else None
        if name is None:
            self.note(key.place, "a key must be a name; put quotes around text with { or [ in it")
        elif name == "<<":
            parent.merged.append(node)
        elif name in parent.place.parts or key.value in parent.value:
            first = parent.place.parts.get(name, key.place).line
            self.note(key.place, f"the key '{name:.80}' is already on line {first}; keep only one")
        else:
            parent.value[key.value] = node.value
            at = node.place if node.place.file != key.place.file else key.place
            parent.place.parts[name] = Place(at.file, at.line, node.place.parts)

    def _close(self, node: _Node, path: Path, depth: int) -> _Node:
        for merged in node.merged:
            several = isinstance(merged.value, list)
            pairs = zip(merged.value, merged.place.parts.values(), strict=True) if several else None
            for value, place in pairs or [(merged.value, merged.place)]:
                self._lay_over(node, value, place)
        if node.tag == "!include" and isinstance(node.value, dict) and "file" in node.value:
            return self._include(node, str(node.value.pop("file")), path, depth)
        if node.tag is not None:
            self.note(node.place, f"the tag {node.tag} cannot stand here; !include needs `file`")
        return node

    def _include(self, node: _Node, name: str, path: Path, depth: int) -> _Node:
        included = self.read(path.parent / name, node.place, depth + 1)
        if not isinstance(node.value, dict):
            included.anchor = node.anchor
            return included
        node.size, node.height = node.size + included.size, max(node.height, included.height)
        self._lay_over(node, included.value, included.place)
        return node

    def _lay_over(self, node: _Node, base: Any, place: Place) -> None:
        if isinstance(base, dict):
            node.value, node.place.parts = base | node.value, place.parts | node.place.parts
        else:
            self.note(node.place, "only a mapping can have keys laid over it")


def _stray(key: str) -> str:
    """What to say of a key with no colon, which YAML finds in `{a:1}` and in `{a: 1,000}`."""
    fix = "inside {...} a comma ends a value, so put quotes around text that has one"
    if ":" in key:
        fix = "put a space after the colon"
    elif key[:1].isdigit() and ")" not in key:
        fix = "inside {...} a comma ends a value, so write numbers as 1000 and 1.5"
    return f"'{key:.80}' is read as a key with no value; {fix}"


def _syntax(error: yaml.YAMLError, path: Path, text: str) -> tuple[Place, str]:
    mark, began = getattr(error, "problem_mark", None), getattr(error, "context_mark", None)
    line = mark.line if mark else text.count("\n", 0, getattr(error, "position", 0))
    problem = str(getattr(error, "problem", None) or getattr(error, "reason", "unreadable text"))
    shown = "".join(text.split("\n")[line : line + 1])
    if "nesting depth" in problem:  # the parser met its own limit before it gave an event
        return Place(str(path), line + 1), _TOO_DEEP
    hint = "check the indentation, and put quotes around text with : # { or [ in it"
    if "\t" in shown:
        hint = "indent with spaces, not tabs"
    elif "\xa0" in shown:
        hint = "the line has a no-break space; use plain spaces"
    elif shown.startswith("```"):
        hint = "remove the lines of backticks, which belong to the page that it was copied from"
    elif "expected ':'" in problem and began:
        line, hint = began.line, "write `key: value`, with a space after the colon"
    elif began and began.line != line:
        hint = f"{error.context} from line {began.line + 1}; {hint}"  # type: ignore[attr-defined]
    return Place(str(path), line + 1), f"not valid YAML: {problem}; {hint}"
