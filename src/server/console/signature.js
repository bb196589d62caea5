// What a model takes and gives.
import { element, note, table } from "./dom.js";

const tensorTable = (caption, tensors) =>
  table(caption, ["Name", "Type"], tensors.map(({ name, type }) => [name, type]));

export function signatureView({ kind, inputs = [], outputs = [], description }) {
  const tables = element("div", { class: "tensors" }, tensorTable("Inputs", inputs), tensorTable("Outputs", outputs));
  const facts = description.slice(inputs.length + outputs.length); // It begins with a line for each of those.
  return element(
    "section",
    { class: "signature stack", "aria-label": "Signature" },
    kind === "tensor" && tables,
    note(facts.join(" · ")),
  );
}
