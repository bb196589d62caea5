import { svgElement } from "./dom.js";

// Lines that fill whatever box the style sheet gives them. Each is a list of [x, y], with both from 0 to 1.
// A null leaves a gap.
export function linePlot(description, lines) {
  const paths = lines.map((points, index) => svgElement("path", { class: seriesClass(index), d: outline(points) }));
  const frame = { class: "plot", viewBox: "0 0 100 100", preserveAspectRatio: "none" };
  return svgElement("svg", { ...frame, role: "img", "aria-label": description }, ...paths);
}

export const seriesClass = (index) => `series-${index % 6}`;

function outline(points) {
  const steps = points.map((point, index) => {
    if (!point) return "";
    const place = `${(100 * point[0]).toFixed(2)},${(100 - 100 * point[1]).toFixed(2)}`;
    return points[index - 1] ? `L${place}` : `M${place}h0`; // The h0 gives a lone point a dot.
  });
  return steps.join("");
}
