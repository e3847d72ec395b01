// A subject's neighbours at the place's moment: by relationship, and by the references that it makes and receives.

import { contentOf, fieldsOf } from "../catalog.js";
import { labelOf, valueAt } from "../json.js";
import { momentOf } from "../moment.js";
import { hrefThen, subjectHref } from "../place.js";

const TITLE = ["concept.title"];
const REVERSED = { in: "out", out: "in", both: "both" };

/**
 * `[{name, direction, load}]`. `load(limit, cursor)` resolves to `{neighbours, nextCursor}`, and a neighbour is
 * `{objectType?, recordId, title, href, data?}`.
 */
export function neighbourGroups(context, subject, records) {
  const groups = [
    ...relationships(context, subject),
    ...referencesFrom(context, records),
    ...referencesTo(context, subject),
  ];
  return groups.map((group) => ({
    ...group,
    async load(limit, cursor) {
      const { neighbours, nextCursor } = await group.load(limit, cursor);
      return { neighbours: await titled(context, neighbours), nextCursor };
    },
  }));
}

/** A subject with no leading record has no title, and is shown by its id. */
async function titled({ api, catalog, place }, neighbours) {
  const untitled = neighbours.filter(
    (each) => !each.title && catalog.types.some((type) => type.id === each.objectType),
  );
  const answers = await Promise.all(
    [...Map.groupBy(untitled, (each) => each.objectType)].map(([find, some]) => {
      const where = { recordId: { $in: some.map((each) => each.recordId) } };
      return api.query({ find, where, select: TITLE, limit: 1000, ...momentOf(place) });
    }),
  );
  const titles = new Map(
    answers.flatMap((answer) => answer.records).map((record) => [subjectHref(record), record.concept.title]),
  );
  return neighbours.map((each) => {
    const href = each.objectType ? subjectHref(each) : hrefThen({ page: "lookup", id: each.recordId });
    return { href, title: titles.get(href) ?? each.recordId, ...each };
  });
}

/** A group's `load`, for the records that a query finds. */
const found =
  ({ api, catalog, place }, find, where) =>
  async (limit, cursor) => {
    const { records, nextCursor } = await api.query({
      find,
      where,
      select: TITLE,
      ...momentOf(place),
      limit,
      cursor,
    });
    const neighbours = records.map((each) => ({
      objectType: each.objectType,
      recordId: each.recordId,
      title: each.concept.title,
      href: subjectHref(each, catalog.tabOf(each)),
    }));
    return { neighbours, nextCursor };
  };

const itself = ({ objectType, recordId }) => ({
  recordId: { $eq: recordId },
  "$.objectType": { $eq: objectType },
});

function* relationships(context, subject) {
  const { api, catalog, place } = context;
  const isSubject = (end) => end.objectType === subject.objectType && end.recordId === subject.recordId;
  for (const { id, name, from, to, directionality } of catalog.relationships) {
    const edges = (direction) => async (limit, cursor) => {
      const filter = { ...subject, relationshipDefinitionId: id, direction };
      const { items, nextCursor } = await api.get("api/data/relationships", { ...filter, limit, cursor });
      const neighbours = items.map((edge) => ({
        ...(isSubject(edge.from) ? edge.to : edge.from),
        data: edge.data,
      }));
      return { neighbours, nextCursor };
    };
    // The list of edges knows only the present.
    const past = (direction, { abstractType }) =>
      found(context, abstractType, {
        $related: { type: id, direction: REVERSED[direction], where: itself(subject) },
      });
    const group = (direction, far) => ({
      name,
      direction,
      load: place.at ? past(direction, far) : edges(direction),
    });
    const [leaves, arrives] = [from, to].map((end) => catalog.admitted(end).includes(subject.objectType));
    if (directionality === "undirected") {
      if (leaves) yield group("both", to);
      if (arrives && (!leaves || (place.at && from.abstractType !== to.abstractType)))
        yield group("both", from);
    } else {
      if (leaves) yield group("out", to);
      if (arrives) yield group("in", from);
    }
  }
}

function* referencesFrom({ catalog }, records) {
  const references = records.flatMap((record) => {
    const type = catalog.type(record.objectType);
    const fields = fieldsOf(type, contentOf(type, record.contentType)).filter((field) => field.refersTo);
    return [
      ...fields.flatMap(({ path, refersTo: { objectType } }) =>
        idsAt(record, path).map((recordId) => ({ via: labelOf(path), objectType, recordId })),
      ),
      ...Object.keys(record)
        .filter((root) => root.startsWith("associated"))
        .flatMap((root) => record[root].map(({ recordId }) => ({ via: root, recordId }))),
      ...(record.subject ? [{ via: "About", ...record.subject }] : []),
    ];
  });
  for (const [name, some] of Map.groupBy(references, (each) => each.via)) {
    const all = [...new Map(some.map((each) => [subjectHref(each), each])).values()];
    const load = (limit, start = 0) => ({
      neighbours: all.slice(start, start + limit),
      nextCursor: start + limit < all.length && start + limit,
    });
    yield { name, direction: "out", load };
  }
}

function* referencesTo(context, subject) {
  const { catalog } = context;
  const group = (name, find, where) => ({ name, direction: "in", load: found(context, find, where) });
  const $eq = subject.recordId;
  for (const type of catalog.types) {
    for (const content of type.contentTypes) {
      const fields = fieldsOf(type, content).filter(
        (field) => field.refersTo?.objectType === subject.objectType,
      );
      for (const { path } of fields) {
        // The service also follows identifiers, but only to a subject that has a live leading record.
        const where = {
          $or: [
            { $related: { field: path, where: itself(subject) } },
            { [path]: { $eq } },
            { [path]: { $any: { $eq } } },
          ],
        };
        yield group(`${type.name} ${labelOf(path)}`, `${type.id}/${content.id}`, where);
      }
    }
  }
  const where = { "subject.recordId": { $eq }, "subject.objectType": { $eq: subject.objectType } };
  for (const { id, name, members } of catalog.abstracts.filter((each) => each.platformOwned)) {
    if (members.length) yield group(`${name} records about it`, id, where);
  }
}

const idsAt = (record, path) =>
  [valueAt(record, path)].flat().filter((each) => typeof each === "string" && each);
