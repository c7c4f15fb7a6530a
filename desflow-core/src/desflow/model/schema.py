"""The JSON Schema of a blueprint, for editors. It includes the installed plugins."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from desflow.core.distributions import DISTRIBUTIONS
from desflow.model.base import DISTRIBUTION_SCHEMA
from desflow.model.model import Model
from desflow.plugins.discovery import SINKS, SOURCES, Catalogue
from desflow.plugins.errors import PluginError

_SCALAR = {"type": ["number", "string"]}
_SHORT_FORMS = ("Egress", "Ingress", "Next", "Process", "Spawn", "Stats", "Timeout")


def blueprint_schema() -> dict[str, Any]:
    schema: dict[str, Any] = _linked(Model.model_json_schema())
    parts = schema["$defs"]
    families = dict(_working(DISTRIBUTIONS))
    parameters = {
        name: {
            key: {"type": "array"} if p.many else _SCALAR for key, p in each.parameters().items()
        }
        for name, each in families.items()
    }
    dist = {"anyOf": [{"enum": list(families)}, {"type": "string", "pattern": "[A-Z$]"}]}
    rules = [
        {
            "if": {"properties": {"dist": {"const": name}}, "required": ["dist"]},
            "then": {"required": [key for key, p in each.parameters().items() if p.required]},
        }
        for name, each in families.items()
    ]
    keys = {"dist": dist} | {k: v for each in parameters.values() for k, v in each.items()}
    parts["Distribution"] = {
        "type": "object",
        "properties": keys,
        "required": ["dist"],
        "additionalProperties": False,
        "allOf": rules,
    }
    del parts["Arrival"]["properties"]["gap"]
    parts["Arrival"]["properties"] |= keys
    parts["Arrival"]["allOf"] = rules
    parts["Batching"]["properties"]["drain_stall_seconds"] = _SCALAR
    _add_options(parts["Egress"], "sink", SINKS)
    _add_options(parts["Ingress"], "source", SOURCES)
    for name in _SHORT_FORMS:
        parts[name] = {"anyOf": [parts[name], _SCALAR]}
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema}


def _add_options(entry: dict[str, Any], role: str, catalogue: Catalogue[Any]) -> None:
    del entry["required"], entry["additionalProperties"]
    entry["properties"][role]["examples"] = list(catalogue)
    entry["allOf"] = [
        {
            "if": {"properties": {role: {"const": name}}, "required": [role]},
            "then": {"properties": {key: {} for key in connector.Options.model_fields}},
        }
        for name, connector in _working(catalogue)
    ]


def _working[T](catalogue: Catalogue[T]) -> Iterator[tuple[str, T]]:
    for name in catalogue:
        with suppress(PluginError):
            yield name, catalogue[name]


def _linked(schema: Any) -> Any:
    if isinstance(schema, list):
        return list(map(_linked, schema))
    if not isinstance(schema, dict):
        return schema
    if schema.get("title") == DISTRIBUTION_SCHEMA["title"]:
        return {"$ref": "#/$defs/Distribution"}
    return {key: _linked(value) for key, value in schema.items() if key != "default" or value}
