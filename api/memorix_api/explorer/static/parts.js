// The pieces that pages are made of.

import { h } from "./dom.js";
import { href } from "./place.js";

export const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

/** Rounded for reading; a small number keeps its first digits. */
export const figure = (number) =>
  number?.toLocaleString(
    "en",
    Math.abs(number) < 1 ? { maximumSignificantDigits: 3 } : { maximumFractionDigits: 2 },
  ) ?? "–";

export const runLink = (id) => h("a", { href: href({ page: "run", id }) }, id);

export const badge = (text, tone) => h("span.badge", { "data-tone": tone }, text);

export const code = (text) => h("code", text);

export const joined = (items, between = ", ") =>
  items.flatMap((item, index) => (index ? [between, item] : [item]));

/** Always in UTC, as the service and its queries have it. */
export function time(text) {
  const instant = new Date(text);
  const shown = isNaN(instant) ? text : `${instant.toISOString().slice(0, 19).replace("T", " ")} UTC`;
  return h("time", { datetime: text, title: text }, shown);
}

export const card = (title, ...body) => h("section.card", title && h("h2", title), body);

/** `[label, value]` pairs; one with no value is left out. */
export const facts = (pairs) =>
  h(
    "dl.facts",
    pairs.map(([label, value]) => value && value.length !== 0 && [h("dt", label), h("dd", value)]),
  );

/** A header is text, or a finished `th`. */
export const table = (headers, rows) =>
  h(
    "div.scroller",
    h(
      "table",
      h(
        "thead",
        h(
          "tr",
          headers.map((each) => (each instanceof Node ? each : h("th", each))),
        ),
      ),
      h("tbody", rows.map(row)),
    ),
  );

export const row = (cells) =>
  h(
    "tr",
    cells.map((cell) => h("td", cell)),
  );

/** Links, of which one is the present page. `style` is "tabs" or "pills". */
export const choices = (style, name, items) =>
  h(
    `nav.${style}`,
    { "aria-label": name },
    items.map(({ label, href, current }, index) =>
      h("a", { href, id: `${name.replaceAll(" ", "-")}-${index}`, "aria-current": current && "page" }, label),
    ),
  );

/** Its body is built when it is first opened. */
export function folded(summary, body) {
  const details = h("details", h("summary", summary));
  details.addEventListener("toggle", () => details.append(body()), { once: true });
  return details;
}

/** `submit` gets the form's values by name, and the button that was used. */
export function form(attributes, submit, ...children) {
  const onsubmit = (event) => {
    event.preventDefault();
    submit(Object.fromEntries(new FormData(event.target)), event.submitter);
  };
  return h("form", { ...attributes, onsubmit }, children);
}

export const labelled = (text, control) => h("label", h("span", text), control);

/** Of `[value, label]` pairs. */
export const options = (pairs, chosen) =>
  pairs.map(([value, label]) => h("option", { value, selected: value === chosen }, label));

export const select = (attributes, pairs, chosen) => h("select", attributes, options(pairs, chosen));
