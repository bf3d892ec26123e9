// Layered layout of the boxes in one container. Containers are laid out alone and only while open, which keeps a graph
// of thousands of nodes quick.
const GAP_X = 14;
const GAP_Y = 24;
const MAX_ROW_WIDTH = 900;
const MAX_WAYPOINTS = 2000;

/** The boxes in an order in which only the edges that close a cycle lead backwards. */
function flowOrder(boxes) {
  const order = [];
  const seen = new Set();
  const targets = new Set(boxes.flatMap((box) => box.next));
  for (const start of [...boxes.filter((box) => !targets.has(box)).reverse(), ...boxes]) {
    if (seen.has(start)) continue;
    seen.add(start);
    const stack = [[start, start.next.values()]];
    while (stack.length) {
      const next = stack.at(-1)[1].next().value;
      if (!next) order.push(stack.pop()[0]);
      else if (!seen.has(next)) {
        seen.add(next);
        stack.push([next, next.next.values()]);
      }
    }
  }
  return order.reverse();
}

/** Rows of boxes. A box lies below all that lead to it, and an input right above its first use. */
function layers(boxes) {
  const order = flowOrder(boxes);
  order.forEach((box, position) => Object.assign(box, { position, layer: 0, inputs: [], routes: new Map() }));
  const forward = (box) => box.next.filter((next) => next.position > box.position);
  for (const box of order) {
    for (const next of forward(box)) {
      next.layer = Math.max(next.layer, box.layer + 1);
      next.inputs.push(box);
    }
  }
  const rows = [];
  for (const box of order) {
    if (!box.inputs.length && forward(box).length) box.layer = Math.min(...forward(box).map((next) => next.layer)) - 1;
    (rows[box.layer] ??= []).push(box);
  }
  for (const box of order) box.inputs = [];
  let waypoints = MAX_WAYPOINTS;
  for (const box of order) {
    for (const next of forward(box)) waypoints -= route(box, next, rows, waypoints > 0);
  }
  return rows.filter(Boolean);
}

/** Keeps a place free in each row that an edge crosses, so that it passes behind no box. Returns how many. */
function route(from, to, rows, hasRoom) {
  const points = [];
  for (let layer = from.layer + 1; hasRoom && layer < to.layer; layer++) {
    points.push({ width: 0, height: 0, inputs: [points.at(-1) ?? from], isWaypoint: true });
    (rows[layer] ??= []).push(points.at(-1));
  }
  to.inputs.push(points.at(-1) ?? from);
  from.routes.set(to, points);
  return points.length;
}

/** Splits a row that would be too wide to read. */
function wrapRow(row) {
  const lines = [];
  for (const box of row) {
    if (!lines.length || lines.at(-1).width + box.width > MAX_ROW_WIDTH) lines.push({ boxes: [], width: -GAP_X });
    lines.at(-1).boxes.push(box);
    lines.at(-1).width += GAP_X + box.width;
  }
  return lines;
}

/** Gives each box, which has `width`, `height` and `next`, an `x` and a `y`. Returns the size of the whole. */
function layOut(boxes) {
  const centre = (box) => box.inputs.reduce((sum, input) => sum + input.x + input.width / 2, 0) / (box.inputs.length || 1);
  const rows = layers(boxes);
  let width = 0;
  let y = 0;
  for (const row of rows) {
    for (const line of wrapRow(row.sort((a, b) => centre(a) - centre(b)))) {
      const height = Math.max(...line.boxes.map((box) => box.height));
      let x = -line.width / 2;
      for (const box of line.boxes) {
        Object.assign(box, { x, y }, box.isWaypoint && { height });
        x += box.width + GAP_X;
      }
      width = Math.max(width, line.width);
      y += height + GAP_Y;
    }
  }
  const moveBy = (right, down) => rows.flat().forEach((box) => Object.assign(box, { x: box.x + right, y: box.y + down }));
  moveBy(width / 2, 0);
  return { width, height: y - GAP_Y, moveBy };
}

/** The curve of an edge. One that leads back goes round the right side. */
function edgePath(from, to) {
  if (to.position <= from.position) {
    const [x1, y1, x2, y2] = [from.x + from.width, from.y + 16, to.x + to.width, to.y + 8];
    const side = Math.max(x1, x2) + 14;
    return `M${x1},${y1} C${side},${y1} ${side},${y2} ${x2},${y2}`;
  }
  const within = (box, x) => Math.min(Math.max(x, box.x + box.width / 4), box.x + (3 * box.width) / 4);
  const stops = [from, ...from.routes.get(to), to];
  const steps = stops.slice(1).map((next, index) => {
    const last = stops[index];
    const [x1, y1] = [within(last, next.x + next.width / 2), last.y + last.height];
    const [x2, y2] = [within(next, x1), next.y];
    return `${x1},${y1} V${y2 - GAP_Y} C${x1},${y2 - GAP_Y / 2} ${x2},${y2 - GAP_Y / 2} ${x2},${y2}`;
  });
  return `M${steps.join(" L")}`;
}
