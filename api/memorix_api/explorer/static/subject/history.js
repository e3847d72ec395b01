// A record's revisions, newest first, each as its difference from the one before.

import { h } from "../dom.js";
import { valueAt } from "../json.js";
import { badge, code, folded, runLink, time } from "../parts.js";
import { subjectHref } from "../place.js";
import { later, paged } from "../states.js";
import { tree } from "../values.js";
import { changesIn, wordChanges, wordsIn } from "./diff.js";

const PAGE = 20;
const OPEN_CHANGES = 12;
const PROSE_WORDS = 5;
const CONTEXT = 80;
const LONG_VALUE = 400;
/** The service counts none of these as content, so they are shown only where nothing else has changed. */
const BOOKKEEPING = ["_system.observedAt", "_system.provenance"];

export async function historyOf(api, address) {
  const list = h("ol.history");
  // A page's oldest revision waits for the next page, which holds the one that it is compared with.
  let waiting = [];
  const more = await paged("history", list, async (cursor) => {
    const { items, nextCursor } = await api.get("api/data/content/history", {
      ...address,
      limit: PAGE,
      cursor,
    });
    const entries = [...waiting, ...items];
    waiting = nextCursor ? entries.slice(-1) : [];
    const ready = entries.slice(0, entries.length - waiting.length);
    return {
      nodes: ready.map((entry, index) => revision(api, address, entry, entries[index + 1])),
      nextCursor,
    };
  });
  return [list, more];
}

function revision(api, address, entry, previous) {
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
      h(
        "span.muted",
        " by ",
        h("bdi", entry.caller),
        ", ",
        time(entry.writtenAt),
        entry.runId && [", in ", runLink(entry.runId)],
        ".",
      ),
      entry.validFrom !== entry.writtenAt && [
        " ",
        h("span.muted.valid", "Valid from ", time(entry.validFrom), "."),
      ],
    ),
    entry.reason && h("blockquote", entry.reason),
    entry.paths && previous
      ? changesOf(api, address, entry.paths, [previous.record, entry.record])
      : folded(entry.revision === 1 ? "As first written" : "The oldest revision kept", () =>
          tree(entry.record.data),
        ),
  );
}

/** A page of history leaves the markdown out, so a revision that changed it is read whole. */
function changesOf(api, address, paths, records) {
  const between = (both) =>
    difference(
      (paths.length ? paths : BOOKKEEPING).flatMap((path) =>
        changesIn(path, ...both.map((each) => valueAt(each, path))),
      ),
    );
  if (!paths.some((path) => path.startsWith("_markdown"))) return between(records);
  const whole = ({ revision }) =>
    api.get("api/data/content/one", { ...address, revision, includeDeleted: true, markdown: true });
  return later(Promise.all(records.map(whole)).then(between));
}

function difference(found) {
  if (!found.length)
    return h("p.muted", "Its content is the same, apart from any private metadata of another caller.");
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
  const areTexts = [before, after].every((value) => typeof value === "string");
  const isProse = (text) =>
    /\s|\P{ASCII}/u.test(text) && wordsIn(text.slice(0, LONG_VALUE)).length > PROSE_WORDS;
  if (areTexts && [before, after].some((text) => text.length > CONTEXT || isProse(text))) {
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
