// A layered drawing of a directed graph, after Sugiyama: turn the edges that close cycles, put the
// nodes in layers, order each layer so that few edges cross, and line up the ends of heavy edges.
//
// Nodes have a `width` that they take up, a `boxWidth` on which edges may end, and a `height`. They
// get the `x` of their middle and the `y` of their top. The first node is the root. Edges have
// `from`, `to` and `weight`. They get `isBack`, and but for loops on one node, `points`: a route from
// top to bottom. It passes between the nodes if the edge `isRouted`, and else runs straight.

const LAYOUT = {
  nodeGap: 30,
  routeGap: 12,
  layerGap: 46,
  orderSweeps: 6,
  placeSweeps: 16,
  waypoints: 4000, // an interpreter's edges would need millions
};

function layOut(nodes, edges) {
  for (const node of nodes) Object.assign(node, { above: [], below: [], layer: 0 });
  const spanning = edges.filter((edge) => edge.from !== edge.to);
  const order = turnBackEdges(nodes, edges);
  assignLayers(order, spanning);
  const layers = fillLayers(order, chooseRouted(spanning));
  orderLayers(layers);
  const size = { width: placeAcross(layers), height: placeDown(layers) };
  for (const node of nodes) spreadPorts(node);
  for (const edge of spanning) edge.points = edge.isRouted ? routeOf(edge) : shortcutOf(edge);
  return size;
}

function edgesBy(nodes, edges, end) {
  const lists = new Map(nodes.map((node) => [node, []]));
  for (const edge of edges) lists.get(edge[end]).push(edge);
  return lists;
}

// Walks depth first, heavy edges first, so that hot paths run downwards. Gives each edge its `upper`
// and `lower` end, and returns the nodes with each upper end before its lower one.
function turnBackEdges(nodes, edges) {
  const unwalked = edgesBy(
    nodes,
    [...edges].sort((a, b) => a.weight - b.weight),
    "from",
  );
  const [seen, finished] = [new Set(), new Set()];
  for (const root of nodes) {
    const path = seen.has(root) ? [] : [root];
    while (path.length) {
      const node = path.at(-1);
      const edge = unwalked.get(node).pop();
      seen.add(node);
      if (!edge) {
        finished.add(path.pop());
        continue;
      }
      edge.isBack = seen.has(edge.to) && !finished.has(edge.to);
      [edge.upper, edge.lower] = edge.isBack ? [edge.to, edge.from] : [edge.from, edge.to];
      if (!seen.has(edge.to)) path.push(edge.to);
    }
  }
  return [...finished].reverse();
}

// Each node goes just below all that lead to it. One that nothing leads to sinks to what it leads to.
function assignLayers(order, edges) {
  const [down, up] = [edgesBy(order, edges, "upper"), edgesBy(order, edges, "lower")];
  for (const node of order)
    for (const { lower } of down.get(node)) lower.layer = Math.max(lower.layer, node.layer + 1);
  for (const node of order)
    if (!up.get(node).length && down.get(node).length)
      node.layer =
        down.get(node).reduce((least, { lower }) => Math.min(least, lower.layer), Infinity) - 1;
}

// Heavy and short edges are led around the nodes. If that takes too many waypoints, the others
// are not.
function chooseRouted(edges) {
  const waypoints = (edge) => edge.lower.layer - edge.upper.layer - 1;
  let needed = 0;
  for (const edge of [...edges].sort((a, b) => waypoints(a) / a.weight - waypoints(b) / b.weight))
    edge.isRouted = (needed += waypoints(edge)) <= LAYOUT.waypoints;
  return edges.filter((edge) => edge.isRouted);
}

// Cuts each edge into `links` between neighbouring layers, with a waypoint in each layer it passes.
function fillLayers(order, edges) {
  const layers = Array.from({ length: most(order, (node) => node.layer) + 1 }, () => []);
  for (const node of order) layers[node.layer].push(node);
  for (const edge of edges) {
    edge.links = [];
    for (let upper = edge.upper; upper !== edge.lower;) {
      const layer = upper.layer + 1;
      const lower =
        layer === edge.lower.layer
          ? edge.lower
          : { isWaypoint: true, width: 0, height: 0, above: [], below: [], layer };
      if (lower.isWaypoint) layers[layer].push(lower);
      const stiffness = upper.isWaypoint && lower.isWaypoint ? 6 : 1; // long edges should run straight
      const link = { upper, lower, weight: edge.weight * stiffness, upperPort: 0, lowerPort: 0 };
      upper.below.push(link);
      lower.above.push(link);
      edge.links.push(link);
      upper = lower;
    }
  }
  return layers;
}

function crossings(layer) {
  const ends = layer.flatMap((node) =>
    node.below.map((link) => link.lower.index).sort((a, b) => a - b),
  );
  const passed = [];
  return sum(ends, (end) => {
    const at = rank(passed, (index) => index, end);
    passed.splice(at, 0, end);
    return passed.length - 1 - at;
  });
}

