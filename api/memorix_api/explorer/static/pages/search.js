// What the top box finds: subjects by id or identifier, deleted ones too, and then records by their words.

import { queryExports } from "../answers/exports.js";
import { h } from "../dom.js";
import { labelOf } from "../json.js";
import { badge, card, code, form, labelled, select, table } from "../parts.js";
import { go, href, subjectHref } from "../place.js";
import { inWords, warningsOf } from "../records/query.js";
import { empty, failure, later } from "../states.js";

const FIRST = 20;
const MOST = 100;
/** Text that could not be an id is refused by these, and so names nothing. */
const NOT_AN_ID = ["BAD_REQUEST", "LIMIT_EXCEEDED"];

export async function searchPage(context) {
  const { catalog, place } = context;
  const text = place.id ?? "";
  if (!text.trim()) return [h("h1", "Search"), empty("Type words, an id or an identifier in the top box.")];
  const types = [["", "Every type"], ...catalog.types.map((each) => [each.id, each.name])];
  return [
    h("h1", "Search for ", h("bdi", `“${text.trim()}”`)),
    later(named(context, text)),
    form(
      { class: "fields toolbar" },
      ({ within }) => go({ ...place, within: within || null }),
      labelled("Words in", select({ id: "within", name: "within" }, types, place.within)),
      h("button", { id: "narrow" }, "Apply"),
    ),
    later(matches(context, text.trim())),
  ];
}

/** The subjects that have this id or identifier, as it is or without the spaces around it. */
export async function subjectsNamed(api, text, types) {
  const each = (ask) =>
    Promise.all(
      [...new Set([text, text.trim()])]
        .filter(Boolean)
        .flatMap(ask)
        .map((reply) => reply.catch(noItems)),
    ).then((replies) => replies.flatMap((reply) => reply.items));
  let found = await each((id) =>
    [{ recordId: id }, { value: id }].map((by) =>
      api.get("api/data/directory", { ...by, includeDeleted: true }),
    ),
  );
  found = found.filter(({ objectType }) => types.some((type) => type.id === objectType));
  if (!found.length) {
    const erased = await each((recordId) =>
      types.map(({ id }) => api.get("api/data/deletions", { objectType: id, recordId, limit: 1 })),
    );
    found = erased.map((entry) => ({
      ...entry,
      title: entry.body?.concept.title ?? entry.recordId,
      deleted: true,
    }));
  }
  return [...new Map(found.map((subject) => [subjectHref(subject), subject])).values()];
}

function noItems(error) {
  if (!NOT_AN_ID.includes(error.code)) throw error;
  return { items: [] };
}

async function named({ api, catalog }, text) {
  const rows = (await subjectsNamed(api, text, catalog.types)).map((each) => [
    [h("a", { href: subjectHref(each) }, each.title), each.deleted && badge("deleted", "removed")],
    catalog.type(each.objectType).name,
    code(each.recordId),
  ]);
  return rows.length > 0 && card("With this id or identifier", table(["Title", "Type", "Record id"], rows));
}

async function matches(context, text) {
  const { api, catalog, place } = context;
  const limit = place.more ? MOST : FIRST;
  const query = { find: place.within, search: { text }, limit };
  const answer = await api.query(query).catch((error) => ({ error }));
  if (answer.error) return failure(inWords(answer.error, place));
  const { records, indexing } = answer;
  const hit = (record) => {
    const { content, variant } = catalog.tabOf(record);
    return h(
      "li",
      h("a", { href: subjectHref(record, { content, variant }) }, record.concept.title),
      badge(catalog.type(record.objectType).name, record.dataCategory),
      badge(variant ? `${content} / ${variant}` : content),
      h("code.under", record.recordId),
      record.passages.map((each) =>
        h("p", h("span.muted", `${labelOf(each.path)}: `), marked(each.text, text)),
      ),
    );
  };
  const more = h("a.button", { href: href({ ...place, more: 1 }) }, `Show the best ${MOST}`);
  return [
    warningsOf(answer, place),
    indexing?.pending > 0 &&
      h("p.notice", "Some records are not embedded yet, and are found only by their words."),
    records.length
      ? card(
          "Best matches",
          queryExports(context, query),
          h("ol.hits", records.map(hit)),
          records.length === FIRST && !place.more && more,
        )
      : empty("No live record has these words.", "Titles, identifiers and the text in data are searched."),
  ];
}

/** Marks the words that were asked for. The service also matches other forms of them, which stay plain. */
function marked(passage, text) {
  const segments = (of) => [...new Intl.Segmenter("en", { granularity: "word" }).segment(of)];
  const asked = new Set(segments(text.toLowerCase()).map((each) => each.isWordLike && each.segment));
  return h(
    "bdi",
    segments(passage).map(({ segment }) => (asked.has(segment.toLowerCase()) ? h("mark", segment) : segment)),
  );
}
