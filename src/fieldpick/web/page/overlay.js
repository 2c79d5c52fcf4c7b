// The objects over the picture.

import { colour, project, title } from "./server.js";
import { doubtful, geometry, handles, paint } from "./shapes.js";

const AMBER = "#ffc145";
const MOST_CAPTIONS = 30;

// `selected` stands in for the draft's selected object while it is dragged.
export function drawObjects(context, stage, draft, selected, prompt) {
  const [{ scale }, [left, top, right, bottom]] = [stage, stage.view];
  const fill = { semantic: 0.35, instance: 0.16, boxes: 0 }[project.task];
  const shown = draft.objects
    .filter((object) => {
      const { box } = geometry(object);
      return object !== draft.selected && box[0] < right && box[1] < bottom && box[2] > left && box[3] > top;
    })
    .sort((a, b) => geometry(b).area - geometry(a).area);
  const few = shown.length <= MOST_CAPTIONS;
  // Lines of one pixel are drawn several times as fast.
  for (const object of shown) paint(context, object, colour(object.label), scale, { fill, width: few ? 2 : 1 / devicePixelRatio });
  if (selected) {
    paint(context, { ...selected, score: null }, "#fff", scale, { fill: 0, width: 3.5 });
    paint(context, selected, colour(selected.label), scale, { fill: fill + 0.1, width: 2 });
    drawHandles(context, selected, scale);
  }
  context.font = `600 ${12 / scale}px system-ui`;
  for (const object of shown) {
    const named = few && project.task !== "semantic";
    if (named || doubtful(object)) caption(context, object, scale, named);
  }
  if (selected) caption(context, selected, scale, true);
  for (const point of prompt.inside) dot(context, point, 5 / scale, "#3ddc5a", scale);
  for (const point of prompt.outside) dot(context, point, 5 / scale, "#ff5252", scale);
}

function drawHandles(context, object, scale) {
  let last = [Infinity, 0];
  for (const { point, fresh } of handles(object, 28 / scale)) {
    if (Math.hypot(point[0] - last[0], point[1] - last[1]) * scale < 9) continue;
    dot(context, point, (fresh ? 2.2 : 3.5) / scale, fresh ? "#ffffffaa" : "#fff", scale);
    last = point;
  }
}

function dot(context, point, radius, fillStyle, scale) {
  Object.assign(context, { fillStyle, strokeStyle: "#000", lineWidth: 1 / scale });
  context.beginPath();
  context.arc(...point, radius, 0, 2 * Math.PI);
  context.fill();
  context.stroke();
}

function caption(context, object, scale, named) {
  const words = [named && title(object).slice(0, 30), doubtful(object) && "?"].filter(Boolean).join(" ");
  const [left, top] = geometry(object).peak;
  const y = Math.max(top - 20 / scale, 0);
  context.fillStyle = doubtful(object) ? AMBER : colour(object.label);
  context.fillRect(left, y, context.measureText(words).width + 8 / scale, 17 / scale);
  context.fillStyle = "#000";
  context.fillText(words, left + 4 / scale, y + 13 / scale);
}
