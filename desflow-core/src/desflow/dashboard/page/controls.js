// A control for each registry path, in groups.

import { put } from "./api.js";
import { byId, html, setText } from "./dom.js";
import * as format from "./format.js";

const GROUPS = {
  arrival: "Arrivals",
  resources: "Resources",
  variables: "Variables",
  service: "Services",
  breakdown: "Breakdowns",
};
const SETTLING = 1500; // ms for which a sent value is shown while the run has yet to report it
const controls = new Map();
const groups = new Map();
let serial = 0;

const send = (path, value) => put(`parameters/${encodeURIComponent(path)}`, { value });

/** A bare number is in the unit shown. The run reads the rest, such as `36/h`, or refuses it. */
function parse(kind, text, scale) {
  if (kind === "text") return text;
  if (kind === "whole" || kind === "number")
    return text.trim() && isFinite(text) ? text / scale : text;
  try {
    return JSON.parse(text);
  } catch {
    return text;
  }
}

/** A slider reaches a round number well above the value, or its ceiling if that leaves room. */
function fit(slider, { kind, value, ceiling }) {
  const whole = kind === "whole";
  const size = Math.abs(value) || 0.25;
  const power = 10 ** Math.floor(Math.log10(size * 3));
  const round = [1, 2, 5, 10].map((each) => each * power).find((each) => each >= size * 3);
  const max =
    ceiling > value && ceiling <= 25 * Math.max(size, 1) ? ceiling : Math.max(round, whole ? 5 : 0);
  const step = whole ? 1 : Math.min(max / 100, power / 10);
  Object.assign(slider, { min: value < 0 ? -max : 0, max, step: step.toPrecision(6) });
}

function makeControl({ path, kind, unit: base, value: first }, name) {
  const [unit, scale] = format.handy(base, first);
  const id = `control-${serial++}`;
  const about = { "aria-describedby": `${id}-note`, "aria-label": `${path} ${unit}`.trim() };
  const type =
    kind === "switch"
      ? { type: "checkbox", role: "switch" }
      : { type: "text", autocomplete: "off", spellcheck: false };
  const field = html("input", { id, ...type, ...about });
  const slider = html("input", { type: "range", hidden: "", ...about });
  const note = html("p", { id: `${id}-note`, class: "refusal", role: "alert" });
  const lift = html("button", { type: "button" }, "Raise it");
  const limit = html("p", { class: "limit", hidden: "" }, html("span"), lift);
  const [, owner, key = ""] = name.match(/^(.*?)(?:\.([^.]*))?$/s);
  const label = html("label", { for: id, title: path }, owner, " ", html("span", {}, key));
  const element = html(
    "div",
    { class: `control ${kind}` },
    label,
    html("span", { class: "entry", "data-unit": unit }, field),
    slider,
    note,
    limit,
  );
  let held,
    sent,
    editing,
    refitting = true,
    sending = Promise.resolve();

  const current = () => (sent && performance.now() < sent.until ? sent.value : held.value);

  function show() {
    const value = unit && typeof current() === "number" ? current() * scale : current();
    if (editing) return;
    field.checked = value === true;
    const text =
      kind === "large" ? "" : kind === "json" ? JSON.stringify(value) : format.value(value);
    if (field.value !== text) field.value = text;
    slider.hidden = typeof value !== "number" || kind === "json" || path.endsWith(".max_cap");
    if (!slider.hidden) {
      if (refitting || value > Number(slider.max) || value < Number(slider.min))
        fit(slider, { ...held, value });
      refitting = false;
      slider.value = value;
      paint();
    }
    limit.hidden = !(
      path.endsWith(".current_cap") && (value === "inf" ? Infinity : value) > held.ceiling
    );
    setText(limit.firstChild, `max_cap holds this at ${held.ceiling}.`);
  }

  const paint = () =>
    slider.style.setProperty("--share", (slider.value - slider.min) / (slider.max - slider.min));

  function change(value) {
    const mine = (sent = { value, until: Infinity });
    editing = false;
    sending = sending.then(async () => {
      const answer = await send(path, value); // one at a time, so that they land in order
      setText(note, answer.error ?? "");
      field.ariaInvalid = Boolean(answer.error);
      if (sent === mine)
        sent = answer.error ? null : { value: answer.value, until: performance.now() + SETTLING };
      show();
      setTimeout(show, SETTLING + 50);
    });
  }

  if (kind === "large") field.placeholder = "too long to show";
  field.addEventListener("input", () => (editing = true));
  field.addEventListener("change", () =>
    change(kind === "switch" ? field.checked : parse(kind, field.value, scale)),
  );
  field.addEventListener("blur", () => (editing = false));
  field.addEventListener("keydown", ({ key }) => {
    if (key !== "Escape") return;
    editing = false;
    field.ariaInvalid = false;
    setText(note, "");
    show();
  });
  slider.addEventListener("input", () => {
    editing = true;
    field.value = slider.value;
    paint();
  });
  slider.addEventListener("change", () => change(slider.value / scale));
  slider.addEventListener("pointerup", () => (editing = false));
  lift.addEventListener("click", () => {
    send(path.replace(/current_cap$/, "max_cap"), current());
    field.focus();
  });

  function update(control) {
    if (
      held &&
      JSON.stringify(control.value) !== JSON.stringify(held.value) &&
      !path.endsWith(".level")
    ) {
      element.animate({ background: ["var(--accent-soft)", "transparent"] }, 1200);
    }
    if (sent?.value === control.value && sent.until < Infinity) sent = null;
    refitting ||= control.ceiling !== held?.ceiling;
    held = control;
    show();
  }
  return { element, update, kind };
}

