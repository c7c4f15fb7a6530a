"""A process that notes how long each change took to arrive. Its value is when it was sent."""

import time
from pathlib import Path


def watch(context):
    sent = context.env.registry.get("B.variables.sent")
    with Path("delays").open("w", buffering=1) as file:
        while True:
            yield sent.wait_for_change()
            print(time.time() - sent.value, file=file)
