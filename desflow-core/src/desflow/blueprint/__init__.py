"""YAML text to the plain data of a model, with the place of every value."""

from desflow.blueprint.loader import Blueprint, read_blueprint, read_value
from desflow.blueprint.scalars import typed

__all__ = ["Blueprint", "read_blueprint", "read_value", "typed"]
