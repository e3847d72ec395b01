// Answers as CSV, laid out as `memorix query --format csv` does it. A row is a Map of its columns' values.

import { asText, kindOf, own, pathTo, valueAt } from "../json.js";

const OUTSIDE_DATA = ["recordId", "data", "concept", "_system", "_metadata", "_markdown", "@datasource"];

/** `recordId`, then each selected path, or each leaf of `data`. */
export function recordRow(record, select) {
  const selected = (path) => [record.properties, record].map((each) => valueAt(each, path)).find(isThere);
  const cells = select
    ? select.map((path) => [path, selected(path)])
    : Object.entries(record.data).flatMap(([key, value]) =>
        leaves(pathTo(OUTSIDE_DATA.includes(key) ? "data" : "", key), value),
      );
  return new Map([["recordId", record.recordId], ...cells]);
}

/** An abstract's property may be named like a figure, and would then lose its column. */
export function groupRow({ key, count, measures }, groupBy) {
  const figures = new Map(Object.entries({ count, ...measures }));
  const names = groupBy.map((each) => own(each, "path") ?? each);
  const keys = names.map((name, index) => [figures.has(name) ? `key.${name}` : name, key[index]]);
  return new Map([...keys, ...figures]);
}

/** `[path, value]` pairs. */
export const leaves = (path, value) =>
  kindOf(value) === "object" && Object.keys(value).length
    ? Object.entries(value).flatMap(([key, each]) => leaves(pathTo(path, key), each))
    : [[path, value]];

export function csvOf(rows) {
  const names = new Set();
  for (const row of rows) for (const name of row.keys()) names.add(name);
  const header = [...names];
  const lines = [header, ...rows.map((row) => header.map((name) => row.get(name)))];
  return lines.map((values) => `${values.map(cell).join(",")}\r\n`);
}

const isThere = (value) => value !== undefined;

/**
 * A `'` keeps text from running as a formula. Text with a `;` or a tab is quoted too, since a spreadsheet
 * that splits at those would start a cell there.
 */
function cell(value) {
  if (value == null) return "";
  const text = typeof value === "string" && /^[=+\-@'\t\r]/.test(value) ? `'${value}` : asText(value);
  return /[",;\t\r\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}
