"""The outer loop of a run: strides of the kernel, and between them everything else."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from math import inf, nextafter
from queue import Empty, SimpleQueue
from time import monotonic
from typing import Any

from desflow.connectors.delivery import Delivery
from desflow.connectors.state import Landed
from desflow.connectors.worker import LONGEST_WAIT
from desflow.core.kernel import LIVE, Kernel
from desflow.core.registry import SimulationRegistry
from desflow.environment.pacer import Pacer
from desflow.plugins import Change
from desflow.plugins.errors import SimulationError

_STRIDE_SECONDS, _LONGEST_STRIDE = 0.004, 8192
_SHORTEST_SLEEP = 0.001


class Stopped(KeyboardInterrupt):
    """A signal, a connector or `stop` has ended the run between two steps."""


class Driver:
    """`send`, `call`, `wake` and `stop` may be used from any thread."""

    def __init__(
        self, env: Kernel, registry: SimulationRegistry, pacer: Pacer, delivery: Delivery
    ) -> None:
        self._env, self._registry, self._pacer, self._delivery = env, registry, pacer, delivery
        self.chores: list[Callable[[], object]] = []
        """Done after each stride."""
        self.max_steps = 10_000_000
        """The most steps that may be taken without the clock moving."""
        self.paused = False
        self.next_time = env.now
        """When the event that it last slept for was due."""
        self.steered = False
        """Whether changes may come from something that is not among the sources."""
        self._inbox: SimpleQueue[Any] = SimpleQueue()
        self._waiting: list[tuple[Change, str | None]] = []
        self._landed = self._paused_at = -inf
        self._stopping = self._signalled = False
        self._stride, self._stalled, self._handed_over = 8, 0, 0.0

    def send(self, change: Change, source: str | None = None) -> None:
        self._inbox.put((change, source))

    def call(self, function: Callable[[], object]) -> None:
        """Have a function called on the simulation's thread, between two steps."""
        self._inbox.put(function)

    def wake(self) -> None:
        self._inbox.put(None)

    def stop(self) -> None:
        self._stopping = True
        self.wake()

    def pause(self) -> None:
        if not self.paused:
            self._paused_at, self.paused = self._present(), True

    def resume(self) -> None:
        if self.paused:
            self.paused = False
            self._pacer.tie(max(self._paused_at, self._env.now), self._env.factor)

    def repace(self, factor: float) -> None:
        self._pacer.tie(self._env.now if self.paused else self._present(), factor)

    def _present(self) -> float:
        """The simulation time that the run has reached, between events too."""
        env = self._env
        return max(env.now, min(self._pacer.due(), env.peek())) if env.factor else env.now

    def land(self, change: Landed) -> None:
        self._landed = change.time
        self._env.at(change.time, self._apply, change, LIVE)

    def _apply(self, change: Landed, now: float) -> None:
        self._registry.update(change.path, change.value)

    def run(self, until: float, *, one_step: bool = False) -> bool:
        """Run what is due before `until`. Return False if the model ran out of things to do."""
        env, pacer = self._env, self._pacer
        steered = self.steered or bool(self._delivery.sources)
        while True:
            self._attend()
            if env.strict and env.factor and not self.paused:
                pacer.enforce(min(env.peek(), until))
            horizon = nextafter(max(env.now, self._landed), inf) if self.paused else pacer.horizon()
            horizon = min(horizon, until)
            live = steered and bool(env.factor or pacer.go_live < inf)
            if self._stride_on(horizon, one_step, until < inf or live or one_step):
                if one_step:
                    return True
            elif not (until < inf or steered or self._has_work(one_step)):
                return False
            elif horizon == until < inf:
                env.now = until
                return True
            elif horizon == pacer.go_live < inf:
                env.now = max(env.now, horizon)
                pacer.switch()
            else:
                self._sleep(min(env.peek(), until, pacer.go_live))

    def _has_work(self, one_step: bool) -> bool:
        return (one_step or self._env.has_work()) and self._env.peek() < inf

    def _stride_on(self, horizon: float, one_step: bool, tireless: bool) -> bool:
        env, steps = self._env, 1 if one_step else self._stride
        began, was = monotonic(), env.now
        busy = env.advance(horizon, steps, tireless)
        ended = monotonic()
        # Strides last a few milliseconds whatever a step costs, so the run stays responsive.
        if ended - began > 2 * _STRIDE_SECONDS:
            self._stride = max(1, int(steps * _STRIDE_SECONDS / (ended - began)))
        elif busy and ended - began < _STRIDE_SECONDS:
            self._stride = min(2 * self._stride, _LONGEST_STRIDE)
        self._stalled = self._stalled + steps if busy and env.now == was else 0
        if self._stalled > self.max_steps and env.peek() == env.now:
            raise SimulationError(
                f"{env.next_actor()} is in a loop that takes no time: {self.max_steps} steps at"
                f" {env.now:g} s. Give it a service or a timeout, or raise simulation.max_steps."
            )
        for chore in self.chores:
            chore()
        self._hand_over(everything=bool(env.factor) and ended - self._handed_over > 0.01)
        return busy

    def _hand_over(self, *, everything: bool) -> None:
        self._delivery.hand_over(self._env.now, everything=everything)
        if everything:
            self._handed_over = monotonic()

    def _sleep(self, until: float) -> None:
        self._hand_over(everything=True)
        if self._waiting and self._accepting():
            return
        seconds, self.next_time = LONGEST_WAIT, until
        if self._env.factor and not self.paused:
            seconds = min(seconds, max(-self._pacer.lateness(until), _SHORTEST_SLEEP))
        with suppress(Empty):
            self._take(self._inbox.get(timeout=seconds))

    def _attend(self) -> None:
        for _ in range(self._inbox.qsize()):
            self._take(self._inbox.get())
        if self._waiting and self._accepting():
            self._accept()
        if self._stopping or self._delivery.troubled():
            self._stopping = False
            raise Stopped

    def _take(self, message: Any) -> None:
        if callable(message):
            message()
        elif message is not None:
            self._waiting.append(message)

    def _accepting(self) -> bool:
        """New changes wait until a resumed run has passed all that is on disk."""
        if self._delivery.replaying:
            self._hand_over(everything=True)
        return not self._delivery.replaying

    def _accept(self) -> None:
        # A change lands at the start of an instant, like a scenario step, so its time alone says
        # where it came among the run's steps.
        env = self._env
        time = max(
            env.now if self.paused else self._present(), nextafter(env.now, inf), self._landed
        )
        changes = [Landed(time, c.path, c.value, source, c.cursor) for c, source in self._waiting]
        self._waiting.clear()
        if self._delivery.state:
            self._delivery.state.note("change", *changes)
        for change in changes:
            self.land(change)
        self.next_time = time

    @contextmanager
    def stopping_on_signals(self, *, afresh: bool = True) -> Iterator[None]:
        """The first SIGINT or SIGTERM stops the run between steps. A second acts as usual."""
        self._signalled &= not afresh
        usual = {signal.SIGINT: signal.default_int_handler, signal.SIGTERM: signal.SIG_DFL}
        wanted = not self._signalled and threading.current_thread() is threading.main_thread()
        taken: dict[int, Any] = {
            n: h for n, h in usual.items() if wanted and signal.getsignal(n) == h
        }

        def restore() -> None:
            for number, handler in taken.items():
                signal.signal(number, handler)

        def on_signal(*_: object) -> None:
            restore()
            self._signalled = True
            self.stop()

        for number in taken:
            signal.signal(number, on_signal)
        try:
            yield
        finally:
            restore()
