// What was deleted from an object type: the ledger, and the records that are only hidden.

import { h } from "../dom.js";
import { listing } from "../listing.js";
import { badge, card, code, folded, runLink, time } from "../parts.js";
import { subjectHref } from "../place.js";
import { empty } from "../states.js";
import { tree } from "../values.js";
import { typeHeading } from "./heading.js";

/** Every content type is asked: its policy may have been another when a record was deleted. */
export async function deletionsPage(context) {
  const type = context.catalog.type(context.place.type);
  const [entries, ...hidden] = await Promise.all([
    ledger(context.api, { objectType: type.id }),
    ...type.contentTypes.map((content) => hiddenRecords(context, content)),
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
    [entry.by, entry.runId && h("div", runLink(entry.runId))],
    entry.reason,
  ];
  const load = (page) => api.get("api/data/deletions", { ...filter, ...page });
  return listing("Ledger", ["Record", "Content type", "Revision", "Deleted", "By", "Reason"], load, cells);
}

function hiddenRecords({ api, catalog, place }, content) {
  const cells = (record) => {
    const { deletedAt, by, reason } = record._system.deletion;
    const tab = catalog.tabOf(record);
    return [
      [
        h("a", { href: subjectHref(record, tab) }, record.concept.title),
        tab.variant && badge(tab.variant),
        h("code.under", record.recordId),
      ],
      record.revision,
      time(deletedAt),
      by,
      reason,
    ];
  };
  const filter = { objectType: place.type, contentType: content.id, state: "deleted" };
  const load = (page) => api.get("api/data/content", { ...filter, ...page });
  const headers = ["Record", "Revision", "Deleted", "By", "Reason"];
  return listing(`Logically deleted from ${content.id}`, headers, load, cells);
}
