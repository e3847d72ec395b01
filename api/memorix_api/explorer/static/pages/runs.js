// Runs, with their progress and failures. One that is running is read again until it ends.

import { fill, h } from "../dom.js";
import { asText } from "../json.js";
import { listing } from "../listing.js";
import { badge, card, code, counted, facts, figure, joined, runLink, table, time } from "../parts.js";
import { href, subjectHref } from "../place.js";
import { empty } from "../states.js";
import { tree } from "../values.js";

const EVERY_MS = 2000;
const TONES = { running: "entity", done: "good", failed: "removed", cancelled: "changed" };

const runAt = (api, id) => api.get(`api/runs/${encodeURIComponent(id)}`);

export const stateOf = (run) => [
  badge(run.state, TONES[run.state]),
  run.undoneBy && badge("undone", "changed"),
];

export async function runsPage({ api, place }) {
  const cells = (run) => [
    runLink(run.runId),
    [run.kind, run.pipelineId && h("code.under", run.pipelineId)],
    ...watched(api, run, [stateOf, progressOf]),
    run.caller,
    time(run.startedAt),
  ];
  const load = (page) => api.get("api/runs", { pipelineId: place.pipeline, ...page });
  const runs = await listing(null, ["Run", "Kind", "State", "Progress", "By", "Started"], load, cells);
  return [
    h("h1", "Runs", place.pipeline && [" of ", h("bdi", place.pipeline)]),
    runs ??
      empty(
        "There are no runs yet.",
        code("memorix land"),
        " and ",
        code("memorix update"),
        " each make one.",
      ),
  ];
}

export async function runPage({ api, place }) {
  const run = await runAt(api, place.id ?? "");
  return [
    h("p.crumbs", h("a", { href: href({ page: "runs" }) }, "Runs")),
    h("h1", run.runId),
    watched(api, run, [summaryOf, failuresOf]),
  ];
}

/** An element for each view of the run. Only those that change are drawn again, so the others keep the focus. */
function watched(api, run, views) {
  const slots = views.map((view) => h("div", view(run)));
  async function follow() {
    while (run.state === "running") {
      await api.pause(EVERY_MS);
      run = await runAt(api, run.runId);
      views.forEach((view, index) => {
        const fresh = h("div", view(run));
        if (!fresh.isEqualNode(slots[index])) fill(slots[index], [...fresh.childNodes]);
      });
    }
  }
  follow().catch(() => slots[0].append(h("p.muted", "It could not be read again. Reload to follow it.")));
  return slots;
}

function progressOf({ counts, matched }) {
  const tallies = Object.entries(counts).filter(([, count]) => count);
  const done = tallies.reduce((sum, [, count]) => sum + count, 0);
  const words = tallies.map(([status, count]) =>
    h(status === "failed" ? "strong.bad" : "span", `${figure(count)} ${status}`),
  );
  return [
    matched > 0 &&
      h(
        "div",
        h("progress", { max: matched, value: done, "aria-label": "Records handled" }),
        ` ${figure(done)} of ${figure(matched)}`,
      ),
    words.length ? joined(words) : h("span.muted", "No changes"),
  ];
}

const summaryOf = (run) =>
  card(
    null,
    facts([
      ["State", stateOf(run)],
      ["Error", run.error && tree(run.error)],
      ["Progress", progressOf(run)],
      ["Kind", run.kind],
      [
        "Pipeline",
        run.pipelineId && h("a", { href: href({ page: "runs", pipeline: run.pipelineId }) }, run.pipelineId),
      ],
      ["Tick", asText(run.tick)],
      ["By", run.caller],
      ["Started", time(run.startedAt)],
      ["Updated", time(run.updatedAt)],
      ["Undoes", run.undoes && runLink(run.undoes)],
      ["Undone by", run.undoneBy && runLink(run.undoneBy)],
    ]),
  );

function failuresOf({ failures, counts }) {
  const cells = ({ error, ...each }) => [
    each.recordId && each.objectType
      ? h(
          "a",
          { href: subjectHref(each, { content: each.contentType, variant: each.variant }) },
          each.recordId,
        )
      : (each.relationshipId ?? h("span.muted", "No address")),
    [each.objectType, each.contentType, each.variant].filter(Boolean).join(" / "),
    code(error.code),
    error.issues.map(({ path, code: rule }) =>
      h("div", code(path), rule !== error.code && h("span.muted", ` ${rule}`)),
    ),
  ];
  const left = counts.failed - failures.length;
  return (
    failures.length > 0 &&
    card(
      "Failures",
      table(["Record", "Type", "Error", "At"], failures.map(cells)),
      left > 0 && h("p.muted", `${counted(left, "other")} not kept.`),
    )
  );
}
