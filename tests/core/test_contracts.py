"""Core's own connectors and families, held to what we ask of plugins."""

import desflow
import pytest
from desflow.testing import (
    FamilyContract,
    FileSinkContract,
    ResumableSourceContract,
    SinkContract,
)
from services.runs import json_lines


class TestJsonl(FileSinkContract):
    def make_sink(self):
        return desflow.JsonlEgress(path=self.folder / "out.jsonl")

    def stored(self):
        return json_lines((self.folder / "out.jsonl").read_text())


class TestConsole(SinkContract):
    @pytest.fixture(autouse=True)
    def _stdout(self, capfd):
        self.captured, self.printed = capfd, ""

    def make_sink(self):
        return desflow.ConsoleEgress(format="json")

    def stored(self):
        self.printed += self.captured.readouterr().out
        return json_lines(self.printed)


class TestLocal(ResumableSourceContract):
    def make_source(self):
        return desflow.LocalIngress([(n / 100, *change) for n, change in enumerate(self.changes)])

    def send(self, path, value):
        """The schedule has it already."""


class TestExponential(FamilyContract):
    name = "exponential"
    valid = ({"rate": 0.5}, {"rate": "36/h"})
    invalid = ({"rate": 0},)


class TestNormal(FamilyContract):
    name = "normal"
    valid = ({"mean": 5, "std": 2}, {"mean": "1 min"})
    invalid = ({"mean": 5, "std": -1},)


class TestTruncatedNormal(FamilyContract):
    name = "truncated_normal"
    valid = (*({"mean": 1, "std": 2, "low": low} for low in (0, 2, 9, 500)), {"mean": 3})
    invalid = ({"mean": 1, "low": 2}, {"mean": 1, "std": -1})


class TestLognormal(FamilyContract):
    name = "lognormal"
    valid = ({"mean": 5, "std": 3}, {"mean": 0.1})
    invalid = ({"mean": 0}, {"mean": 1, "std": -1})


class TestConstant(FamilyContract):
    name = "constant"
    valid = ({"value": 0}, {"value": 2.5})
    invalid = ({"value": -1},)


class TestUniform(FamilyContract):
    name = "uniform"
    valid = ({"low": 1, "high": 4},)
    invalid = ({"low": 1, "high": 1},)


class TestTriangular(FamilyContract):
    name = "triangular"
    valid = ({"low": 1, "mode": 2, "high": 6}, {"low": 1, "mode": 1, "high": 2})
    invalid = ({"low": 1, "mode": 7, "high": 6}, {"low": 1, "mode": 1, "high": 1})


class TestGamma(FamilyContract):
    name = "gamma"
    valid = ({"shape": 0.5, "scale": 2}, {"shape": 9, "scale": "1 h"})
    invalid = ({"shape": 0, "scale": 1}, {"shape": 1, "scale": 0})


class TestWeibull(TestGamma):
    name = "weibull"


class TestEmpirical(FamilyContract):
    name = "empirical"
    valid = (
        {"values": [1, 2, 7]},
        {"values": [1, 2, 7], "weights": [3, 0, 1]},
        {"edges": [0, 1, 5], "counts": [2, 6]},
    )
    invalid = (
        {},
        {"values": [1, 2], "weights": [1]},
        {"values": [1], "weights": [0]},
        {"edges": [1, 1], "counts": [1]},
    )
