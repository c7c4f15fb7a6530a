"""Expressions: checked against an allowed list, and turned into Python source for `flow` to bind.

The source reads `job`, `t` and `item`, and the mappings `stocks`, `resources`, `signals` and
`registry`. Nothing of the user's text reaches it except as the `repr` of a number or a string.
"""

import ast
import math
import warnings
from collections.abc import Callable, Collection
from itertools import pairwise
from typing import Any

from pydantic import ValidationInfo

from desflow.model.base import check_name
from desflow.plugins.errors import suggest
from desflow.plugins.units import to_number

LONGEST = 10_000

WORLD = frozenset(
    {"t", "level", "getters", "putters", "users", "queue", "count", "items", "registry", "signal"}
)
ENTITY = WORLD | {"attr", "payload", "process"}
TASK = ENTITY | {"wait", "item", "random"}

_OPERATORS: dict[type, str] = {
    **{ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.FloorDiv: "//", ast.Mod: "%"},
    **{ast.UAdd: "+", ast.USub: "-", ast.Not: "not ", ast.And: " and ", ast.Or: " or "},
    **{ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">="},
    **{ast.Eq: "==", ast.NotEq: "!=", ast.In: "in", ast.NotIn: "not in"},
}
_ARGUMENTS = {"round": (1, 2), "abs": (1,), "min": range(2, 999), "max": range(2, 999)}
_READINGS = {
    "level": ("stocks", "stocks[{!r}].level"),
    "getters": ("stocks", "len(stocks[{!r}].get_queue)"),
    "putters": ("stocks", "len(stocks[{!r}].put_queue)"),
    "users": ("resources", "resources[{!r}].in_use"),
    "queue": ("resources", "len(resources[{!r}].line)"),
}
# Where two straight lines in `t` cross.
_ROOT = "(lambda f: t - f(t) * 1024 / (f(t + 1024) - f(t)))(lambda t: {} - {})"
_PROCESS = {"name": "job.task.name", "instance": "job.instance", "target": "job.task.target(job)"}


