// Draws a reply to :predict. Whatever is left out is owned up to, and the whole reply can be saved.
import { element, note } from "./dom.js";
import { whole } from "./format.js";
import { Numeral, parseExactly, spell } from "./json.js";
import { ServerError } from "./server.js";

const MOST_PREDICTIONS = 10;
const MOST_BARS = 12;
const MOST_OUTPUT_CHARACTERS = 1000;
const MOST_REPLY_CHARACTERS = 20_000;

const leftOut = (shown, all, nouns, which = "first") =>
  all > shown && note(`Only the ${which} ${whole(shown)} of ${whole(all)} ${nouns} are shown.`);

const areNumbers = (values) => values.length > 0 && values.every((value) => value instanceof Numeral);

const excerpt = (text, limit) => [
  element("pre", { tabindex: 0 }, text.slice(0, limit)),
  leftOut(limit, text.length, "characters"),
];

// `entries` are [label, Numeral]. The scale takes in 0 and 1, so probabilities fill it as they should.
function bars(entries, which) {
  const shown = entries.slice(0, MOST_BARS);
  const values = shown.map(([, { value }]) => value).filter(Number.isFinite);
  const low = Math.min(0, ...values);
  const high = Math.max(low < 0 ? 0 : 1, ...values);
  const percent = (length) => `${100 * (length / (high - low))}%`;
  const rows = shown.map(([label, { text, value }]) => {
    const bar = element("span", { class: "bar" });
    bar.style.width = Number.isFinite(value) ? percent(Math.abs(value)) : "0";
    bar.style.marginLeft = percent(Math.min(0, value) - low);
    const cell = (name, content) => element("span", { class: name }, content);
    return element("li", {}, cell("label", label), cell("track", bar), cell("value", text));
  });
  return [element("ul", { class: "bars" }, ...rows), leftOut(MOST_BARS, entries.length, "values", which)];
}

const rankedBars = (entries) => bars(entries.toSorted(([, a], [, b]) => b.value - a.value), "highest");

const byPosition = (values) => values.map((value, index) => [`[${index}]`, value]);

function valueView(value) {
  if (value instanceof Map && areNumbers([...value.values()])) return rankedBars([...value]);
  if (Array.isArray(value) && areNumbers(value)) return bars(byPosition(value));
  return excerpt(spell(value), MOST_OUTPUT_CHARACTERS);
}

const output = (name, content) => element("div", { class: "output" }, name && element("h4", {}, name), ...content);

// A classifier's scores go with its labels. Anything else is a model's own outputs.
function predictionView(prediction) {
  const areScores = (map) => map.size > 1 && !map.has("key") && areNumbers([...map.values()]);
  if (!(prediction instanceof Map) || areScores(prediction)) {
    return [output("", valueView(prediction))];
  }
  const fields = new Map(prediction);
  const [label, labels, scores] = ["label", "labels", "scores"].map((name) => fields.get(name));
  const views = [];
  if (label !== undefined && Array.isArray(scores) && areNumbers(scores)) {
    const named = Array.isArray(labels) && labels.length === scores.length;
    const nameOf = (value) => (typeof value === "string" ? value : spell(value));
    const entries = named ? scores.map((score, index) => [nameOf(labels[index]), score]) : byPosition(scores);
    views.push(output(nameOf(label), rankedBars(entries)));
    for (const name of ["label", "scores", named && "labels"]) fields.delete(name);
  }
  return [...views, ...[...fields].map(([name, value]) => output(name, valueView(value)))];
}

function replyView(text, signal) {
  const href = URL.createObjectURL(new Blob([text], { type: "application/json" }));
  signal.addEventListener("abort", () => URL.revokeObjectURL(href));
  const save = element("a", { href, download: "predictions.json" }, "Save the whole reply");
  const summary = element("summary", {}, "The reply as JSON");
  return element("details", {}, summary, ...excerpt(text, MOST_REPLY_CHARACTERS), note(save));
}

// A list of elements, which work until `signal`. Throws the fault in an instance, which comes with status 200.
export function answerView(text, signal) {
  const reply = parseExactly(text);
  if (reply.has("error")) throw new ServerError(reply.get("error"));
  const predictions = reply.get("predictions");
  const drawn = predictions.slice(0, MOST_PREDICTIONS).flatMap((prediction, index) => [
    predictions.length > 1 && element("span", { class: "eyebrow" }, `Instance ${index}`),
    ...predictionView(prediction),
  ]);
  return [
    ...drawn,
    leftOut(MOST_PREDICTIONS, predictions.length, "predictions"),
    reply.has("truncated") && note(`The server cut the texts of instances ${spell(reply.get("truncated"))}.`),
    replyView(text, signal),
  ].filter(Boolean);
}
