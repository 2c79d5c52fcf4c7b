// Every edit of the open image. They run one after another, since some wait for the server.

import { pause, toast } from "./dom.js";
import { call, IGNORED, project } from "./server.js";

export class Edits {
  draft = null;
  label = null; // of the next object
  pinned = false; // the labeller chose it, so the model's guess does not count
  #last = Promise.resolve();
  #prompts = new WeakMap(); // by an object's parts: the clicks that made it

  constructor(view) {
    this.view = view;
  }

  open(draft) {
    Object.assign(this, { draft, pinned: false, label: draft?.sheet.likeliest ?? this.label ?? project.classes[0] });
  }

  // What was asked of one image must never land on the next.
  run(action) {
    const draft = this.draft;
    this.#last = this.#last.then(() => draft && draft === this.draft && action(draft)).catch((error) => toast(error.message));
    return this.#last;
  }

  prompt(object) {
    return (object && this.#prompts.get(object.parts)) ?? { inside: [], outside: [] };
  }

  ask(tool, body) {
    return this.run((draft) => this.#apply(draft, tool, { row: draft.row, ...body(draft) }));
  }

  // A new object, or `fresh` in place of `old`. Only a semantic project needs the server, so drawing goes on without it.
  place(fresh, old = null) {
    return this.run((draft) => {
      const object = { label: this.label, ...fresh };
      if (project.task === "semantic") return this.#apply(draft, "place", { object, row: old && draft.objects.indexOf(old) });
      return old ? draft.replace(old, object) : draft.commit([...draft.objects, object], object);
    });
  }

  outline(prompt) {
    return this.#withSam((draft) => this.#click(draft, { inside: [], outside: [], ...prompt }, { row: null }));
  }

  mend(side, point) {
    return this.#withSam((draft) => {
      const prompt = this.prompt(draft.selected);
      return this.#click(draft, { ...prompt, [side]: [...prompt[side], point] }, { row: draft.row });
    });
  }

  otherReading() {
    return this.run((draft) => {
      const { inside, outside, box, choice = 0 } = this.prompt(draft.selected);
      if (box || outside.length || inside.length !== 1) return toast("Only an object from a single click has other readings.");
      const others = { row: null, label: draft.selected.label, objects: draft.objects.toSpliced(draft.row, 1) };
      return this.#click(draft, { inside, outside, choice: choice + 1 }, others);
    });
  }

  classify(label) {
    return this.run((draft) => {
      Object.assign(this, { label, pinned: true });
      if (draft.selected) draft.replace(draft.selected, { ...draft.selected, label, score: null, ignore: label === IGNORED });
      else draft.select(null);
    });
  }

  remove() {
    return this.run((draft) => draft.selected && draft.commit(draft.objects.toSpliced(draft.row, 1)));
  }

  // It waits outside the queue, so that the other tools work while SAM is fetched.
  async #withSam(action) {
    const draft = this.draft;
    if (project.sam === "loading") toast("SAM is still loading. Your click will count if you stay on this image.");
    while (project.sam === "loading") await pause(100);
    return draft === this.draft && this.run(action);
  }

  async #click(draft, prompt, more) {
    const label = this.pinned || project.task === "semantic" ? this.label : null;
    document.body.style.cursor = "progress";
    await this.#apply(draft, "click", { ...prompt, label, otherwise: this.label, view: this.view(), ...more }).finally(
      () => (document.body.style.cursor = ""),
    );
    this.#prompts.set(draft.selected.parts, prompt);
  }

  async #apply(draft, tool, body) {
    const [{ objects = draft.objects, row }, { sheet }] = [body, draft];
    const { removed, added } = await call("POST", `${draft.path}/${tool}`, { ...body, objects });
    if (sheet !== draft.sheet) throw new Error("This image was changed elsewhere. You now see theirs; Undo brings yours back.");
    const selected = tool === "erase" && (row === null || project.task === "semantic") ? null : added.at(-1);
    if (removed.length + added.length) draft.commit([...objects.filter((_, at) => !removed.includes(at)), ...added], selected);
  }
}
