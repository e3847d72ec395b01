// Charting the records of a place: `by` a path, in buckets of a `step`, with a `measure` such as "sum:data.cost".

import { queryExports } from "../answers/exports.js";
import { fill, h } from "../dom.js";
import { asNumber, asText, fingerprint, labelOf } from "../json.js";
import { card, counted, labelled, options, select } from "../parts.js";
import { href } from "../place.js";
import { filterOf } from "../records/operators.js";
import { conditionsOf, inWords, warningsOf, withConditions } from "../records/query.js";
import { failure, later } from "../states.js";
import { barColumns, barRows } from "./bars.js";
import { MOST_BUCKETS, bucketsOf, evenly, stepsFor } from "./buckets.js";

const MOST_ROWS = 20;
const NONE = "(none)";
const MEASURES = { sum: "Sum", avg: "Average", min: "Least", max: "Greatest" };

export function chartFields(place, fields) {
  const by = select(
    { id: "by", name: "by", onchange: () => offerSteps() },
    including(place.by, [["", "No chart"], ...fields.map((each) => [each.path, each.label])]),
    place.by,
  );
  const step = h("select", { id: "step", name: "step", "aria-label": "Buckets" });
  const sums = fields
    .filter((each) => each.kind === "number")
    .flatMap(({ path }) => Object.keys(MEASURES).map((op) => `${op}:${path}`));
  const measures = ["", ...sums].map((each) => [each, measureOf(each).label]);
  const measure = select(
    { id: "measure", name: "measure", "aria-label": "Measure" },
    including(place.measure, measures),
    place.measure,
  );
  function offerSteps(chosen) {
    const steps = stepsFor(fields.find((each) => each.path === by.value) ?? {});
    fill(step, options(including(chosen, steps), chosen));
    step.hidden = step.length < 2;
    measure.hidden = !by.value;
  }
  offerSteps(place.step ?? "");
  return [labelled("Chart by", by), step, measure];
}

/** What those fields hold, as part of a place. */
export const chartIn = ({ by, step, measure }) => ({
  by: by || null,
  step: (by && step) || null,
  measure: (by && measure) || null,
});

/** A link may name what is not on offer. */
const including = (chosen, pairs) =>
  !chosen || pairs.some(([value]) => value === chosen) ? pairs : [...pairs, [chosen, labelOf(chosen)]];

function measureOf(text) {
  const [, op, path] = text?.match(/^(\w+):(.*)$/s) ?? [];
  if (!op) return { label: "Records", name: "count", valueOf: (group) => group.count };
  return {
    label: `${MEASURES[op] ?? op} of ${labelOf(path)}`,
    name: op,
    measures: { [op]: { op, path } },
    valueOf: (group) => asNumber(group.measures[op]),
  };
}

export async function groupChart(context, selection, fields) {
  const { api, place } = context;
  const { by: path, step } = place;
  const measure = measureOf(place.measure);
  const buckets = step && bucketsOf(step);
  const field = fields.find((each) => each.path === path) ?? {};
  const isList = field.kind === "array";
  const query = {
    ...selection,
    unwind: isList ? [path] : undefined,
    groupBy: [buckets ? { path, ...buckets.key } : path],
    measures: measure.measures,
    sort: [buckets ? { path } : { measure: measure.name, order: "desc" }],
  };
  const answer = await api
    .query({ ...query, limit: buckets ? MOST_BUCKETS + 1 : MOST_ROWS })
    .catch((error) => ({ error }));
  if (answer.error) return failure(inWords(answer.error, place));
  const what = isList && !measure.measures ? "Elements of" : `${measure.label} by`;
  const title = `${what} ${labelOf(path)}${buckets?.key.by ? `, each ${step}` : ""}`;
  const narrowed = (conditions, changes) => {
    const all = new Map([...conditionsOf(place), ...conditions].map((each) => [fingerprint(each), each]));
    return href({ ...withConditions(place, [...all.values()]), ...changes });
  };
  // An undeclared time is grouped in UTC, but filtered as text.
  const isFilterable = !field.hasOffsets || ["date", "datetime"].includes(field.valueType);
  const drawing = { signal: api.signal, title, path, measure, narrowed, isFilterable };
  return card(
    title,
    queryExports(context, query),
    warningsOf(answer, place),
    buckets ? alongScale(answer, buckets, drawing) : byValue(answer, isList, drawing),
    isList && later(aboutElements(api, selection, path)),
  );
}

async function aboutElements(api, { where, ...selection }, path) {
  const lacking = { $not: filterOf([path, "least", 1]) };
  const count = await api.count({ ...selection, where: where ? { $and: [where, lacking] } : lacking });
  return h(
    "p.muted",
    "A record counts once for each element, repeats too.",
    count > 0 && ` Left out: ${counted(count, "record")} with no list here, or an empty one.`,
  );
}

function byValue({ groups, nextCursor }, isList, { signal, title, path, measure, narrowed }) {
  const bars = groups.map((group) => {
    const [key] = group.key;
    const condition = isList ? [path, "has", key] : key === null ? [path, "blank", true] : [path, "$eq", key];
    const isAmbiguous =
      typeof key === "string" &&
      (["", NONE].includes(key) || groups.some((each) => JSON.stringify(each.key[0]) === key));
    const label = key === null ? NONE : isAmbiguous ? JSON.stringify(key) : asText(key);
    return { label, value: measure.valueOf(group), href: narrowed([condition]) };
  });
  return [
    bars.length ? barRows(signal, title, bars) : h("p.muted", "No record has a value to chart."),
    nextCursor && h("p.muted", `These are the largest ${MOST_ROWS}. The CSV has them all.`),
  ];
}

function alongScale({ groups, nextCursor }, buckets, drawing) {
  const { signal, title, path, measure, narrowed, isFilterable } = drawing;
  const outside = groups.find(({ key }) => key[0] === null);
  const held = new Map(
    groups.filter((each) => each !== outside).map((each) => [buckets.read(each.key[0]), each]),
  );
  const starts = !nextCursor && evenly([...held.keys()], buckets);
  if (!starts)
    return h(
      "p.notice",
      `This would take more than ${MOST_BUCKETS} bars. Choose larger buckets, or add a filter.`,
    );
  const bars = starts.map((start) => {
    const group = held.get(start);
    const range = [
      [path, "$gte", start],
      [path, "$lt", buckets.after(start)],
    ];
    return {
      label: buckets.label(start),
      value: group ? measure.valueOf(group) : measure.measures ? null : 0,
      href: group && isFilterable && narrowed(range, { step: buckets.finer }),
    };
  });
  return [
    bars.length > 0 && barColumns(signal, title, bars),
    !isFilterable &&
      h("p.muted", "These times have offsets, so a bar can filter only if the field is declared a datetime."),
    outside &&
      h("p.muted", `Left out: ${counted(outside.count, "record")} with no value that fits a bucket.`),
  ];
}
