// The header, and the tables of sinks, changes and events.

import { put } from "./api.js";
import { byId, html, setText } from "./dom.js";
import * as format from "./format.js";

const SPEEDS = [0.1, 0.5, 1, 2, 5, 10, 30, 60, 600, 3600];
const [pause, speed] = [byId("pause"), byId("speed")];
let paused = false;
let factor;

pause.addEventListener("click", () => put("run", { paused: (paused = !paused) }));
speed.addEventListener("change", () => put("run", { factor: Number(speed.value) }));

function showStatus(kind, text, steerable) {
  byId("status").dataset.kind = kind;
  setText(byId("status"), text);
  for (const group of document.querySelectorAll(".steers")) group.disabled = !steerable;
}

export function drawLost(state) {
  byId("search").disabled = byId("span").disabled = true;
  if (!state || ["running", "paused"].includes(state.status))
    showStatus("lost", "Disconnected", false);
}

export function drawStatus(state) {
  const { status, share } = state;
  const stage = state.backfilling ? "Backfill" : state.factor === 1 ? "Live" : "Running";
  const word = status === "running" ? stage : status[0].toUpperCase() + status.slice(1);
  const done = share === null || status === "finished" ? "" : ` · ${Math.floor(share * 100)}%`;
  paused = status === "paused";
  byId("search").disabled = byId("span").disabled = false;
  showStatus(status, word + done, paused || status === "running");
  document.title = `${state.sim_id} · desflow`;
  setText(byId("name"), state.sim_id);
  byId("name").title = `Run ${state.run_id}`;
  setText(byId("sim-clock"), state.timestamp.slice(0, 19).replace("T", " "));
  setText(byId("sim-elapsed"), format.elapsed(state.sim_seconds));
  setText(byId("wall-clock"), new Date().toTimeString().slice(0, 8));
  setText(byId("wall-elapsed"), format.elapsed(state.wall_seconds));
  setText(byId("lag"), state.factor ? format.span(Number(state.lag.toFixed(1))) : "–");
  byId("lag").classList.toggle("warning", state.lag >= 1);
  Object.assign(byId("progress"), { hidden: share === null, value: share ?? 0 });
  setText(pause, paused ? "Resume" : "Pause");
  pause.classList.toggle("primary", paused);
  if (factor !== state.factor) drawSpeeds((factor = state.factor));
  const cells = (sink) => [sink.name, format.count(sink.delivered), format.count(sink.backlog)];
  fillTable("sinks", state.sinks.map(cells));
}

function drawSpeeds() {
  const factors = [...new Set([...SPEEDS.map((each) => 1 / each), 0, factor])].sort(
    (a, b) => b - a,
  );
  const name = (each) =>
    each === 0 ? "Full speed" : each === 1 ? "Real time" : `${format.number(1 / each)}×`;
  speed.replaceChildren(
    ...factors.map((each) => new Option(name(each), each, false, each === factor)),
  );
}

function fillTable(id, rows) {
  const cell = (content) =>
    html("td", typeof content === "string" ? { title: content } : {}, content);
  byId(id).replaceChildren(...rows.map((cells) => html("tr", {}, ...cells.map(cell))));
}

export function drawChanges(changes, state) {
  const clock = format.clockOf(state);
  const cells = (change) => [
    clock(change.sim_ts).slice(11, 19),
    format.localPath(change.path, state),
    format.difference(change),
  ];
  fillTable("changes", changes.slice(-50).reverse().map(cells));
}

/** A status as a badge with its details, and a payload as its JSON. */
function describe({ status, task, value }) {
  if (!status || value.endsWith("…")) {
    const badge = task && !status ? html("span", { class: "badge good" }, "finished") : "";
    return html(
      "span",
      { title: value },
      badge,
      " ",
      html("code", {}, value === "{}" ? "" : value),
    );
  }
  const { status: word, path_id: _, ...rest } = JSON.parse(value);
  const details = Object.keys(rest).length ? JSON.stringify(rest) : "";
  const usual = ["queued", "started", "resumed", "repaired"].includes(word);
  return html(
    "span",
    {},
    html("span", { class: usual ? "badge" : "badge hot" }, word),
    " ",
    html("code", {}, details),
  );
}

export function drawEvents(events) {
  const cells = (event) => [
    event.timestamp.slice(11, 23),
    event.key,
    event.task ?? "",
    describe(event),
  ];
  fillTable("events", events.toReversed().map(cells));
}
