// The labelling view: one image after another.

import { $, toast } from "./dom.js";
import { Draft, unsavedImage } from "./draft.js";
import { Edits } from "./edits.js";
import { drawObjects } from "./overlay.js";
import { showDraft, showTools, showWaiting } from "./panel.js";
import { call, IGNORED, labeller, pictureUrl, project, refresh, showing } from "./server.js";
import { distance, geometry } from "./shapes.js";
import { Stage } from "./stage.js";
import { makeTools } from "./tools.js";

const stage = new Stage({ draw, down, move, up, cancel: () => (gesture = null), settled });
const edits = new Edits(() => stage.view);
const tools = makeTools(edits, stage);
const answered = [];
let [tool, gesture, pointer, lastTap] = [tools.click, null, null, null];
let [orRandom, bare, waiting, turn, wanted] = [false, false, false, 0, null];

function draw(context) {
  const { draft } = edits;
  if (!draft || bare) return;
  drawObjects(context, stage, draft, (gesture && tool.preview?.(gesture)) || draft.selected, edits.prompt(draft.selected));
  if (pointer) tool.draw?.(context, gesture, pointer);
}

function down(point, event) {
  const twice = lastTap && event.timeStamp - lastTap.time < 350 && distance(lastTap.point, point) * stage.scale < 8;
  const { width, height } = edits.draft?.sheet ?? {};
  lastTap = { point, time: event.timeStamp };
  gesture = edits.draft && { path: [(pointer = point)], twice, beside: !(point[0] % width && point[1] % height), slack: event.pointerType === "mouse" ? 4 : 9 };
  if (gesture) tool.down?.(gesture, event);
}

function move(point) {
  pointer = point;
  if (gesture) {
    gesture.path.push(point);
    gesture.dragged ||= distance(gesture.path[0], point) * stage.scale > gesture.slack;
  }
  if (gesture || tool.sized || tool.busy?.()) stage.redraw();
}

function up(point, event) {
  move(point);
  if (gesture) tool.up?.(gesture, event);
  gesture = null;
}

function settled() {
  if (edits.draft && project.sam !== "missing") call("POST", `${edits.draft.path}/prepare`, { view: stage.view }).catch(() => {});
}

function render() {
  if (!(tool.when?.() ?? true)) tool = tools.click;
  showTools(tools, tool, choose, () => stage.fit());
  showDraft(edits, select);
  showWaiting(waiting);
  $("#back").disabled = !answered.length;
  stage.redraw();
}

function choose(chosen) {
  if (chosen === tool) edits.draft?.select(null);
  tool.finish?.();
  tool = chosen;
  stage.panning = tool === tools.pan;
  render();
}

function select(object) {
  edits.draft.select(object);
  if (object) stage.reveal(geometry(object).box);
}

// An image by its id, or else the next one.
async function go(id) {
  const mine = ++turn;
  const { sheet, upcoming = [] } = id
    ? { sheet: await call("POST", `images/${id}/open`, { labeller }) }
    : await call("POST", "next", { labeller, or_random: orRandom });
  const image = sheet && (await stage.load(sheet.id));
  if (mine !== turn) return;
  if (sheet && sheet.id === showing.id && sheet.revision === edits.draft.revision) return render(); // undo goes on
  showing.id = sheet?.id;
  const draft = sheet && new Draft(sheet);
  draft?.addEventListener("change", render);
  draft?.addEventListener("stale", () => toast("This image was changed elsewhere, so your edit was not saved. You now see theirs; Undo brings yours back."));
  tool.reset?.();
  edits.open(draft);
  stage.show(sheet, image);
  waiting = !sheet;
  render();
  if (sheet && !image) fetch(pictureUrl(sheet.id)).then((answer) => answer.json()).then(({ error }) => toast(error));
  requestAnimationFrame(() => setTimeout(() => upcoming.forEach((id) => stage.load(id))));
}

async function saved(draft) {
  if (!(await draft.settled())) throw new Error(`Not saved yet. ${draft.failure}`);
}

