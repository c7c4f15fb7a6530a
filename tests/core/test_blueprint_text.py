import os
import random
import re
from contextlib import suppress
from pathlib import Path

import desflow
import pytest
from desflow import DesflowError, DistributionConfig, ModelError, SimulationContext
from hypothesis import given, settings
from hypothesis import strategies as st
from support import collect, lines, load

INPUTS = Path(__file__).parent / "inputs"
HEAD = "simulation: {sim_id: S, factor: 0, random_seed: 1}\n"
FUZZ = settings(max_examples=300, derandomize=True, deadline=None, database=None)


def variables(folder, text):
    return load(folder, f"{HEAD}variables: {text}").compile_parameters().variables


def refusal(folder, text):
    with pytest.raises(ModelError) as caught:
        load(folder, text)
    return str(caught.value).replace(f"{folder}/", "")


@pytest.mark.parametrize(
    "save", [str.encode, lambda text: text.replace("\n", "\r\n").encode("utf-8-sig")]
)
def test_a_blueprint_as_people_type_and_save_it(tmp_path, save):
    (tmp_path / "a.yaml").write_bytes(save((INPUTS / "as-typed.yaml").read_text("utf-8")))
    SimulationContext.from_yaml(tmp_path / "a.yaml").add_egress(
        "jsonl", path=tmp_path / "out"
    ).run()
    rows = lines((tmp_path / "out").read_text("utf-8"))
    done = next(row for row in rows if "town" in row)
    assert (rows[0]["sim_ts"], done["sim_ts"], done["key"]) == (1000, 6400, "lorries-1")
    fields = ["country", "postcode", "slot", "lights", "value_key", "town"]
    assert [done[name] for name in fields] == ["NO", "01234", "10:30", "on", "A7", "Tromsø"]


def test_a_duplicate_key_is_refused():
    with pytest.raises(ModelError, match=r"duplicate-key.yaml:4: the key 'unloading'"):
        SimulationContext.from_yaml(INPUTS / "duplicate-key.yaml")


def test_scalars_follow_yaml_1_2(tmp_path):
    found = variables(
        tmp_path, "{a: 1e3, b: 010, c: yes, d: True, e: 2026-13-01, f: '7', g: -.5, h: 0x1f}"
    )
    assert list(found.values()) == [1000.0, "010", "yes", True, "2026-13-01", "7", -0.5, 31]


def test_environment_variables(tmp_path, monkeypatch):
    monkeypatch.setenv("N", "7")
    monkeypatch.setenv("EMPTY", "")
    monkeypatch.setenv("SLY", "x}, b: [1]  # ${N}")
    text = '{a: ${N}, b: "${N}", c: ${EMPTY:-2 h}, d: ${EMPTY}, e: ${SLY},'
    text += ' f: "$${N}", g: v${N}} # ${NO}'
    assert list(variables(tmp_path, text).values()) == [
        7,
        "7",
        "2 h",
        None,
        "x}, b: [1]  # ${N}",
        "${N}",
        "v7",
    ]
    assert "model.yaml:2: the environment variable NO_SUCH" in refusal(
        tmp_path, HEAD + "variables: {a: ${NO_SUCH}}"
    )


def test_includes_anchors_and_merges(tmp_path):
    (tmp_path / "parts").mkdir()
    (tmp_path / "parts/a.yaml").write_text("x: 1\ny: !include b.yaml\n")
    (tmp_path / "parts/b.yaml").write_text("z: 2\n")
    text = "{a: &a !include {file: parts/a.yaml, x: 5}, b: {<<: *a, y: 0}, c: *a}"
    whole = {"x": 5, "y": {"z": 2}}
    assert variables(tmp_path, text) == {"a": whole, "b": {"x": 5, "y": 0}, "c": whole}


def test_an_error_in_an_included_file_names_that_file(tmp_path):
    (tmp_path / "s.yaml").write_text("a:\n  dist: normal\n  mean: 1\n  std: -1\n")
    assert refusal(tmp_path, HEAD + "services: !include s.yaml").startswith(
        "s.yaml:4: services.a.std: "
    )


