"""The flow graph of a model."""

from desflow import SimulationContext
from desflow.model.graph import flow_graph
from support import load

EVERY_WAY = """
    simulation: {sim_id: S}
    resources: {desk: {current_cap: 1}}
    containers: {oil: {level: 5}}
    stores: {shelf: {}}
    services: {work: {dist: exponential, rate: 1}}
    arrivals: {job: {dist: exponential, rate: 1, spawn: a}}
    tasks:
      a:
        resource: desk
        service: work
        patience: 5
        balk: "t > 9"
        on_balk: lost
        on_renege: lost
        on_interrupt: abandon
        on_interrupt_next: lost
        next: {weights: {b: 3, c: 1}}
      b: {get: {container: oil, amount: 2}, fail: "t > 1", on_fail: a, next: c}
      c:
        put: {store: shelf}
        spawn: {task: note, after: 1 min}
        wait: {task: child}
        next: {when: [{condition: "t < 5", task: c}], default: end}
      child: {}
      note: {}
      lost: {}
      end: {}
"""


def test_every_kind_of_edge_is_labelled(tmp_path):
    assert set(flow_graph(load(tmp_path, EVERY_WAY).model()).edges) == {
        ("arrivals.job", "tasks.a", "arrival", ""),
        ("tasks.a", "tasks.b", "next", "75%"),
        ("tasks.a", "tasks.c", "next", "25%"),
        ("tasks.a", "tasks.lost", "balk", "on balk"),
        ("tasks.a", "tasks.lost", "renege", "on renege"),
        ("tasks.a", "tasks.lost", "interrupt", "on interrupt"),
        ("containers.oil", "tasks.b", "get", "get 2"),
        ("tasks.b", "tasks.a", "fail", "on fail"),
        ("tasks.b", "tasks.c", "next", ""),
        ("tasks.c", "stores.shelf", "put", "put"),
        ("tasks.c", "tasks.note", "spawn", "spawn after 60 s"),
        ("tasks.c", "tasks.child", "child", "waits for"),
        ("tasks.c", "tasks.c", "next", "if t < 5"),
        ("tasks.c", "tasks.end", "next", "else"),
    }


def test_only_an_edge_that_closes_a_loop_leads_back(tmp_path):
    graph = flow_graph(load(tmp_path, EVERY_WAY).model())
    layer = {node.id: node.layer for node in graph.nodes}
    back = {(e.source, e.target) for e in graph.edges if layer[e.target] <= layer[e.source]}
    assert back == {("tasks.b", "tasks.a"), ("tasks.c", "tasks.c")}
    assert layer["containers.oil"] == layer["tasks.b"] - 1


def test_a_long_ring_of_tasks_gets_a_layer_each():
    app = SimulationContext("S")
    app.add_service("work", dist="exponential", rate=1)
    for n in range(1500):
        app.add_task(f"t{n}", service="work", next=f"t{(n + 1) % 1500}")
    assert [node.layer for node in flow_graph(app.model()).nodes] == list(range(1500))
