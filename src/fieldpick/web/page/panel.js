// What stands around the picture: tools, classes, the list of objects and the buttons.

import { $, drawing, make, swatch, text, toast } from "./dom.js";
import { call, colour, project, refresh, title } from "./server.js";
import { doubtful } from "./shapes.js";

const shown = new Map();

// Buttons are made anew only when they would differ, so that a press is never lost to a redraw.
function fill(selector, state, children) {
  if (state.length === shown.get(selector)?.length && state.every((one, at) => one === shown.get(selector)[at])) return;
  shown.set(selector, state);
  $(selector).replaceChildren(...children());
}

async function newClass() {
  const name = prompt("The name of the new class")?.trim();
  if (name) await call("POST", "setup", { classes: [name] }).then(refresh, (error) => toast(error.message));
}

export function showTools(tools, current, choose, fit) {
  const button = (name, key, icon, onclick, pressed) =>
    make("button", { title: `${name} (${key.toUpperCase()})`, onclick, pressed }, drawing("svg", { viewBox: "0 0 24 24" }, drawing("path", { d: icon })), name);
  const offered = Object.values(tools).filter((tool) => tool.when?.() ?? true);
  fill("#tools", [current, ...offered], () => [
    ...offered.map((tool) => button(tool.name, tool.key, tool.icon, () => choose(tool), tool === current)),
    button("Fit", "f", "M4 9V4h5M15 4h5v5M20 15v5h-5M9 20H4v-5", fit),
  ]);
  $("#hint span").textContent = current.hint();
  $("#size").hidden = !current.sized;
}

export function showDraft(edits, select) {
  const { draft } = edits;
  const current = draft?.selected?.label ?? edits.label;
  fill("#classes", [current, ...project.classes], () => [
    ...project.classes.map((name, at) =>
      make("button", { pressed: name === current, onclick: () => edits.classify(name) }, swatch(colour(name)), text(name), at < 9 && make("kbd", {}, at + 1)),
    ),
    make("button", { onclick: newClass }, make("small", {}, "+ New class")),
  ]);
  fill("#list", [draft?.objects, draft?.selected], () =>
    (draft?.objects ?? []).map((object) => {
      const certainty = object.score != null && make("small", { className: doubtful(object) ? "doubt" : "" }, `${doubtful(object) ? "check · " : ""}${Math.round(100 * object.score)}%`);
      return make("button", { pressed: object === draft.selected, onclick: () => select(object) }, swatch(colour(object.label)), text(title(object)), certainty);
    }),
  );
  const { name = "", reason = "", state, draft: resumed } = draft?.sheet ?? {};
  const before = { labelled: "Labelled already.", skipped: "Skipped earlier." }[state];
  $("#name").textContent = name;
  $("#reason").textContent = [resumed && "An unfinished draft.", before, reason && `Picked: ${reason}.`].filter(Boolean).join(" ");
  $("#skip span").textContent = state === "labelled" ? "Leave as it was" : "Skip";
  $("#saved").textContent = draft?.failure ? `Not saved yet. ${draft.failure}` : draft?.unsaved ? "Saving…" : draft?.canUndo || draft?.canRedo ? "Draft saved" : "";
  $("#saved").classList.toggle("failing", Boolean(draft?.failure));
  const usable = { undo: draft?.canUndo, redo: draft?.canRedo, delete: draft?.selected, skip: draft, nothing: draft, accept: draft?.objects.length };
  for (const [id, on] of Object.entries(usable)) $(`#${id}`).disabled = !on;
}

export function showWaiting(waiting) {
  $("#waiting").hidden = !waiting;
  const finished = !project.left;
  $("#waiting h2").textContent = finished ? "No image is waiting for you" : "Choosing the most useful images…";
  $("#waiting p").textContent = finished
    ? "All are labelled, skipped or with someone else. The results are under Progress."
    : project.doing
      ? `${project.doing}: ${Math.round(100 * project.share)}%`
      : "This takes a moment.";
  $("#random").hidden = finished;
}
