// What /metrics says of a project's models. Only calls that run a model count there, so polling adds nothing.

const SAMPLE = /^portent_(model_success_seconds_\w+|model_failure_seconds_count|output_tokens_total)\{(.*)\} (\S+)$/s;
const LABEL = /(\w+)="((?:[^"\\]|\\.)*)"/gs;
const FIELDS = {
  model_success_seconds_count: "successes",
  model_success_seconds_sum: "seconds",
  model_failure_seconds_count: "failures",
  output_tokens_total: "tokens",
};

const unescaped = (text) => text.replace(/\\(.)/g, (_, letter) => (letter === "n" ? "\n" : letter));
const labelsOf = (text) =>
  Object.fromEntries([...text.matchAll(LABEL)].map(([, name, value]) => [name, unescaped(value)]));
const noCounts = () => Object.fromEntries(Object.values(FIELDS).map((field) => [field, 0]));

// A Map with the counts of each version. Its `buckets` are [seconds, the successes that took no longer].
export function readMetrics(text, wantedProject) {
  const versions = new Map();
  for (const line of text.split("\n")) {
    const [, name, labels, value] = SAMPLE.exec(line) ?? [];
    if (!name) continue;
    const { project, model, version, le } = labelsOf(labels);
    if (project !== wantedProject) continue;
    const id = `${model}/${version}`;
    if (!versions.has(id)) versions.set(id, { model, version, buckets: [], ...noCounts() });
    if (le) versions.get(id).buckets.push([Number(le.replace("+Inf", "Infinity")), Number(value)]);
    else versions.get(id)[FIELDS[name]] = Number(value);
  }
  return versions;
}

// What all versions together did between two readings. One that is new or has restarted counts from zero.
export function growth(before, after) {
  const total = noCounts();
  const fields = Object.keys(total);
  for (const [id, counts] of after) {
    const old = before.get(id);
    const continues = old && fields.every((field) => counts[field] >= old[field]);
    for (const field of fields) total[field] += counts[field] - (continues ? old[field] : 0);
  }
  return total;
}

// The first bucket's bound that this share of the successes is within.
export const boundOf = (share, { buckets, successes }) =>
  buckets.find(([, count]) => count >= share * successes)?.[0] ?? Infinity;
