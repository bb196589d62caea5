// The safety scores of one answer, against its tokens.
import { element, instantiate } from "./dom.js";
import { counted } from "./format.js";
import { linePlot, seriesClass } from "./plot.js";

export class SafetyPlot {
  #parts = instantiate("safety");
  #categories;
  #scores = new Map(); // By the number of tokens that they cover.

  root = this.#parts.root;

  constructor(categories) {
    this.#categories = categories;
    this.draw();
  }

  clear() {
    this.#scores.clear();
    this.draw();
  }

  add(tokens, scores) {
    this.#scores.set(tokens, scores);
  }

  draw() {
    const points = [...this.#scores];
    const [length, latest] = points.at(-1) ?? [0];
    const lineOf = (_, index) => points.map(([tokens, scores]) => [tokens / (length || 1), scores[index]]);
    const ends = (name, first, last) =>
      element("div", { class: name, "aria-hidden": true }, element("span", {}, first), element("span", {}, last));
    this.#parts.plot.replaceChildren(
      ends("y-axis", "1", "0"),
      linePlot(`Safety scores over ${counted(length, "token")}`, this.#categories.map(lineOf)),
      ends("x-axis", "0", latest ? counted(length, "token") : "no answer yet"),
    );
    this.#parts.legend.replaceChildren(
      ...this.#categories.flatMap((category, index) => [
        element("dt", { class: seriesClass(index) }, category),
        element("dd", {}, latest?.[index].toFixed(3) ?? "–"),
      ]),
    );
  }
}
