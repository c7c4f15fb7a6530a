"""M/M/1 to JSONL with or without run state: keeping.py state|none UNTIL. It prints its seconds."""

import sys
import time

from desflow import SimulationContext

app = SimulationContext("B", factor=0, random_seed=1).add_resource("desk").add_egress("jsonl")
app.add_service("serving", "exponential", rate=1.25)
app.add_arrival("jobs", "exponential", rate=1, spawn="serve")
app.add_task("serve", service="serving", resource="desk", payload={"event": "done"})
app.start(float(sys.argv[2]), state=".desflow" if sys.argv[1] == "state" else None)
began = time.perf_counter()
app.finish()
print(time.perf_counter() - began)
