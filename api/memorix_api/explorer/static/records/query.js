// From a place in the URL to the parts of a query, and from the service's pointers back to words.

import { Refusal, listIn } from "../api.js";
import { h } from "../dom.js";
import { momentOf } from "../moment.js";
import { filterOf, wordsOf } from "./operators.js";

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
  const all = conditionsOf(place).map(filterOf);
  if (place.text)
    all.push({ $or: ["concept.title", "recordId"].map((path) => ({ [path]: { $contains: place.text } })) });
  return { where: all.length ? { $and: all } : undefined, ...momentOf(place) };
}

export const orderOf = ({ sort, order = "asc" }) => (sort ? { sort: [{ path: sort, order }] } : {});

/** A refusal of a query, naming what the reader set in place of the pointer. */
export function inWords(error, place) {
  const [issue] = error.issues ?? [];
  const part = issue && partAt(issue.path, place);
  if (!part) return error;
  return new Refusal({
    code: error.code,
    request_id: error.requestId,
    message: `${part} cannot be used: ${issue.message}.`,
    next: "Change it, or remove it.",
  });
}

export const warningsOf = ({ warnings = [] }, place) =>
  warnings.map(({ path, message }) => h("p.notice", `${partAt(path, place) ?? "Note"}: ${message}.`));

function partAt(pointer, place) {
  const [, key, , index] = pointer.split("/");
  const condition = key === "where" && conditionsOf(place)[index];
  if (condition) return `The filter “${wordsOf(condition)}”`;
  if (["atValidTime", "atTxTime"].includes(key)) return `The moment “${place.at}”`;
  const chart = "The chart";
  const parts = { where: "The filter", sort: "The order", cursor: "This page’s link", search: "The search" };
  return { ...parts, groupBy: chart, unwind: chart, measures: chart }[key];
}
