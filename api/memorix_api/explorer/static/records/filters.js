// The controls above a table of records: search, moment, conditions and columns.

import { fill, h } from "../dom.js";
import { asText, isScalar, parse } from "../json.js";
import { counted, form, labelled, select } from "../parts.js";
import { go, href } from "../place.js";
import { MODIFIED, RECORD_ID, TITLE, labelOf } from "./columns.js";
import { conditionsOf, momentOf, refined, withConditions } from "./query.js";

const OPERATORS = new Map([
  ["$eq", "is"],
  ["$ne", "is not"],
  ["$contains", "contains"],
  ["$prefix", "starts with"],
  ["$gt", ">"],
  ["$gte", "≥"],
  ["$lt", "<"],
  ["$lte", "≤"],
  ["$exists", "is present"],
  ["absent", "is absent"],
]);
const PRESENCE = ["$exists", "absent"];
const AXES = [
  ["", "as it was true"],
  ["tx", "as it was stored"],
];
const SUGGESTIONS = 30;

export function filterBar(context, { find, offered, columns }) {
  const { place } = context;
  return [
    h(
      "div.toolbar",
      searchForm(place),
      conditionForm(context, find, [...offered, TITLE, RECORD_ID, MODIFIED]),
    ),
    h("div.applied", appliedFilters(place), offered.length > 0 && columnMenu(place, offered, columns)),
  ];
}

const searchForm = (place) =>
  form(
    { class: "fields" },
    ({ text, at, axis }) => go(refined(place, { text, at: at.trim(), axis: at.trim() && axis })),
    labelled(
      "Title or id contains",
      h("input", { id: "text", name: "text", type: "search", value: place.text }),
    ),
    labelled(
      "As of (UTC)",
      h("input.short", { id: "at", name: "at", value: place.at, placeholder: "YYYY-MM-DD" }),
    ),
    select({ id: "axis", name: "axis", "aria-label": "Time axis" }, AXES, place.axis),
    h("button", { id: "apply" }, "Apply"),
  );

function conditionForm({ api, place }, find, columns) {
  const suggestions = h("datalist", { id: "suggestions" });
  const field = select(
    { name: "path", onchange: pickField },
    columns.map((each) => [each.path, each.label]),
  );
  const operator = select({ name: "operator", "aria-label": "Operator", onchange: pickOperator }, [
    ...OPERATORS,
  ]);
  const value = h("input.short", {
    id: "value",
    name: "value",
    list: "suggestions",
    autocomplete: "off",
    onfocus: suggest,
  });
  const column = () => columns[field.selectedIndex];
  let suggestedFor;

  function pickField() {
    operator.value = column().kind === "array" ? "$contains" : "$eq";
    pickOperator();
  }

  function pickOperator() {
    value.disabled = PRESENCE.includes(operator.value);
  }

  /** The field's commonest values. They are only a help, so a refusal leaves the list empty. */
  async function suggest() {
    const { path } = column();
    if (suggestedFor === path) return;
    suggestedFor = path;
    fill(suggestions);
    const { groups } = await api
      .query({ find, ...momentOf(place), groupBy: [path], limit: SUGGESTIONS })
      .catch(() => ({ groups: [] }));
    const offers = groups.filter(({ key: [each] }) => each !== null && isScalar(each));
    if (suggestedFor === path)
      fill(
        suggestions,
        offers.map(({ key, count }) => h("option", { value: asText(key[0]) }, counted(count, "record"))),
      );
  }

  const add = () =>
    go(withConditions(place, [...conditionsOf(place), conditionOn(column(), operator.value, value.value)]));
  pickField();
  return form(
    { class: "fields" },
    add,
    labelled("Field", field),
    operator,
    labelled("Value", value),
    suggestions,
    h("button", { id: "add" }, "Add filter"),
  );
}

/** Text is taken as typed for a field of text. For any other it is JSON if it can be, so "7" in quotes is text. */
function conditionOn({ path, kind }, operator, text) {
  if (PRESENCE.includes(operator)) return [path, "$exists", operator === "$exists"];
  if (kind === "string" || operator === "$prefix") return [path, operator, text];
  try {
    return [path, operator, parse(text)];
  } catch {
    return [path, operator, text];
  }
}

function appliedFilters(place) {
  const conditions = conditionsOf(place);
  const chip = (text, without) => h("a.chip", { href: href(without), "aria-label": `Remove ${text}` }, text);
  const words = ([path, operator, operand]) =>
    operator === "$exists"
      ? `${labelOf(path)} ${OPERATORS.get(operand ? operator : "absent")}`
      : `${labelOf(path)} ${OPERATORS.get(operator) ?? operator} ${JSON.stringify(operand)}`;
  return [
    conditions.map((each, index) => chip(words(each), withConditions(place, conditions.toSpliced(index, 1)))),
    place.at && chip(`as of ${place.at}`, refined(place, { at: null, axis: null })),
  ];
}

function columnMenu(place, offered, columns) {
  const box = ({ path, label }) =>
    h(
      "label",
      h("input", { type: "checkbox", name: path, checked: columns.some((each) => each.path === path) }),
      label,
    );
  const choose = (ticked) => go({ ...place, columns: JSON.stringify(Object.keys(ticked)) });
  return h(
    "details.columns",
    h("summary", { id: "columns" }, "Columns"),
    form({ class: "card" }, choose, h("div", offered.map(box)), h("button.primary", "Show these")),
  );
}
