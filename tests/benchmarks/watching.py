"""A backfill with its dashboard open in Chromium, which shares the machine with it."""

import re
import time
from contextlib import ExitStack
from functools import partial

from services.browser import chromium, tab
from services.server import wait_until

from benchmarks import models
from benchmarks.files import count, writing
from benchmarks.sides import OURS, best, start, wait


def _trial(model, browser, folder):
    """The seconds for one record, over six seconds once the run is under way."""
    with ExitStack() as stack:
        process = start(OURS.command(folder, model, *["--dashboard"] * bool(browser)), folder)
        output = folder / "out0/events.jsonl"
        wait_until(output.exists, "the run to start")
        if browser:
            link = re.search(r"http\S+", (folder / "stderr").read_text())[0]
            stack.enter_context(tab(browser)).goto(link)
        time.sleep(3)
        before = output.stat().st_size
        time.sleep(6)
        written = output.stat().st_size - before
        process.terminate()
        wait(process, folder)
        return 6 / (written / output.stat().st_size * count(folder)), 1


def dashboard():
    with chromium() as browser:
        for stages in (3, 200):
            model = writing(models.line(stages), "Jsonl")
            found = best(*(partial(_trial, model, each) for each in (browser, None)))
            watched, alone = (work / seconds for seconds, work in found)
            name = f"{stages} tasks with the dashboard open"
            yield name, "records/s", watched, "itself, with none", alone, 0.8
