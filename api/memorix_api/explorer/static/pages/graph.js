// Walking a subject's neighbours. `walk` lists the subjects visited, and the neighbours of the last few are drawn.

import { listIn } from "../api.js";
import { h } from "../dom.js";
import { momentNotice } from "../moment.js";
import { card, joined } from "../parts.js";
import { href, subjectHref } from "../place.js";
import { empty } from "../states.js";
import { neighbourGroups } from "../subject/neighbours.js";
import { network } from "../subject/network.js";
import { readSubject } from "../subject/reading.js";
import { NO_NEIGHBOURS, titleOf } from "../subject/related.js";

const DRAWN_STEPS = 2;
const FEW = 8;
const MANY = 50;

const idOf = ({ objectType, recordId }) => JSON.stringify([objectType, recordId]);

export async function graphPage(context) {
  const { catalog, place } = context;
  const walk = listIn(
    place.walk,
    (each) => each.length === 2 && each.every((part) => typeof part === "string"),
  );
  if (!walk.length) return [h("h1", "Graph"), empty("Open a subject, and choose “Draw as a graph”.")];
  const limit = place.more ? MANY : FEW;
  const steps = await Promise.all(walk.slice(-DRAWN_STEPS).map((each) => surroundings(context, each, limit)));
  const last = steps.at(-1);
  const walkTo = (subject) => {
    const others = walk.slice(-DRAWN_STEPS).filter((each) => JSON.stringify(each) !== idOf(subject));
    return href({
      ...place,
      walk: JSON.stringify([...others, JSON.parse(idOf(subject))].slice(-DRAWN_STEPS)),
    });
  };
  const [nodes, edges] = [new Map(), new Map()];
  for (const subject of [...steps.toReversed(), ...steps.toReversed().flatMap(neighboursOf)]) {
    if (nodes.has(idOf(subject))) continue;
    const type = catalog.types.find((each) => each.id === subject.objectType);
    nodes.set(idOf(subject), {
      label: subject.title,
      note: type?.name ?? "of any type",
      tone: type?.dataCategory,
      href: subject === last || !type ? subject.href : walkTo(subject),
      isCurrent: subject === last,
      isVisited: steps.includes(subject),
    });
  }
  for (const step of steps) {
    for (const { name, direction, neighbours } of step.groups) {
      for (const neighbour of neighbours) {
        const [near, far] = [step, neighbour].map(idOf);
        const [from, to] = direction === "in" ? [far, near] : [near, far];
        const ends = direction === "both" ? [from, to].sort() : [from, to];
        edges.set(JSON.stringify([name, ends]), { from, to, label: name, isDirected: direction !== "both" });
      }
    }
  }
  const cut = last.groups.filter((group) => group.nextCursor);
  return [
    h("h1", "Around ", h("bdi", last.title)),
    h(
      "p.muted",
      "Choose a neighbour to walk on to it. ",
      h("a", { href: last.href }, "Open this subject"),
      ".",
    ),
    momentNotice(place),
    !neighboursOf(last).length && h("p.notice", NO_NEIGHBOURS),
    cut.length > 0 &&
      h(
        "p.notice",
        `Only the first ${limit} are drawn of `,
        joined(cut.map((group) => `“${titleOf(group)}”`)),
        ". ",
        place.more
          ? "The subject lists them all."
          : h("a", { href: href({ ...place, more: 1 }) }, `Draw ${MANY}`),
      ),
    card(null, network(nodes, [...edges.values()])),
  ];
}

const neighboursOf = (step) => step.groups.flatMap((group) => group.neighbours);

async function surroundings(context, [objectType, recordId], limit) {
  const subject = { objectType, recordId };
  const { title = recordId, live } = await readSubject(context, subject);
  const groups = await Promise.all(
    neighbourGroups(context, subject, live).map(async (group) => ({
      ...group,
      ...(await group.load(limit)),
    })),
  );
  return { ...subject, title, href: subjectHref(subject), groups };
}
