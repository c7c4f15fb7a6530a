"""Kill a steered run at random moments, resume it, and compare with its replay.

DESFLOW_KILLS sets the number of kills, and DESFLOW_SEED the moments.
"""

import os
import random
import subprocess
import time

import pytest
import yaml
from desflow.testing import Contract, comparable

from services.runs import LANE, LANES, RATE, desflow, json_lines, running, shop

KILLS = int(os.environ.get("DESFLOW_KILLS", "4"))
SEED = int(os.environ.get("DESFLOW_SEED", "1"))
HISTORY, LIVE = 20, 6
CHANGES = [(RATE, 200 + 2 * n) if n % 2 else (LANE, 1 + n // 2 % 2) for n in range(99)]
TICKS = 10
"""How often in a simulated second the run says where it is, so that a kill can be aimed."""
BEACON = f"""
import itertools, os

def beacon(context):
    for tick in itertools.count():
        os.write(2, b"tick %d\\n" % tick)
        yield context.env.timeout(1 / {TICKS})
"""


class Crashes(Contract):
    """Subclass as `Test...`, and write `egress` and `stored`.

    Many kills take several runs, so both must use `self.name` or `self.folder`, which change.
    """

    def egress(self):
        """The blueprint's entry for the sink."""
        raise NotImplementedError

    def stored(self):
        """Everything at the destination, as whole records or flat rows, in any order."""
        raise NotImplementedError

    @pytest.mark.timeout(180 + 30 * KILLS)
    def test_killed_and_resumed_holds_exactly_the_replay(self):
        rng, kills, folder, name = random.Random(SEED), 0, self.folder, self.name
        while kills < KILLS:
            self.folder, self.name = folder / f"after_{kills}", f"{name}_{kills}"
            self.folder.mkdir()
            kills += self.crash_one_run(rng, min(KILLS - kills, 5))
            replayed = comparable(json_lines(desflow(self.folder, "replay", "latest")))
            assert {record["task"] for record in replayed} & set(LANES[1:]), "never steered"
            assert [record["seq"] for record in replayed] == list(range(len(replayed)))
            assert comparable(self.stored()) == replayed
            steps = yaml.safe_load(desflow(self.folder, "replay", "latest", "--scenario"))
            landed = [(step["path"], step["value"]) for step in steps["scenario"]]
            assert landed == CHANGES[: len(landed)], "a change was lost or repeated"

    def crash_one_run(self, rng, most):
        """Take one run to its end, and return how often it was killed on the way."""
        (self.folder / "beacon.py").write_text(BEACON)
        blueprint = shop(
            300,
            simulation={"factor": 0, "logical_start_time": f"-{HISTORY}s", "go_live_at": "now"},
            processes=["!python beacon.beacon"],
            egress=[self.egress()],
            ingress=[
                {"source": "local", "schedule": [[n / 20, *c] for n, c in enumerate(CHANGES)]}
            ],
            run={"until": HISTORY + LIVE},
        )
        kills = reached = 0
        while kills < most:
            if kills == 0:  # in the history, where writes are large
                tick = rng.randrange(HISTORY * TICKS)
            elif kills % 2 == 0:  # while it recomputes
                tick = rng.randint(0, reached)
            else:  # live, where writes are many
                tick = max(reached, HISTORY * TICKS) + rng.randrange(2 * TICKS)
            if not self.kill_at(blueprint, tick, rng.uniform(0, 0.1 if kills % 2 else 0.03)):
                break
            kills, reached = kills + 1, max(reached, tick)
        assert not self.kill_at(blueprint, "never", 0)
        return kills

    def kill_at(self, blueprint, tick, delay):
        """Whether the run was still there to be killed, `delay` seconds after `tick`."""
        with running(self.folder, blueprint, "--resume", stderr=subprocess.PIPE) as process:
            said = []
            for line in process.stderr:
                if line == f"tick {tick}\n":
                    time.sleep(delay)
                    process.kill()
                elif not line.startswith("tick"):
                    said.append(line)
            assert process.wait() in (0, -9), "".join(said)
        return process.returncode == -9
