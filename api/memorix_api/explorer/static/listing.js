// A paged route as a table that grows.

import { card, row, table } from "./parts.js";
import { paged } from "./states.js";

const PAGE = 50;

/** `load({limit, cursor})` resolves to a page, and `cells(item)` makes its row. With no items, this is null. */
export async function listing(title, headers, load, cells) {
  const element = table(headers, []);
  const body = element.querySelector("tbody");
  const more = await paged(title, body, async (cursor) => {
    const { items, nextCursor } = await load({ limit: PAGE, cursor });
    return { nodes: items.map(cells).map(row), nextCursor };
  });
  return body.children.length || more ? card(title, element, more) : null;
}
