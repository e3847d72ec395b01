// From a place in the URL to the parts of a query.

import { Refusal } from "../api.js";
import { parse } from "../json.js";

/** The place with some changes, on its first page. */
export const refined = (place, changes) => ({ ...place, ...changes, cursor: null, skipped: null });

/** `[path, operator, operand]` triples. */
export const conditionsOf = (place) =>
  listIn(place.where, (each) => each?.length === 3 && typeof each[0] === "string");

export const withConditions = (place, conditions) =>
  refined(place, { where: conditions.length ? JSON.stringify(conditions) : null });

/** The paths of the columns that the reader chose, or null. */
export const chosenPaths = (place) =>
  place.columns ? listIn(place.columns, (each) => typeof each === "string") : null;

export function selectionOf(place) {
  const all = conditionsOf(place).map(([path, operator, operand]) => ({ [path]: { [operator]: operand } }));
  if (place.text)
    all.push({ $or: ["concept.title", "recordId"].map((path) => ({ [path]: { $contains: place.text } })) });
  return { where: all.length ? { $and: all } : undefined, ...momentOf(place) };
}

export const orderOf = ({ sort, order = "asc" }) => (sort ? { sort: [{ path: sort, order }] } : {});

export function momentOf({ at, axis }) {
  if (!at) return {};
  // A date, or a time with no zone, is in UTC. Anything else is for the service to judge.
  const [, date, minute = "00:00", second = ":00"] =
    at.match(/^(\d{4}-\d\d-\d\d)(?:[T ](\d\d:\d\d)(:[\d.]+)?)?(?: UTC)?$/) ?? [];
  return { [axis === "tx" ? "atTxTime" : "atValidTime"]: date ? `${date}T${minute}${second}Z` : at };
}

function listIn(text, isItem) {
  try {
    const list = parse(text ?? "[]");
    if (list.every(isItem)) return list;
  } catch {
    // Reported below, like any other value of the wrong shape.
  }
  throw new Refusal({
    message: "This link is damaged.",
    next: "It may have been cut short. Open the type from the list.",
  });
}
