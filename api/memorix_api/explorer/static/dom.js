// Building elements. A string child is always a text node: nothing here parses markup.

export const h = (tag, ...rest) => build(document.createElement(tag.split(".")[0]), tag, rest);

export const svg = (tag, ...rest) =>
  build(document.createElementNS("http://www.w3.org/2000/svg", tag.split(".")[0]), tag, rest);

/** Replace the children. Arrays are flattened; null, undefined, false and "" are left out. */
export function fill(element, ...children) {
  element.replaceChildren();
  for (const child of children.flat(Infinity)) if (child || child === 0) element.append(child);
  return element;
}

/** `tag` may carry classes, as in "p.muted". A plain object before the children holds attributes. */
function build(element, tag, rest) {
  const attributes = rest[0]?.constructor === Object ? rest.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name.slice("on".length), value);
    else if (value != null && value !== false) element.setAttribute(name, value === true ? "" : value);
  }
  element.classList.add(...tag.split(".").slice(1));
  return fill(element, rest);
}
