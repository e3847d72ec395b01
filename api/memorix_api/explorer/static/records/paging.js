// Pages of records. A place has the `cursor` of its page, and how many records are `skipped` before it.

import { fill, h } from "../dom.js";
import { counted } from "../parts.js";
import { href, respell } from "../place.js";
import { refined } from "./query.js";

export const PAGE = 50;
/** A cursor only leads on, so the way back is the page that offered it. */
const offeredAt = new Map();

/** The place's page. One that is named only by `skipped`, as Previous is after a reload, is found from the first. */
export async function pageAt({ api, place }, query) {
  const wanted = Number(place.skipped) || 0;
  let at = { cursor: place.cursor, skipped: place.cursor ? wanted : 0 };
  for (;;) {
    const answer = await api.query({ ...query, limit: PAGE, cursor: at.cursor });
    const next = answer.nextCursor && {
      cursor: answer.nextCursor,
      skipped: at.skipped + answer.records.length,
    };
    if (next) offeredAt.set(next.cursor, at);
    if (!next || next.skipped > wanted) {
      if (at.cursor !== place.cursor) respell(Object.assign(place, at));
      return { ...answer, skipped: at.skipped, next };
    }
    at = next;
  }
}

/** The pagers above and below the table. */
export function pagers({ api, place }, selection, { records, skipped, next }) {
  const range = `${(skipped + 1).toLocaleString("en")}–${(skipped + records.length).toLocaleString("en")}`;
  const isWhole = !place.cursor && !next;
  const statuses = [{ role: "status" }, {}].map((attributes) => h("span", attributes));
  const say = (...words) => statuses.forEach((status) => fill(status, words));
  say(isWhole ? counted(records.length, "record") : range);
  if (!isWhole) {
    // Counting reads every row, so the page neither waits for it nor fails with it.
    api.count(selection).then(
      (total) => say(`${range} of ${counted(total, "record")}`),
      (error) => say(`${range}. The total could not be counted. `, error.message),
    );
  }
  const back = offeredAt.get(place.cursor) ?? { skipped: Math.max(0, skipped - PAGE) };
  const targets = {
    First: place.cursor && {},
    Previous: place.cursor && { cursor: back.cursor, skipped: back.skipped || null },
    Next: next,
  };
  // Only those above have ids: focus stays there, where the next page starts.
  const links = (hasIds) =>
    Object.entries(targets).map(
      ([label, target]) =>
        target &&
        h(
          "a.button",
          { id: hasIds && `page-${label}`, href: href({ ...refined(place, {}), ...target }) },
          label,
        ),
    );
  return [
    h("div.pager", statuses[0], links(true)),
    !isWhole && h("div.pager.foot", statuses[1], links(false)),
  ];
}
