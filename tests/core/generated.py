"""Seeded random blueprints, as plain data, that mix the features of the language."""

from random import Random

FEATURES = (
    *("orders", "preempt", "limit", "balk", "patience", "several", "keep", "breakdown"),
    *("store", "filter", "container", "weights", "when", "loop", "fail", "signal", "timeout"),
    *("condition", "child", "group", "spawn", "interrupt", "scenario", "shared", "instant"),
    *("stop", "drain", "warmup", "stats", "detours", "ties"),
)


def blueprint(seed, features=None):
    """`ties` makes all times whole numbers, so that many things fall at one instant."""
    return _Maker(seed, features).make()


class _Maker:
    def __init__(self, seed, features):
        self.rng = rng = Random(seed)
        self.seed = seed
        self.features = set(features or rng.sample(FEATURES, rng.randint(4, len(FEATURES))))
        self.names = [f"t{n}" for n in range(rng.randint(2, 6))]
        self.resources = {f"r{n}": self.resource() for n in range(rng.randint(1, 3))}
        self.services = {}

    def has(self, feature, chance=0.4):
        return feature in self.features and self.rng.random() < chance

    def time(self, low, high):
        return round(self.rng.uniform(low, high), 0 if "ties" in self.features else 3)

    def dist(self, mean):
        if "ties" in self.features:
            return {"dist": "empirical", "values": [self.time(1, 2 * mean) for _ in range(3)]}
        return self.rng.choice(
            [
                {"dist": "exponential", "rate": round(1 / mean, 4)},
                {"dist": "uniform", "low": mean / 2, "high": mean * 1.5},
                {"dist": "lognormal", "mean": mean, "std": mean / 2},
                {"dist": "gamma", "shape": 2, "scale": mean / 2},
            ]
        )

    def resource(self):
        rng = self.rng
        spec = {"current_cap": rng.choice([1, 1, 2, 3]), "max_cap": 4}
        if self.has("preempt", 0.6):
            spec |= {"queue": "priority", "preempt": True}
        elif self.has("orders", 0.7):
            spec["queue"] = rng.choice(["lifo", "priority"])
        if self.has("limit", 0.5):
            spec["queue_limit"] = rng.randint(0, 3)
        if self.has("breakdown", 0.6):
            work = rng.choice(["interrupt", "finish"])
            spec["breakdown"] = {
                "time_to_failure": self.dist(50),
                "repair": self.dist(8),
                "work": work,
            }
        return spec

    def test(self):
        """An expression about the world at large."""
        rng, unit = self.rng, self.rng.choice(list(self.resources))
        tests = [f"queue.{unit} >= {rng.randint(1, 2)}", f"queue.{unit} == 0"]
        tests += [f"users.{unit} == 0", f"users.{unit} >= 1", f"queue.{unit} + users.{unit} < 2"]
        if "container" in self.features:
            tests += ["level.tank >= 8", "level.tank < 5", "getters.tank > 0"]
        if "store" in self.features:
            tests += ["level.shelf >= 2", "count(shelf) == 0", "getters.shelf > 0"]
        if "signal" in self.features:
            tests += ["signal.bell.count % 2 == 1"]
        return rng.choice(tests)

    def branch(self, later):
        options = []
        if "signal" in self.features:
            options.append({"signal": "bell"})
        if "timeout" in self.features:
            options.append({"timeout": self.time(1, 9)})
        if "condition" in self.features:
            options.append({"condition": self.test()})
        if "child" in self.features and later:
            options.append({"task": self.rng.choice(later)})
        return self.rng.choice(options) if options else None

    def contend(self, task):
        rng = self.rng
        several = len(self.resources) > 1 and self.has("several")
        task["resource"] = units = sorted(rng.sample(list(self.resources), 1 + several))
        if all(self.resources[unit].get("queue") == "priority" for unit in units):
            task["priority"] = rng.choice(["attr.rank", "attr.rank", 0, 1, 2])
            task["preempt"] = rng.random() < 0.85
        if "r0" in units and self.has("keep", 0.6):  # the first, so none is taken out of order
            task["keep"] = ["r0"]
        if self.has("balk"):
            task["balk"] = self.test()

    def transfer(self, task):
        rng = self.rng
        for way in ("get", "put"):
            if self.has("container", 0.3):
                task[way] = {"container": "tank", "amount": rng.choice([1, 2.5, "attr.rank + 1"])}
            elif self.has("store", 0.3):
                task[way] = {"store": "shelf"}
                if way == "get":
                    task["item_field"] = "took"
                if way == "get" and self.has("filter", 0.7):
                    task[way]["filter"] = f"item.rank {rng.choice(['==', '>='])} attr.rank"
                if way == "put" and self.ranked_shelf:
                    task[way]["priority"] = "attr.rank"

    def route(self, task, name, later):
        rng = self.rng
        if later and self.has("loop"):
            task["next"] = {"weights": {rng.choice(self.names[: -len(later)]): 1, later[0]: 3}}
        elif len(later) > 1 and self.has("weights", 0.6):
            task["next"] = {"weights": {each: rng.randint(1, 3) for each in later}}
        elif later and self.has("when", 0.6):
            rule = {"condition": rng.choice([self.test(), "attr.rank == 1"]), "task": later[-1]}
            task["next"] = {"when": [rule], **rng.choice([{}, {"default": later[0]}])}
            task["set"] = rng.choice([{}, {"rank": 1}])
        elif later and rng.random() < 0.7:
            task["next"] = later[0]

    def task(self, name):
        rng, later = self.rng, self.names[self.names.index(name) + 1 :]
        task = {"payload": {"event": name}, "id_field": "number", "attributes": ["rank"]}
        if not self.has("instant", 0.3):
            if not (self.services and self.has("shared", 0.6)):
                self.services[f"s{len(self.services)}"] = self.dist(rng.choice([2, 4, 6]))
            task["service"] = list(self.services)[-1]
            if rng.random() < 0.8:
                self.contend(task)
        self.transfer(task)
        if rng.random() < 0.35 and (branch := self.branch(later)):
            group = {rng.choice(["any", "all"]): {"a": branch, "b": self.branch(later)}}
            task["wait"] = group if self.has("group", 0.6) else branch
        if task.keys() & {"wait", "resource", "get"} and self.has("patience", 0.6):
            task["patience"] = self.time(2, 15)
        if self.has("fail"):
            task["fail"] = rng.choice([self.test(), "payload.number % 3 == 0"])
        if self.has("signal"):
            task["signal"] = "bell"
        if self.has("interrupt", 0.3):
            task["interrupt"] = self.interrupt()
        if self.features & {"interrupt", "preempt", "breakdown"}:
            task["on_interrupt"] = rng.choice(["resume", "resume", "restart", "abandon"])
        if self.has("spawn", 0.3):
            task["spawn"] = {"task": "errand", **rng.choice([{}, {"after": self.time(1, 5)}])}
        detours = {
            "on_fail": "fail" in task,
            "on_interrupt_next": task.get("on_interrupt") == "abandon",
            "on_balk": "resource" in task and "detours" in self.features,
            "on_renege": "patience" in task and "detours" in self.features,
        }
        for key, possible in detours.items():
            if possible and later and rng.random() < 0.5:
                task[key] = rng.choice(later)
        self.route(task, name, later)
        return task

    def interrupt(self):
        where = self.rng.choice([{}, {"where": "attr.rank > 0"}])
        return {"task": self.rng.choice(self.names), "cause": "called", **where}

    def step(self):
        rng = self.rng
        step = {"at": rng.choice([0, self.time(5, 150), self.time(5, 150)])}
        changes = [(f"resources.{unit}.current_cap", rng.randint(0, 4)) for unit in self.resources]
        for section, times in (("arrival", self.arrivals), ("service", self.services)):
            changes += [(f"{section}.{n}.rate", 0.2) for n, each in times.items() if "rate" in each]
        if "container" in self.features:
            changes += [("containers.tank.level", 7.0), ("containers.tank.current_cap", 9.0)]
        if "store" in self.features:
            changes += [("stores.shelf.current_cap", rng.randint(0, 4))]
        if self.has("interrupt"):
            return step | {"interrupt": self.interrupt()}
        path, value = rng.choice(changes)
        return step | {"path": f"G.{path}", "value": value}

    def make(self):
        rng = self.rng
        self.ranked_shelf = "filter" not in self.features and rng.random() < 0.4
        tasks = {name: self.task(name) for name in self.names}
        self.arrivals = {
            f"a{n}": self.dist(rng.choice([7, 10, 14]))
            | {"spawn": rng.choice(self.names[: n + 1]), "attributes": {"rank": n}}
            for n in range(rng.randint(1, 3))
        }
        model = {
            "simulation": {
                "sim_id": "G",
                "factor": 0,
                "random_seed": self.seed,
                "logical_start_time": "2026-01-01T00:00:00+00:00",
                **({"warmup": 35} if self.has("warmup", 0.7) else {}),
            },
            "resources": self.resources,
            "services": self.services,
            "arrivals": self.arrivals,
            "tasks": tasks,
            "signals": ["bell"],
            "run": {"until": 200},
        }
        if any("spawn" in task for task in tasks.values()):
            shared = self.services and self.has("shared", 0.7)
            service = rng.choice(list(self.services)) if shared else "fetching"
            self.services["fetching"] = self.dist(2)
            unit = rng.choice(list(self.resources))
            tasks["errand"] = {"service": service, "resource": unit, "payload": {"event": "errand"}}
        if "container" in self.features:
            model["containers"] = {"tank": {"current_cap": 15.0, "level": 10.0}}
        if "store" in self.features:
            shelf = {"current_cap": rng.randint(1, 4), "max_cap": 4, "priority": self.ranked_shelf}
            model["stores"] = {"shelf": shelf}
        if "scenario" in self.features:
            model["scenario"] = [self.step() for _ in range(rng.randint(1, 4))]
        if "stats" in self.features:
            model["stats"] = {"level": rng.choice(["minimal", "basic", "all"]), "interval": 30}
        if self.has("drain", 0.7):
            model["run"]["drain"] = rng.choice([True, {"limit": 15}])
        if self.has("stop", 0.7):
            stop = {"condition": f"t > 60 and {self.test()}"}
            model["run"]["stop"] = {"signal": "bell"} if self.has("signal") else stop
        return model
