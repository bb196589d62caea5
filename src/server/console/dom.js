// Every element is made here, and a string only ever becomes a text node.

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children.filter(Boolean));
  return node;
}

export const element = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);

export const svgElement = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

export const note = (text) => element("p", { class: "note" }, text);

// A copy of a <template>: its `root`, and each element that has a data-part, under that name.
export function instantiate(id) {
  const root = document.importNode(document.getElementById(id).content.firstElementChild, true);
  const parts = [...root.querySelectorAll("[data-part]")].map((part) => [part.dataset.part, part]);
  return { root, ...Object.fromEntries(parts) };
}

// Setting the same text again would make a screen reader repeat an alert.
export function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

// Leaves children that look the same in place, so that polling takes neither the focus nor the selection.
export function setChildren(parent, children) {
  const focused = parent.contains(document.activeElement) ? document.activeElement.href : undefined;
  children.forEach((child, index) => {
    const old = parent.children[index];
    if (!old) parent.append(child);
    else if (!old.isEqualNode(child)) old.replaceWith(child);
  });
  while (parent.children.length > children.length) parent.lastElementChild.remove();
  if (focused) [...parent.querySelectorAll("a")].find((link) => link.href === focused)?.focus({ preventScroll: true });
}

// The first cell of each row heads it.
export function table(caption, headings, rows) {
  const head = element("tr", {}, ...headings.map((heading) => element("th", { scope: "col" }, heading)));
  const body = rows.map(([first, ...rest]) =>
    element("tr", {}, element("th", { scope: "row" }, first), ...rest.map((cell) => element("td", {}, cell))),
  );
  const sections = [element("caption", {}, caption), element("thead", {}, head), element("tbody", {}, ...body)];
  return element("table", {}, ...sections);
}
