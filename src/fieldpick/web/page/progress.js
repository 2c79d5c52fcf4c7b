// The progress view: the learning curve, the counts, the advice and the downloads.

import { $, counted, drawing, make, pause, spoken, text, toast } from "./dom.js";
import { call, colour, project, refresh } from "./server.js";

const [LEFT, RIGHT, TOP, BOTTOM] = [40, 585, 12, 262];
let shownFor = null;

function ticks(largest) {
  const unit = 10 ** Math.floor(Math.log10(Math.max(largest, 5) / 5));
  const step = [1, 2, 5, 10].map((factor) => unit * factor).find((one) => one * 6 >= largest);
  return Array.from({ length: Math.ceil(Math.max(largest, 5) / step) + 1 }, (_, at) => at * step);
}

function chart(curve, metric) {
  const across = ticks(curve.at(-1).labels);
  const up = ticks(Math.max(...curve.map(({ score, interval }) => interval?.[1] ?? score)));
  const x = (labels) => LEFT + ((RIGHT - LEFT) * labels) / across.at(-1);
  const y = (score) => BOTTOM - ((BOTTOM - TOP) * score) / up.at(-1);
  const word = (words, x, y, anchor) => drawing("text", { x, y, "text-anchor": anchor }, String(words));
  const green = { stroke: "var(--green)" };
  return drawing(
    "svg",
    { viewBox: "0 0 600 305", role: "img", "aria-label": `${metric} against labelled images` },
    ...up.flatMap((tick) => [drawing("path", { d: `M${LEFT} ${y(tick)}H${RIGHT}`, stroke: "var(--line)" }), word(tick, LEFT - 8, y(tick) + 4, "end")]),
    ...across.map((tick) => word(tick, x(tick), BOTTOM + 18, "middle")),
    word(`${metric} on the held-out images, by the number of images learnt from`, (LEFT + RIGHT) / 2, BOTTOM + 38, "middle"),
    ...curve.filter(({ interval }) => interval).map(({ labels, interval }) => drawing("path", { d: `M${x(labels)} ${y(interval[0])}V${y(interval[1])}`, ...green, "stroke-width": 7, opacity: 0.25 })),
    drawing("polyline", { points: curve.map(({ labels, score }) => [x(labels), y(score)]).join(" "), fill: "none", ...green, "stroke-width": 2 }),
    ...curve.map(({ labels, score }) => drawing("circle", { cx: x(labels), cy: y(score), r: 4, fill: "var(--green)" }, drawing("title", {}, `${score.toFixed(1)} with ${labels}`))),
  );
}

const duration = (seconds) => (seconds < 90 ? `${seconds.toFixed(seconds < 10 ? 1 : 0)} s` : seconds < 5400 ? `${Math.round(seconds / 60)} min` : `${(seconds / 3600).toFixed(1)} h`);

async function load() {
  const { images, objects, metric, curve, rounds, worked_on: workedOn, seconds, forecast } = await call("GET", "overview");
  const figure = (value, words) => make("div", {}, make("b", {}, value), make("small", {}, words));
  const all = Object.values(images).reduce((sum, count) => sum + count);
  $("#figures").replaceChildren(
    figure(images.labelled, `of ${counted(all, "image")} labelled`),
    figure(curve.at(-1)?.score.toFixed(1) ?? "–", `${metric}, out of 100`),
    figure(duration(seconds), "spent labelling"),
    figure(workedOn ? duration(seconds / workedOn) : "–", "for each image"),
    figure(rounds, rounds === 1 ? "training" : "trainings"),
  );
  const early = rounds ? "The curve starts once a held-out image has a label." : "The model first trains after about six labelled images.";
  $("#curve").replaceChildren(curve.length ? chart(curve, metric) : make("p", {}, early));
  const gains = (forecast?.gains ?? []).map(({ labels, points }) => `${labels} more labels may add about ${Math.round(points)} points.`);
  $("#advice").textContent = [forecast?.advice ?? "Keep labelling: it is too early to tell when to stop.", ...gains].join(" ");
  const most = Math.max(1, ...Object.values(objects));
  $("#counts").replaceChildren(
    ...Object.entries(objects).flatMap(([name, count]) => [text(name), make("i", { style: { width: `${(100 * count) / most}%`, background: colour(name) } }), make("span", {}, count)]),
  );
}

function measures() {
  const { labels, scale, part, way, other } = Object.fromEntries(new FormData($("#measure form")));
  return { labels, ...(scale.trim() && { scale }), ...(part && { part, [way]: other }) };
}

function showMeasures() {
  const { labels, part, other } = $("#measure form").elements;
  if (other.length !== project.classes.length) {
    part.replaceChildren(new Option("nothing", ""), ...project.classes.map((name) => new Option(name, name)));
    other.replaceChildren(...project.classes.map((name) => new Option(name, name)));
  }
  labels.options[0].disabled = !project.rounds;
  if (!project.rounds) labels.value = "true";
  $("#share").hidden = project.task === "boxes" || project.classes.length < 2;
  $("#share span").hidden = !part.value;
}

async function download(button) {
  const [{ kind }, words] = [button.dataset, button.textContent];
  Object.assign(button, { disabled: true, textContent: `${words}: preparing…` });
  try {
    const query = new URLSearchParams(kind === "traits" ? measures() : { format: $("#format").value });
    await call("POST", `downloads/${kind}?${query}`);
    let state;
    while (!(state = await call("GET", `downloads/${kind}?${query}`)).ready) await pause(300);
    button.closest("section").querySelector(".notes").textContent = spoken(state.notes.join(" "));
    make("a", { href: `api/downloads/${kind}/file?${query}`, download: "" }).click();
  } catch (error) {
    toast(error.message);
  }
  Object.assign(button, { disabled: false, textContent: words });
}

$("#measure form").onsubmit = (event) => event.preventDefault();
$("#measure [name=part]").onchange = showMeasures;
for (const button of document.querySelectorAll("[data-kind]")) button.onclick = () => download(button);
$("#train").onclick = () => call("POST", "train").then(refresh);
$("#stop").onclick = () => call("POST", "interrupt").then(refresh);

function update() {
  showMeasures();
  $("#stop").hidden = !project.doing;
  $("#train").disabled = !project.labelled || project.doing === "Training";
  $("[data-kind=predictions]").hidden = !project.rounds;
  const now = [project.labelled, project.rounds, project.doing].join();
  if (now !== shownFor) load().then(() => (shownFor = now));
}

export default {
  enter() {
    if (!$("#format").length) $("#format").append(...project.formats.map((name) => new Option(name)));
    shownFor = null;
    update();
  },
  update,
};
