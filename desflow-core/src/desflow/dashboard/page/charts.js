// The charts, with a marker at each change.

import { byId, html, setText } from "./dom.js";
import * as format from "./format.js";

const COLOURS = 8;
const TICKS = [
  { dtickrange: [null, 999], value: "%M:%S.%L" },
  { dtickrange: [1000, 59_999], value: "%H:%M:%S" },
  { dtickrange: [60_000, 21_599_999], value: "%H:%M" },
  { dtickrange: [21_600_000, 86_399_999], value: "%a %H:%M" },
  { dtickrange: [86_400_000, "M1"], value: "%b %e" },
  { dtickrange: ["M1", null], value: "%b %Y" },
];

// `unit` gives the name of a chart's unit and what to multiply by, for its highest value.
const CHARTS = {
  queue_length: { title: "Queue length", unit: () => ["waiting", 1], least: 4, filled: true },
  utilization: { title: "Utilization", unit: () => ["%", 100], least: 100 },
  throughput: {
    title: "Throughput",
    unit: (highest) => format.handy("/s", highest),
    least: 1,
  },
  wait: {
    title: "Mean wait",
    unit: (highest) => format.handy("s", highest),
    least: 1,
  },
  level: { title: "Stock level", unit: () => ["", 1], least: 1, filled: true },
};

const figures = Object.entries(CHARTS).map(([name, chart]) => {
  const [unit, legend, plot] = [
    html("span"),
    html("ul", { class: "legend" }),
    html("div", { class: "plot" }),
  ];
  const caption = html("figcaption", {}, html("h3", {}, chart.title), unit);
  const element = html("figure", { id: `chart-${name}`, hidden: "" }, caption, plot, legend);
  byId("charts").append(element);
  return { name, chart, element, unit, legend, plot };
});

/** Plotly reads a few HTML tags in text. */
const literal = (text) => text.replace(/[&<>]/g, (mark) => `&#${mark.charCodeAt(0)};`);

const slots = new Map();

/** A part keeps its colour from chart to chart, and while others come and go. */
function assignColours(parts) {
  const used = new Set();
  const kept = parts.filter(
    (part) => slots.has(part) && !used.has(slots.get(part)) && used.add(slots.get(part)),
  );
  for (const part of parts.filter((each) => !kept.includes(each))) {
    let slot = 0;
    while (used.has(slot)) slot++;
    used.add(slot);
    slots.set(part, slot % COLOURS);
  }
}

function markers(changes, clock, state, colour) {
  const describe = (change) =>
    literal(`${format.localPath(change.path, state)}: ${format.difference(change)}`);
  const times = changes.map((change) => clock(change.sim_ts));
  const shared = { yaxis: "y2", name: "", opacity: changes.length > 30 ? 0.35 : 1 };
  return [
    {
      ...shared,
      x: times.flatMap((time) => [time, time, time]),
      y: times.flatMap(() => [0, 1, null]),
      mode: "lines",
      line: { color: colour, width: 1, dash: "dot" },
      hoverinfo: "skip",
    },
    {
      ...shared,
      x: times,
      y: times.map(() => 1),
      mode: "markers",
      marker: { color: colour, symbol: "triangle-down", size: 9 },
      cliponaxis: false,
      text: changes.map(describe),
      hovertemplate: "%{text}<extra></extra>",
    },
  ];
}

function layout(plot, x, top, theme) {
  const axis = { fixedrange: true, zeroline: false, gridcolor: theme("grid") };
  return {
    width: plot.clientWidth,
    height: plot.clientHeight,
    margin: { l: 42, r: 8, t: 8, b: 22 },
    paper_bgcolor: theme("panel"),
    plot_bgcolor: theme("panel"),
    font: { family: theme("font"), size: 11, color: theme("muted") },
    showlegend: false,
    dragmode: false,
    hovermode: "x unified",
    hoverlabel: {
      bgcolor: theme("panel"),
      bordercolor: theme("line"),
      font: { color: theme("text") },
      namelength: 30,
    },
    xaxis: {
      ...axis,
      type: "date",
      range: [x[0], x.at(-1)],
      showgrid: false,
      nticks: 5,
      tickangle: 0,
      tickformatstops: TICKS,
      hoverformat: "%b %e, %H:%M:%S",
      spikecolor: theme("muted"),
      spikethickness: 1,
    },
    yaxis: {
      ...axis,
      range: [-top * 0.02, top * 1.08],
      nticks: 5,
      ticklabelstandoff: 4,
      hoverformat: ",.3~r",
    },
    yaxis2: { overlaying: "y", range: [0, 1], visible: false, fixedrange: true },
  };
}

export function drawCharts(charts, changes, state) {
  const style = getComputedStyle(document.documentElement);
  const theme = (name) => style.getPropertyValue(`--${name}`).trim();
  const clock = format.clockOf(state);
  const x = charts.times.map(clock);
  const marked = changes.filter((change) => change.sim_ts >= charts.times[0]);
  for (const name of ["queue_length", "throughput", "level"])
    assignColours(Object.keys(charts[name]));
  for (const { name, element } of figures) element.hidden = !Object.keys(charts[name]).length;
  for (const { name, chart, unit, legend, plot } of figures.filter(
    ({ element }) => !element.hidden,
  )) {
    const lines = Object.entries(charts[name]);
    const highest = Math.max(0, ...lines.flatMap(([, values]) => values));
    const [unitName, scale] = chart.unit(highest);
    const traces = lines.map(([part, values]) => {
      const color = theme(`series-${slots.get(part)}`);
      const y = values.map((each) => (each === null ? null : each * scale));
      const area =
        chart.filled && lines.length <= 3 ? { fill: "tozeroy", fillcolor: `${color}1a` } : {};
      return {
        x,
        y,
        name: literal(format.partName(part)),
        mode: "lines",
        line: { color, width: 1.75 },
        ...area,
      };
    });
    setText(unit, unitName.replace("/", "per "));
    legend.replaceChildren(
      ...lines.map(([part], n) => {
        const latest = traces[n].y.at(-1);
        const item = html(
          "li",
          {},
          html("span", {}, format.partName(part)),
          html("b", {}, latest === null ? "–" : format.number(Number(latest.toFixed(2)))),
        );
        item.style.setProperty("--colour", traces[n].line.color);
        return item;
      }),
    );
    const top = Math.max(chart.least, highest * scale);
    const data = [...traces, ...markers(marked, clock, state, theme("muted"))];
    Plotly.react(plot, data, layout(plot, x, top, theme), { displayModeBar: false });
  }
}
