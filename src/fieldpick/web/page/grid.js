// The grid of objects.

import { $, counted, make, swatch, text, toast } from "./dom.js";
import { openLater } from "./labelling.js";
import { call, colour, pictureUrl, project } from "./server.js";
import { geometry, paint } from "./shapes.js";

const SIDE = 256;
let [filter, tiles, total, pending, turn, anchor, failure] = [{}, [], 0, false, 0, 0, null];
const chosen = new Set();
const crops = new Map();

function crop({ key, image, size, object }) {
  const id = `${key} ${object.label}`;
  if (crops.has(id)) return crops.get(id);
  const [canvas, { box }] = [make("canvas", { width: SIDE, height: SIDE }), geometry(object)];
  const side = Math.max(1.3 * Math.max(box[2] - box[0], box[3] - box[1]), 32);
  const start = size.map((limit, axis) => Math.floor(Math.min(Math.max((box[axis] + box[axis + 2] - side) / 2, Math.min(0, (limit - side) / 2)), Math.max(limit - side, (limit - side) / 2))));
  const window = [...start.map((edge) => Math.max(edge, 0)), ...start.map((edge, axis) => Math.min(Math.ceil(edge + side), size[axis]))];
  const picture = make("img", { src: pictureUrl(image, { window, side: SIDE }) });
  picture.onload = () => {
    const context = canvas.getContext("2d");
    context.setTransform(SIDE / side, 0, 0, SIDE / side, (-start[0] * SIDE) / side, (-start[1] * SIDE) / side);
    context.drawImage(picture, window[0], window[1], window[2] - window[0], window[3] - window[1]);
    paint(context, object, colour(object.label), SIDE / side, { fill: 0, width: 2.5 });
  };
  picture.onerror = () => {
    const context = Object.assign(canvas.getContext("2d"), { font: "22px system-ui", fillStyle: "#ffc145", textAlign: "center" });
    context.fillText("Its file is gone", SIDE / 2, SIDE / 2);
  };
  return crops.set(id, canvas).get(id);
}

function tile(one, at) {
  const mark = one.confirmed ? "✓" : !one.present ? "missing?" : one.labelled ? "" : one.object.score == null ? "draft" : "guess";
  return make(
    "button",
    { className: "tile", pressed: false, onclick: (event) => toggle(at, event.shiftKey), ondblclick: () => show(one) },
    crop(one),
    make("div", {}, swatch(colour(one.object.label)), text(one.object.label), make("small", {}, mark)),
    one.reason && make("small", {}, one.reason),
  );
}

function toggle(at, range) {
  const on = range || !chosen.has(tiles[at].key);
  for (const { key } of range ? tiles.slice(Math.min(at, anchor), Math.max(at, anchor) + 1) : [tiles[at]]) chosen[on ? "add" : "delete"](key);
  anchor = at;
  showChoice();
}

function showChoice() {
  tiles.forEach(({ key }, at) => $("#tiles").children[at].setAttribute("aria-pressed", chosen.has(key)));
  $("#chosen").textContent = chosen.size ? `${chosen.size} of ${total} selected` : counted(total, "object");
  $("#all").textContent = chosen.size ? "Select none" : "Select all";
  for (const id of ["#confirm", "#remove", "#reclassify"]) $(id).disabled = !chosen.size;
  $("#show").disabled = chosen.size !== 1;
  $("#alike").disabled = chosen.size !== 1 || !first().present;
}

function render() {
  const chip = (wanted, pressed, ...content) => make("button", { pressed, onclick: () => load(wanted, { again: true }) }, ...content);
  const { label, like, suspects, unconfirmed } = filter;
  $("#filters").replaceChildren(
    chip({ unconfirmed }, !(label || like || suspects), "All"),
    ...project.classes.map((name) => chip({ label: name, unconfirmed }, name === label, swatch(colour(name)), text(name))),
    chip({ suspects: true }, Boolean(suspects), "Suspects"),
    chip({ label, like, unconfirmed: !unconfirmed }, Boolean(unconfirmed), "Hide confirmed"),
    ...(like ? [chip({ unconfirmed }, true, "Most alike first ✕")] : []),
  );
  $("#reclassify").replaceChildren(new Option("Change class to…", ""), ...project.classes.map((name, at) => new Option(`${at + 1}  ${name}`, name)));
  const busy = suspects ? "Checking the labels against each other…" : "Comparing the objects…";
  const note = failure ?? (pending ? busy : !tiles.length && "There are no objects here.");
  const more = total > tiles.length && make("button", { id: "more", onclick: () => load(filter, { offset: tiles.length }) }, "Show more");
  $("#tiles").replaceChildren(...tiles.map(tile), ...[note && make("p", {}, note), more].filter(Boolean));
  showChoice();
}

async function load(wanted, { offset = 0, again = false } = {}) {
  const mine = ++turn;
  const { suspects, ...rest } = wanted;
  const query = new URLSearchParams(Object.entries({ ...(suspects ? { again } : rest), offset }).filter(([, value]) => value));
  const answer = await (suspects ? call("POST", `suspects?${query}`) : call("GET", `objects?${query}`)).catch((error) => ({ tiles: [], total: 0, error }));
  if (mine !== turn) return;
  if (wanted !== filter) $("#tiles").scrollTop = 0;
  const before = offset ? tiles : [];
  const fresh = answer.tiles.filter((one, at) => ![...before, ...answer.tiles.slice(0, at)].some(({ key }) => key === one.key));
  [filter, tiles, total, pending, failure] = [wanted, [...before, ...fresh], answer.total, answer.pending, answer.error?.message];
  for (const key of chosen) if (!tiles.some((one) => one.key === key)) chosen.delete(key);
  for (const id of [...crops.keys()].slice(0, -600)) crops.delete(id);
  render();
}

async function review(change) {
  if (!chosen.size) return;
  await call("POST", "review", { keys: [...chosen], ...change }).then(
    () => toast(`${counted(chosen.size, "object")} ${change.delete ? "deleted" : change.label ? `changed to ${change.label}` : "confirmed"}. The command “fieldpick undo” takes it back.`),
    (error) => toast(error.message),
  );
  chosen.clear();
  const shown = tiles.length;
  await load(filter);
  for (let last = 0; last < tiles.length && tiles.length < Math.min(shown, total); ) await load(filter, { offset: (last = tiles.length) });
}

function show({ image }) {
  openLater(image);
  location.hash = "label";
}

function selectAll(on) {
  chosen.clear();
  if (on) tiles.forEach(({ key }) => chosen.add(key));
  showChoice();
}

const first = () => tiles.find(({ key }) => chosen.has(key));
const remove = () => chosen.size && confirm(`Delete ${counted(chosen.size, "object")}?`) && review({ delete: true });
$("#all").onclick = () => selectAll(!chosen.size);
$("#alike").onclick = () => load({ like: first().key, unconfirmed: filter.unconfirmed });
$("#show").onclick = () => show(first());
$("#remove").onclick = remove;
$("#confirm").onclick = () => review({});
$("#reclassify").onchange = ({ target }) => target.value && review({ label: target.value });

export default {
  enter: () => load(filter),
  update: () => pending && load(filter),
  key(event) {
    const label = project.classes[event.key - 1];
    const action = event.ctrlKey || event.metaKey
      ? event.key === "a" && (() => selectAll(true))
      : ({ Enter: () => review({}), Delete: remove, Escape: () => selectAll(false) }[event.key] ?? (label && (() => review({ label }))));
    if (!action) return;
    event.preventDefault();
    action();
  },
};