def test_python_objects_come_from_the_blueprints_own_folder(tmp_path):
    for name in "ab":
        (tmp_path / name).mkdir()
        (tmp_path / name / "local.py").write_text(f"VALUE = {name!r}")
        assert variables(tmp_path / name, "{v: !python local.VALUE}") == {"v": name}


def test_every_error_is_reported_at_once_with_its_line_and_fix(tmp_path):
    said = refusal(
        tmp_path,
        """\
        simulation: {sim_id: S, factor: fast}
        resources:
          clerk: {queue: fifoo}
          desk: {}
        services:
          serving: {dist: normall, mean: 3}
        arrivals:
          people:
            dist: exponential
            rate: 0
            spwan: serve
        tasks:
          serve: {service: servng, resource: desk}
          leave: {next: {when: [{condition: queue.dsk > 1, task: serve}]}}
        egress:
          - {sink: jsonl, pth: out}
        run: {until: 5 parsecs}
        """,
    )
    wanted = {
        1: "expected a number",
        3: "'fifo', 'lifo' or 'priority'",
        6: "did you mean 'normal'",
        10: "rate must be above 0",
        11: "did you mean 'spawn'",
        13: "did you mean 'serving'",
        14: "did you mean 'desk'",
        16: "did you mean 'path'",
        17: "a duration such as",
    }
    found = {int(line.split(":")[1]): line for line in said.splitlines()}
    assert found.keys() == wanted.keys()
    assert all(text in found[line] for line, text in wanted.items()), said


def test_a_wrong_scenario_path_is_reported_beside_other_errors(tmp_path):
    text = HEAD + "resources: {a: {}, b: {queue: x}}\nscenario:\n"
    text += "- {at: 1, path: S.resources.b.max_cap, value: 1}\n"
    text += "- {at: 1, path: S.resource.a.max_cap, value: 1}"
    assert re.findall(r"model.yaml:(\d+)", refusal(tmp_path, text)) == ["2", "5"]


BOMB = "a0: &a0 [x, x, x, x, x, x, x, x, x, x]\n" + "".join(
    f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 10)}]\n" for n in range(1, 12)
)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        pytest.param("", "a mapping of sections", id="empty"),
        pytest.param("tasks: {}", "add the missing key 'simulation'", id="no simulation"),
        pytest.param(HEAD + "tasks:\n\ta: {}", "model.yaml:3: .*spaces, not tabs", id="tab"),
        pytest.param(HEAD + "tasks: {a: {}\nrun: {}", "from line 2", id="unclosed"),
        pytest.param(HEAD + "---\n" + HEAD, "one YAML document", id="two documents"),
        pytest.param(HEAD + "variables: &a {b: *a}", "no anchor", id="circular alias"),
        pytest.param(HEAD + "tasks: !include model.yaml", "includes itself", id="circular include"),
        pytest.param(HEAD + "tasks: !include no.yaml", "model.yaml:2: cannot read", id="no file"),
        pytest.param(HEAD + "x: !!python/object/apply:os.getcwd []", "tag", id="other tags"),
        pytest.param(HEAD + "x: !python no.such", "cannot import no.such", id="no module"),
        pytest.param("a: " + "[" * 5000 + "]" * 5000, "100 levels", id="deep"),
        pytest.param(BOMB, "a million nodes", id="aliases"),
        pytest.param(HEAD + "#" * 10_000_000, "10 MB", id="long"),
    ],
)
def test_unreadable_text_and_the_limits(tmp_path, text, said):
    assert re.search(said, refusal(tmp_path, text))


def test_a_file_in_another_encoding_is_refused_by_line(tmp_path):
    (tmp_path / "a.yaml").write_bytes((HEAD + "variables: {town: Tromsø}").encode("cp1252"))
    with pytest.raises(ModelError, match=r"a.yaml:2: .*save the file as UTF-8"):
        SimulationContext.from_yaml(tmp_path / "a.yaml")


