// The page holds the latest of each view, and draws those that have changed once a frame.

import { listen } from "./api.js";
import { drawCharts } from "./charts.js";
import { drawControls } from "./controls.js";
import { byId } from "./dom.js";
import { drawFlow, reveal, updateFlow } from "./flow.js";
import { partName } from "./format.js";
import { drawChanges, drawEvents, drawLost, drawStatus } from "./status.js";

const NAMES = ["state", "graph", "controls", "changes", "records", "charts"];
const options = { search: "", span: "recent", focus: "" };
const views = {};
const stale = new Set();
let source,
  charting,
  restUntil = 0;

const complete = () => NAMES.every((name) => name in views);

function take(name, view) {
  if (name === "lost") {
    if (stale.size && complete()) draw();
    drawLost(views.state);
  } else if (name !== "end") {
    views[name] = view;
    redraw(name);
  }
}

function redraw(...names) {
  if (!stale.size) requestAnimationFrame(draw);
  for (const name of names) stale.add(name);
}

function draw() {
  if (!complete()) return requestAnimationFrame(draw);
  const { state, graph, controls, changes, records } = views;
  const due = new Set(stale);
  stale.clear();
  if (due.has("graph")) drawFlow(graph, focusOn);
  if (due.has("state")) drawStatus(state);
  if (due.has("state") || due.has("graph")) updateFlow(state, options.focus);
  if (due.has("controls")) drawControls(controls, state, options.search);
  if (due.has("changes")) drawChanges(changes, state);
  if (due.has("records")) drawEvents(records);
  if (due.has("charts") || due.has("changes"))
    charting ??= setTimeout(chart, restUntil - performance.now());
}

/** Charts are slow to draw, so they take at most a fifth of the page's time. */
function chart() {
  const began = performance.now();
  charting = null;
  if (window.Plotly) drawCharts(views.charts, views.changes, views.state);
  restUntil = performance.now() + Math.min(4 * (performance.now() - began), 2000);
}

function choose(chosen) {
  Object.assign(options, chosen);
  source?.close();
  source = listen(NAMES, options, take);
}

function focusOn(part) {
  choose({ focus: part === options.focus ? "" : part });
  byId("focus").hidden = !options.focus;
  byId("focus").textContent = `Only ${partName(part)} ✕`;
}

let typing;
byId("search").addEventListener("input", ({ target }) => {
  clearTimeout(typing);
  typing = setTimeout(choose, 120, { search: target.value });
});
byId("span").addEventListener("change", ({ target }) => choose({ span: target.value }));
byId("focus").addEventListener("click", () => focusOn(options.focus));
byId("bottleneck").addEventListener("click", reveal);

addEventListener("keydown", (event) => {
  const writing = event.target.matches("input[type=text], input[type=search], select");
  if (writing || event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.key === "/") byId("search").focus();
  else if (event.key.toLowerCase() === "p") byId("pause").click();
  else return;
  event.preventDefault();
});
addEventListener("resize", () => redraw("graph", "charts"));
addEventListener("load", () => redraw("charts"));
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => redraw("charts"));
choose({});
