"""A run with a dashboard, and a client for it."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from urllib.parse import parse_qs, quote, urlsplit

from desflow.dashboard import Dashboard

from services.server import wait_until

SHOP = """
    simulation: {sim_id: Shop, factor: 0.02, random_seed: 3}
    resources:
      tills: {current_cap: 1, max_cap: 12}
      packers: {current_cap: 50}
    services:
      paying: {dist: exponential, rate: 0.5}
    variables: {open: true, banner: hello, limit: .inf}
    arrivals:
      customer: {dist: exponential, rate: 0.1, spawn: pay}
    tasks:
      pay: {resource: tills, service: paying, next: pack}
      pack: {resource: packers, service: paying, payload: {bags: 2}}
"""
RATE, TILLS = "Shop.arrival.customer.rate", "Shop.resources.tills.current_cap"


class Client:
    def __init__(self, link):
        self.link, parts = link, urlsplit(link)
        self.host, self.port = parts.hostname, parts.port
        (self.token,) = parse_qs(parts.query)["token"]

    @contextmanager
    def open(self, method, path, body=None, **headers):
        headers = {"authorization": f"Bearer {self.token}"} | headers
        with closing(HTTPConnection(self.host, self.port, timeout=60)) as connection:
            connection.request(method, path, body, {k: v for k, v in headers.items() if v})
            with connection.getresponse() as answer:
                yield answer

    def ask(self, method, path, body=None, **headers):
        """The status and the JSON of the answer."""
        with self.open(method, path, body, **headers) as answer:
            return answer.status, json.load(answer)

    def get(self, view):
        status, answer = self.ask("GET", f"/api/{view}")
        assert status == 200, answer
        return answer

    def set(self, path, value):
        return self.ask("PUT", f"/api/parameters/{quote(path)}", json.dumps({"value": value}))

    def pace(self, **order):
        return self.ask("PUT", "/api/run", json.dumps(order))

    def until(self, view, holds):
        """The first answer of a view for which something holds."""
        return wait_until(lambda: holds(seen := self.get(view)) and [seen], f"the {view}")[0]


def messages(stream):
    """The name and the data of each server-sent event."""
    for line in stream:
        if line.startswith(b"event: "):
            yield line[7:-1].decode(), json.loads(stream.readline()[6:])


@contextmanager
def running(app):
    """Run a context that has started on another thread, and stop it when the block ends."""
    with ThreadPoolExecutor(1) as pool:
        run = pool.submit(app.finish)
        try:
            yield run
        finally:
            app.control.stop()
        run.result()


@contextmanager
def serving(app, until=None, address="127.0.0.1:0", **options):
    with Dashboard(address) as page:
        client = Client(page.attach(app.start(until, taps=[page.tap], **options)))
        with running(app) as client.run:
            yield client
