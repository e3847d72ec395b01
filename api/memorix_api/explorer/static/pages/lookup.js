// Finding subjects of any type by record id or identifier.

import { h } from "../dom.js";
import { card, code, table } from "../parts.js";
import { subjectHref } from "../place.js";
import { empty } from "../states.js";

export async function lookupPage({ api, catalog, place: { id = "" } }) {
  const replies = await Promise.all(
    [{ recordId: id }, { value: id }].map((by) => api.get("api/data/directory", by)),
  );
  const found = new Map(replies.flatMap((reply) => reply.items).map((each) => [subjectHref(each), each]));
  const rows = [...found].map(([href, each]) => [
    h("a", { href }, each.title),
    catalog.type(each.objectType).name,
    code(each.recordId),
    each.contentTypes.join(", "),
  ]);
  return [
    h("h1", "Subjects known as ", h("bdi", `“${id}”`)),
    rows.length
      ? card(null, table(["Title", "Type", "Record id", "Content types"], rows))
      : empty(
          "Nothing has this record id or identifier.",
          "The match is exact. To search titles, open a type’s records.",
        ),
  ];
}
