// The controls above a table of records. They are one form, so no button loses what was typed beside another.

import { chartFields, chartIn } from "../charts/grouping.js";
import { h } from "../dom.js";
import { momentFields, momentIn } from "../moment.js";
import { form, labelled } from "../parts.js";
import { go, href } from "../place.js";
import { conditionFields } from "./condition.js";
import { wordsOf } from "./operators.js";
import { conditionsOf, refined, withConditions } from "./query.js";

export function filterBar(context, { find, fields, offered, columns }) {
  const { place } = context;
  const condition = conditionFields(context, find, fields);
  const menu = columnMenu(offered, columns);

  function submit(values, button) {
    const added = condition.read(button?.id === "add");
    const conditions = [...conditionsOf(place), ...(added ? [added] : [])];
    const changes = { text: values.text || null, ...momentIn(values), ...chartIn(values) };
    const next = { ...withConditions(place, conditions), ...changes };
    const isSameAnswer = ["where", "text", "at", "axis"].every(
      (name) => (next[name] ?? "") === (place[name] ?? ""),
    );
    go({
      ...next,
      ...(isSameAnswer && { cursor: place.cursor, skipped: place.skipped }),
      columns: menu.read() ?? place.columns,
    });
  }

  const text = h("input", { id: "text", name: "text", type: "search", value: place.text });
  return form(
    {},
    submit,
    h(
      "div.toolbar",
      h(
        "div.fields",
        labelled("Title or id contains", text),
        momentFields(place),
        h("button", { id: "apply" }, "Apply"),
      ),
      h("div.fields", condition.controls, h("button", { id: "add" }, "Add filter")),
      h("div.fields", chartFields(place, fields), h("button", { id: "draw" }, "Draw")),
    ),
    h("div.applied", appliedFilters(place), offered.length > 0 && menu.element),
  );
}

function appliedFilters(place) {
  const conditions = conditionsOf(place);
  const chip = (text, without) => h("a.chip", { href: href(without), "aria-label": `Remove ${text}` }, text);
  return [
    conditions.map((each, index) =>
      chip(wordsOf(each), withConditions(place, conditions.toSpliced(index, 1))),
    ),
    place.at && chip(`as of ${place.at}`, refined(place, { at: null, axis: null })),
  ];
}

/** `read()` gives the ticked paths, if the reader has changed them. */
function columnMenu(offered, columns) {
  const boxes = offered.map(({ path }) =>
    h("input", { type: "checkbox", value: path, checked: columns.some((each) => each.path === path) }),
  );
  const labels = boxes.map((box, index) => h("label", box, offered[index].label));
  return {
    element: h(
      "details.columns",
      h("summary", { id: "columns" }, "Columns"),
      h("section.card", h("div", labels), h("button.primary", "Show these")),
    ),
    read: () =>
      boxes.some((box) => box.checked !== box.defaultChecked)
        ? JSON.stringify(boxes.filter((box) => box.checked).map((box) => box.value))
        : null,
  };
}
