import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PACKAGES = sorted(path.name for path in ROOT.glob("desflow-*"))
PINNED = ["--constraint", ROOT / "constraints.txt"]
UV = [sys.executable, "-m", "uv"]

pytestmark = pytest.mark.timeout(400)


def run(*command, cwd, check=True):
    done = subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, text=True)
    assert not (check and done.returncode), done.stdout + done.stderr
    return done


@pytest.fixture(scope="module")
def dist(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    run(*UV, "build", "--all-packages", "--out-dir", folder, cwd=ROOT)
    return folder


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree's packages, as a git repository of their own."""
    folder = tmp_path_factory.mktemp("repository")
    shutil.copy(ROOT / "pyproject.toml", folder)
    for name in PACKAGES:
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    run("git", "init", cwd=folder)
    run("git", "add", ".", cwd=folder)
    run(
        "git",
        "-c",
        "user.name=test",
        "-c",
        "user.email=test@invalid",
        "commit",
        "-m",
        "Test",
        cwd=folder,
    )
    return folder


def install(tool, folder, *requirements):
    """Install into a new environment, and return its command."""
    run(*UV, "venv", "--python", sys.executable, "--no-project", "env", cwd=folder)
    python = folder / "env/bin/python"
    if tool == "uv":
        run(*UV, "pip", "install", "--python", python, *PINNED, *requirements, cwd=folder)
    else:
        pip = [sys.executable, "-m", "pip", "--python", python]
        run(*pip, "install", "--no-compile", *PINNED, *requirements, cwd=folder)
    return folder / "env/bin/desflow"


def test_all_five_build_and_pass_twine(dist):
    built = [*dist.glob("*.whl"), *dist.glob("*.tar.gz")]
    assert len(built) == 10
    run(sys.executable, "-m", "twine", "check", "--strict", *built, cwd=dist)


@pytest.mark.parametrize("tool", ["pip", "uv"])
def test_core_alone_runs_and_names_the_package_for_a_connector(tool, dist, tmp_path):
    desflow = install(tool, tmp_path, *dist.glob("desflow_core*.whl"))
    run(desflow, "examples", "queue", cwd=tmp_path)
    assert "delivered" in run(desflow, "run", "queue.yaml", cwd=tmp_path).stderr
    (tmp_path / "a.yaml").write_text("simulation: {sim_id: S}\nsink: kafka\n")
    refusal = run(desflow, "run", "a.yaml", cwd=tmp_path, check=False).stderr
    assert "a.yaml:2: " in refusal
    assert "install the package desflow-kafka" in refusal
    installed = {path.name for path in tmp_path.glob("env/lib/*/site-packages/*")}
    assert "simpy" in installed
    assert installed.isdisjoint({"aiokafka", "redis", "psycopg", "pyarrow"})


@pytest.mark.parametrize(("tool", "source"), [("uv", "wheels"), ("uv", "git"), ("pip", "git")])
def test_all_five_install_and_are_found(tool, source, dist, repository, tmp_path):
    urls = [f"git+{repository.as_uri()}#subdirectory={name}" for name in PACKAGES]
    desflow = install(tool, tmp_path, *(urls if source == "git" else dist.glob("*.whl")))
    rows = [line.split() for line in run(desflow, "plugins", cwd=tmp_path).stdout.splitlines()[1:]]
    assert {(row[2], row[3]) for row in rows} == {(name, "ok") for name in PACKAGES}
    (tmp_path / "a.yaml").write_text(
        "simulation: {sim_id: S, factor: 0}\narrivals: {a: {dist: constant, value: 1, spawn: t}}\n"
        "tasks: {t: {}}\nsink: parquet\nrun: {until: 3}\n"
    )
    assert "2 delivered" in run(desflow, "run", "a.yaml", cwd=tmp_path).stderr
