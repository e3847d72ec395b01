// A subject's neighbours, as lists.

import { h } from "../dom.js";
import { hrefThen } from "../place.js";
import { failure, paged } from "../states.js";
import { brief } from "../values.js";
import { neighbourGroups } from "./neighbours.js";

const PAGE = 10;

export const NO_NEIGHBOURS = "No relationship or reference leads to or from this subject.";

export const titleOf = ({ name, direction }) =>
  ({ out: `${name} →`, in: `← ${name}`, both: `${name} ↔` })[direction];

export async function relatedTo(context, subject, records) {
  const groups = neighbourGroups(context, subject, records);
  const sections = await Promise.all(groups.map((group, index) => section(group, index, subject)));
  if (!sections.some(Boolean)) return h("p.muted", NO_NEIGHBOURS);
  const graph = hrefThen({ page: "graph", walk: JSON.stringify([[subject.objectType, subject.recordId]]) });
  return [sections, h("p.actions", h("a.button", { href: graph }, "Draw as a graph"))];
}

async function section(group, index, subject) {
  const list = h("ul.neighbours");
  const item = ({ objectType, title, href, data }) =>
    h(
      "li",
      h("a", { href }, title),
      objectType !== subject.objectType && h("span.muted", objectType),
      data && brief(data),
    );
  const more = await paged(`neighbours ${index}`, list, async (cursor) => {
    const { neighbours, nextCursor } = await group.load(PAGE, cursor);
    return { nodes: neighbours.map(item), nextCursor };
  }).catch(failure);
  return (list.children.length > 0 || more) && [h("h3", titleOf(group)), list, more];
}
