// Throughput and latency, as they happen.
import { element, instantiate, note, setChildren, table } from "./dom.js";
import { duration, now, rounded, sum, whole } from "./format.js";
import { boundOf, growth, readMetrics } from "./metrics.js";
import { linePlot } from "./plot.js";
import { poll } from "./poll.js";

const PLOTTED_SECONDS = 60;
const RECENT_SECONDS = 5;

const total = (steps, field) => sum(steps.map((step) => step[field]));

// Each is measured over some steps, a step being the growth between two readings. NaN means no figure.
const GAUGES = [
  {
    name: "Requests a second",
    measure: (steps) => (total(steps, "successes") + total(steps, "failures")) / total(steps, "length"),
    seconds: RECENT_SECONDS,
    format: rounded,
  },
  {
    name: "Mean latency",
    measure: (steps) => total(steps, "seconds") / total(steps, "successes"),
    seconds: PLOTTED_SECONDS,
    format: duration,
  },
  {
    name: "Tokens a second",
    measure: (steps) => total(steps, "tokens") / total(steps, "length"),
    seconds: RECENT_SECONDS,
    format: rounded,
  },
];

const within = (seconds, steps) => steps.filter((step) => steps.at(-1).end - step.end < seconds);

function gauge({ name, measure, seconds, format }, steps) {
  const figure = measure(within(seconds, steps));
  const values = steps.map((_, index) => measure(within(RECENT_SECONDS, steps.slice(0, index + 1))));
  const peak = Math.max(0, ...values.filter(Number.isFinite));
  const points = steps.map((step, index) => {
    const age = steps.at(-1).end - step.end;
    return Number.isFinite(values[index]) ? [1 - age / PLOTTED_SECONDS, values[index] / (peak || 1)] : null;
  });
  return element(
    "div",
    { class: "gauge", role: "group", "aria-label": name },
    element("span", { class: "muted" }, name),
    element("strong", {}, Number.isFinite(figure) ? format(figure) : "–"),
    linePlot(`${name} in the last minute`, [points]),
    element("span", { class: "note" }, "last minute"),
    element("span", { class: "note" }, peak > 0 && `peak ${format(peak)}`),
  );
}

function totalsRow(counts) {
  const { model, version, successes, failures, seconds } = counts;
  const bound = boundOf(0.95, counts);
  const times = [duration(seconds / successes), Number.isFinite(bound) ? `≤ ${duration(bound)}` : "> 60 s"];
  const name = element("span", {}, model, element("span", { class: "muted" }, `/${version}`));
  return [name, whole(successes + failures), whole(failures), ...(successes > 0 ? times : ["–", "–"])];
}

function totals(versions) {
  const used = [...versions.values()].filter(({ successes, failures }) => successes + failures > 0);
  if (used.length === 0) return note("No model has been called yet.");
  return table("Since the server started", ["Model", "Calls", "Failed", "Mean", "95%"], used.map(totalsRow));
}

export function trafficView(server, project, signal) {
  const parts = instantiate("traffic");
  let last;
  let steps = [];

  async function refresh() {
    const response = await server.send("metrics", { signal });
    const reading = { time: now(), versions: readMetrics(await response.text(), project) };
    if (last) {
      const step = { ...growth(last.versions, reading.versions), end: reading.time, length: reading.time - last.time };
      // After a long time hidden, a step would say nothing about the last minute.
      steps = step.length > PLOTTED_SECONDS ? [] : within(PLOTTED_SECONDS, [...steps, step]);
    }
    last = reading;
    setChildren(parts.gauges, GAUGES.map((definition) => gauge(definition, steps)));
    setChildren(parts.totals, [totals(reading.versions)]);
  }

  poll(refresh, parts.error, signal);
  return parts.root;
}