function groupFor(section) {
  if (!groups.has(section)) {
    const title = Object.hasOwn(GROUPS, section)
      ? GROUPS[section]
      : section.charAt(0).toUpperCase() + section.slice(1);
    const [size, list] = [html("span"), html("div")];
    groups.set(section, {
      size,
      list,
      element: html("details", { open: "" }, html("summary", {}, title, size), list),
    });
  }
  return groups.get(section);
}

/** Makes `parent` hold `children`, and moves none that stay, which would take their focus. */
function reconcile(parent, children) {
  const wanted = new Set(children);
  for (const child of [...parent.children]) if (!wanted.has(child)) child.remove();
  children.forEach(
    (child, n) =>
      parent.children[n] === child || parent.insertBefore(child, parent.children[n] ?? null),
  );
}

function list(shown, state) {
  const split = ({ path }) => format.localPath(path, state).split(".");
  const sections = Map.groupBy(shown, (control) => split(control)[0]);
  const paths = new Set(shown.map((control) => control.path));
  for (const path of controls.keys()) if (!paths.has(path)) controls.delete(path);
  const order = [...new Set([...Object.keys(GROUPS), ...sections.keys()])].filter((each) =>
    sections.has(each),
  );
  for (const [section, members] of sections) {
    for (const control of members.filter((each) => controls.get(each.path)?.kind !== each.kind)) {
      controls.set(
        control.path,
        makeControl(control, split(control).slice(1).join(".") || section),
      );
    }
    setText(groupFor(section).size, String(members.length));
    reconcile(
      groupFor(section).list,
      members.map((control) => controls.get(control.path).element),
    );
  }
  reconcile(
    byId("controls"),
    order.map((section) => groupFor(section).element),
  );
}

export function drawControls({ controls: shown, matches }, state, search) {
  list(shown, state);
  for (const control of shown) controls.get(control.path).update(control);
  const more =
    matches > shown.length
      ? `Search to reach the other ${format.count(matches - shown.length)} paths`
      : "";
  setText(
    byId("controls-note"),
    matches ? more : search ? "No path matches" : "This model has no parameters",
  );
}
