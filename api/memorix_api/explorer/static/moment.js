// Reading the past: a place's `at` and `axis`.

import { h } from "./dom.js";
import { labelled, select } from "./parts.js";
import { href } from "./place.js";

const AXES = [
  ["", "as it was true"],
  ["tx", "as it was stored"],
];

/** As a query takes it. */
export function momentOf({ at, axis }) {
  if (!at) return {};
  // A date, or a time with no zone, is in UTC. Anything else is for the service to judge.
  const [, date, minute = "00:00", second = ":00"] =
    at.match(/^(\d{4}-\d\d-\d\d)(?:[T ](\d\d:\d\d)(:[\d.]+)?)?(?: UTC)?$/) ?? [];
  return { [axis === "tx" ? "atTxTime" : "atValidTime"]: date ? `${date}T${minute}${second}Z` : at };
}

export const momentFields = (place) => [
  labelled(
    "As of (UTC)",
    h("input.short", { id: "at", name: "at", value: place.at, placeholder: "YYYY-MM-DD" }),
  ),
  select({ id: "axis", name: "axis", "aria-label": "Time axis" }, AXES, place.axis),
];

/** What those fields hold, as part of a place. */
export const momentIn = ({ at, axis }) => ({ at: at.trim() || null, axis: (at.trim() && axis) || null });

export const momentNotice = (place) =>
  place.at &&
  h(
    "p.notice",
    `This is ${place.axis === "tx" ? "as it was stored" : "as it was true"} at ${place.at}. `,
    h("a", { href: href({ ...place, at: null, axis: null, revision: null }) }, "Show the present"),
  );
