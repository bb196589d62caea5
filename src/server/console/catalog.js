// The list of models.
import { element, instantiate, setChildren, setText } from "./dom.js";
import { counted } from "./format.js";
import { currentPlace, linkTo } from "./place.js";

// Says nothing of a version that is ready.
export function stateBadge(version) {
  const state = version?.state.toLowerCase() ?? "ready";
  return state !== "ready" && element("span", { class: "badge", "data-state": state }, state);
}

function entry({ name, kind, defaultVersion, versions }) {
  const facts = `${kind} · ${counted(versions.length, "version")}`;
  const shown = versions.find((version) => version.name === defaultVersion) ?? versions.at(-1);
  const link = element(
    "a",
    { href: linkTo({ model: name }), "aria-current": name === currentPlace().model },
    element("span", { class: "name" }, name),
    element("span", { class: "note" }, facts, " ", stateBadge(shown)),
  );
  return element("li", {}, link);
}

export class CatalogView {
  #parts = instantiate("catalog");

  root = this.#parts.root;
  alert = this.#parts.error;

  show({ models }) {
    setChildren(this.#parts.list, models.map(entry));
    const advice = "None yet. Put an .onnx or .gguf file in the served folder, or get one with portent pull.";
    setText(this.#parts.note, models.length > 0 ? "" : advice);
  }

  stopLoading() {
    setText(this.#parts.note, "");
  }
}
