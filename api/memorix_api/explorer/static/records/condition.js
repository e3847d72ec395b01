// The controls that add a condition.

import { fill, h } from "../dom.js";
import { asText, isScalar, parse } from "../json.js";
import { momentOf } from "../moment.js";
import { counted, labelled, options, select } from "../parts.js";
import { operandKind, operatorsFor } from "./operators.js";

const SUGGESTIONS = 30;

/** `{controls, read}`. `read(isAsked)` gives the condition; unless it is asked for, only if one has been begun. */
export function conditionFields({ api, place }, find, columns) {
  const suggestions = h("datalist", { id: "suggestions" });
  const field = select(
    { name: "path", onchange: pickField },
    columns.map((each) => [each.path, each.label]),
  );
  const operator = h("select", { name: "operator", "aria-label": "Operator", onchange: pickOperator });
  const value = h("input.short", { id: "value", list: "suggestions", autocomplete: "off", onfocus: suggest });
  const column = () => columns[field.selectedIndex];
  let offered;

  function pickField() {
    offered = null;
    fill(suggestions);
    fill(operator, options(operatorsFor(column())));
    pickOperator();
  }

  function pickOperator() {
    value.disabled = operandKind(operator.value) === "nothing";
  }

  /** The field's commonest values, or a list's elements. They are only a help, so a refusal offers none. */
  async function suggest() {
    if (offered) return;
    const offers = (offered = new Map());
    const { path, kind } = column();
    const unwind = kind === "array" ? [path] : undefined;
    const { groups } = await api
      .query({ find, ...momentOf(place), unwind, groupBy: [path], limit: SUGGESTIONS })
      .catch(() => ({ groups: [] }));
    if (offered !== offers) return;
    const scalars = groups.filter(({ key: [each] }) => each !== null && isScalar(each));
    const others = new Set(
      scalars.filter(({ key }) => typeof key[0] !== "string").map(({ key }) => asText(key[0])),
    );
    for (const { key, count } of scalars) {
      // Where a field holds both 7 and "7", the text is offered in quotes.
      const text = others.has(key[0]) ? JSON.stringify(key[0]) : asText(key[0]);
      offers.set(text, key[0]);
      suggestions.append(h("option", { value: text }, counted(count, "record")));
    }
  }

  /** A suggestion keeps its type, and a field of text takes what is typed. Otherwise it is JSON if it can be. */
  function operand(text) {
    const fixed = operandKind(operator.value);
    if (!fixed && offered?.has(text)) return offered.get(text);
    if ((fixed ?? column().element ?? column().kind) === "string") return text;
    try {
      return parse(text);
    } catch {
      return text;
    }
  }

  pickField();
  return {
    controls: [labelled("Field", field), operator, labelled("Value", value), suggestions],
    read: (isAsked) =>
      (isAsked || value.disabled || value.value) && [
        column().path,
        operator.value,
        value.disabled || operand(value.value),
      ],
  };
}
