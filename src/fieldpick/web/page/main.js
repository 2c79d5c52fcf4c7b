// Chooses the view, and keeps the header current.

import { $, counted, make, pause, spoken, toast } from "./dom.js";
import objects from "./grid.js";
import label from "./labelling.js";
import progress from "./progress.js";
import { call, project, refresh } from "./server.js";

const KEYS = {
  Enter: "Accept the image and go on",
  N: "Nothing here: the model learns that the image is empty",
  S: "Skip: the image is never used",
  "Page Up": "Back to the image before",
  "1 to 9, 0": "The class of the selected object or the next; 0 marks a region to ignore",
  "Click, or drag a box": "Outline an object. A box over a pre-label redraws it",
  "Shift-click, right-click": "Add a part to the selected object, or remove one",
  "Right-click another object": "Delete it",
  O: "Another reading of a single click: a part, or the whole",
  "Double-click a corner": "Remove it. Drag the middle of a side to add one",
  "J, K": "The next object or the one before, the most doubtful first",
  "Delete, Esc": "Delete the selected object, or let go of it",
  "Ctrl-Z, Ctrl-Y": "Undo and redo",
  "A Q W P R B E M X H": "The tools, in their order; [ and ] size the brush",
  "Wheel, Space-drag, two fingers": "Zoom and pan; F fits the image",
  "Hold V": "Hide the outlines",
};

const setup = {
  enter() {
    $("#setup").task.value = project.task;
    $("#names").value = project.classes.join(", ");
    $("#names").focus();
  },
};
const views = { label, objects, progress, setup };
let current = null;

function route() {
  const name = project.unasked ? "setup" : ["objects", "progress"].find((one) => location.hash === `#${one}`) ?? "label";
  if (views[name] === current) return current.update?.();
  current = views[name];
  for (const other of Object.keys(views)) $(`#${other}`).hidden = other !== name;
  for (const link of $("nav").children) link.ariaCurrent = link.hash === `#${name}` ? "page" : null;
  return current.enter();
}

function showProblems(...problems) {
  $("#problem").textContent = spoken(problems.filter(Boolean).join("\n"));
  $("#problem").hidden = !$("#problem").textContent;
}

addEventListener("project", () => {
  document.title = `${project.name} · fieldpick`;
  $("#tally").textContent = `${counted(project.labelled, "image")} labelled`;
  $("#doing").hidden = !project.doing;
  $("#doing span").textContent = project.doing;
  $("#doing progress").value = project.share;
  showProblems(project.sam_problem && `Click to mask is off, and the other tools work. ${project.sam_problem}`, project.problem);
  route();
});
addEventListener("hashchange", route);
addEventListener("unhandledrejection", ({ reason }) => toast(reason.message));
// A pressed button must not keep the focus, or Enter would press it again.
addEventListener("click", (event) => event.detail && event.target.closest("button, a")?.blur());
addEventListener("keydown", (event) => {
  const typing = event.target.matches("input:not([type=range]), select") || $("#keys").open;
  if (typing || (event.target.matches("button, a") && ["Enter", " "].includes(event.key))) return;
  if (event.key === "?") $("#keys").showModal();
  else current?.key?.(event);
});

$("#keys dl").append(...Object.entries(KEYS).flatMap(([keys, meaning]) => [make("dt", {}, keys), make("dd", {}, meaning)]));
$("#help").onclick = () => $("#keys").showModal();
$("#setup").onsubmit = async (event) => {
  event.preventDefault();
  const known = $("#names").value === project.classes.join(", "); // one of those may hold a comma
  const classes = known ? [] : $("#names").value.split(/[,;]/).map((name) => name.trim()).filter(Boolean);
  await call("POST", "setup", { task: event.target.task.value, classes });
  document.activeElement.blur();
  await refresh();
};

for (;;) {
  await refresh().catch((error) => showProblems(error.message));
  await pause($("#waiting").hidden ? 1000 : 300);
}
