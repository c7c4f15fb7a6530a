"""A task's `wait`: signals, timeouts, conditions and child flows, alone or in groups."""

from functools import partial
from typing import Any

from desflow.core.kernel import Action
from desflow.flow.job import Job, Status, new_job
from desflow.flow.signals import Condition, Listener, Undo
from desflow.model.tasks import Wait
lazy from desflow.flow.contended import ContendedTask
lazy from desflow.flow.flow import Flow

_PENDING = {"done": False, "ok": False, "value": None}


def wait_phase(task: ContendedTask, then: Action) -> Action:
    plan = _Plan(task, then)

    def wait(job: Job, now: float) -> None:
        if job.waited is not None:
            then(job, now)
            return
        # After an interrupt the wait begins again, but under `resume` its timeouts go on.
        resumed = job.awaited is not None and task.spec.on_interrupt == "resume"
        waiting = _Waiting(plan, job, job.awaited.deadlines if resumed else {})
        task.park(job, now, waiting)
        waiting.arm(now)

    return wait


class _Plan:
    def __init__(self, task: ContendedTask, then: Action) -> None:
        assert task.spec.wait is not None
        self.task, self.then, self.root = task, then, task.spec.wait
        branches = list(self.root.branches())
        self.leaves = {name: branch for name, _, branch in branches if not branch.group}
        self.groups = {name: branch for name, _, branch in branches if branch.group}
        self.conditions = {
            name: Condition(
                task.flow, each.condition, ("tasks", task.name, "wait", *at, "condition")
            )
            for name, at, each in branches
            if each.condition
        }


class _Waiting:
    """One instance's wait."""

    def __init__(self, plan: _Plan, job: Job, deadlines: dict[str, float]) -> None:
        self.deadlines = deadlines
        self._plan, self._job, self._env = plan, job, plan.task.flow.env
        self._outcomes: dict[str, Any] = dict.fromkeys([*plan.leaves, *plan.groups], _PENDING)
        self._undo: dict[str, Undo] = {}
        self._failure: str | None = None
        self._armed = self._over = False

    def arm(self, now: float) -> None:
        ready = self._env.ready
        earlier = len(ready)
        for name, leaf in self._plan.leaves.items():
            self._undo[name] = self._listen(name, leaf, partial(self._hear, name), now)
        ready.rotate(len(ready) - earlier)  # child flows begin before anyone else moves on
        self._armed = True
        self._judge()

    def _listen(self, name: str, leaf: Wait, hear: Listener, now: float) -> Undo:
        flow, job = self._plan.task.flow, self._job
        if leaf.signal:
            return flow.signals[leaf.signal].listen(hear)
        if leaf.timeout:
            time = max(now, self.deadlines.setdefault(name, now + leaf.timeout.after))
            timer = self._env.at(time, self._ring, (name, leaf.timeout.value))
            return partial(self._env.cancel, timer)
        if leaf.task:
            child = new_job(job.key, _Child(flow, job.owner.name, hear), job.attrs, job.born)
            child.payload = job.payload
            self._env.ready.append((child, flow.tasks[leaf.task].begin))
            return lambda: None  # a child that loses runs on
        return self._plan.conditions[name].listen(job, hear)

    def _ring(self, timeout: tuple[str, Any], now: float) -> None:
        self._hear(timeout[0], True, timeout[1])

    def _hear(self, name: str, ok: bool, value: Any) -> None:
        if not self._over:
            self._undo.pop(name, None)
            self._outcomes[name] = {"done": True, "ok": ok, "value": value if ok else None}
            self._failure = None if ok else str(value)
            if self._armed:
                self._judge()

    def _judge(self) -> None:
        plan, outcomes = self._plan, self._outcomes
        for name, group in plan.groups.items():
            if self._is_met(group):
                done = {n: outcomes[n]["value"] for n in group.group if outcomes[n]["done"]}
                outcomes[name] = {"done": True, "ok": True, "value": done}
        if self._failure is not None:
            self._end(partial(plan.task.fail, reason=self._failure))
        elif self._is_met(plan.root):
            self._end(plan.then)

    def _is_met(self, wait: Wait) -> bool:
        done = [self._outcomes[name]["done"] for name in wait.group or [wait.name]]
        return any(done) if wait.any else all(done)

    def _end(self, then: Action) -> None:
        self.withdraw(self._job, self._env.now)
        self._job.waited = self._outcomes
        self._env.ready.append(((self._job, then), self._pass_on))

    def _pass_on(self, consequence: tuple[Job, Action], now: float) -> None:
        """Whoever gets a unit that the same step freed goes first."""
        self._env.ready.append(consequence)

    def withdraw(self, job: Job, now: float) -> bool:
        if self._over:
            return False
        self._over = True
        while self._undo:
            self._undo.popitem()[1]()
        return True

    @property
    def label(self) -> str:
        return self._plan.task.label

    @property
    def target(self) -> str:
        name = next((n for n in self._plan.leaves if not self._outcomes[n]["done"]), None)
        leaf = self._plan.leaves[name] if name else self._plan.root
        return (
            f"signal.{leaf.signal}"
            if leaf.signal
            else f"task.{leaf.task}"
            if leaf.task
            else leaf.name
        )


class _Child:
    """The owner of a child flow. One that balks, reneges or is abandoned counts as failed."""

    def __init__(self, flow: Flow, name: str, hear: Listener) -> None:
        self._flow, self.name, self._hear = flow, name, hear
        flow.strays += 1

    def ended(self, job: Job, now: float, status: Status | None) -> None:
        self._flow.strays -= 1
        if status is None:
            self._hear(True, job.payload)
        else:
            self._hear(False, _reason(status))


def _reason(status: Status) -> str:
    if status["status"] == "preempted":
        return f"interrupted: preempted on {status['resource']}"
    if status["status"] == "interrupted":
        return f"interrupted: {status['cause']}"
    return str(status.get("reason", status["status"]))
