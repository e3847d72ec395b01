// The steps of time, in UTC, and of numbers that records are grouped by. A bucket is named by its start.

import { asNumber } from "../json.js";

/** How long each lasts, as `[months, hours]`; how much of its start names it; and what a click opens it into. */
const TIMES = new Map([
  ["year", { lasts: [12, 0], letters: 4, finer: "month" }],
  ["quarter", { lasts: [3, 0], letters: 7, finer: "month" }],
  ["month", { lasts: [1, 0], letters: 7, finer: "day" }],
  ["week", { lasts: [0, 168], letters: 10, finer: "day" }],
  ["day", { lasts: [0, 24], letters: 10 }],
  ["hour", { lasts: [0, 1], letters: 16 }],
]);
export const MOST_BUCKETS = 400;
const WIDTHS = [1, 10, 100, 1e3, 1e4, 1e5, 1e6];

/** `[step, label]` pairs. Only a declared instant can be filtered by the hour, whatever its spelling. */
export function stepsFor({ kind, element, isTime, valueType }) {
  const times = [...TIMES.keys()].filter((step) => step !== "hour" || valueType === "datetime");
  const each = ["", kind === "array" ? "each element" : "each value"];
  if (isTime)
    return [...["month", ...times.filter((step) => step !== "month")].map((step) => [step, step]), each];
  const widths = kind === "number" && !element ? WIDTHS : [];
  return [each, ...widths.map((width) => [String(width), `steps of ${width.toLocaleString("en")}`])];
}

/** `{key, read, after, label, finer}`: the rest of a `groupBy` item, and how to read and step through its keys. */
export function bucketsOf(step) {
  const width = Number(step);
  if (width > 0) {
    const label = (start) => start.toLocaleString("en");
    return { key: { width }, read: asNumber, after: (start) => start + width, label, finer: step };
  }
  const { lasts: [months, hours] = [], letters, finer = step } = TIMES.get(step) ?? {};
  function after(start) {
    const date = new Date(start);
    date.setUTCMonth(date.getUTCMonth() + months);
    date.setUTCHours(date.getUTCHours() + hours);
    return step === "hour" ? `${date.toISOString().slice(0, -5)}Z` : date.toISOString().split("T")[0];
  }
  const label = (start) => start.slice(0, letters).replace("T", " ");
  return { key: { by: step }, read: (start) => start, after, label, finer };
}

/** These ordered starts and those between them, since an empty bucket keeps its room on a scale. Null if too many. */
export function evenly(starts, { after }) {
  const all = starts.slice(0, 1);
  while (all.length && all.at(-1) !== starts.at(-1)) {
    if (all.push(after(all.at(-1))) > MOST_BUCKETS) return null;
  }
  return all;
}
