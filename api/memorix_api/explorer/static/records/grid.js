// A page of records as a table that sorts by its headers.

import { h } from "../dom.js";
import { valueAt } from "../json.js";
import { badge, table, time } from "../parts.js";
import { href, subjectHref } from "../place.js";
import { brief } from "../values.js";
import { MODIFIED, TITLE } from "./columns.js";
import { refined } from "./query.js";

export function recordGrid({ catalog, place }, columns, records) {
  const rows = records.map((record) => [
    titleCell(record, catalog, place),
    ...columns.map((column) => cell(valueAt(record, column.at), column)),
    h("span.muted", time(record._system.modifiedAt)),
  ]);
  const grid = table(
    [TITLE, ...columns, MODIFIED].map((column) => header(column, place)),
    rows,
  );
  grid.classList.add("grid");
  return grid;
}

/** Ascending, then descending, then address order again. */
function header({ path, label }, place) {
  const order = place.sort === path ? (place.order ?? "asc") : null;
  const next = order === "desc" ? { sort: null, order: null } : { sort: path, order: order && "desc" };
  return h(
    "th",
    { "aria-sort": order && (order === "desc" ? "descending" : "ascending") },
    h("a", { id: `sort-${encodeURIComponent(path)}`, href: href(refined(place, next)) }, breakable(label)),
  );
}

/** A long camelCase name may wrap between its words. */
const breakable = (label) => label.split(/(?<=[a-z_])(?=[A-Z])|(?<=_)/).map((word) => [word, h("wbr")]);

function titleCell(record, catalog, place) {
  const tab = catalog.tabOf(record);
  return [
    h("a", { href: subjectHref(record, tab) }, record.concept.title),
    record.objectType !== place.type && badge(record.objectType, record.dataCategory),
    tab.variant && badge(tab.variant),
    record._system.state !== "active" && badge(record._system.state, "changed"),
    h("code.under", { title: record.recordId }, record.recordId),
  ];
}

function cell(value, { refersTo }) {
  if (!refersTo || typeof value !== "string") return brief(value);
  return h("a", { href: subjectHref({ objectType: refersTo.objectType, recordId: value }) }, brief(value));
}
