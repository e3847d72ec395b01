// Showing any JSON value exactly, however large.

import { fill, h } from "./dom.js";
import { asText, isScalar, kindOf, pathTo } from "./json.js";
import { counted, folded } from "./parts.js";

const LONG_TEXT = 3000;
const LONG_LIST = 100;
const OPEN_DEPTH = 3;
const OPEN_ITEMS = 8;
const BRIEF = 160;

/** `link(path, text)` may return an href for a string. The elements of an array share its path. */
export function tree(value, { path = "", link = () => null, depth = 0 } = {}) {
  if (isScalar(value)) {
    const target = typeof value === "string" && link(path, value);
    return target ? h("a", { href: target }, scalar(value)) : scalar(value);
  }
  const entries = Object.entries(value);
  const isArray = Array.isArray(value);
  if (!entries.length) return h("span.value.null", isArray ? "[]" : "{}");
  const child = (key, item) =>
    tree(item, { path: isArray ? path : pathTo(path, key), link, depth: depth + 1 });
  if (isArray && value.every(isScalar)) {
    return inParts(h("ul.chips"), entries, ([key, item]) => h("li", child(key, item)));
  }
  const body = () =>
    inParts(h("dl.tree"), entries, ([key, item]) =>
      h("div", h("dt", key || '""'), h("dd", child(key, item))),
    );
  const open = depth === 0 || (depth < OPEN_DEPTH && entries.length <= OPEN_ITEMS);
  return open ? body() : folded(counted(entries.length, isArray ? "item" : "key"), body);
}

/** One line, for a table's cell. */
export function brief(value) {
  if (value === undefined) return h("span.absent", { title: "absent" }, "–");
  const isList = Array.isArray(value) && value.length && value.every(isScalar);
  const text = isList ? value.map(asText).join(", ") : asText(value) || '""';
  const shown = text.length > BRIEF ? `${text.slice(0, BRIEF).toWellFormed()}…` : text;
  return h(`span.brief.value.${kindOf(value)}`, { title: shown }, shown);
}

export const source = (value) => h("pre", { tabindex: 0 }, JSON.stringify(value, null, 2));

function scalar(value) {
  if (value === "") return h("span.value.null", '""');
  const text = asText(value);
  const span = h(`span.value.${kindOf(value)}`);
  if (text.length <= LONG_TEXT) return fill(span, text);
  const all = h("button.more", { type: "button", onclick: () => fill(span, text) }, "Show all");
  return fill(span, text.slice(0, LONG_TEXT).toWellFormed(), "… ", all);
}

function inParts(list, entries, render) {
  const button = h("button.more", { type: "button", onclick: extend });
  function extend() {
    const shown = list.children.length;
    list.append(...entries.slice(shown, shown + LONG_LIST).map(render));
    const left = entries.length - list.children.length;
    button.hidden = !left;
    fill(button, `Show more (${left.toLocaleString("en")} left)`);
  }
  extend();
  return button.hidden ? list : h("div", list, button);
}