// Sorts each layer by where its neighbours are, down and up by turns, and keeps the best outcome.
function orderLayers(layers) {
  const number = (layer) => layer.forEach((node, index) => (node.index = index));
  let best = { crossings: Infinity };
  layers.forEach(number);
  for (let sweep = 0; sweep < LAYOUT.orderSweeps && best.crossings > 0; sweep++) {
    const [side, end] = sweep % 2 ? ["below", "lower"] : ["above", "upper"];
    for (const layer of sweep % 2 ? [...layers].reverse() : layers) {
      for (const node of layer)
        node.pull = node[side].length
          ? sum(node[side], (link) => link[end].index) / node[side].length
          : node.index;
      number(layer.sort((a, b) => a.pull - b.pull));
    }
    const count = sum(layers, crossings);
    if (count < best.crossings)
      best = { crossings: count, layers: layers.map((layer) => [...layer]) };
  }
  best.layers.forEach((layer, i) => number((layers[i] = layer)));
}

// Moves the nodes of a layer as near to their `target` as their order and widths allow. Neighbours
// that would overlap are pooled, and share one weighted mean.
function packLayer(layer) {
  const pools = [];
  let offset = 0;
  layer.forEach((node, i) => {
    const left = layer[i - 1];
    if (left) {
      const gap = left.isWaypoint && node.isWaypoint ? LAYOUT.routeGap : LAYOUT.nodeGap;
      offset += left.width / 2 + gap + node.width / 2;
    }
    node.x = offset;
    const pool = { first: i, weight: node.pull, shift: node.target - offset };
    while (pools.length && pools.at(-1).shift > pool.shift) {
      const { first, weight, shift } = pools.pop();
      pool.shift = (pool.shift * pool.weight + shift * weight) / (pool.weight + weight);
      Object.assign(pool, { first, weight: pool.weight + weight });
    }
    pools.push(pool);
  });
  pools.forEach(({ first, shift }, i) =>
    layer.slice(first, pools[i + 1]?.first).forEach((node) => (node.x += shift)),
  );
}

// Draws a node towards its neighbours. Those within `slack` pull hardest, so that most edges end up
// quite straight instead of all a little bent.
function chooseTarget(node, slack) {
  let [pull, moment] = [1e-6, 1e-6 * node.x];
  const attract = (link, { x }) => {
    const force = link.weight / (Math.abs(x - node.x) + slack);
    pull += force;
    moment += force * x;
  };
  for (const link of node.above) attract(link, link.upper);
  for (const link of node.below) attract(link, link.lower);
  node.pull = pull;
  node.target = moment / pull;
}

// Returns the width.
function placeAcross(layers) {
  const all = layers.flat();
  for (const node of all) Object.assign(node, { target: 0, pull: 1 });
  layers.forEach(packLayer);
  for (let sweep = 0; sweep < LAYOUT.placeSweeps; sweep++)
    for (const layer of sweep % 2 ? [...layers].reverse() : layers) {
      for (const node of layer) chooseTarget(node, 400 / (sweep + 1));
      packLayer(layer);
    }
  const left = all.reduce((least, node) => Math.min(least, node.x - node.width / 2), Infinity);
  for (const node of all) node.x -= left;
  return most(all, (node) => node.x + node.width / 2);
}

// Returns the height. A gap grows with the distance that its edges must cover sideways.
function placeDown(layers) {
  let y = 0;
  for (const layer of layers) {
    const reach = most(layer, (node) =>
      most(node.above, (link) => Math.abs(link.upper.x - node.x)),
    );
    y += layer === layers[0] ? 0 : LAYOUT.layerGap + Math.min(reach / 16, 2 * LAYOUT.layerGap);
    const bottom = y + most(layer, (node) => node.height);
    for (const node of layer) Object.assign(node, { y, bottom });
    y = bottom;
  }
  return y;
}

// Gives each link its own place on the top or bottom side of a node, in the order of its other end.
function spreadPorts(node) {
  for (const [links, end, port] of [
    [node.above, "upper", "lowerPort"],
    [node.below, "lower", "upperPort"],
  ]) {
    const step = Math.min(node.boxWidth / (links.length + 1), 64);
    links
      .sort((a, b) => a[end].x - b[end].x)
      .forEach((link, i) => (link[port] = (i - (links.length - 1) / 2) * step));
  }
}

function routeOf(edge) {
  const start = [edge.upper.x + edge.links[0].upperPort, edge.upper.y + edge.upper.height];
  const crossing = ({ upper, lower, upperPort, lowerPort }) => [
    [upper.x + upperPort, upper.bottom],
    [lower.x + lowerPort, lower.y],
  ];
  return [start, ...edge.links.flatMap(crossing)];
}

function shortcutOf({ upper, lower }) {
  return [
    [upper.x, upper.y + upper.height],
    [lower.x, lower.y],
  ];
}
