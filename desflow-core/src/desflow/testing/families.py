"""The contract of a distribution family."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pytest
from numpy.random import default_rng

from desflow.core.distributions import DISTRIBUTIONS
from desflow.plugins import Family

Parameters = Mapping[str, Any]


class FamilyContract:
    """Set `name`, `valid` and `invalid`. The family is found as a blueprint would find it."""

    name: str
    valid: Sequence[Parameters]
    invalid: Sequence[Parameters]
    """Parameters that are out of range."""

    def pytest_generate_tests(self, metafunc: pytest.Metafunc) -> None:
        for name in {"valid", "invalid"}.intersection(metafunc.fixturenames):
            metafunc.parametrize(name, getattr(self, name), ids=str)

    def build(self, parameters: Parameters) -> Family:
        return DISTRIBUTIONS.find(self.name).build(self.name, parameters)

    def test_draws_as_many_finite_numbers_as_asked(self, valid: Parameters) -> None:
        for size in (1, 2, 1000):
            draws = self.build(valid).draw(default_rng(1), size)
            assert draws.shape == (size,)
            assert np.isfinite(draws).all()

    def test_draws_depend_on_the_generator_alone(self, valid: Parameters) -> None:
        family = self.build(valid)
        first, again = (family.draw(default_rng(2), 100).tolist() for _ in range(2))
        assert first == again

    def test_a_block_equals_single_draws(self, valid: Parameters) -> None:
        family, one, other = self.build(valid), default_rng(3), default_rng(3)
        sizes = (1, 2, 7, 290) if family.blocks else (1,) * 300
        in_blocks = np.concatenate([family.draw(one, size) for size in sizes])
        assert in_blocks.tolist() == [family.draw(other, 1)[0] for _ in range(300)]
        assert one.bit_generator.state == other.bit_generator.state

    def test_moments_match_the_draws(self, valid: Parameters) -> None:
        family = self.build(valid)
        mean, variance = family.moments()
        assert variance >= 0
        if math.isfinite(variance):  # otherwise a sample's mean settles too slowly to be tested
            draws = family.draw(default_rng(4), 100_000)
            for sample, expected in ((draws, mean), ((draws - mean) ** 2, variance)):
                error = sample.std() / math.sqrt(len(sample))
                assert sample.mean() == pytest.approx(expected, rel=1e-9, abs=5 * error + 1e-12)

    def test_refuses_parameters_out_of_range(self, invalid: Parameters) -> None:
        with pytest.raises(ValueError, match=self.name):
            self.build(invalid)
