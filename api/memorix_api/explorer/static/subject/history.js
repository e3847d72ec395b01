// A record's revisions, newest first, each as its difference from the one before.

import { h } from "../dom.js";
import { badge, code, folded, time } from "../parts.js";
import { subjectHref } from "../place.js";
import { paged } from "../states.js";
import { tree } from "../values.js";
import { changesAt, wordChanges } from "./diff.js";

const PAGE = 20;
const OPEN_CHANGES = 12;
const PROSE = 60;
const CONTEXT = 80;
const LONG_VALUE = 400;

export async function historyOf(api, address) {
  const list = h("ol.history");
  // A page's oldest revision waits for the next page, which holds the one that it is compared with.
  let waiting = [];
  const more = await paged(list, async (cursor) => {
    const { items, nextCursor } = await api.get("api/data/content/history", {
      ...address,
      limit: PAGE,
      cursor,
    });
    const entries = [...waiting, ...items];
    waiting = nextCursor ? entries.slice(-1) : [];
    const ready = entries.slice(0, entries.length - waiting.length);
    return { nodes: ready.map((entry, index) => revision(entry, entries[index + 1], address)), nextCursor };
  });
  return [list, more];
}

function revision(entry, previous, address) {
  const href = subjectHref(address, {
    content: address.contentType,
    variant: address.variant,
    revision: entry.revision,
  });
  return h(
    "li",
    h(
      "p",
      h("a", { href }, `Revision ${entry.revision}`),
      badge(entry.action, entry.record._system.state === "deleted" ? "removed" : null),
      h("span.muted", " by ", h("bdi", entry.caller), ", ", time(entry.writtenAt), "."),
      entry.validFrom !== entry.writtenAt && [
        " ",
        h("span.muted.valid", "Valid from ", time(entry.validFrom), "."),
      ],
    ),
    entry.reason && h("blockquote", entry.reason),
    entry.paths && previous
      ? difference(entry.paths.flatMap((path) => changesAt(path, previous.record, entry.record)))
      : folded(entry.revision === 1 ? "As first written" : "The oldest revision kept", () =>
          tree(entry.record.data),
        ),
  );
}

function difference(found) {
  if (!found.length) return h("p.muted", "Only its times, or another caller's private metadata, changed.");
  const lines = (some) =>
    h(
      "dl.diff",
      some.map((change) => h("div", h("dt", code(change.path)), h("dd", sides(change)))),
    );
  const rest = found.slice(OPEN_CHANGES);
  return [
    lines(found.slice(0, OPEN_CHANGES)),
    rest.length > 0 && folded(`${rest.length} more`, () => lines(rest)),
  ];
}

/** Values are written as JSON, so that 7 and "7" differ. Prose is compared word by word. */
function sides({ before, after }) {
  const isProse = (value) => typeof value === "string" && value.length > PROSE;
  if (isProse(before) && isProse(after)) {
    return wordChanges(before, after).map(({ kept, removed, added }) => [
      kept && shortened(kept),
      removed && h("del", removed),
      added && h("ins", added),
    ]);
  }
  const side = (tag, value) => {
    const text = JSON.stringify(value);
    return text && h(tag, text.length > LONG_VALUE ? tree(value, { depth: Infinity }) : text);
  };
  return [
    side("del", before),
    before !== undefined && after !== undefined && h("span.muted", " → "),
    side("ins", after),
  ];
}

const shortened = (text) =>
  text.length > 3 * CONTEXT
    ? [text.slice(0, CONTEXT).toWellFormed(), h("span.muted", " […] "), text.slice(-CONTEXT).toWellFormed()]
    : text;
