// Subjects and the edges between them, laid out by dagre.

import { h, svg } from "../dom.js";
import { arrowhead, fitted } from "../topology/diagram.js";
import { Graph, layout } from "../vendor/dagre.js";

const NODE = { least: 110, width: 200, height: 44, font: "600 13px" };
const LABEL = { least: 0, width: 130, height: 16, font: "11px" };

/** `nodes` maps an id to `{label, note, tone, href, isCurrent, isVisited}`. An edge is `{from, to, label, isDirected}`. */
export function network(nodes, edges) {
  // dagre keeps its ids as the keys of objects, so it is given none that a user chose.
  const numbers = new Map([...nodes.keys()].map((id, index) => [id, `n${index}`]));
  const boxes = [...nodes.values()].map((node) => ({ ...node, ...fitted(node.label, NODE) }));
  const lines = edges.map((edge) => ({ ...edge, ...fitted(edge.label, LABEL), labelpos: "c" }));
  const graph = new Graph({ multigraph: true });
  graph.setGraph({ rankdir: "LR", nodesep: 10, edgesep: 8, ranksep: 64, marginx: 6, marginy: 6 });
  boxes.forEach((box, index) => graph.setNode(`n${index}`, box));
  lines.forEach((line, index) =>
    graph.setEdge(numbers.get(line.from), numbers.get(line.to), line, `e${index}`),
  );
  layout(graph);
  const { width, height } = graph.graph();
  const drawing = svg(
    "svg",
    { width, height, role: "group", "aria-label": "Subjects and what joins them" },
    arrowhead(),
    lines.map((line) => curve(line, ...[line.from, line.to].map((id) => graph.node(numbers.get(id))))),
    lines.map(({ x, y, text, label }) => svg("text.label", { x, y: y + 4 }, svg("title", label), text)),
    boxes.map((box) => shape(box, lines, nodes)),
  );
  const element = h("div.diagram.network.scroller", drawing);
  const { x, y } = boxes.find((box) => box.isCurrent);
  const observer = new ResizeObserver(() => {
    if (!element.clientWidth) return;
    element.scrollTo(x - element.clientWidth / 2, y - element.clientHeight / 2);
    observer.disconnect();
  });
  observer.observe(element);
  return element;
}

/** Through dagre's points, but from and to the sides of the boxes, so that it passes behind no other. */
function curve({ points, isDirected }, from, to) {
  const inner = points.slice(1, -1);
  const side = (box, near) => ({
    x: box.x + (Math.sign(near.x - box.x) * box.width) / 2,
    y: box.y + Math.max(-16, Math.min(16, (near.y - box.y) / 4)),
  });
  const all = from === to ? points : [side(from, inner[0]), ...inner, side(to, inner.at(-1))];
  const bends = all.slice(1).map(({ x, y }, index) => {
    const middle = (all[index].x + x) / 2;
    return `C${middle} ${all[index].y} ${middle} ${y} ${x} ${y}`;
  });
  return svg("path.line", {
    d: `M${all[0].x} ${all[0].y}${bends.join("")}`,
    "marker-end": isDirected && "url(#arrow)",
  });
}

/** Its name says in words what its lines show. Focus stays with the subject that was walked to. */
function shape({ x, y, width, height, text, label, note, tone, href, isCurrent, isVisited }, lines, nodes) {
  const [left, top] = [x - width / 2, y - height / 2];
  const joins = lines
    .map((line) => ({ ...line, ends: [line.from, line.to].map((id) => nodes.get(id)) }))
    .filter(({ ends }) => !isVisited && ends.some((end) => end.href === href))
    .map(({ ends: [from, to], label: name }) => `${from.label}, ${name}, ${to.label}`);
  return svg(
    `a.type${isVisited ? ".visited" : ""}`,
    {
      href,
      "data-tone": tone,
      "aria-label": label,
      "aria-current": isCurrent && "true",
      autofocus: isCurrent,
    },
    svg("title", [`${label} (${note})`, ...joins].join("\n")),
    svg("rect", { x: left, y: top, width, height, rx: 8 }),
    svg("text.name", { x: left + 11, y: top + 18 }, text),
    svg("text.note", { x: left + 11, y: top + 35 }, fitted(note, { ...LABEL, width }).text),
  );
}
