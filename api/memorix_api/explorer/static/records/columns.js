// Choosing a table's columns. A column is `{path, at, label, kind, element, isTime, hasOffsets}`: a query names
// `path`, a record holds it `at`, and `element` is the kind of a list's elements. Values of several kinds have none.

import { asText, fingerprint, kindOf, labelOf, pathTo, valueAt } from "../json.js";
import { chosenPaths, conditionsOf } from "./query.js";

/** In characters: what the default columns may take together, and what one can. */
const ROOM = 80;
const WIDEST = 26;
const GUTTER = 4;
const MOST_OFFERED = 100;
const PROSE = 70;
const LEAST_WORTH = 0.1;
const KINDS = { date: "string", datetime: "string", recordId: "string" };
const DATE = /^\d{4}-\d\d-\d\d($|T)/;
const OFFSET = /:\d\d(\.\d+)?[+-](?!00:?00)\d\d(:?\d\d)?$/;

export const TITLE = { path: "concept.title", at: "concept.title", label: "Title", kind: "string" };
export const RECORD_ID = { path: "recordId", at: "recordId", label: "Record id", kind: "string" };
export const MODIFIED = {
  path: "_system.modifiedAt",
  at: "_system.modifiedAt",
  label: "Modified",
  kind: "string",
  valueType: "datetime",
  isTime: true,
};

/** The declared fields, then what else these records and the sampled `paths` hold in `data`, each with its `worth`. */
export function offeredColumns(declared, records, paths) {
  const fields = new Map(declared.map((field) => [field.path, { ...field, isDeclared: true }]));
  const sampled = new Map(paths.map((each) => [each.path, each]));
  const inData = records
    .filter((record) => !record.properties)
    .flatMap((record) => Object.keys(record.data).filter(Boolean))
    .map((key) => pathTo("data", key));
  const nested = paths.filter(
    ({ path, types }) => /^data\./.test(path) && !path.includes("[]") && `${types}` !== "object",
  );
  for (const path of [...inData, ...nested.map((each) => each.path)]) {
    if (!fields.has(path) && fields.size < MOST_OFFERED) fields.set(path, { path });
  }
  return [...fields.values()].map((field) => {
    const column = columnAt(field.path, field);
    const values = records.map((record) => valueAt(record, column.at));
    const longest = Math.max(column.label.length / 2, ...values.map((value) => asText(value)?.length ?? 0));
    return {
      ...column,
      ...natureOf(field, values, sampled),
      width: Math.min(WIDEST, longest) + GUTTER,
      worth: worthOf(values, records, field.isDeclared),
    };
  });
}

/** The reader's own choice; else the worthiest that fit, with whatever is filtered or sorted by. */
export function columnsOf(offered, place) {
  const ranked = offered.filter((each) => each.worth > LEAST_WORTH).sort((a, b) => b.worth - a.worth);
  const inUse = [...conditionsOf(place).map(([path]) => path), place.sort];
  let room = ROOM;
  const best = ranked.filter((each) => each.width <= room && (room -= each.width) >= 0);
  const paths =
    chosenPaths(place) ??
    offered.filter((each) => best.includes(each) || inUse.includes(each.path)).map((each) => each.path);
  return paths.map((path) => offered.find((each) => each.path === path) ?? columnAt(path));
}

function natureOf({ path, valueType }, values, sampled) {
  const kindsAt = (at, seen) =>
    new Set(
      [...seen.map(kindOf), ...(sampled.get(at)?.types ?? [])].filter(
        (kind) => !["null", "undefined"].includes(kind),
      ),
    );
  const only = (kinds) => (kinds.size === 1 ? [...kinds][0] : undefined);
  const kinds = kindsAt(path, values);
  if (valueType === "array" || kinds.has("array"))
    return { kind: "array", element: only(kindsAt(`${path}[]`, values.filter(Array.isArray).flat())) };
  const texts = [...values, ...(sampled.get(path)?.examples ?? [])].filter((each) => each != null);
  return {
    kind: ["string", "number", "boolean"].includes(valueType) ? valueType : (KINDS[valueType] ?? only(kinds)),
    isTime:
      ["date", "datetime"].includes(valueType) ||
      (texts.length > 0 && texts.every((each) => DATE.test(asText(each)))),
    hasOffsets: texts.some((each) => OFFSET.test(asText(each))),
  };
}

const columnAt = (path, field = {}) => ({ at: path, ...field, path, label: labelOf(path) });

/** Short values that most records have, and that differ, tell records apart. One that repeats the title or id does not. */
function worthOf(values, records, isDeclared) {
  const adds = (value, index) =>
    value !== undefined &&
    value !== records[index].concept.title &&
    !records[index].recordId.endsWith(`/${asText(value)}`);
  const telling = values.filter(adds);
  if (!telling.length) return 0;
  const share = telling.length / values.length;
  if (isDeclared) return 2 + share;
  const isNested = telling.some((value) => [value].flat().some((each) => kindOf(each) === "object"));
  const isProse = telling.reduce((sum, value) => sum + asText(value).length, 0) / telling.length > PROSE;
  const varies = new Set(telling.map(fingerprint)).size > 1;
  return share * (isNested ? 0.1 : 1) * (isProse ? 0.2 : 1) * (varies ? 1 : 0.3);
}
