// The HTTP API, and what it last said about the project.

const random = () => crypto.getRandomValues(new Uint32Array(2)).join("");
const visit = random(); // pictures are cached, and another project may be served at this address later

export const labeller = (localStorage.labeller ??= random());
export const project = {};
export const showing = {}; // the open image, which the server keeps from others
export const IGNORED = "__ignore__";

export class Refusal extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

export async function call(method, path, body, options = {}) {
  const request = { method, body: JSON.stringify(body), headers: { "Content-Type": "application/json" }, ...options };
  const response = await fetch(`api/${path}`, request).catch(() => {
    throw new Refusal(0, "The server does not answer. Run the same `fieldpick label` again; nothing is lost.");
  });
  const answer = await response.json().catch(() => null);
  if (!response.ok) throw new Refusal(response.status, answer?.error ?? "The server failed; its terminal has the cause.");
  return answer;
}

export const pictureUrl = (id, options = {}) => `api/images/${id}/picture?${new URLSearchParams({ ...options, visit })}`;
export const colour = (label) => project.colours[project.classes.indexOf(label)] ?? "#b0b0b0";
export const title = (object) => (object.label === IGNORED ? "ignored" : object.label + (object.ignore ? ", ignored" : ""));

export async function refresh() {
  Object.assign(project, await call("GET", `activity?labeller=${labeller}&open=${showing.id ?? 0}`));
  dispatchEvent(new Event("project"));
}
