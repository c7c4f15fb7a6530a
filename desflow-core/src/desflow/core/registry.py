"""The registry: every value that can be changed while a run goes on, by path."""

import logging
from collections.abc import Callable
from functools import partial
from typing import Any

import simpy

from desflow.core.config import CapacityConfig, DistributionConfig, SimParameter, to_units
from desflow.core.rehearsal import require_real
from desflow.plugins.errors import suggest
from desflow.plugins.records import capture
from desflow.plugins.units import to_number

logger = logging.getLogger("desflow")

Convert = Callable[[Any], Any]
_TRUTH = {"true": True, "yes": True, "on": True, "1": True}
_TRUTH |= {"false": False, "no": False, "off": False, "0": False}


class UnknownPathError(KeyError):
    def __str__(self) -> str:
        return str(self.args[0])


class Parameter:
    """The value at one path."""

    def __init__(self, env: simpy.Environment, value: Any, convert: Convert) -> None:
        self.value = value
        self.convert = convert
        """Gives the value to store for one that was sent, or raises ValueError."""
        self.followers: list[Callable[[Any], object]] = []
        """Called at once with each new value that is written."""
        self._env = env
        self._change: simpy.Event | None = None

    def wait_for_change(self) -> simpy.Event:
        """An event that fires with the next value. Every waiter wakes."""
        if self._change is None:
            self._change = self._env.event()
        return self._change

    def show(self, value: Any) -> None:
        """Take a value that its owner already has, without telling the followers."""
        self.value = value
        if self._change is not None:
            change, self._change = self._change, None
            change.succeed(value)


class SimulationRegistry:
    def __init__(self, env: simpy.Environment) -> None:
        self.env = env
        self.listeners: list[Callable[[str, Any, Any], object]] = []
        """Called with the path, the old value and the new one after each change."""
        self._parameters: dict[str, Parameter] = {}
        self._configs: dict[str, Any] = {}

    def register_sim_parameter(self, param: SimParameter) -> None:
        """Give a path to everything in a configuration, which then follows each update."""
        prefix = param.sim_id
        for section in ("arrival", "service"):
            for name, config in getattr(param, section).items():
                self.add_distribution(prefix, f"{section}.{name}", config)
        for name, breakdown in param.breakdowns.items():
            self._configs[f"{prefix}.breakdown.{name}"] = breakdown
            for part in ("time_to_failure", "repair"):
                self.add_distribution(prefix, f"breakdown.{name}.{part}", getattr(breakdown, part))
        for section in ("resources", "stores"):
            for name, config in getattr(param, section).items():
                self._add_capacity(f"{prefix}.{section}.{name}", config, to_units)
        for name, config in param.containers.items():
            path = f"{prefix}.containers.{name}"
            self._add_capacity(path, config, partial(to_number, infinite=True))
            level = self.add(f"{path}.level", float(getattr(config, "level", 0)), to_amount)
            level.followers.append(partial(setattr, config, "level"))
        for name, value in param.variables.items():
            variable = self.add(f"{prefix}.variables.{name}", value)
            variable.followers.append(partial(param.variables.__setitem__, name))

    def add(self, path: str, value: Any, convert: Convert | None = None) -> Parameter:
        """Add one path. By default a new value is converted to the type that it holds."""
        parameter = Parameter(self.env, value, convert or (lambda new: _like(parameter.value, new)))
        self._parameters[path] = parameter
        return parameter

    def remove(self, path: str) -> None:
        del self._parameters[path]

    def add_distribution(self, sim_id: str, name: str, config: DistributionConfig) -> None:
        config.stream = name
        self._configs[f"{sim_id}.{name}"] = config
        for key, parameter in config.family.parameters().items():
            if not parameter.many:
                convert = partial(_distribution_value, config, key)
                added = self.add(f"{sim_id}.{name}.{key}", getattr(config.family, key), convert)
                added.followers.append(partial(setattr, config, key))

    def _add_capacity(self, path: str, config: CapacityConfig, convert: Convert) -> None:
        self._configs[path] = config
        for key in ("current_cap", "max_cap"):
            added = self.add(f"{path}.{key}", convert(getattr(config, key)), convert)
            added.followers.append(partial(setattr, config, key))

    def paths(self) -> list[str]:
        return list(self._parameters)

    def __contains__(self, path: str) -> bool:
        return path in self._parameters

    def get(self, path: str) -> Parameter:
        """The parameter at a path, or a KeyError that names the closest one."""
        if path not in self._parameters:
            hint = suggest(path, self._parameters)
            raise UnknownPathError(f"unknown registry path {path!r:.200}; {hint}")
        return self._parameters[path]

    def get_config(self, path: str) -> Any:
        """The configuration object at a path such as `Shop.service.packing`."""
        if path not in self._configs:
            raise UnknownPathError(f"no configuration at '{path}'; {suggest(path, self._configs)}")
        return self._configs[path]

    def set(self, path: str, value: Any, *, quietly: bool = False) -> None:
        """Change a value, or raise KeyError or ValueError."""
        require_real(self.env, "change a registry value")
        parameter = self.get(path)
        old, new = parameter.value, parameter.convert(value)
        if isinstance(value, float) and isinstance(new, int) and new != value and not quietly:
            logger.warning("'%s' holds whole numbers, so %s became %s.", path, value, new)
        if new == old:
            return
        parameter.show(new)
        for follower in parameter.followers:
            follower(new)
        for listener in self.listeners:
            listener(path, old, new)

    def update(self, path: str, new_value: Any) -> None:
        """Change a value. An unknown path or a bad value is logged and ignored."""
        try:
            self.set(path, new_value)
        except UnknownPathError as error:
            logger.warning("Update ignored: %s", error)
        except ValueError as error:
            logger.error("Invalid value for '%s': %s. Update ignored.", path, error)


def to_amount(value: Any) -> float:
    if (amount := to_number(value)) < 0:
        raise ValueError(f"expected 0 or more, got {amount}")
    return amount


def _distribution_value(config: DistributionConfig, key: str, value: Any) -> Any:
    return getattr(config.changed(key, value), key)


def _like(held: Any, value: Any) -> Any:
    """A value converted to the type of the one held."""
    if isinstance(held, bool):
        if (text := str(value).strip().lower().removesuffix(".0")) not in _TRUTH:
            raise ValueError(f"expected true or false, got {value!r:.80}")
        return _TRUTH[text]
    if isinstance(held, float) or (isinstance(value, float) and held is None):
        return to_number(value)
    if held is None or type(value) is type(held):
        return value
    if isinstance(held, int):
        whole = isinstance(value, str) and value.strip().isdecimal()
        return int(value if whole else to_number(value))
    if isinstance(held, str) and value is not None:
        return capture(value).decode() if isinstance(value, list | dict) else str(value)
    if isinstance(held, list | tuple) and isinstance(value, list | tuple):
        return type(held)(value)
    if not isinstance(value, type(held)):
        raise ValueError(f"expected a {type(held).__name__}, got {value!r:.80}")
    return value
