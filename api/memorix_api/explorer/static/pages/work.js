// The work that the service hands out: the queues of skills, and the schedules of pipelines.

import { h } from "../dom.js";
import { badge, card, code, figure, runLink, table, time } from "../parts.js";
import { href, subjectHref } from "../place.js";
import { empty } from "../states.js";
import { stateOf } from "./runs.js";

export async function queuesPage({ api }) {
  const { items } = await api.get("api/work");
  const nameOf = (queue) => [queue.objectType, queue.contentType, queue.variant].filter(Boolean).join(" / ");
  const cells = (queue) => [
    h(
      "a",
      { href: href({ page: "records", type: queue.objectType, content: queue.contentType }) },
      nameOf(queue),
    ),
    queue.functionId ? ["function ", code(queue.functionId)] : queue.source.join(", "),
    [figure(queue.pending), queue.counting && badge("still counting")],
    figure(queue.leased),
    h(queue.parked ? "strong.bad" : "span", figure(queue.parked)),
  ];
  const errorsOf = ({ objectType, errors }) =>
    errors.map(({ recordId, attempts, parked, error }) => [
      h("a", { href: subjectHref({ objectType, recordId }) }, recordId),
      [attempts, parked && badge("parked", "removed")],
      h("span.value", error),
    ]);
  return [
    h("h1", "Work queues"),
    items.length
      ? card(null, table(["Writes", "From", "Pending", "Leased", "Parked"], items.map(cells)))
      : empty("No skill has claimed work yet.", "A queue shows here after its first claim."),
    items
      .filter((queue) => queue.errors.length)
      .map((queue) =>
        card(`Errors of ${nameOf(queue)}`, table(["Subject", "Attempts", "Error"], errorsOf(queue))),
      ),
  ];
}

export async function schedulesPage({ api }) {
  const { items } = await api.get("api/schedules");
  const cells = ({ id, pipelineId, cron, timeZone, nextTick, lastRun, error }) => [
    id,
    pipelineId && h("a", { href: href({ page: "runs", pipeline: pipelineId }) }, pipelineId),
    cron && [code(cron), h("span.under", timeZone)],
    error ? h("span.bad", error.message) : nextTick && time(nextTick),
    lastRun ? [runLink(lastRun.runId), stateOf(lastRun), h("span.under", time(lastRun.startedAt))] : "Never",
  ];
  return [
    h("h1", "Schedules"),
    items.length
      ? [
          h("p.muted", "A tick starts a run only while ", code("memorix scheduler"), " is running."),
          card(null, table(["Schedule", "Pipeline", "When", "Next tick", "Last run"], items.map(cells))),
        ]
      : empty("No pack has a schedule.", "A pack lists them in ", code("schedules"), "."),
  ];
}
