// What a model takes and gives.
import { element, note, table } from "./dom.js";
import { counted } from "./format.js";

const tensorTable = (caption, tensors) =>
  table(caption, ["Name", "Type"], tensors.map(({ name, type }) => [name, type]));

const tensorFacts = ({ inputs, outputs, description }) => [
  element("div", { class: "tensors" }, tensorTable("Inputs", inputs), tensorTable("Outputs", outputs)),
  note(description.slice(inputs.length + outputs.length).join(" · ")), // It begins with a line for each of those.
];

const languageFacts = ({ decoder, context_tokens: tokens }) => [
  note(`context: ${counted(tokens, "token")} · decoder: ${decoder}`),
];

export function signatureView(signature) {
  const facts = signature.kind === "language" ? languageFacts(signature) : tensorFacts(signature);
  return element("section", { class: "signature stack", "aria-label": "Signature" }, ...facts);
}
