// Numbers, times and names as people read them.

const UNITS = [
  ["d", 86400],
  ["h", 3600],
  ["min", 60],
  ["s", 1],
];
const short = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

export const count = new Intl.NumberFormat("en").format;

export const number = (value) =>
  Math.abs(value) >= 1e4
    ? compact.format(value)
    : value >= 1e3
      ? count(Math.round(value))
      : short.format(value);

/** The largest unit of which `seconds` is at least two, as its name and its length. */
const timeUnit = (seconds) =>
  UNITS.find(([, length]) => seconds >= 2 * length) ??
  (seconds && seconds < 0.1 ? ["ms", 0.001] : ["s", 1]);

/** The shortest unit in which something happens at least once. */
const rateUnit = (perSecond) =>
  UNITS.findLast(([, length]) => perSecond * length >= 1) ?? UNITS[perSecond ? 0 : 3];

export function rate(perSecond) {
  if (!perSecond) return "–";
  const [unit, length] = rateUnit(perSecond);
  return `${number(Number((perSecond * length).toPrecision(2)))}/${unit}`;
}

export function span(seconds) {
  const [unit, length] = timeUnit(seconds);
  return `${number(seconds / length)} ${unit}`;
}

export function elapsed(seconds) {
  const days = Math.floor(seconds / 86400);
  const time = new Date((seconds % 86400) * 1000).toISOString().slice(11, 19);
  return `+${days ? `${days} d ` : ""}${time}`;
}

/** A function from simulation time to what the run's clocks show, by the offset in force now. */
export function clockOf(state) {
  const origin = Date.parse(`${state.timestamp.slice(0, 23)}Z`) - state.sim_ts * 1000;
  return (time) => new Date(origin + time * 1000).toISOString().slice(0, 23).replace("T", " ");
}

/** A handy unit for a value that is held in `base`: its name, and what to multiply the value by. */
export function handy(base, held) {
  if (!base) return ["", 1];
  const [name, length] = base === "s" ? timeUnit(held) : rateUnit(held);
  return base === "s" ? [name, 1 / length] : [`/${name}`, length];
}

export function difference(change) {
  const [unit, scale] = handy(change.unit, change.old);
  const side = (held) => value(unit ? held * scale : held);
  return `${side(change.old)} → ${side(change.new)}${change.unit === "s" ? " " : ""}${unit}`;
}

export const value = (held) =>
  typeof held === "number" && !Number.isInteger(held)
    ? String(Number(Math.abs(held) < 1 ? held.toPrecision(4) : held.toFixed(4)))
    : String(held);

export const partName = (part) => part.slice(part.indexOf(".") + 1);

export const localPath = (path, state) =>
  path.startsWith(`${state.sim_id}.`) ? path.slice(state.sim_id.length + 1) : path;