def test_the_longer_form_of_a_connector_and_the_short_one(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = (
        HEAD
        + "arrivals: {a: {dist: constant, value: 1, spawn: t}}\ntasks: {t: }\nrun: {until: 3}\n"
    )
    load(tmp_path, model + "sink: JSONL\negress: [{type: Jsonl, config: {default_path: b}}]").run()
    assert len(lines(Path("b").read_text())) == 2
    assert Path("b").read_text() == Path("events.jsonl").read_text()


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        ("250 ms", 0.25),
        ("1h30m", 5400),
        ("1H 30 min", 5400),
        ("90", 90),
        ("1.5 h", 5400),
        ("1mo", 2_592_000),
    ],
)
def test_durations(text, seconds):
    assert DistributionConfig("constant", value=text).value == seconds


@FUZZ
@given(st.text("0123456789.,-+e/: hmsdinf\n٣²", max_size=12) | st.text(max_size=8))
def test_any_text_is_a_duration_or_a_rate_or_is_refused(text):
    with suppress(ValueError):
        assert 0 <= DistributionConfig("constant", value=text).value < float("inf")
    with suppress(ValueError):
        assert 0 < DistributionConfig("exponential", rate=text).rate < float("inf")


TOKENS = "attr . x t queue r level ( ) [ ] , + - * / // % ** < == in not and or if else"
TOKENS += " 1 0 2.5 1e999 'a' count items s item"
TOKENS += " min round random() registry lambda : __class__ \0 \\"


@FUZZ
@given(st.lists(st.sampled_from([*TOKENS.split(), "attr.x", "attr.y", "queue.r"]), max_size=7))
def test_any_expression_runs_or_is_refused(tokens):
    app = (
        SimulationContext("S", factor=0, random_seed=1)
        .add_resource("r")
        .add_store("s", items=[{"x": 1}])
    )
    app.add_arrival("a", "constant", value=1, spawn="t", attributes={"x": 2})
    with suppress(DesflowError):
        assert len(collect(app.add_task("t", fail=" ".join(tokens)), 1.5).events) == 1