function answer(route, body) {
  return edits.run(async (draft) => {
    const { sheet } = draft;
    await saved(draft);
    const more = sheet === draft.sheet && body(draft); // or else it has just turned into someone else's
    if (!more) return;
    draft.working();
    try {
      await call("POST", `${draft.path}/${route}`, { revision: draft.revision, seconds: draft.seconds, ...more });
    } catch (error) {
      if (error.status !== 409) throw error;
      return draft.giveWay();
    }
    draft.answered();
    answered.push(sheet.id);
    showing.id = null;
    await go();
    refresh();
  });
}

const actions = {
  accept() {
    if (tool.busy?.()) return tool.finish();
    return answer("accept", ({ objects }) => (objects.length ? { objects } : toast("Nothing is marked. If that is right, choose Nothing here.")));
  },
  nothing: () =>
    answer("accept", ({ objects }) => (objects.every((object) => object.score != null) || confirm("Remove what was drawn, and label the image as empty?")) && { objects: [] }),
  skip: () => answer("skip", ({ sheet, canUndo }) => (sheet.state !== "labelled" || !(canUndo || sheet.draft) || confirm("Drop your changes to this image?")) && {}),
  back() {
    const before = () => answered.length && go(answered.pop());
    return edits.draft ? edits.run((draft) => saved(draft).then(before)) : before();
  },
  undo: () => (tool.busy?.() ? tool.back() : edits.run((draft) => draft.undo())),
  redo: () => edits.run((draft) => draft.redo()),
  delete: () => (tool.busy?.() ? tool.back() : edits.remove()),
  random: () => (orRandom = true) && go(),
};
for (const [id, action] of Object.entries(actions)) $(`#${id}`).onclick = action;
$("#size").oninput = () => stage.redraw();

function step(by) {
  const { objects = [], selected } = edits.draft ?? {};
  const order = objects.toSorted((a, b) => (a.score ?? 1) - (b.score ?? 1));
  if (order.length) select(order.at((order.indexOf(selected) + by) % order.length));
}

const keys = {
  enter: actions.accept,
  n: actions.nothing,
  s: actions.skip,
  pageup: actions.back,
  delete: actions.delete,
  backspace: actions.delete,
  escape: () => (tool.busy?.() ? tool.reset() : edits.draft?.select(null)),
  0: () => edits.classify(IGNORED),
  o: () => edits.otherReading(),
  j: () => step(1),
  k: () => step(-1),
  f: () => stage.fit(),
  v: () => (bare = true),
  " ": () => (stage.panning = true),
  "+": () => stage.zoom(1.4),
  "=": () => stage.zoom(1.4),
  "-": () => stage.zoom(1 / 1.4),
  "[": () => $("#size").stepDown(3),
  "]": () => $("#size").stepUp(3),
};

addEventListener("keyup", ({ key }) => {
  if (key === " ") stage.panning = tool === tools.pan;
  if (key.toLowerCase() === "v") stage.redraw((bare = false));
});
for (const type of ["pointerdown", "keydown", "wheel"]) addEventListener(type, () => $("#label").hidden || edits.draft?.working(), true);
addEventListener("beforeunload", (event) => edits.draft?.failure && event.preventDefault());
addEventListener("pagehide", () => call("POST", "leave", { labeller }, { keepalive: true }));

export function openLater(id) {
  wanted = id;
}

export default {
  async enter() {
    render();
    const id = wanted ?? unsavedImage() ?? edits.draft?.sheet.id;
    wanted = null;
    if (!edits.draft || (await edits.draft.settled())) await go(id); // the grid may have changed it
  },
  update() {
    render();
    if (waiting) go().catch(() => {});
  },
  key(event) {
    const [key, chord] = [event.key.toLowerCase(), event.ctrlKey || event.metaKey];
    const label = project.classes[key - 1];
    const chosen = Object.values(tools).find((one) => one.key === key && (one.when?.() ?? true));
    const action = chord
      ? { z: event.shiftKey ? actions.redo : actions.undo, y: actions.redo }[key]
      : (keys[key] ?? (label && (() => edits.classify(label))) ?? (chosen && (() => choose(chosen))));
    if (!action) return;
    event.preventDefault();
    if (!(event.repeat && ["enter", "n", "s"].includes(key))) action();
    stage.redraw();
  },
};