class Expression:
    def __init__(
        self,
        text: Any,
        allowed: Collection[str],
        info: ValidationInfo,
        *,
        payload: str = "job.payload",
        gives_text: bool = False,
    ) -> None:
        if not isinstance(text, str | bool):
            text = repr(text if type(text) is int else to_number(text))
        self.text = str(text).strip()
        self.uses: set[str] = set()
        """The names that it reads, such as `attr` and `level`."""
        self.readings: list[str] = []
        """The source of each thing that it reads of the world at large."""
        self.moments: list[str] = []
        """The source of each time at which a comparison that reads `t` changes."""
        self.drifts = False
        """Whether it can change although no reading has, and no moment has passed."""
        self.paths: list[str] = []
        self.branches: list[str] = []
        self.attributes: list[str] = []
        self.match: tuple[str, str] | None = None
        """For `item.field == value`, alone or before an `and`: the field and the value's source."""
        self._allowed, self._info, self._payload = allowed, info, payload
        self._item, self._reads_item = "item", 0
        self._timed = False
        """Whether it is inside a comparison whose moment of change can be worked out."""
        if len(self.text) > LONGEST:
            raise ValueError(f"an expression may have at most {LONGEST} characters")
        try:
            with warnings.catch_warnings(action="ignore"):
                tree = ast.parse(
                    self.text.replace("\n", " ").replace("\xa0", " "), mode="eval"
                ).body
                self.source = self._source(tree, gives_text)
                if "item" in self.uses:
                    self._find_match(tree)
                compile(self.source, "", "eval")
        except SyntaxError as error:
            hint = " (compare with ==)" if " = " in self.text else ""
            hint += " (for a chance, write random() < 0.03)" * self.text.endswith("%")
            raise ValueError(f"cannot read {self.text!r:.120}: {error.msg}{hint}") from None
        except RecursionError, MemoryError:
            raise ValueError("the expression is nested too deeply; split it up") from None
        del self._info

    def __repr__(self) -> str:
        return f"Expression({self.text!r})"

    def _refuse(self, node: ast.AST, why: str) -> ValueError:
        return ValueError(f"`{ast.unparse(node):.80}` in {self.text!r:.120} {why}")

    def _source(self, node: ast.expr, text_ok: bool = False) -> str:
        source: Callable[..., str] = self._source
        match node:
            case ast.Constant(str() as text):
                if not text_ok:
                    raise self._refuse(node, "is text, which may only be compared, with == or in")
                return repr(text)
            case ast.Constant(int() | float() as number) if number != math.inf:
                return repr(number)
            case ast.BinOp(left, op, right) if type(op) in _OPERATORS:
                first = source(left)
                if isinstance(left, ast.BinOp) and isinstance(op, ast.Add | ast.Sub):
                    first = first[1:-1]  # or a long sum would pass Python's limit on brackets
                return f"({first} {_OPERATORS[type(op)]} {source(right)})"
            case ast.UnaryOp(op, operand) if type(op) in _OPERATORS:
                return f"({_OPERATORS[type(op)]}{source(operand)})"
            case ast.BoolOp(op, values):
                return f"({_OPERATORS[type(op)].join(map(source, values))})"
            case ast.IfExp(test, body, orelse):
                return f"({source(body, text_ok)} if {source(test)} else {source(orelse, text_ok)})"
            case ast.Compare(left, ops, others) if all(type(op) in _OPERATORS for op in ops):
                return self._comparison([left, *others], ops)
            case ast.Call(ast.Name(name), arguments, []):
                return self._call(node, name, arguments)
            case ast.Name() | ast.Attribute() | ast.Subscript():
                return self._name(node)
        raise self._refuse(node, "is not allowed in an expression")

    def _comparison(self, operands: list[ast.expr], ops: list[ast.cmpop]) -> str:
        parts, degrees = [], [_degree(operand) for operand in operands]
        outer, self._timed = self._timed, max(degrees) <= 1
        for index, operand in enumerate(operands):
            beside = ops[max(0, index - 1) : index + 1]
            if index and isinstance(ops[index - 1], ast.In | ast.NotIn):
                parts.append(self._items(operand))
            else:
                ordered = any(isinstance(op, ast.Lt | ast.LtE | ast.Gt | ast.GtE) for op in beside)
                parts.append(self._source(operand, not ordered))
        self._timed = outer
        for (one, other), pair in zip(pairwise(parts), pairwise(degrees), strict=True):
            if "t" in (one, other) and 0 in pair:
                self.moments.append(other if one == "t" else one)
            elif max(pair) == 1:
                self.moments.append(_ROOT.format(one, other))
        steps = (f" {_OPERATORS[type(op)]} {part}" for op, part in zip(ops, parts[1:], strict=True))
        return f"({parts[0]}{''.join(steps)})"

    def _call(self, node: ast.expr, name: str, arguments: list[ast.expr]) -> str:
        if len(arguments) in _ARGUMENTS.get(name, ()):
            return f"{name}({', '.join(map(self._source, arguments))})"
        if name == "random" and not arguments:
            self._use(node, name)
            return "random()"
        if name == "count" and len(arguments) in (1, 2):
            store, each = self._over_store(node, name, arguments)
            return f"sum(1 for each in {store}.items if {each})" if each else f"{store}.level"
        raise self._refuse(
            node,
            "is not allowed; the calls are round(x, digits), abs(x), min(a, b), max(a, b),"
            " random(), count(store, condition) and, after `in`, items(store, item.field)",
        )

    def _items(self, node: ast.expr) -> str:
        match node:
            case ast.Call(ast.Name("items"), [_] | [_, _] as arguments, []):
                store, each = self._over_store(node, "items", arguments)
                return f"({each or 'each'} for each in {store}.items)"
        raise self._refuse(node, "follows `in`, which needs items(store) or items(store, item.x)")

    def _over_store(self, node: ast.expr, name: str, arguments: list[ast.expr]) -> tuple[str, str]:
        self._use(node, name)
        match arguments[0]:
            case ast.Name(store) | ast.Constant(str() as store):
                check_name(self._info, "stores", store)
            case other:
                raise self._refuse(other, "must be the name of a store")
        self.drifts = True
        outer, self._item = self._item, "each"
        each = self._source(arguments[1]) if arguments[1:] else ""
        self._item = outer
        return f"stocks[{store!r}]", each

    def _name(self, node: ast.expr) -> str:
        root, *fields = self._dotted(node)
        if root == "item" and self._item == "each":
            return "each" + _keys(fields)
        self._use(node, root)
        match root, fields:
            case "t", []:
                self.drifts |= not self._timed
                return "t"
            case "item", _:
                self._reads_item += 1
                return "item" + _keys(fields)
            case "attr", [name, *_]:
                self.attributes.append(name)
                return "job.attrs" + _keys(fields)
            case "payload", [_, *_]:
                return self._payload + _keys(fields)
            case "process", [field] if field in _PROCESS:
                return _PROCESS[field]
            case "wait", [branch, "done" | "ok"] | [branch, "value", *_]:
                self.branches.append(branch)
                return "job.waited" + _keys(fields)
            case "signal", [name, "count" | "ok"] | [name, "value", *_]:
                check_name(self._info, "signals", name)
                self.readings.append(f"signals[{name!r}].count")
                return f"signals[{name!r}].{fields[1]}{_keys(fields[2:])}"
            case "registry", [path, *inner] if not inner or "." in path:
                self.paths.append(path)
                self.readings.append(f"registry[{path!r}].value")
                return self.readings[-1] + _keys(inner)
            case _, [name] if root in _READINGS:
                section, template = _READINGS[root]
                self.readings.append(template.format(check_name(self._info, section, name)))
                return self.readings[-1]
        raise self._refuse(node, f"is not something that `{root}` has")

    def _dotted(self, node: ast.expr) -> list[str]:
        match node:
            case ast.Name(name):
                return [name]
            case ast.Attribute(owner, field) | ast.Subscript(owner, ast.Constant(str() as field)):
                return [*self._dotted(owner), field]
        raise self._refuse(node, "is not allowed in an expression")

    def _use(self, node: ast.expr, name: str) -> None:
        if name not in TASK:
            hint = suggest(name, {*self._allowed, "True", "False"})
            raise self._refuse(node, f"is an unknown name (text needs quotes); {hint}")
        if name not in self._allowed:
            raise self._refuse(node, f"cannot be read here: `{name}` has no value at this point")
        self.uses.add(name)

    def _find_match(self, node: ast.expr) -> None:
        match node:
            case ast.BoolOp(ast.And(), [first, *_]):
                self._find_match(first)
            case ast.Compare(left, [ast.Eq()], [right]):
                for one, other in ((left, right), (right, left)):
                    before, value = self._reads_item, self._source(other, True)
                    match one:
                        case ast.Attribute(ast.Name("item"), field) if self._reads_item == before:
                            self.match = field, value


def _is_clock(node: ast.AST) -> bool:
    return isinstance(node, ast.Name) and node.id == "t"


def _degree(node: ast.expr) -> int:
    """0 if it does not read `t`, 1 if it is a straight line in `t`, and otherwise more."""
    match node:
        case ast.BinOp(left, ast.Add() | ast.Sub(), right):
            return max(_degree(left), _degree(right))
        case ast.BinOp(left, ast.Mult() | ast.Div() as op, right):
            return _degree(left) + _degree(right) * (1 if isinstance(op, ast.Mult) else 2)
        case ast.UnaryOp(ast.UAdd() | ast.USub(), operand):
            return _degree(operand)
    return 1 if _is_clock(node) else 2 * any(map(_is_clock, ast.walk(node)))


def _keys(fields: list[str]) -> str:
    return "".join(f"[{field!r}]" for field in fields)
