// Reads predictions. JSON.parse would refuse NaN, round 64-bit integers, and reorder keys that look like numbers.

// A number, spelled as the server spelled it.
export class Numeral {
  constructor(text) {
    this.text = text;
  }

  get value() {
    return Number(this.text);
  }
}

const TOKEN = /"[^"\\]*(?:\\.[^"\\]*)*"|[[\]{}]|[^\s"[\]{},:]+/g;

// Objects become Maps, and numbers Numerals. The text must be well-formed.
export function parseExactly(text) {
  const tokens = text.matchAll(TOKEN);
  const next = () => tokens.next().value[0];

  function readUntil(end, readItem) {
    const items = [];
    for (let token = next(); token !== end; token = next()) items.push(readItem(token));
    return items;
  }

  function read(token) {
    if (token === "[") return readUntil("]", read);
    if (token === "{") return new Map(readUntil("}", (key) => [JSON.parse(key), read(next())]));
    return /^[-\dNI]/.test(token) ? new Numeral(token) : JSON.parse(token);
  }

  return read(next());
}

export function spell(value) {
  if (value instanceof Numeral) return value.text;
  if (Array.isArray(value)) return `[${value.map(spell).join(", ")}]`;
  if (value instanceof Map) return `{${[...value].map((field) => field.map(spell).join(": ")).join(", ")}}`;
  return JSON.stringify(value);
}
