// One image's objects while they are edited: undo, and saving each step.

import { pause } from "./dom.js";
import { call, labeller, project } from "./server.js";

const prefix = (kind = "unsaved") => `${kind} ${project.key} `;
const LONGEST_THOUGHT = 30; // seconds without input that still count as work

// The image, if any, whose last edits never reached the server.
export const unsavedImage = () => Object.keys(localStorage).find((key) => key.startsWith(prefix()))?.slice(prefix().length);

function remember(key, value) {
  localStorage.removeItem(key);
  try {
    if (value) localStorage.setItem(key, JSON.stringify(value));
  } catch {
    // The browser has no room. The server still gets each edit, and closing the tab before then asks first.
  }
}

export class Draft extends EventTarget {
  #past = [];
  #future = [];
  #unsent = []; // the first may have arrived without an answer, so it is sent again as it was
  #sending = null;
  #lastInput = performance.now();
  selected = null;
  failure = null;
  seconds = 0;

  constructor(sheet) {
    super();
    Object.assign(this, { sheet, objects: sheet.objects, revision: sheet.revision, path: `images/${sheet.id}` });
    const [kept, refused] = ["unsaved", "refused"].map((kind) => JSON.parse(localStorage.getItem(prefix(kind) + sheet.id)));
    if (refused) this.#past.push([refused, null]);
    if (kept) {
      [this.revision, this.#unsent, this.objects] = [kept.revision, kept.unsent, kept.unsent.at(-1)];
      this.#send();
    }
  }

  get row() { return this.selected ? this.objects.indexOf(this.selected) : null; }
  get canUndo() { return this.#past.length > 0; }
  get canRedo() { return this.#future.length > 0; }
  get unsaved() { return this.#unsent.length > 0; }

  working() {
    this.seconds += Math.min((performance.now() - this.#lastInput) / 1000, LONGEST_THOUGHT);
    this.#lastInput = performance.now();
  }

  select(object) {
    this.selected = object ?? null;
    this.#tell();
  }

  commit(objects, selected = null) {
    this.#past.push([this.objects, this.selected]);
    this.#future = [];
    this.#become(objects, selected);
  }

  replace(old, fresh) {
    this.commit(this.objects.map((object) => (object === old ? fresh : object)), fresh);
  }

  undo() { this.#step(this.#past, this.#future); }
  redo() { this.#step(this.#future, this.#past); }

  // Whether every edit is stored. It does not wait for a server that is away.
  async settled() {
    while (this.#sending && !this.failure) await Promise.race([this.#sending, pause(200)]);
    return !this.unsaved;
  }

  // Show what is stored now. Ours stays one undo away, so it is neither lost nor merged unasked.
  async giveWay() {
    const sheet = await call("POST", `${this.path}/open`, { labeller });
    this.#past.push([this.objects, null]);
    remember(prefix("refused") + sheet.id, this.objects);
    Object.assign(this, { sheet, objects: sheet.objects, revision: sheet.revision, selected: null });
    this.#unsent = [];
    this.#keep();
    this.#tell();
    this.dispatchEvent(new Event("stale"));
  }

  answered() {
    remember(prefix("refused") + this.sheet.id, null);
  }

  #step(from, to) {
    if (!from.length) return;
    to.push([this.objects, this.selected]);
    this.#become(...from.pop());
  }

  #become(objects, selected) {
    Object.assign(this, { objects, selected });
    this.#unsent = [...this.#unsent.slice(0, this.#sending ? 1 : 0), objects];
    this.#keep();
    this.#send();
    this.#tell();
  }

  #keep() {
    remember(prefix() + this.sheet.id, this.unsaved && { revision: this.revision, unsent: this.#unsent });
  }

  #send() {
    this.#sending ??= this.#drain().finally(() => (this.#sending = null));
  }

  async #drain() {
    while (this.unsaved) {
      try {
        const body = { labeller, revision: this.revision, objects: this.#unsent[0] };
        this.revision = (await call("PUT", `${this.path}/draft`, body)).revision;
        this.#unsent.shift();
        this.failure = null;
        this.#keep();
      } catch (error) {
        this.failure = error.status === 409 ? null : error.message;
        this.#tell();
        if (error.status === 409) await this.giveWay().catch(() => pause(1000));
        else if (![400, 413, 422].includes(error.status)) await pause(1000);
        else if (this.#unsent.length > 1) this.#unsent.shift();
        else return;
      }
      this.#tell();
    }
  }

  #tell() { this.dispatchEvent(new Event("change")); }
}
