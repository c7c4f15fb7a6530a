"""M/M/1 through the builder, with a Python task function. It runs on both implementations."""

import sys
from itertools import count

import desflow

Jsonl = getattr(desflow, "JsonlEgress", None) or desflow.JsonlStorageEgress
app = desflow.SimulationContext("B", factor=0, random_seed=1)
app.add_resource("desk", current_cap=1, max_cap=1)
app.add_service("serving", dist="exponential", rate=1.25)
app.add_arrival("jobs", dist="exponential", rate=1)
app.add_egress(Jsonl(default_path="out/events.jsonl"))


@app.task("serving", "desk")
def serve(task_id):
    return {"event": "done", "order": task_id}


@app.arrival_loop("jobs")
def arrivals(context):
    for number in count():
        yield context.wait_for_arrival("jobs")
        context.spawn(serve(number))


app.run(until=float(sys.argv[1]))
