// The picture and the canvas over it: zoom, pan, and pointers in image pixels.

import { $, make } from "./dom.js";
import { pictureUrl } from "./server.js";
import { distance } from "./shapes.js";

const PREVIEW = 2048; // pixels along the longer side; finer windows are fetched as they come into view
const MARGIN = 8;
const HINT = 28;

export class Stage {
  canvas = $("#stage canvas");
  scale = 1;
  offset = [0, 0];
  panning = false; // every drag moves the picture
  #sheet = null;
  #pointers = new Map();
  #dragging = null; // "tool" or "view"
  #fitted = true;
  #frame = null;
  #settling = null;
  #loads = new Map();

  // `hooks` has draw(context), settled(), and down, move, up and cancel for the tool.
  constructor(hooks) {
    this.hooks = hooks;
    new ResizeObserver(() => this.#resize()).observe(this.canvas);
    this.canvas.addEventListener("wheel", (event) => this.#wheel(event), { passive: false });
    // Or a quick stroke counts as a fling, and the browser swallows the next tap.
    this.canvas.addEventListener("touchstart", (event) => event.preventDefault(), { passive: false });
    this.canvas.oncontextmenu = (event) => event.preventDefault();
    this.canvas.onpointerdown = (event) => this.#down(event);
    this.canvas.onpointermove = (event) => this.#move(event);
    this.canvas.onpointerup = this.canvas.onpointercancel = (event) => this.#up(event);
  }

  get size() { return [this.canvas.clientWidth, this.canvas.clientHeight]; }
  get view() { return [...this.#toImage([0, 0]), ...this.#toImage(this.size)]; }

  load(id) {
    if (!this.#loads.has(id)) {
      const image = make("img", { src: pictureUrl(id), alt: "" });
      this.#loads.set(id, image.decode().then(() => image, () => void this.#loads.delete(id)));
      for (const old of [...this.#loads.keys()].slice(0, -6)) this.#loads.delete(old);
    }
    return this.#loads.get(id);
  }

  show(sheet, image) {
    this.#sheet = sheet;
    $("#picture").replaceChildren(...(image ? [placed(image, [0, 0, sheet.width, sheet.height])] : []));
    this.fit();
  }

  fit() {
    if (!this.#sheet || !this.size[0]) return;
    const { width, height } = this.#sheet;
    const [across, down] = [this.size[0], this.size[1] - HINT];
    this.least = this.scale = Math.min((across - 2 * MARGIN) / width, (down - 2 * MARGIN) / height);
    this.offset = [(across - width * this.scale) / 2, (down - height * this.scale) / 2];
    this.#fitted = true;
    this.redraw();
  }

  zoom(factor, at = this.size.map((side) => side / 2), shift = [0, 0]) {
    const scale = Math.min(Math.max(this.scale * factor, this.least / 2), Math.max(24, 4 * this.least));
    this.offset = at.map((place, axis) => place + shift[axis] - ((place - this.offset[axis]) * scale) / this.scale);
    this.scale = scale;
    this.#fitted = false;
    this.redraw();
    clearTimeout(this.#settling);
    this.#settling = setTimeout(() => this.#sharpen().then(this.hooks.settled), 150);
  }

  reveal([left, top, right, bottom]) {
    const [view, centre] = [this.view, [(left + right) / 2, (top + bottom) / 2]];
    if (centre.every((place, axis) => view[axis] < place && place < view[axis + 2])) return;
    this.zoom(1, undefined, centre.map((place, axis) => ((view[axis] + view[axis + 2]) / 2 - place) * this.scale));
  }

  redraw() {
    this.#frame ??= requestAnimationFrame(() => {
      this.#frame = null;
      const [context, ratio] = [this.canvas.getContext("2d"), devicePixelRatio];
      $("#picture").style.transform = `matrix(${[this.scale, 0, 0, this.scale, ...this.offset]})`;
      context.reset();
      context.setTransform(...[this.scale, 0, 0, this.scale, ...this.offset].map((value) => value * ratio));
      if (this.#sheet) this.hooks.draw(context);
    });
  }

  async #sharpen() {
    const sheet = this.#sheet;
    const longer = sheet && Math.max(sheet.width, sheet.height);
    if (longer <= PREVIEW || this.scale * devicePixelRatio * longer <= PREVIEW) return;
    const window = this.view.map((edge, at) => Math.round(Math.min(Math.max(edge, 0), at % 2 ? sheet.height : sheet.width)));
    const side = Math.min(4096, Math.ceil(Math.max(...this.size) * devicePixelRatio));
    if (window[0] >= window[2] || window[1] >= window[3]) return;
    const image = make("img", { src: pictureUrl(sheet.id, { window, side }), alt: "" });
    if ((await image.decode().then(() => true, () => false)) && sheet === this.#sheet) {
      $("#picture").children[1]?.remove();
      $("#picture").append(placed(image, window));
    }
  }

  #resize() {
    [this.canvas.width, this.canvas.height] = this.size.map((side) => side * devicePixelRatio);
    if (this.#fitted) this.fit();
    this.redraw();
  }

  #toImage(place) { return place.map((value, axis) => (value - this.offset[axis]) / this.scale); }

  #place(event) {
    const { left, top } = this.canvas.getBoundingClientRect();
    return [event.clientX - left, event.clientY - top];
  }

  #point(event) {
    const limits = [this.#sheet.width, this.#sheet.height];
    return this.#toImage(this.#place(event)).map((value, axis) => Math.round(10 * Math.min(Math.max(value, 0), limits[axis])) / 10);
  }

  #wheel(event) {
    event.preventDefault();
    this.zoom(Math.exp(-event.deltaY * (event.deltaMode ? 0.06 : event.ctrlKey ? 0.008 : 0.002)), this.#place(event));
  }

  #down(event) {
    if (!this.#sheet) return;
    if (event.pointerType === "pen") {
      this.penSeen = true;
      this.#pointers.clear(); // a resting hand
    } else if (this.penSeen && this.#dragging === "tool") return;
    this.canvas.setPointerCapture(event.pointerId);
    this.#pointers.set(event.pointerId, this.#place(event));
    const finger = this.penSeen && event.pointerType === "touch";
    this.#dragging = this.#pointers.size > 1 || this.panning || finger || event.button === 1 ? "view" : "tool";
    if (this.#dragging === "tool") this.hooks.down(this.#point(event), event);
    else this.hooks.cancel();
    this.redraw();
  }

  #move(event) {
    if (!this.#sheet || (this.#dragging && !this.#pointers.has(event.pointerId))) return;
    if (this.#dragging !== "view") return this.hooks.move(this.#point(event));
    const state = (places) => [[0, 1].map((axis) => (places[0][axis] + places.at(-1)[axis]) / 2), distance(places[0], places.at(-1)) || 1];
    const [centre, spread] = state([...this.#pointers.values()]);
    const [moved, wider] = state([...this.#pointers.set(event.pointerId, this.#place(event)).values()]);
    this.zoom(wider / spread, centre, [moved[0] - centre[0], moved[1] - centre[1]]);
  }

  #up(event) {
    if (!this.#pointers.delete(event.pointerId)) return;
    if (event.type === "pointercancel") this.hooks.cancel();
    else if (this.#dragging === "tool") this.hooks.up(this.#point(event), event);
    if (!this.#pointers.size) this.#dragging = null;
    this.redraw();
  }
}

function placed(image, [left, top, right, bottom]) {
  Object.assign(image.style, { left: `${left}px`, top: `${top}px`, width: `${right - left}px`, height: `${bottom - top}px` });
  return image;
}
