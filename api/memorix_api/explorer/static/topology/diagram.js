// Drawing the topology.

import { fill, h, svg } from "../dom.js";
import { href } from "../place.js";
import { layOut } from "./layout.js";

const TYPE = { least: 120, width: 180, height: 52, font: "600 14px" };
const JOINT = { least: 40, width: 160, height: 24, font: "12px" };
const PADDING = 11;
const MARGIN = 4;
const PAGE_MARGINS = 100;
/** A wider drawing scrolls, so that its text stays readable. */
const SMALLEST_SCALE = 0.75;

const ruler = document.createElement("canvas").getContext("2d");

/** `setNote(id, text)` writes the second line of a type's box. */
export function diagram(graph) {
  for (const box of graph.boxes) Object.assign(box, fitted(box.label, box.kind === "type" ? TYPE : JOINT));
  const { width, height } = layOut(
    graph,
    Math.max(TYPE.width, Math.min(innerWidth - 240, 1400) - PAGE_MARGINS),
  );
  const drawn = new Map([
    ...graph.lines.map((line) => [line, curve(line)]),
    ...graph.boxes.map((box) => [box, shape(box)]),
  ]);
  const [outerWidth, outerHeight] = [width + 2 * MARGIN, height + 2 * MARGIN];
  const drawing = svg(
    "svg",
    {
      viewBox: `${-MARGIN} ${-MARGIN} ${outerWidth} ${outerHeight}`,
      role: "group",
      "aria-label": "Object types and what joins them",
    },
    arrowhead(),
    [...drawn.values()],
  );
  Object.assign(drawing.style, { maxWidth: `${outerWidth}px`, minWidth: `${outerWidth * SMALLEST_SCALE}px` });
  traceOnHover(graph, drawn, drawing);
  return {
    element: [h("div.diagram.scroller", drawing), legend()],
    setNote: (id, text) =>
      fill(drawn.get(graph.boxes.find((box) => box.id === id)).querySelector(".note"), text),
  };
}

export const arrowhead = () =>
  svg(
    "marker",
    { id: "arrow", viewBox: "0 0 8 8", refX: 8, refY: 4, markerWidth: 6, markerHeight: 6, orient: "auto" },
    svg("path", { d: "M0 0 8 4 0 8z" }),
  );

/** The size of a label's box, and as much of its `text` as fits. */
export function fitted(label, { least, width, height, font }) {
  ruler.font = `${font} ${getComputedStyle(document.body).fontFamily}`;
  const span = (text) => ruler.measureText(text).width + 2 * PADDING;
  const letters = [...label].slice(0, width);
  let text = label;
  while (span(text) > width && letters.pop()) text = `${letters.join("")}…`;
  return { text, height, width: Math.max(least, span(text)) };
}

function shape(box) {
  const { x, y, width, height } = box;
  if (box.kind !== "type") {
    return svg(
      `g.joint.${box.kind}`,
      svg("title", box.about),
      svg("rect", { x, y, width, height, rx: height / 2 }),
      svg("text", { x: x + width / 2, y: y + 16 }, box.text),
    );
  }
  return svg(
    "a.type",
    { href: href({ page: "records", type: box.id }), "data-tone": box.dataCategory, "aria-label": box.label },
    svg("title", `${box.label} (${box.id}): ${box.contentTypes.join(", ")}`),
    svg("rect", { x, y, width, height, rx: 8 }),
    svg("text.name", { x: x + PADDING, y: y + 22 }, box.text),
    svg("text.note", { x: x + PADDING, y: y + 40 }, box.dataCategory),
  );
}

/** From the joint to the type, where lines fan out along the side so that their arrows stay apart. */
function curve({ joint, type, arrives }) {
  const [from, to] = joint.x < type.x ? [joint.x + joint.width, type.x] : [joint.x, type.x + type.width];
  const [start, middle] = [joint, type].map((box) => box.y + box.height / 2);
  const end = middle + Math.max(-16, Math.min(16, (start - middle) / 4));
  const bend = (from + to) / 2;
  return svg(`path.line.${joint.kind}`, {
    d: `M${from} ${start}C${bend} ${start} ${bend} ${end} ${to} ${end}`,
    "marker-end": arrives && "url(#arrow)",
  });
}

/** Pointing at a box, or focusing it, fades all that it is not joined to. */
function traceOnHover({ boxes, lines }, drawn, drawing) {
  const trace = (box) => {
    const joints = new Set(
      lines.filter((line) => line.type === box || line.joint === box).map((line) => line.joint),
    );
    const near = new Set([
      box,
      ...lines.filter((line) => joints.has(line.joint)).flatMap((line) => [line, line.joint, line.type]),
    ]);
    drawing.classList.toggle("tracing", joints.size > 0);
    for (const [part, element] of drawn) element.classList.toggle("near", near.has(part));
  };
  for (const box of boxes) {
    for (const event of ["pointerenter", "focus"]) drawn.get(box).addEventListener(event, () => trace(box));
    for (const event of ["pointerleave", "blur"]) drawn.get(box).addEventListener(event, () => trace(null));
  }
}

const legend = () =>
  h(
    "p.legend",
    ["entity", "event", "knowledge"].map((tone) => h("span", h("span.dot", { "data-tone": tone }), tone)),
    h("span", h("span.stroke"), "relationship"),
    h("span", h("span.stroke.reference"), "reference"),
    h("span", "↻ among the same types"),
  );