def test_a_mangled_blueprint_runs_or_is_refused(tmp_path):
    rng = random.Random(os.environ.get("DESFLOW_FUZZ_SEED", "1"))
    cases = sorted(Path(__file__).parent.glob("conformance/*/blueprint.yaml"))
    texts = [path.read_text() for path in cases if "replay" not in path.read_text()]
    texts.append(
        (Path(desflow.__file__).parent / "examples/shop.yaml").read_text().replace("20000", "20")
    )
    noise = [
        "",
        "0",
        "-1",
        "1e308",
        ".inf",
        ".nan",
        "[]",
        "{}",
        "[1]",
        "{a: 1}",
        "true",
        "~",
        "x",
        "''",
        "[[]]",
        "1e-300",
    ]
    refused = 0
    for _ in range(int(os.environ.get("DESFLOW_FUZZ", "400"))):
        text = rng.choice(texts)
        spot = rng.choice(list(re.finditer(r"\{[^{}]*\}|\[[^\[\]]*\]|[\w.]+|[:,]", text)))
        text = text[: spot.start()] + rng.choice(noise) + text[spot.end() :]
        try:
            app = load(tmp_path, text).start(600, drain=False, egress=False, paced=False)
            for _ in range(200):
                if app.peek() < float("inf"):
                    app.step()
            app.close()
        except DesflowError:
            refused += 1
        except Exception as error:
            raise AssertionError(text) from error
    assert refused > 100


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("resources: {r: {current_cap:2}}", "'current_cap:2' .* a space after the colon"),
        ("run: {until:8 h}", "a space after the colon"),
        ("run:\n  until:8 h", "got 'until:8 h'; put a space"),
        ("stats:all\nrun: {}", "a space after the colon"),
        ("arrivals: {a: {dist: exponential, rate: 1,000/h}}", "'000/h' .* as 1000 and 1.5"),
        ("services: {s: {dist: constant, value: 1,5 min}}", "as 1000 and 1.5"),
        ("populations: {p: {size: '1,000'}}", "as 1000 and 1.5"),
        ("tasks: {t: {payload: {x: {expr: round(t, 2)}}}}", "put quotes around"),
        ("tasks: {t: {payload: {x: Oslo, Norway}}}", "'Norway' .* put quotes around"),
        ("services: {s: {dist: exponential, mean: 5 min}}", "write rate: 1/5 min"),
        ("arrivals: {a: {rate: 3}}", "expected a distribution"),
        ("sink: {sink: console, disorder: {drop: 2%}}", "write 2% as 0.02"),
        ("tasks: {t: {fail: 0.03}}", r"write random\(\) < 0.03"),
        ("tasks: {t: {set: {channel: 1}, attributes: [chanel]}}", "did you mean 'channel'"),
        ("tasks: {t: {set: {amount: 1}, fail: attr.amont > 1}}", "did you mean 'amount'"),
        ("tasks: [a, b]", "expected a mapping, got a list"),
        ("egress: {sink: console}", "start each entry with `- `"),
        ("arrivals: {a: {dist: constant, value: 1, attributes: {spawn: t}}}", "indented too far"),
        ("arrivals: {a: {dist: constant, value: 1, profile: {hours: {8: 1, 8:00: 2}}}}", "same"),
        ("tasks: {t: {payload: {x: attr.y}}}", "did you mean {expr: attr.y}"),
        ("tasks: {t: {payload: {x: {faker: email}}}}", "did you mean `fake`"),
        ("tasks: {t: {payload: {x: {distribution: normal, mean: 1}}}}", "did you mean `dist`"),
        ("tasks: {t: {payload: {x: {choice: [US: 6, DE: 4]}}}}", "weights as one mapping"),
        ("tasks: {t: {payload: {x: {choice: [{fake: email}, ~]}}}}", "cannot be random"),
        ("tasks: {t: {payload: {x: {fake: city, locale: de_at}}}}", "did you mean 'de-at'"),
    ],
)
def test_a_newcomers_mistake_is_refused_with_its_fix(tmp_path, text, said):
    assert re.fullmatch(f"model.yaml:2: .*{said}.*", refusal(tmp_path, HEAD + text))


@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_a_key_with_a_colon_may_have_no_value(tmp_path, end):
    text = f"# Tromsø 👩 匪{end}  a: {{b: , c: ''}}{end}  ø:{end}  d:   # later{end}  e:"
    assert variables(tmp_path, text) == {"a": {"b": None, "c": ""}, "ø": None, "d": None, "e": None}


def test_data_that_looks_like_a_field_can_be_kept(tmp_path):
    text = HEAD + "arrivals: {a: {dist: constant, value: 1, spawn: t}}\ntasks: {t: {payload: "
    text += "{a: {literal: attr.x}, b: {exp: 60}, c: {choice: [{literal: {pick: 1}}]}}}}"
    [event] = collect(load(tmp_path, text), 1.5).events
    assert event["value"] == {"a": "attr.x", "b": {"exp": 60}, "c": {"pick": 1}}


@pytest.mark.parametrize(
    ("section", "entry"),
    [("tasks", "t{0}: {{next: tt{0}}}"), ("scenario", "- {{at: 1, path: S.v{0}, value: 1}}")],
)
def test_only_the_first_of_many_unknown_names_are_searched_for(tmp_path, section, entry):
    entries = "".join(f"\n  {entry.format(n)}" for n in range(50))
    said = refusal(tmp_path, f"{HEAD}variables: {{v: 1}}\n{section}:{entries}").splitlines()
    assert [";" in line for line in said] == [True] * 20 + [False] * 30


def test_an_arrival_that_starts_nothing_is_pointed_out(tmp_path, caplog):
    load(tmp_path, HEAD + "arrivals: {people: {dist: constant, value: 1}}").run(5)
    assert caplog.messages == ["The arrival 'people' starts nothing; give it a `spawn` task."]
