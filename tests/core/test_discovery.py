"""Plugins by name, with small distributions laid out as an installer would."""

import os
import subprocess
import sys
from importlib.metadata import distribution

import pytest
from services.runs import DESFLOW

WORKING = """
import desflow

class Count(desflow.Sink):
    async def write(self, batch):
        print(len(batch), "records")

@desflow.hookimpl
def desflow_sinks():
    return {"count": Count}
"""
BLUEPRINT = """\
simulation: {sim_id: shop, factor: 0}
arrivals:
  order: {dist: constant, value: 1, spawn: pack}
tasks: {pack: {payload: {n: 1}}}
run: {until: 3.5}
"""


def install(folder, package, code, names=("count",), group="desflow.sinks"):
    module = package.replace("-", "_")
    (info := folder / f"{module}-1.0.dist-info").mkdir()
    (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {package}\nVersion: 1.0\n")
    entries = "".join(f"{name} = {module}\n" for name in names)
    (info / "entry_points.txt").write_text(f"[{group}]\n{entries}")
    (folder / f"{module}.py").write_text(code)


def run(folder, line, command=(DESFLOW,)):
    (folder / "model.yaml").write_text(f"{BLUEPRINT}{line}\n")
    env = os.environ | {"PYTHONPATH": str(folder), "COLUMNS": "300"}
    command = [*command, "run", "model.yaml"]
    return subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)


def refusal(*arguments):
    done = run(*arguments)
    assert done.returncode != 0
    assert "model.yaml:6" in done.stderr
    assert "Traceback" not in done.stderr
    return done.stderr


def test_a_first_party_name_that_is_not_installed_names_its_package(tmp_path):
    """The environment is seen through links, less what desflow-kafka put in it."""
    site = distribution("desflow-core").locate_file("")
    (without := tmp_path / "site").mkdir()
    for path in site.iterdir():
        if "desflow_kafka" not in path.name:
            (without / path.name).symlink_to(path)
    start = f"import site; site.addsitedir({str(without)!r}); from desflow.cli import main; main()"
    said = refusal(tmp_path, "sink: kafka", [sys.executable, "-S", "-c", start])
    assert "not installed; install the package desflow-kafka" in said


def test_an_unknown_name_gets_the_closest_and_the_installed(tmp_path):
    install(tmp_path, "counter", WORKING)
    said = refusal(tmp_path, "sink: cuont")
    assert "did you mean 'count'?" in said
    assert "console, count, jsonl" in said


def test_a_clash_names_both_packages(tmp_path):
    for package in ("counter-a", "counter-b"):
        install(tmp_path, package, WORKING)
    assert "claimed by counter-a and counter-b" in refusal(tmp_path, "sink: count")


def test_a_plugin_cannot_replace_a_built_in_family_unseen(tmp_path):
    install(tmp_path, "rival", "", ["uniform"], "desflow.distributions")
    said = refusal(tmp_path, "services: {packing: {dist: uniform, low: 1, high: 2}}")
    assert "claimed by desflow-core and rival" in said


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("import its_client", "from shaky failed to load: ModuleNotFoundError"),
        ("", "shaky names the sink 'broken', but its desflow_sinks hook lacks it"),
    ],
)
def test_a_broken_plugin_is_explained_and_harms_no_other(tmp_path, code, cause):
    install(tmp_path, "shaky", code, ["broken"])
    install(tmp_path, "counter", WORKING)
    assert cause in refusal(tmp_path, "sink: broken")
    done = run(tmp_path, "sink: Count")
    assert done.returncode == 0
    assert "3 records" in done.stdout
