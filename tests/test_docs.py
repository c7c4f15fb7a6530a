import re
import shlex
import shutil
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path
from textwrap import dedent

import pytest
import yaml
from services.kafka import Kafka
from services.postgres import Postgres
from services.redis import Redis
from support import with_example_plugin

ROOT = Path(__file__).parents[1]
PAGES = [
    ROOT / "README.md",
    *sorted(ROOT.glob("docs/*.md")),
    *sorted(ROOT.glob("desflow-*/README.md")),
]
SERVERS = {"kafka": Kafka, "postgres": Postgres, "redis": Redis}
BLOCK = re.compile(r"^( *)```(\w+)\n(.*?)^\1```", re.MULTILINE | re.DOTALL)


def samples(page):
    blocks = BLOCK.findall(page.read_text("utf-8"))
    runnable = ("python", "yaml", "console")
    return [
        (kind, dedent(text))
        for _, kind, text in blocks
        if kind in runnable or text.startswith("# file:")
    ]


def commands(kind, text, folder):
    if saved := re.match(r"# file: (\S+)", text):
        (folder / saved[1]).parent.mkdir(parents=True, exist_ok=True)
        (folder / saved[1]).write_text(text.partition("\n")[2], "utf-8")
    elif kind == "console":
        yield from (line[2:] for line in text.splitlines() if line.startswith("$ "))
    elif kind == "python":
        (folder / "sample.py").write_text(text, "utf-8")
        yield f"{shlex.quote(sys.executable)} sample.py"
    elif re.search("^simulation:", text, re.MULTILINE):
        (folder / "sample.yaml").write_text(text, "utf-8")
        yield "desflow run sample.yaml --overwrite"
    else:
        assert yaml.compose(text)


def pointed_at(text, name, server):
    address = (
        f'bootstrap_servers: "{server.address}"' if name == "kafka" else f'url: "{server.url}"'
    )
    text, count = re.subn(rf"{{(sink|source): {name}\b", rf"\g<0>, {address}", text)
    assert count == len(re.findall(rf"(sink|source): {name}\b", text)) > 0
    return text


@pytest.mark.parametrize(
    "page", [p for p in PAGES if samples(p)], ids=lambda p: str(p.relative_to(ROOT))
)
def test_every_sample_runs(page, tmp_path, tmp_path_factory):

    with ExitStack() as stack:
        servers, env = {}, None
        for kind, text in samples(page):
            if text.startswith("# needs: the example plugin"):
                env = with_example_plugin(tmp_path_factory.mktemp("site"))
            elif needs := re.match(r"# needs: (\w+)", text):
                if needs[1] not in servers:
                    servers[needs[1]] = stack.enter_context(SERVERS[needs[1]]())
                text = pointed_at(text, needs[1], servers[needs[1]])
            for command in commands(kind, text, tmp_path):
                done = subprocess.run(
                    command, shell=True, cwd=tmp_path, env=env, capture_output=True, text=True
                )
                assert done.returncode == 0, f"{command}\n{text}\n{done.stderr}"


def test_the_site_builds_with_no_broken_link(tmp_path):
    shutil.copytree(ROOT / "docs", tmp_path / "docs")
    shutil.copy(ROOT / "mkdocs.yml", tmp_path)
    done = subprocess.run(
        ["zensical", "build", "--strict"], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert (tmp_path / "site/tutorial/index.html").exists()
