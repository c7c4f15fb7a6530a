"""Finding plugins. A plugin is imported only when its name is asked for."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from importlib.metadata import EntryPoint, entry_points
from typing import Any

import pluggy

from desflow.plugins import hooks
from desflow.plugins.connector import Sink, Source
from desflow.plugins.errors import PluginError, suggest


class Catalogue[T](Mapping[str, T]):
    """The plugins of one kind by name, in any letter case."""

    def __init__(
        self, noun: str, *, first_party: tuple[str, ...] = (), built_in: object = None
    ) -> None:
        self.noun = noun
        self._first_party = first_party
        self._loaded: dict[str, T] = self._offered_by(built_in) if built_in else {}
        self._built_in = list(self._loaded)

    def find(self, name: str) -> T:
        """The implementation called `name`, or a PluginError that says why there is none."""
        name = name.strip().lower()
        if name not in self._loaded or len(self.providers(name)) > 1:
            self._loaded[name] = self._load(name)
        return self._loaded[name]

    def providers(self, name: str) -> list[str]:
        """The distributions that claim a name."""
        claims = [entry.dist.name if entry.dist else entry.value for entry in self._claims(name)]
        return ["desflow-core"] * (name in self._built_in) + claims

    def __getitem__(self, name: str) -> T:
        if name not in self:
            raise KeyError(name)
        return self.find(name)

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and bool(self.providers(name.lower()))

    def __iter__(self) -> Iterator[str]:
        return iter(dict.fromkeys([*self._built_in, *(e.name.lower() for e in self._entries)]))

    def __len__(self) -> int:
        return sum(1 for _ in self)

    @cached_property
    def _entries(self) -> list[EntryPoint]:
        return list(entry_points(group=f"desflow.{self.noun}s"))

    def _claims(self, name: str) -> list[EntryPoint]:
        return [entry for entry in self._entries if entry.name.lower() == name]

    def _load(self, name: str) -> T:
        what, providers = f"{self.noun} '{name:.80}'", self.providers(name)
        if not providers and name in self._first_party:
            raise PluginError(f"the {what} is not installed; install the package desflow-{name}")
        if not providers and name == "iceberg":
            raise PluginError("Iceberg is not available; write Parquet with `sink: parquet`")
        if not providers:
            hint = suggest(name, self)
            listed = "" if hint.startswith("choose") else f" Installed: {', '.join(sorted(self))}"
            raise PluginError(f"unknown {what}; {hint}{listed}")
        if len(providers) > 1:
            raise PluginError(
                f"the {what} is claimed by {' and '.join(sorted(providers))}; uninstall one of them"
            )
        try:
            offered = self._offered_by(self._claims(name)[0].load())
        except Exception as error:
            raise PluginError(
                f"the {what} from {providers[0]} failed to load: {type(error).__name__}: {error}"
            ) from error
        if name not in offered:
            raise PluginError(
                f"{providers[0]} names the {what}, but its desflow_{self.noun}s hook lacks it"
            )
        return offered[name]

    def _offered_by(self, plugin: object) -> dict[str, T]:
        manager = pluggy.PluginManager("desflow")
        manager.add_hookspecs(hooks)
        manager.register(plugin)
        answers: list[Mapping[str, Any]] = getattr(manager.hook, f"desflow_{self.noun}s")()
        return {name.lower(): value for answer in answers for name, value in answer.items()}


SINKS: Catalogue[type[Sink]] = Catalogue(
    "sink", first_party=("kafka", "parquet", "postgres", "redis")
)
SOURCES: Catalogue[type[Source]] = Catalogue("source", first_party=("kafka", "postgres", "redis"))
READERS: Catalogue[hooks.Reader] = Catalogue("reader", first_party=("parquet",))
