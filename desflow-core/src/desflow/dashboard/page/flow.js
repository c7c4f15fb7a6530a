// The diagram: a card for each part of the model, and the ways between them.

import { byId, html, setText, svg } from "./dom.js";
import * as format from "./format.js";
import { arrange } from "./layout.js";

const MOST_UNITS = 12;
const MOST_DOTS = 12;
const SMALLEST_SCALE = 0.6;
const flow = byId("flow");
let cards = [];
let drawn;

const row = (...children) => html("span", { class: "row" }, ...children);

function meter() {
  const [name, amount, bar] = [
    html("span", { class: "name" }),
    html("span"),
    html("span", { class: "bar" }),
  ];
  const [dots, waiting] = [html("span", { class: "dots" }), html("span", { class: "waiting" })];
  const element = html("span", { class: "meter" }, row(name, amount), bar, row(dots, waiting));
  function show(label, used, capacity, queue, units) {
    setText(name, label);
    setText(
      amount,
      `${format.number(used)} / ${capacity === null ? "∞" : format.number(capacity)}`,
    );
    bar.style.setProperty("--share", capacity ? Math.min(1, used / capacity) : Math.sign(used));
    bar.style.setProperty("--units", units && capacity && capacity <= MOST_UNITS ? capacity : 1);
    dots.style.setProperty("--dots", Math.min(queue, MOST_DOTS));
    setText(waiting, `${format.number(queue)} waiting`);
    element.classList.toggle("queued", queue > 0);
  }
  return { element, show };
}

function makeCard(node, choose) {
  const stock = ["store", "container"].includes(node.kind);
  const meters = stock ? [meter()] : node.resources.map(meter);
  const [rate, note] = [html("span", { class: "rate" }), html("span", { class: "note name" })];
  const name = html("strong", { class: "name" }, node.name);
  const body = meters.length
    ? [row(name, rate), ...meters.map((each) => each.element)]
    : [name, row(note, rate)];
  const attributes = { type: "button", class: `card ${node.kind}`, title: node.id, tabindex: -1 };
  const element = html("button", attributes, ...body);
  if (node.kind !== "arrival") element.addEventListener("click", () => choose(node.id));

  function update({ parts, rates, bottleneck }, focus) {
    const part = node.kind === "arrival" ? `flows.${node.name}` : node.id;
    const own = parts[part] ?? {};
    setText(rate, part in rates ? format.rate(rates[part]) : "");
    if (node.kind === "arrival") setText(note, `${format.number(own.in_system ?? 0)} inside`);
    else if ("in_progress" in own) setText(note, `${format.number(own.in_progress)} active`);
    else setText(note, part in parts ? `${format.number(own.finished ?? 0)} done` : "Python");
    if (stock && part in parts) {
      meters[0].show("level", own.level, own.capacity, own.getters_waiting + own.putters_waiting);
    }
    node.resources.forEach((resource, n) => {
      const held = parts[resource];
      const label = node.kind === "resource" ? "busy" : format.partName(resource);
      if (held)
        meters[n].show(
          held.down ? `${label} · down` : label,
          held.in_use,
          held.capacity,
          held.queue_length,
          true,
        );
    });
    element.classList.toggle("bottleneck", node.resources.includes(bottleneck));
    if (node.kind !== "arrival") element.ariaPressed = node.id === focus;
  }
  const width = meters.length ? 172 : 148;
  return { node, element, update, width, height: meters.length ? 38 + 50 * meters.length : 54 };
}

/** The edges are drawn once, and each row of the diagram is a window onto them. */
function drawEdges(curves, point, rows) {
  const head = svg("path", { d: "M0 1 9 5 0 9z" });
  const size = { markerWidth: 10, markerHeight: 10, markerUnits: "userSpaceOnUse" };
  const arrow = svg("marker", { id: "arrow", refX: 9, refY: 5, orient: "auto", ...size }, head);
  const paths = curves.map(({ edge, segments }) => {
    const steps = segments.map(
      ([from, ...rest], n) => `${n ? "L" : "M"}${point(from)}C${rest.map(point)}`,
    );
    return svg("path", { class: `edge ${edge.kind}`, d: steps.join("") });
  });
  const windows = rows.map(({ from, length, top, breadth }) => {
    const [[x, y], [width, height]] = [point([0, top]), point([length, breadth])];
    const viewBox = [...point([from, 0]), width, height].join(" ");
    return svg("svg", { x, y, width, height, viewBox }, svg("use", { href: "#edges" }));
  });
  return svg(
    "svg",
    { "aria-hidden": true },
    svg("defs", {}, arrow, svg("g", { id: "edges" }, ...paths)),
    ...windows,
  );
}

