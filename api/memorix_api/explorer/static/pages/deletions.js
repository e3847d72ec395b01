// What was deleted from an object type: the ledger, and the records that are only hidden.

import { h } from "../dom.js";
import { badge, card, code, folded, row, table, time } from "../parts.js";
import { subjectHref } from "../place.js";
import { empty, paged } from "../states.js";
import { tree } from "../values.js";
import { typeHeading } from "./heading.js";

const PAGE = 50;

export async function deletionsPage(context) {
  const type = context.catalog.type(context.place.type);
  const logical = type.contentTypes.filter((each) => each.profile.deletion.mode === "logical");
  const [entries, ...hidden] = await Promise.all([
    ledger(context.api, { objectType: type.id }),
    ...logical.map((content) => hiddenRecords(context, content)),
  ]);
  return [
    typeHeading(context),
    entries ??
      card(
        "Ledger",
        empty("The ledger has no entry for this type.", "A tracked delete or a purge adds one."),
      ),
    hidden,
  ];
}

/** The ledger's entries, oldest first, or null if it has none. */
export function ledger(api, filter) {
  const cells = (entry) => [
    [code(entry.recordId), entry.body && folded("Kept body", () => tree(entry.body))],
    [entry.contentType, entry.variant && ` / ${entry.variant}`, entry.purge && badge("purged", "removed")],
    entry.revision,
    time(entry.deletedAt),
    entry.by,
    entry.reason,
  ];
  const load = (cursor) => api.get("api/data/deletions", { ...filter, limit: PAGE, cursor });
  return listing("Ledger", ["Record", "Content type", "Revision", "Deleted", "By", "Reason"], load, cells);
}

function hiddenRecords({ api, catalog, place }, content) {
  const cells = (record) => {
    const { deletedAt, by, reason } = record._system.deletion;
    const href = subjectHref(record, { content: content.id, variant: catalog.address(record).variant });
    return [
      [h("a", { href }, record.concept.title), h("code.under", record.recordId)],
      record.revision,
      time(deletedAt),
      by,
      reason,
    ];
  };
  const filter = { objectType: place.type, contentType: content.id, state: "deleted" };
  const load = (cursor) => api.get("api/data/content", { ...filter, limit: PAGE, cursor });
  return listing(
    `Logically deleted from ${content.id}`,
    ["Record", "Revision", "Deleted", "By", "Reason"],
    load,
    cells,
  );
}

async function listing(title, headers, load, cells) {
  const element = table(headers, []);
  const body = element.querySelector("tbody");
  const more = await paged(body, async (cursor) => {
    const { items, nextCursor } = await load(cursor);
    return { nodes: items.map(cells).map(row), nextCursor };
  });
  return body.children.length || more ? card(title, element, more) : null;
}
