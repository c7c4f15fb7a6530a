"""Random streams: one generator for each name, drawn from in blocks."""

import random
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import chain
from operator import length_hint
from typing import Any
from weakref import WeakSet
from zlib import crc32

import numpy as np
from numpy.random import Generator, SeedSequence, default_rng

from desflow.core.config import DistributionConfig
from desflow.core.rehearsal import TRIAL, Trial
from desflow.plugins.family import Family

SHORTEST_TIME = 0.00001
_FIRST_BLOCK, _LARGEST_BLOCK = 4, 2048
_FAR_AHEAD = 0x9E3779B97F4A7C15F39CC0605CEDC835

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
        _thread.samplers.add(self)

    def sample(self, config: DistributionConfig) -> float:
        """One time in seconds, from the parameters as they are now."""
        if self.rng is None:
            return max(config.family.typical(), SHORTEST_TIME)
        if (name := config.stream) is None:
            return _floored(config.family.draw(self.rng, 1))[0]
        if trial := TRIAL.get():
            return _floored(config.family.draw(self._spare(trial, name), 1))[0]
        draw = (
            self._streams[name].draw if self._configs.get(name) is config else self.follow(config)
        )
        time: float = draw()
        return time

    def generator(self, name: str) -> Generator | None:
        """The generator of the stream called `name`, or None if nothing here is random."""
        if self.rng is None:
            return None
        if trial := TRIAL.get():
            return self._spare(trial, name)
        _thread.samplers.add(self)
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
            self._generators[name] = self._derive(name)
        return self._generators[name]

    def _spare(self, trial: Trial, name: str) -> Generator:
        """A rehearsal's own stream: the same for all at one instant, so they compare fairly."""
        if (self, name) not in trial.generators:
            trial.generators[self, name] = self._derive(name, trial.seed)
        spare: Generator = trial.generators[self, name]
        return spare

    def _derive(self, name: str, *more: int) -> Generator:
        assert self.rng is not None
        root: Any = self.rng.bit_generator.seed_seq
        key = (*root.spawn_key, crc32(name.encode()), *more)
        return default_rng(SeedSequence(root.entropy, spawn_key=key))

    def _exposed(self) -> list[Generator]:
        """The generators that other code may hold."""
        return [self.rng, *map(self._generator, self._lent)] if self.rng else []


class _Thread(threading.local):
    def __init__(self) -> None:
        self.samplers: WeakSet[Sampler] = WeakSet()


_thread = _Thread()


@contextmanager
def preserving_streams() -> Iterator[None]:
    """Undo the block's draws from `random`, `numpy.random` and the generators handed out so far.

    Those generators jump far ahead meanwhile, so that a rehearsal cannot see the run's next draws.
    """
    sources: set[Any] = {rng.bit_generator for each in _thread.samplers for rng in each._exposed()}
    saved = [(source, source.state) for source in sources]
    python = random.getstate()
    # NumPy's global state is slow to save, and nobody can tell unless `seed` has replaced it.
    seeded = np.random.get_bit_generator().seed_seq is None
    numpy = np.random.get_state(legacy=False) if seeded else None
    for source in sources:
        if hasattr(source, "advance"):
            source.advance(_FAR_AHEAD)
    try:
        yield
    finally:
        for source, state in saved:
            source.state = state
        random.setstate(python)
        if numpy is not None:
            np.random.set_state(numpy)