/** A long diagram breaks between layers into rows, as text does into lines. */
function wrap({ starts, length, breadth }, room) {
  const cuts = [...starts.map((start) => Math.max(0, start - 18)), length];
  const rows = [];
  for (let n = 1; n < cuts.length; n++) {
    if (!rows.length || cuts[n] - rows.at(-1).from > room) {
      rows.push({ from: cuts[n - 1], top: rows.length * (breadth + 28), breadth });
    }
    rows.at(-1).length = cuts[n] - rows.at(-1).from;
  }
  return rows;
}

/** Two ways between the same nodes would hide each other, so they are drawn as one. */
function merged(edges) {
  const groups = Map.groupBy(edges, (edge) => JSON.stringify([edge.source, edge.target]));
  const label = (group) =>
    group
      .map((edge) => edge.label)
      .filter(Boolean)
      .join(", ");
  return [...groups.values()].map((group) => ({ ...group[0], label: label(group) }));
}

function diagram(linked, edges, room) {
  const down = room < 560;
  const point = ([along, across]) => (down ? [across, along] : [along, across]);
  const nodes = linked.map(({ node, width, height }) => {
    const [length, breadth] = point([width, height]);
    return { ...node, length, breadth };
  });
  const gap = (labelled) => (labelled ? (down ? 64 : 80) : 30);
  const layout = arrange(nodes, merged(edges), gap);
  const [natural] = point([layout.length, layout.breadth]);
  const fits = natural * SMALLEST_SCALE <= room;
  const zoom = fits ? Math.min(room / natural, 1.1) : 0.85;
  const rows = wrap(layout, fits || down || layout.breadth > 360 ? Infinity : room / zoom);

  function place(element, [along, across]) {
    const { from, top } = rows.findLast((each) => each.from <= along);
    const [x, y] = point([along - from, across + top]);
    Object.assign(element.style, { left: `${x}px`, top: `${y}px` });
    return element;
  }
  const labels = layout.curves
    .filter(({ edge }) => edge.label)
    .map(({ edge, label }) => place(html("span", { class: "label" }, edge.label), label));
  const placed = linked.map(({ node, element }) => {
    const { along, across } = layout.items.get(node.id);
    return place(element, [along, across]);
  });
  const canvas = html(
    "div",
    { class: "canvas" },
    drawEdges(layout.curves, point, rows),
    ...labels,
    ...placed,
  );
  const [width, height] = point([
    Math.max(...rows.map((each) => each.length)),
    rows.at(-1).top + layout.breadth,
  ]);
  Object.assign(canvas.style, { width: `${width}px`, height: `${height}px`, zoom });
  return canvas;
}

export function drawFlow({ nodes, edges }, choose) {
  const room = flow.clientWidth - 34;
  const shape = JSON.stringify([nodes, room]);
  if (shape === drawn) return;
  drawn = shape;
  const focused = cards.find((card) => card.element === document.activeElement)?.node.id;
  cards = nodes.map((node) => makeCard(node, choose));
  for (const { element, width, height } of cards)
    Object.assign(element.style, { width: `${width}px`, height: `${height}px` });
  const ends = new Set(edges.flatMap((edge) => [edge.source, edge.target]));
  const { linked = [], loose = [] } = Object.groupBy(cards, (card) =>
    ends.has(card.node.id) ? "linked" : "loose",
  );
  flow.replaceChildren();
  if (linked.length) flow.append(diagram(linked, edges, room));
  if (loose.length)
    flow.append(html("div", { class: "loose" }, ...loose.map((card) => card.element)));
  if (cards.length) cards[0].element.tabIndex = 0;
  else flow.append(html("p", { class: "empty" }, "This model has no tasks, resources or stocks"));
  cards.find((card) => card.node.id === focused)?.element.focus();
}

export function updateFlow(state, focus) {
  for (const card of cards) card.update(state, focus);
  byId("bottleneck").hidden = !state.bottleneck;
  if (state.bottleneck)
    setText(byId("bottleneck"), `Bottleneck: ${format.partName(state.bottleneck)}`);
}

export function reveal() {
  const card = flow.querySelector(".bottleneck");
  card?.focus();
  card?.scrollIntoView({ block: "nearest", inline: "center" });
}

// The diagram is one tab stop however many cards it has, and the arrow keys move within it.
flow.addEventListener("focusin", ({ target }) => {
  for (const { element } of cards) element.tabIndex = element === target ? 0 : -1;
});
flow.addEventListener("keydown", (event) => {
  const at = cards.findIndex((card) => card.element === event.target);
  const moves = {
    ArrowRight: at + 1,
    ArrowDown: at + 1,
    ArrowLeft: at - 1,
    ArrowUp: at - 1,
    Home: 0,
    End: cards.length - 1,
  };
  if (!(event.key in moves)) return;
  event.preventDefault();
  cards[moves[event.key]]?.element.focus();
});
