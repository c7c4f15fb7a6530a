// Where each node and edge of the diagram goes. Layers follow each other `along` the flow, and the
// members of one stand side by side `across` it. An edge that skips a layer gets a lane there.

const LANE = 6;
const GAP = 14;

function lanes(nodes, edges) {
  const layers = [];
  const add = (item) => ((layers[item.layer] ??= []).push(item), item);
  const item = (layer, length, breadth) => ({ layer, length, breadth, before: [], after: [] });
  const items = new Map(nodes.map((n) => [n.id, add(item(n.layer, n.length, n.breadth))]));
  const shared = new Map();
  const routes = edges.map((edge) => {
    const [from, to] = [items.get(edge.source), items.get(edge.target)];
    const step = Math.sign(to.layer - from.layer);
    const stops = [from];
    for (let layer = from.layer + step; layer !== to.layer; layer += step) {
      const key = [layer, edge.kind, edge.target].join(); // edges to one target share their lanes
      if (!shared.has(key)) shared.set(key, add(item(layer, 0, LANE)));
      stops.push(shared.get(key));
    }
    stops.push(to);
    const forwards = step < 0 ? stops.toReversed() : stops;
    for (let n = 1; step && n < forwards.length; n++) {
      forwards[n].before.push(forwards[n - 1]);
      forwards[n - 1].after.push(forwards[n]);
    }
    return { edge, stops, step };
  });
  return { layers: layers.filter(Boolean), items, routes };
}

/** Put each member as near as the others allow to the middle of its neighbours on one side. */
function settle(layer, side) {
  for (const item of layer) {
    const near = item[side];
    item.wish = near.length
      ? near.reduce((sum, each) => sum + each.across, 0) / near.length
      : item.across;
  }
  layer.sort((a, b) => a.wish - b.wish);
  const blocks = []; // members that would overlap move as one
  for (const item of layer) {
    let block = {
      members: [item],
      size: item.breadth + GAP,
      start: item.wish - (item.breadth + GAP) / 2,
    };
    while (blocks.length && blocks.at(-1).start + blocks.at(-1).size > block.start) {
      const last = blocks.pop();
      const members = [...last.members, ...block.members];
      const pull = (block.start - last.size - last.start) * (block.members.length / members.length);
      block = { members, size: last.size + block.size, start: last.start + pull };
    }
    blocks.push(block);
  }
  for (let { members, start } of blocks) {
    for (const item of members) {
      item.across = start + (item.breadth + GAP) / 2;
      start += item.breadth + GAP;
    }
  }
}

/** `nodes` have a `length` and a `breadth`; `gap(labelled)` is the room between two layers. */
export function arrange(nodes, edges, gap) {
  const { layers, items, routes } = lanes(nodes, edges);
  const all = layers.flat();
  for (const item of all) item.across = 0;
  for (let pass = 0; pass < 4; pass++) {
    for (const layer of layers) settle(layer, "before");
    for (const layer of layers.toReversed()) settle(layer, "after");
  }
  for (const layer of layers) settle(layer, "before");
  const loops = routes.some((route) => !route.step) ? 30 : 0;
  const top =
    all.reduce((least, item) => Math.min(least, item.across - item.breadth / 2), Infinity) - loops;
  for (const item of all) item.across -= top;
  const labelled = new Set(
    routes.filter((r) => r.step && r.edge.label).map((r) => r.stops[0].layer + Math.min(r.step, 0)),
  );
  let length = 0;
  for (const layer of layers) {
    const depth = Math.max(...layer.map((item) => item.length));
    for (const item of layer)
      Object.assign(item, { along: length + depth / 2, length: item.length || depth });
    length += depth + (layer === layers.at(-1) ? 0 : gap(labelled.has(layer[0].layer)));
  }
  const breadth = all.reduce((most, item) => Math.max(most, item.across + item.breadth / 2), 0);
  const starts = layers.map(
    (layer) => layer[0].along - Math.max(...layer.map((item) => item.length)) / 2,
  );
  return { items, length, breadth, starts, curves: routes.map(curve) };
}

/** An edge as cubic segments of [along, across] points, and the place for its label. */
function curve({ edge, stops, step }) {
  if (!step) {
    const [x, y] = [stops[0].along, stops[0].across - stops[0].breadth / 2];
    return {
      edge,
      segments: [
        [
          [x + 24, y],
          [x + 24, y - 26],
          [x - 24, y - 26],
          [x - 24, y],
        ],
      ],
      label: [x, y - 20],
    };
  }
  // An edge that leads back meets a node off its centre, clear of those that lead on.
  const side = (item, sign) => [
    item.along + (sign * item.length) / 2,
    item.across + (step < 0 ? item.breadth / 3 : 0),
  ];
  const segments = stops.slice(1).map((stop, n) => {
    const [from, to] = [side(stops[n], step), side(stop, -step)];
    const middle = (from[0] + to[0]) / 2;
    return [from, [middle, from[1]], [middle, to[1]], to];
  });
  const [from, , , to] = segments[0];
  return { edge, segments, label: [(from[0] + to[0]) / 2, from[1] + (to[1] - from[1]) * 0.6] };
}
