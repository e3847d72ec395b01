// A rollup as a dashboard. One with a scope lists its scopes, and each of those is a dashboard.

import { leaves } from "../answers/csv.js";
import { exportsOf } from "../answers/exports.js";
import { barColumns, barRows } from "../charts/bars.js";
import { bucketsOf, evenly } from "../charts/buckets.js";
import { h } from "../dom.js";
import { asNumber, asText, isScalar, kindOf } from "../json.js";
import { momentFields, momentIn, momentOf } from "../moment.js";
import { card, code, figure, form, table, time } from "../parts.js";
import { go, href, hrefThen, subjectHref } from "../place.js";
import { inWords, warningsOf } from "../records/query.js";
import { empty, failure } from "../states.js";
import { brief } from "../values.js";

const SCOPES = 50;
const MOST_ROWS = 20;
const FLAGS = { scope: "--scope", atValidTime: "--at", atTxTime: "--known-at" };

export async function rollupPage(context) {
  const { api, catalog, place } = context;
  const rollup = catalog.rollup(place.id);
  const asked = { scope: place.scope, ...momentOf(place) };
  const load = (more) =>
    api.get(`api/data/analytics/${encodeURIComponent(rollup.id)}`, { ...asked, ...more });
  const answer = await load({ limit: SCOPES, cursor: place.cursor }).catch((error) => ({ error }));
  const all = h("a", { href: href({ ...place, scope: null }) }, "All scopes");
  const top = [
    place.scope !== undefined && h("p.crumbs", all, " / ", code(place.scope)),
    h("div.heading", h("h1", asText(rollup.name ?? rollup.id)), code(rollup.id)),
    rollup.description && h("p.muted", asText(rollup.description)),
    form(
      { class: "fields toolbar" },
      (values) => go({ ...place, ...momentIn(values), cursor: null }),
      momentFields(place),
      h("button", { id: "apply" }, "Apply"),
    ),
  ];
  if (answer.error) return [top, failure(inWords(answer.error, place))];
  const [find] = rollup.abstractType.split("/");
  const isList = rollup.scope && place.scope === undefined;
  return [
    top,
    warningsOf(answer, place),
    rollupExports(context, rollup, asked, load),
    h(
      "p.muted",
      "Of ",
      h("a", { href: hrefThen({ page: "records", type: find }) }, find),
      " at ",
      time(answer.at),
      ".",
    ),
    !answer.items.length && empty("No record has a value for its scope."),
    isList
      ? answer.items.length > 0 && scopes(context, answer)
      : answer.items.map(({ values }) => dashboard(api.signal, rollup, values)),
  ];
}

function rollupExports(context, { id }, asked, load) {
  const rowOf = ({ scope, values }) => new Map([["scope", scope], ...leaves("values", values)]);
  const flags = Object.entries(asked).filter(([, value]) => value !== undefined);
  return exportsOf(context, {
    name: id,
    words: ["analytics", ...flags.map(([name, value]) => `${FLAGS[name]}=${value}`), "--", id],
    load: (cursor) =>
      load({ cursor }).then(({ items, nextCursor }) => ({ rows: items.map(rowOf), nextCursor })),
  });
}

function scopes({ api, place }, { items, nextCursor }) {
  const keys = Object.keys(items[0].values).filter((key) => isScalar(items[0].values[key]));
  const link = ({ scope }) => href({ ...place, scope: asText(scope), cursor: null });
  const bars = (key) =>
    items
      .map((item) => ({ label: asText(item.scope), value: asNumber(item.values[key]), href: link(item) }))
      .sort((a, b) => b.value - a.value);
  const rows = items.map((item) => [
    h("a", { href: link(item) }, brief(item.scope)),
    ...keys.map((key) => shown(item.values[key])),
  ]);
  const page = (label, cursor) => h("a.button", { href: href({ ...place, cursor }) }, label);
  const isWhole = !nextCursor && !place.cursor;
  const charted = keys.filter(
    (key) => isWhole && items.some((item) => kindOf(item.values[key]) === "number"),
  );
  return [
    h(
      "div.panels",
      charted.map((key) => card(key, largest(api.signal, key, bars(key)))),
    ),
    card(
      "Scopes",
      table(["Scope", ...keys], rows),
      h("p.actions", place.cursor && page("First", null), nextCursor && page("Next", nextCursor)),
    ),
  ];
}

const shown = (value) =>
  kindOf(value) === "number" || value === null ? figure(asNumber(value)) : asText(value);

function dashboard(signal, rollup, values) {
  const declared = (part, key) => rollup[part]?.find((each) => each.key === key);
  const [tiles, panels] = [[], []];
  for (const [key, value] of Object.entries(values)) {
    if (isScalar(value)) {
      const text =
        declared("coverage", key) && value !== null ? `${figure(100 * asNumber(value))}%` : shown(value);
      tiles.push(h("div.card", h("dt", key), h("dd", { title: asText(value) }, text)));
    } else {
      const content = Object.keys(value).length ? panel(signal, key, value, declared) : h("p.muted", "None.");
      panels.push(card(key, content));
    }
  }
  return [h("dl.tiles", tiles), h("div.panels", panels)];
}

function panel(signal, key, value, declared) {
  if (declared("leaders", key)) {
    const row = (each) => [h("a", { href: subjectHref(each) }, each.title), shown(each.value)];
    return table(["Record", "Value"], value.map(row));
  }
  if (declared("transitions", key)) {
    const row = ({ from, to, count }) => [brief(from), brief(to), shown(count)];
    return table(["From", "To", "Records"], value.map(row));
  }
  if (declared("trends", key)) {
    const bars = value.map((each) => ({ label: each.at.slice(0, 10), value: asNumber(each.value) }));
    return barColumns(signal, key, bars);
  }
  const buckets = Object.entries(value);
  if (!isScalar(buckets[0][1])) {
    const inner = [...new Set(buckets.flatMap(([, counts]) => Object.keys(counts)))];
    const row = ([label, counts]) => [
      label,
      ...inner.map((name) => shown(new Map(Object.entries(counts)).get(name) ?? 0)),
    ];
    return table(["Bucket", ...inner], buckets.map(row));
  }
  const bars = buckets.map(([label, count]) => ({ label, value: asNumber(count) }));
  const { by, buckets: fixed } = declared("groups", key) ?? declared("splits", key) ?? {};
  if (by) return barColumns(signal, key, overTime(value, bucketsOf(by)));
  // JavaScript lists the keys that are whole numbers first, so the service's order is made again.
  return fixed
    ? barRows(signal, key, bars)
    : largest(
        signal,
        key,
        bars.sort((a, b) => b.value - a.value),
      );
}

/** Hours in another zone, or too many buckets, are drawn without the empty ones. */
function overTime(counts, buckets) {
  const starts = Object.keys(counts).filter((start) => start !== "none");
  const all = [...(evenly(starts, buckets) ?? starts), ...("none" in counts ? ["none"] : [])];
  return all.map((start) => ({ label: buckets.label(start), value: asNumber(counts[start] ?? 0) }));
}

const largest = (signal, name, bars) => [
  barRows(signal, name, bars.slice(0, MOST_ROWS)),
  bars.length > MOST_ROWS && h("p.muted", `These are the largest ${MOST_ROWS} of ${bars.length}.`),
];
