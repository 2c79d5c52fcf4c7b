// What a pointer does with each tool. A gesture has the `path` so far, in image pixels, and whether it was `dragged`.

import { $, toast } from "./dom.js";
import { colour, project } from "./server.js";
import { distance, geometry, handles, reshaped, spanned, under } from "./shapes.js";

const REACH = { mouse: 8, pen: 10, touch: 18 }; // screen pixels
const MOUSE = matchMedia("(pointer: fine)").matches;
const sam = () => project.sam !== "missing";
const outlines = () => project.task !== "boxes";
const boxOf = ({ path }) => spanned(path[0], path.at(-1));
const hasArea = ([left, top, right, bottom]) => right - left >= 1 && bottom - top >= 1;

export function makeTools(edits, stage) {
  const radius = () => $("#size").valueAsNumber / stage.scale;
  let corners = []; // of the polygon that is being drawn

  function line(context, points, style, width) {
    Object.assign(context, { strokeStyle: style, lineWidth: width, lineCap: "round", lineJoin: "round" });
    context.beginPath();
    for (const point of [points[0], ...points]) context.lineTo(...point);
    context.stroke();
  }

  function rectangle(context, gesture) {
    const [left, top, right, bottom] = boxOf(gesture);
    line(context, [[left, top], [right, top], [right, bottom], [left, bottom], [left, top]], "#fff", 1.5 / stage.scale);
  }

  const brush = (tool, style, more) => ({
    when: outlines,
    sized: true,
    up: ({ path }) => edits.ask(tool, () => ({ path, radius: radius(), ...more() })),
    draw: (context, gesture, pointer) => line(context, gesture?.path ?? [pointer], style(), 2 * radius()),
  });

  function moved({ path, object, handle }) {
    if (handle) return reshaped(object, handle, path.at(-1));
    const [box, { width, height }] = [geometry(object).box, edits.draft.sheet];
    const shift = [width, height].map((side, axis) => Math.min(Math.max(path.at(-1)[axis] - path[0][axis], -box[axis]), side - box[axis + 2]));
    return { ...object, score: null, parts: [{ box: box.map((edge, at) => edge + shift[at % 2]) }] };
  }

  // A part of the selected object, or else the whole of another.
  const takeAway = (point) =>
    edits.run((draft) => {
      const hit = under(draft.objects, point);
      if (sam() && hit.includes(draft.selected)) edits.mend("outside", point);
      else if (hit.length) draft.commit(draft.objects.filter((object) => object !== hit[0]));
    });

  function finish(points = corners) {
    corners = [];
    if (points.length >= 3) edits.place({ parts: [{ polygon: points.flat() }] });
  }

  return {
    click: {
      name: "Select",
      key: "a",
      icon: "M5 3l14 8-6 2-3 7z",
      hint: () =>
        edits.draft?.selected
          ? `Drag its corners, or choose its class.${sam() && MOUSE ? " Shift-click adds a part, and right-click removes one." : ""}`
          : sam()
            ? `Click an object or drag a box around it. Click an outline to mend it${MOUSE ? ", or right-click to delete it" : ""}.`
            : "Click an outline to mend it, or drag a box.",
      down(gesture, event) {
        const [object, point] = [edits.draft.selected, gesture.path[0]];
        if (!object || event.shiftKey || event.button) return;
        const near = (handle) => distance(handle.point, point) * stage.scale;
        const handle = handles(object, 28 / stage.scale).sort((a, b) => near(a) - near(b))[0];
        if (handle && near(handle) < REACH[event.pointerType]) Object.assign(gesture, { object, handle });
        else if (object.parts.length === 1 && object.parts[0].box && under([object], point).length) gesture.object = object;
      },
      preview: (gesture) => gesture.object && gesture.dragged && moved(gesture),
      draw: (context, gesture) => gesture?.dragged && !gesture.object && rectangle(context, gesture),
      up(gesture, event) {
        const { object, handle, dragged, path: [point] } = gesture;
        const change = (fresh) => edits.place(fresh, object);
        if (object && dragged) return change(moved(gesture));
        if (handle) return !handle.fresh && (event.altKey || gesture.twice) && change(reshaped(object, handle, null));
        if (dragged && !hasArea(boxOf(gesture))) return;
        if (dragged) return sam() && outlines() ? edits.outline({ box: boxOf(gesture) }) : edits.place({ parts: [{ box: boxOf(gesture) }] });
        if (event.altKey || event.button) return takeAway(point);
        if (sam() && event.shiftKey) return edits.mend("inside", point);
        edits.run((draft) => {
          const hit = under(draft.objects, point);
          if (hit.length || !sam()) draft.select(hit[hit.indexOf(draft.selected) + 1]);
          else if (!gesture.beside) edits.outline({ inside: [point] });
          else draft.select(null);
        });
      },
    },
    add: {
      name: "Add",
      key: "q",
      icon: "M12 3a9 9 0 100 18 9 9 0 000-18zM12 8v8M8 12h8",
      when: sam,
      hint: () => (edits.draft?.selected ? "Click a part that the selected object lacks." : "Click an object, also one that lies within another."),
      up: ({ path }) => edits.mend("inside", path[0]),
    },
    remove: {
      name: "Remove",
      key: "w",
      icon: "M12 3a9 9 0 100 18 9 9 0 000-18zM8 12h8",
      when: sam,
      hint: () => "Click a part that does not belong to the selected object, or another object to delete it.",
      up: ({ path }) => takeAway(path[0]),
    },
    polygon: {
      name: "Polygon",
      key: "p",
      icon: "M12 3l9 7-4 11H6L3 9z",
      when: outlines,
      hint: () => "Click each corner, and then the first again. Or drag around the object.",
      busy: () => corners.length > 0,
      finish: () => finish(),
      back: () => corners.pop(),
      reset: () => (corners = []),
      up({ path, dragged, twice }, event) {
        const step = 5 / stage.scale;
        const light = path.reduce((kept, point) => (distance(kept.at(-1), point) > step ? [...kept, point] : kept), [path[0]]);
        if (dragged && !corners.length && light.length > 5) return finish(light);
        if (corners.length >= 3 && (twice || distance(corners[0], path[0]) * stage.scale < REACH[event.pointerType])) return finish();
        corners.push(...(dragged ? light : [path[0]]));
      },
      draw: (context, gesture, pointer) => line(context, [...corners, ...(gesture?.path ?? [pointer])], colour(edits.label), 2.5 / stage.scale),
    },
    box: {
      name: "Box",
      key: "r",
      icon: "M4 5h16v14H4z",
      hint: () => "Drag a box. It stays as you draw it.",
      draw: (context, gesture) => gesture && rectangle(context, gesture),
      up: (gesture) => gesture.dragged && hasArea(boxOf(gesture)) && edits.place({ parts: [{ box: boxOf(gesture) }] }),
    },
    brush: {
      name: "Brush",
      key: "b",
      icon: "M20 4L10 14M10 14c-3-1-5 1-5 3s-1 3-2 3c5 2 9-1 7-6z",
      hint: () => (edits.draft?.selected ? "Paints onto the selected object. Choose the tool again for a new one." : "Paints a new object."),
      ...brush("paint", () => `${colour(edits.draft.selected?.label ?? edits.label)}99`, () => ({ label: edits.label })),
    },
    eraser: {
      name: "Eraser",
      key: "e",
      icon: "M9 20l-6-6L14 3l7 7-10 10zM9 20h12M8 9l7 7",
      hint: () => (edits.draft?.selected && project.task !== "semantic" ? "Erases from the selected object." : "Erases from every object."),
      ...brush("erase", () => "#ffffff77", () => ({})),
    },
    merge: {
      name: "Merge",
      key: "m",
      icon: "M4 4h11v5h5v11H9v-5H4z",
      hint: () => (edits.draft?.selected ? "Click the object to merge into the selected one." : "Click the first of two objects."),
      up: ({ path }) =>
        edits.run((draft) => {
          const hit = under(draft.objects, path[0]);
          const other = hit.find((object) => object !== draft.selected);
          if (other && draft.selected) edits.ask("merge", () => ({ other: draft.objects.indexOf(other) }));
          else draft.select(hit[0]);
        }),
    },
    split: {
      name: "Split",
      key: "x",
      icon: "M9 5H3v14h6M15 5h6v14h-6M12 2v20",
      hint: () => "Draw a line right across an object.",
      draw: (context, gesture) => gesture && line(context, gesture.path, "#fff", 2 / stage.scale),
      up: ({ path, dragged }) => (dragged ? edits.ask("split", () => ({ path })) : toast("Drag a line across the object.")),
    },
    pan: {
      name: "Pan",
      key: "h",
      icon: "M12 3v18M3 12h18M9 6l3-3 3 3M9 18l3 3 3-3M6 9l-3 3 3 3M18 9l3 3-3 3",
      hint: () => "Drag to move. With any tool, hold Space or use two fingers.",
    },
  };
}
