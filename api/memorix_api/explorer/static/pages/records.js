// Browsing the records of a content type or an abstract.

import { contentOf, fieldsOf } from "../catalog.js";
import { fill, h } from "../dom.js";
import { pathTo } from "../json.js";
import { card, code, counted } from "../parts.js";
import { href } from "../place.js";
import { columnsOf, offeredColumns } from "../records/columns.js";
import { filterBar } from "../records/filters.js";
import { recordGrid } from "../records/grid.js";
import { conditionsOf, orderOf, refined, selectionOf } from "../records/query.js";
import { empty, failure } from "../states.js";
import { abstractAt, contentChoices, typeHeading } from "./heading.js";

const PAGE = 50;
/** A cursor only leads on, so the way back is the place that each one was offered at. */
const offeredAt = new Map();

export async function recordsPage(context) {
  const { api, place } = context;
  const { find, declared, choices } = sourceOf(context);
  const selection = { find, ...selectionOf(place) };
  const answer = await api
    .query({ ...selection, ...orderOf(place), limit: PAGE, cursor: place.cursor })
    .catch((error) => ({ error, records: [] }));
  const offered = offeredColumns(declared, answer.records);
  const columns = columnsOf(offered, place);
  const reset = h(
    "a.button",
    { href: href({ page: "records", type: place.type, content: place.content }) },
    "Show all records",
  );
  let results;
  if (answer.error) results = failure(answer.error, reset);
  else if (answer.records.length)
    results = card(null, pager(context, selection, answer), recordGrid(context, columns, answer.records));
  else if (conditionsOf(place).length || place.text || place.at || place.cursor) {
    results = empty("No record matches.", "Text matches are case-sensitive. Remove a filter, or ", reset);
  } else
    results = empty(
      "There are no records here yet.",
      "Load some with ",
      code("memorix land"),
      ", or write one with ",
      code("POST /api/data/content"),
      ".",
    );
  return [typeHeading(context), choices, filterBar(context, { find, offered, columns }), results];
}

/** What to query, and the columns that its pack declares. */
function sourceOf({ catalog, place }) {
  const abstract = abstractAt(catalog, place);
  if (abstract) {
    const declared = (abstract.properties ?? []).map((each) => ({
      ...each,
      path: pathTo("", each.id),
      at: pathTo("properties", each.id),
    }));
    return { find: abstract.id, declared };
  }
  const type = catalog.type(place.type);
  const content = contentOf(type, place.content);
  return {
    find: `${type.id}/${content.id}`,
    declared: fieldsOf(type, content),
    choices: contentChoices(type, content, place),
  };
}

function pager({ api, place }, selection, { records, nextCursor }) {
  const skipped = (place.cursor && Number(place.skipped)) || 0;
  const range = `${(skipped + 1).toLocaleString("en")}–${(skipped + records.length).toLocaleString("en")}`;
  const isWhole = !place.cursor && !nextCursor;
  const status = h("span", { role: "status" }, isWhole ? counted(records.length, "record") : range);
  if (!isWhole) {
    // Counting reads every row, so the page neither waits for it nor fails with it.
    api.query({ ...selection, count: true, limit: 1, select: ["recordId"] }).then(
      ({ total }) => fill(status, `${range} of ${counted(total, "record")}`),
      () => {},
    );
  }
  offeredAt.set(nextCursor, place);
  const previous = place.cursor && offeredAt.get(place.cursor);
  const link = (label, target) => target && h("a.button", { id: `page-${label}`, href: href(target) }, label);
  return h(
    "div.pager",
    status,
    link("First", place.cursor && refined(place, {})),
    link("Previous", previous && { ...place, cursor: previous.cursor, skipped: previous.skipped }),
    link("Next", nextCursor && { ...place, cursor: nextCursor, skipped: skipped + records.length }),
  );
}
