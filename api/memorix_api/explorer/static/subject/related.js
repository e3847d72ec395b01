// A subject's neighbours: by relationship, and by the references that it makes and receives.

import { contentOf, fieldsOf } from "../catalog.js";
import { h } from "../dom.js";
import { valueAt } from "../json.js";
import { href, subjectHref } from "../place.js";
import { failure, paged } from "../states.js";
import { brief } from "../values.js";

const PAGE = 10;
const TITLE = ["concept.title"];

/** A group is `{title, load}`, and `load(cursor)` resolves to `{neighbours, nextCursor}`. */
export async function relatedTo(context, subject, records) {
  const groups = [
    ...relationships(context, subject),
    ...referencesFrom(context, records),
    ...referencesTo(context, subject),
  ];
  const sections = await Promise.all(groups.map((group) => section(context, group)));
  return sections.some(Boolean)
    ? sections
    : h("p.muted", "No relationship or reference leads to or from this subject.");
}

async function section({ api, catalog, place }, { title, load }) {
  const list = h("ul.neighbours");
  const more = await paged(list, async (cursor) => {
    const { neighbours, nextCursor } = await load(cursor);
    const titles = await titlesOf(api, catalog, neighbours);
    return { nodes: neighbours.map((each) => neighbour(each, titles, place.type)), nextCursor };
  }).catch(failure);
  return (list.children.length > 0 || more) && [h("h3", title), list, more];
}

function neighbour({ objectType, recordId, concept, data, link }, titles, ownType) {
  const target = objectType ? subjectHref({ objectType, recordId }) : href({ page: "lookup", id: recordId });
  return h(
    "li",
    h("a", { href: link ?? target }, concept?.title ?? titles.get(target) ?? recordId),
    objectType !== ownType && h("span.muted", objectType),
    data && brief(data),
  );
}

/** By link. A subject with no leading record has none, and is shown by its id. */
async function titlesOf(api, catalog, neighbours) {
  const untitled = neighbours.filter(
    (each) => !each.concept && catalog.types.some((type) => type.id === each.objectType),
  );
  const answers = await Promise.all(
    [...Map.groupBy(untitled, (each) => each.objectType)].map(([find, some]) =>
      api.query({ find, where: { recordId: { $in: some.map((each) => each.recordId) } }, select: TITLE }),
    ),
  );
  return new Map(
    answers.flatMap((answer) => answer.records).map((record) => [subjectHref(record), record.concept.title]),
  );
}

function* relationships({ api, catalog }, subject) {
  const isSubject = (end) => end.objectType === subject.objectType && end.recordId === subject.recordId;
  for (const definition of catalog.relationships) {
    const group = (title, direction) => ({
      title,
      async load(cursor) {
        const filter = { ...subject, relationshipDefinitionId: definition.id, direction };
        const { items, nextCursor } = await api.get("api/data/relationships", {
          ...filter,
          limit: PAGE,
          cursor,
        });
        return {
          neighbours: items.map(({ from, to, data }) => ({ ...(isSubject(from) ? to : from), data })),
          nextCursor,
        };
      },
    });
    const [leaves, arrives] = [definition.from, definition.to].map((end) =>
      catalog.admitted(end).includes(subject.objectType),
    );
    if (definition.directionality === "undirected") {
      if (leaves || arrives) yield group(`${definition.name} ↔`, "both");
    } else {
      if (leaves) yield group(`${definition.name} →`, "out");
      if (arrives) yield group(`← ${definition.name}`, "in");
    }
  }
}

function* referencesFrom({ catalog }, records) {
  const found = records.flatMap((record) => {
    const type = catalog.type(record.objectType);
    const fields = fieldsOf(type, contentOf(type, record.contentType)).filter((field) => field.refersTo);
    return [
      ...fields.flatMap(({ path, refersTo }) =>
        idsAt(record, path).map((recordId) => ({ via: path, objectType: refersTo.objectType, recordId })),
      ),
      ...Object.keys(record)
        .filter((root) => root.startsWith("associated"))
        .flatMap((root) => record[root].map(({ recordId }) => ({ via: root, recordId }))),
      ...(record.subject ? [{ via: "About", ...record.subject }] : []),
    ];
  });
  for (const [via, some] of Map.groupBy(found, (each) => each.via)) {
    const all = [...new Map(some.map((each) => [subjectHref(each), each])).values()];
    const load = (start = 0) => ({
      neighbours: all.slice(start, start + PAGE),
      nextCursor: start + PAGE < all.length && start + PAGE,
    });
    yield { title: `${via} →`, load };
  }
}

function* referencesTo({ api, catalog }, { objectType, recordId }) {
  const group = (title, query, holds = () => true) => ({
    title,
    async load(cursor) {
      const { records, nextCursor } = await api.query({ ...query, limit: PAGE, cursor });
      const neighbours = records
        .filter(holds)
        .map((each) => ({ ...each, data: null, link: subjectHref(each, { content: each.contentType }) }));
      return { neighbours, nextCursor };
    },
  });
  for (const type of catalog.types) {
    for (const content of type.contentTypes) {
      for (const { path } of fieldsOf(type, content).filter(
        (field) => field.refersTo?.objectType === objectType,
      )) {
        // The field holds one id or several. `$contains` finds both, and also ids that merely include this one.
        const query = {
          find: `${type.id}/${content.id}`,
          where: { [path]: { $contains: recordId } },
          select: [...TITLE, path],
        };
        yield group(`← ${type.name} ${path}`, query, (record) => idsAt(record, path).includes(recordId));
      }
    }
  }
  const where = { "subject.recordId": { $eq: recordId }, "subject.objectType": { $eq: objectType } };
  for (const { id, name, members } of catalog.abstracts.filter((each) => each.platformOwned)) {
    if (members.length) yield group(`← ${name} records about it`, { find: id, where, select: TITLE });
  }
}

const idsAt = (record, path) =>
  [valueAt(record, path)].flat().filter((each) => typeof each === "string" && each);
