"""The `desflow` command: arguments in, tables and progress out."""

import gc
import os

lazy from desflow.cli.app import run_command


def main() -> None:
    # This process is ours to tune. Imports and long queues make many objects and little garbage,
    # and the threads that NumPy would start for linear algebra are never used. The rest of
    # desflow is imported only after this.
    gc.set_threshold(200_000)
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    try:
        run_command()
    finally:
        gc.freeze()  # so that Python does not search everything for cycles as it exits
