// The request that a tensor model's form starts with.

// Stands for the image, in the server's examples too.
export const IMAGE_MARK = "BASE64";

const TOP_SCORES = 5;
const MOST_VALUES = 200_000; // A text field is sluggish with more.

// The shape of one instance. An axis of any size gets one value.
function instanceShape({ shape }) {
  const sizes = (shape ?? [-1]).map(Math.abs);
  return sizes[0] === 1 ? sizes.slice(1) : sizes;
}

const filled = (value, [size, ...rest]) => (size === undefined ? value : Array(size).fill(filled(value, rest)));

// For models with so many values that the server gives no example. Undefined if there are too many here too.
function largeInstance({ inputs, takes }) {
  const isImage = (input) => takes === "images" && input.shape?.length === 4;
  const size = (input) => (isImage(input) ? 1 : instanceShape(input).reduce((product, axis) => product * axis, 1));
  if (inputs.reduce((total, input) => total + size(input), 0) > MOST_VALUES) return undefined;
  const scalarOf = ({ dtype }) => ({ string: "text", bool: true })[dtype] ?? 1;
  const valueOf = (input) => (isImage(input) ? { b64: IMAGE_MARK } : filled(scalarOf(input), instanceShape(input)));
  return Object.fromEntries(inputs.map((input) => [input.name, valueOf(input)]));
}

// Its `instances` are empty if there is no room for one.
export function exampleRequest(signature) {
  const request = JSON.parse(signature.example) ?? { instances: [largeInstance(signature)].filter(Boolean) };
  // Only with top_k does the reply name each score.
  const namesScores = signature.gives === "scores" && signature.top_k === 0;
  return namesScores ? { ...request, parameters: { top_k: TOP_SCORES } } : request;
}

// The request with `text` as its only instance. It keeps the other fields, unless it is malformed.
export function withText(request, text) {
  try {
    return JSON.stringify({ ...JSON.parse(request), instances: [text] });
  } catch {
    return JSON.stringify({ instances: [text] });
  }
}
