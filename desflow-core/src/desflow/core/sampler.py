"""Random streams: one generator for each name, drawn from in blocks."""

from collections.abc import Callable, Iterator
from itertools import chain
from operator import length_hint
from typing import Any
from zlib import crc32

import numpy as np
from numpy.random import Generator, SeedSequence, default_rng

from desflow.core.config import DistributionConfig
from desflow.plugins.family import Family

SHORTEST_TIME = 0.00001
_FIRST_BLOCK, _LARGEST_BLOCK = 4, 2048

Make = Callable[[Generator, int], list[Any]]


class Stream:
    """Values that are made ahead in blocks, yet are the ones that single draws would give."""

    def __init__(self, rng: Generator, make: Make, blocks: bool = True) -> None:
        self.rng = rng
        self.shared = False
        """Whether other code draws from `rng` too, which rules out drawing ahead."""
        self._make, self._blocks, self._size = make, blocks, _FIRST_BLOCK
        self._block: list[Any] = []
        self._left: Iterator[Any] = iter(self._block)
        # A draw is then a call into C, and no Python runs until the block is used up.
        self.draw: Callable[[], Any] = chain.from_iterable(self._refills()).__next__

    def _refills(self) -> Iterator[Iterator[Any]]:
        while True:
            size = self._size if self._blocks and not self.shared else 1
            if size > 1:
                self._state = self.rng.bit_generator.state
                self._size = min(size * 4, _LARGEST_BLOCK)
            self._block = self._make(self.rng, size)
            self._left = iter(self._block)
            yield self._left

    def rewind(self) -> None:
        """Forget what was made ahead, and put the generator where single draws would have."""
        if unused := length_hint(self._left):
            self.rng.bit_generator.state = self._state
            self._make(self.rng, len(self._block) - unused)
            self._block.clear()
        self._size = _FIRST_BLOCK

    def retune(self, make: Make, blocks: bool = True) -> None:
        """Make values another way, from the next draw on."""
        self.rewind()
        self._make, self._blocks = make, blocks


def _floored(draws: Any) -> list[float]:
    times: list[float] = np.maximum(draws, SHORTEST_TIME, dtype=float).tolist()
    return times


class Sampler:
    """Draws times. With neither a seed nor a generator, every draw is the mean."""

    def __init__(self, rng: Generator | None = None, *, seed: int | None = None) -> None:
        if rng is not None and seed is not None:
            raise ValueError("give a Sampler a generator or a seed, not both")
        self.rng = default_rng(seed) if seed is not None else rng
        self._generators: dict[str, Generator] = {}
        self._streams: dict[str, Stream] = {}
        self._configs: dict[str, DistributionConfig] = {}
        self._lent: set[str] = set()

    def sample(self, config: DistributionConfig) -> float:
        """One time in seconds, from the parameters as they are now."""
        if self.rng is None:
            return max(config.family.typical(), SHORTEST_TIME)
        if config.stream is None:
            return _floored(config.family.draw(self.rng, 1))[0]
        if self._configs.get(config.stream) is not config:
            self.follow(config)
        time: float = self._streams[config.stream].draw()
        return time

    def generator(self, name: str) -> Generator | None:
        """The generator of the stream called `name`, or None if nothing here is random."""
        if self.rng is None:
            return None
        self._lent.add(name)
        if stream := self._streams.get(name):
            stream.rewind()
            stream.shared = True
        return self._generator(name)

    def stream(self, name: str, make: Make, blocks: bool = True) -> Stream:
        """The stream called `name`, whose values come from `make` from now on."""
        if name in self._streams:
            self._streams[name].retune(make, blocks)
        else:
            self._streams[name] = Stream(self._generator(name), make, blocks)
            self._streams[name].shared = name in self._lent
        return self._streams[name]

    def follow(
        self, config: DistributionConfig, finish: Callable[[Any], list[Any]] = _floored
    ) -> Callable[[], Any]:
        """A fast function that draws from a registered distribution, and follows its changes."""
        name = config.stream
        assert name is not None

        def tune() -> None:
            if self._configs[name] is config:
                family: Family = config.family
                self.stream(name, lambda rng, size: finish(family.draw(rng, size)), family.blocks)

        config.followers[self] = tune
        self._configs[name] = config
        tune()
        return self._streams[name].draw

    def _generator(self, name: str) -> Generator:
        if name not in self._generators:
            assert self.rng is not None
            root: Any = self.rng.bit_generator.seed_seq
            key = (*root.spawn_key, crc32(name.encode()))
            self._generators[name] = default_rng(SeedSequence(root.entropy, spawn_key=key))
        return self._generators[name]
