// The geometry of objects. An object is never altered: an edit makes a new one.

export const DOUBTFUL = 0.6;
export const doubtful = (object) => object.score != null && object.score < DOUBTFUL;
export const pairs = (ring) => Array.from({ length: ring.length / 2 }, (_, at) => ring.slice(2 * at, 2 * at + 2));
export const distance = (a, b) => Math.hypot(a[0] - b[0], a[1] - b[1]);
export const spanned = (a, b) => [Math.min(a[0], b[0]), Math.min(a[1], b[1]), Math.max(a[0], b[0]), Math.max(a[1], b[1])];

function rings(part) {
  if (!part.box) return part.rings ?? [part.polygon];
  const [left, top, right, bottom] = part.box;
  return [[left, top, right, top, right, bottom, left, bottom]];
}

const known = new WeakMap();

export function geometry({ parts }) {
  if (known.has(parts)) return known.get(parts);
  const box = [Infinity, Infinity, -Infinity, -Infinity];
  let peak;
  const paths = parts.map((part) => {
    const path = new Path2D();
    for (const ring of rings(part)) {
      pairs(ring).forEach(([x, y], at) => {
        if (at) path.lineTo(x, y);
        else path.moveTo(x, y);
        if (y < box[1]) peak = [x, y];
        box.splice(0, 4, Math.min(box[0], x), Math.min(box[1], y), Math.max(box[2], x), Math.max(box[3], y));
      });
      path.closePath();
    }
    return path;
  });
  known.set(parts, { paths, box, peak, area: (box[2] - box[0]) * (box[3] - box[1]) });
  return known.get(parts);
}

const probe = document.createElement("canvas").getContext("2d");

// The smallest first.
export const under = (objects, [x, y]) =>
  objects
    .filter((object) => geometry(object).paths.some((path) => probe.isPointInPath(path, x, y, "evenodd")))
    .sort((a, b) => geometry(a).area - geometry(b).area);

// Each corner, and the middle of each side that is `longer` than that, where a drag makes a new corner.
export function handles(object, longer) {
  return object.parts.flatMap((shape, part) =>
    rings(shape).flatMap((numbers, ring) =>
      pairs(numbers).flatMap((point, at, points) => {
        const next = points[(at + 1) % points.length];
        const middle = { part, ring, at: at + 1, fresh: true, point: [(point[0] + next[0]) / 2, (point[1] + next[1]) / 2] };
        return [{ part, ring, at, point }, ...(!shape.box && distance(point, next) > longer ? [middle] : [])];
      }),
    ),
  );
}

// With the handle's corner at `point`, or without that corner.
export function reshaped(object, { part, ring, at, fresh }, point) {
  const old = object.parts[part];
  const points = pairs(rings(old)[ring]);
  let shape;
  if (old.box) {
    shape = point ? { box: spanned(point, points[(at + 2) % 4]) } : old;
  } else {
    const moved = point || points.length > 3 ? points.toSpliced(at, fresh ? 0 : 1, ...(point ? [point] : [])) : points;
    shape = old.polygon ? { polygon: moved.flat() } : { rings: old.rings.with(ring, moved.flat()) };
  }
  return { ...object, score: null, parts: object.parts.with(part, shape) };
}

export function paint(context, object, colour, scale, { fill = 0.16, width = 1.5 } = {}) {
  context.fillStyle = context.strokeStyle = colour;
  context.lineWidth = width / scale;
  context.setLineDash(doubtful(object) ? [6 / scale, 4 / scale] : []);
  for (const path of geometry(object).paths) {
    context.globalAlpha = fill;
    if (fill) context.fill(path, "evenodd");
    context.globalAlpha = 1;
    context.stroke(path);
  }
  context.setLineDash([]);
}
