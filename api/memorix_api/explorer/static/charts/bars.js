// Bar charts, drawn by Chartist. A bar is `{label, value, href?}`, and one with an `href` is a link.

import { h, svg } from "../dom.js";
import { figure } from "../parts.js";
import { barChart, findAll } from "../vendor/chartist.js";

/** In pixels. */
const ROW = 26;
const AXIS = 26;
const COLUMNS_HEIGHT = 240;
const SCALE = 50;
const THICKEST = 44;
const LETTER = 7;
const WIDE_LETTER = 9;

const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 }).format;

/** A row for each bar, with its figure at its end. */
export const barRows = (signal, name, bars) =>
  chart(signal, name, bars, bars.length * ROW + AXIS, (width) => {
    const longest = (text) => Math.max(...bars.map((bar) => text(bar).length)) * WIDE_LETTER + 16;
    const ending = longest((bar) => figure(bar.value));
    return {
      options: {
        horizontalBars: true,
        reverseData: true,
        chartPadding: { top: 0, right: ending, bottom: 0, left: 0 },
        axisX: { ...scaleOf(bars), offset: AXIS, scaleMinSpace: 56 },
        axisY: {
          showGrid: false,
          offset: Math.min(
            width * 0.4,
            longest((bar) => bar.label),
          ),
        },
      },
      thickness: ROW - 8,
      // Chartist's rows run upwards, so it is given them last first.
      barAt: (index) => bars.at(-1 - index),
      band: ({ y1 }) => ({ x: 0, y: y1 - ROW / 2, width, height: ROW }),
      note: ({ x1, x2, y1 }, { value }) => svg("text", { x: Math.max(x1, x2) + 6, y: y1 + 4 }, figure(value)),
    };
  });

/** A column for each bar, for what runs along time or a scale. */
export const barColumns = (signal, name, bars) =>
  chart(signal, name, bars, COLUMNS_HEIGHT, (width) => {
    const step = (width - SCALE) / bars.length;
    const room = Math.max(...bars.map((bar) => bar.label.length)) * LETTER + 16;
    const every = Math.ceil(room / step);
    const fits = (index) =>
      index % every === 0 && (!index || (bars.length - index - 0.5) * step >= room / 2 - 8);
    return {
      options: {
        chartPadding: { top: 12, right: 0, bottom: 0, left: 0 },
        axisX: {
          showGrid: false,
          offset: AXIS,
          labelInterpolationFnc: (label, at) => (fits(at) ? label : null),
        },
        axisY: { ...scaleOf(bars), offset: SCALE, scaleMinSpace: 32 },
      },
      thickness: Math.min(THICKEST, Math.max(1, step * 0.75)),
      barAt: (index) => bars[index],
      band: ({ x1 }) => ({ x: x1 - step / 2, y: 0, width: step, height: COLUMNS_HEIGHT - AXIS }),
    };
  });

const scaleOf = (bars) => ({
  referenceValue: 0,
  onlyInteger: bars.every((bar) => Number.isInteger(bar.value ?? 0)),
  labelInterpolationFnc: (value) => compact(value),
});

/** Drawn once it has a width, and again when that changes. `signal` ends its listeners. */
function chart(signal, name, bars, height, layoutFor) {
  const element = h("div.chart", { role: "group", "aria-label": name });
  element.style.height = `${height}px`;
  const data = { labels: bars.map((bar) => bar.label), series: [bars.map((bar) => bar.value ?? 0)] };
  const observer = new ResizeObserver(([{ contentRect }]) => {
    if (!contentRect.width) return;
    const { options, ...layout } = layoutFor(contentRect.width);
    const mount = ({ scene, elementOf }) => {
      const drawn = findAll(scene, { role: "bar" }).map((node) => ({ node, line: elementOf(node) }));
      const parent = drawn[0].line.parentNode;
      const links = new Map(drawn.map((each) => [layout.barAt(each.node.ctx.valueIndex), each]));
      parent.append(...bars.map((bar) => target(bar, links.get(bar), layout)));
    };
    element.replaceChildren();
    barChart(element, data, { ...options, on: { mount } }).detach();
  });
  if (!signal.aborted) observer.observe(element);
  signal.addEventListener("abort", () => observer.disconnect());
  return element;
}

/** The whole band takes the pointer and the focus, so that a short bar is as easy to choose as a long one. */
function target(bar, { node, line }, { thickness, band, note }) {
  const said = `${bar.label}: ${figure(bar.value)}`;
  line.style.strokeWidth = `${thickness}px`;
  return svg(
    bar.href ? "a.bar" : "g.bar",
    { href: bar.href, role: !bar.href && "img", "aria-label": said },
    svg("title", said),
    svg("rect", band(node.ctx)),
    line,
    note?.(node.ctx, bar),
  );
}
