// Browsing and charting the records of a content type or an abstract.

import { queryExports } from "../answers/exports.js";
import { contentOf, fieldsOf } from "../catalog.js";
import { groupChart } from "../charts/grouping.js";
import { h } from "../dom.js";
import { pathTo } from "../json.js";
import { card, code } from "../parts.js";
import { href } from "../place.js";
import { MODIFIED, RECORD_ID, TITLE, columnsOf, offeredColumns } from "../records/columns.js";
import { filterBar } from "../records/filters.js";
import { recordGrid } from "../records/grid.js";
import { PAGE, pageAt, pagers } from "../records/paging.js";
import { chosenPaths, conditionsOf, inWords, orderOf, selectionOf, warningsOf } from "../records/query.js";
import { empty, failure, later } from "../states.js";
import { abstractAt, contentChoices, typeHeading } from "./heading.js";

const NONE = { records: [] };

export async function recordsPage(context) {
  const { api, place } = context;
  const { find, declared, held, choices } = sourceOf(context);
  const selection = { find, ...selectionOf(place) };
  const query = { ...selection, ...orderOf(place) };
  // The first page in address order decides the columns, so paging and sorting do not change them.
  const isSample = !(place.cursor || place.skipped || place.sort);
  const [answer, sample, paths] = await Promise.all([
    pageAt(context, query).catch((error) => ({ ...NONE, error })),
    isSample || api.query({ ...selection, limit: PAGE }).catch(() => NONE),
    held,
  ]);
  const offered = offeredColumns(declared, (isSample ? answer : sample).records, paths);
  const columns = columnsOf(offered, place);
  const fields = [...offered, TITLE, RECORD_ID, MODIFIED];
  const top = [typeHeading(context), choices, filterBar(context, { find, fields, offered, columns })];
  if (!answer.records.length) return [top, warningsOf(answer, place), nothing(place, answer.error)];
  const [above, below] = pagers(context, selection, answer);
  const select = chosenPaths(place) ? [TITLE, ...columns].map((each) => each.path) : undefined;
  return [
    top,
    warningsOf(answer, place),
    place.by && later(groupChart(context, selection, fields)),
    card(
      null,
      above,
      queryExports(context, { ...query, select }),
      recordGrid(context, columns, answer.records),
      below,
    ),
  ];
}

/** What to query, the columns that its pack declares, and the paths that its records hold. */
function sourceOf({ api, catalog, place }) {
  const abstract = abstractAt(catalog, place);
  if (abstract) {
    const declared = (abstract.properties ?? []).map((each) => ({
      ...each,
      path: pathTo("", each.id),
      at: pathTo("properties", each.id),
    }));
    return { find: abstract.id, declared, held: [] };
  }
  const type = catalog.type(place.type);
  const content = contentOf(type, place.content);
  return {
    find: `${type.id}/${content.id}`,
    declared: fieldsOf(type, content),
    held: heldPaths(api, { objectType: type.id, contentType: content.id }),
    choices: contentChoices(type, content, place),
  };
}

let sampled = {};

/** Sampling reads a thousand records, so it is done once while the reader stays with a content type. */
async function heldPaths(api, route) {
  const of = JSON.stringify([api.org, route]);
  if (sampled.of === of) return sampled.items;
  const reply = await api.get("api/data/paths", route).catch(() => null);
  if (reply) sampled = { of, items: reply.items };
  return reply?.items ?? [];
}

function nothing(place, error) {
  const all = href({ page: "records", type: place.type, content: place.content });
  const reset = h("a.button", { href: all }, "Show all records");
  if (error) return failure(inWords(error, place), reset);
  if (conditionsOf(place).length || place.text || place.at || place.cursor)
    return empty("No record matches.", "Text matches are case-sensitive. Remove a filter, or ", reset);
  return empty(
    "There are no records here yet.",
    "Load some with ",
    code("memorix land"),
    ", or write one with ",
    code("POST /api/data/content"),
    ".",
  );
}
