// All that an org holds of one subject.

import { nullOn } from "../api.js";
import { contentOf } from "../catalog.js";
import { momentOf } from "../moment.js";

/**
 * `{title, contents, live, erased}`. `contents` maps a content type to its records: those of the place's moment,
 * else the live and then the logically deleted ones. `erased` has the ledger's entries. With no trace, there is no title.
 */
export async function readSubject({ api, catalog, place }, subject) {
  const type = catalog.type(subject.objectType);
  const [records, erased] = await Promise.all([
    place.at ? pastRecords(api, type, subject, momentOf(place)) : presentRecords(api, type, subject),
    place.at ? [] : api.all("api/data/deletions", subject),
  ]);
  const live = records.filter(isLive);
  const leading = (some) => some.find((each) => each.contentType === contentOf(type).id) ?? some[0];
  const named = leading(live) ?? leading(records) ?? leading(erased.map((each) => each.body).filter(Boolean));
  return {
    title: named?.concept.title ?? erased[0]?.recordId,
    contents: Map.groupBy(records, (record) => record.contentType),
    live,
    erased,
  };
}

export const isLive = (record) => record._system.state !== "deleted";

async function presentRecords(api, type, subject) {
  const [live, ...deleted] = await Promise.all([
    api.get("api/data/subject", subject).catch(nullOn("RECORD_NOT_FOUND")),
    ...type.contentTypes.map(({ id }) =>
      api.all("api/data/content", { ...subject, contentType: id, state: "deleted" }),
    ),
  ]);
  return [...Object.values(live?.contents ?? {}), ...deleted].flat();
}

async function pastRecords(api, type, { recordId }, moment) {
  const of = async ({ id }, cursor) => {
    const where = { recordId: { $eq: recordId } };
    const { records, nextCursor } = await api.query({ find: `${type.id}/${id}`, where, ...moment, cursor });
    return nextCursor ? [...records, ...(await of({ id }, nextCursor))] : records;
  };
  return (await Promise.all(type.contentTypes.map((content) => of(content)))).flat();
}
