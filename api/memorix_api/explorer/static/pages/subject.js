// One subject: a tab for each content type and variant, with the record, its history and what it relates to.

import { nullOn } from "../api.js";
import { contentOf, variantOf } from "../catalog.js";
import { h } from "../dom.js";
import { badge, card, choices, code, time } from "../parts.js";
import { href, subjectHref } from "../place.js";
import { empty, later } from "../states.js";
import { historyOf } from "../subject/history.js";
import { recordBody, recordFacts } from "../subject/record.js";
import { relatedTo } from "../subject/related.js";
import { tabsOf } from "../subject/tabs.js";
import { ledger } from "./deletions.js";

export async function subjectPage(context) {
  const { api, catalog, place } = context;
  const type = catalog.type(place.type);
  const subject = { objectType: type.id, recordId: place.id ?? "" };
  const { title, contents, missingRequired } = await read(context, subject);
  const heading = [
    h(
      "p.crumbs",
      h("a", { href: href({ page: "records", type: type.id }) }, type.name),
      " / ",
      code(subject.recordId),
    ),
    h(
      "div.heading",
      h("h1", title ?? "No such subject"),
      title && badge(type.dataCategory, type.dataCategory),
    ),
  ];
  const deletions = await ledger(api, subject);
  if (!title) {
    const advice = deletions
      ? "It was deleted, as the ledger shows."
      : "Check the id, which is case-sensitive. An untracked delete also leaves no trace.";
    return [heading, empty("No record has this id.", advice), deletions];
  }
  const tabs = tabsOf(type, contents, place);
  const tab =
    tabs.find((each) => each.id === place.content) ?? tabs.find((each) => contents.has(each.id)) ?? tabs[0];
  const variant =
    tab?.variants.find((each) => each.id === place.variant) ?? tab?.variants.find((each) => each.record);
  const record = variant?.record && (await atRevision(context, variant.record));
  const link = (more) => subjectHref(subject, { content: tab?.id, ...more });
  return [
    heading,
    missingRequired.length > 0 &&
      h("p.notice", `Required, but not written yet: ${missingRequired.join(", ")}.`),
    choices(
      "tabs",
      "Content types",
      tabs.map((each) => ({ label: each.label, href: link({ content: each.id }), current: each === tab })),
    ),
    tab?.variants.some((each) => each.id) &&
      choices(
        "pills",
        "Variants",
        tab.variants.map((each) => ({
          label: each.label,
          href: link({ variant: each.id }),
          current: each === variant,
        })),
      ),
    record && notice(record, variant.record, link({ variant: variant.id })),
    h(
      "div.split",
      h(
        "div",
        record
          ? [recordBody(context, record), card("History", later(historyOf(api, catalog.address(record))))]
          : nothingIn(variant ?? tab),
        deletions,
      ),
      h(
        "aside",
        card("Related", later(relatedTo(context, subject, [...contents.values()].flat()))),
        record && recordFacts(record),
      ),
    ),
  ];
}

/** The subject's live records by content type, with deleted ones where the link asks for what is gone. */
async function read({ api, catalog, place }, subject) {
  const live = await api.get("api/data/subject", subject).catch(nullOn("RECORD_NOT_FOUND"));
  const contents = new Map(Object.entries(live?.contents ?? {}));
  const content = contentOf(catalog.type(subject.objectType), place.content);
  const records = contents.get(content.id) ?? [];
  const isAskedFor = (record) => !place.variant || variantOf(content, record) === place.variant;
  if ((place.content || !live) && !records.some(isAskedFor)) {
    const { items } = await api.get("api/data/content", {
      ...subject,
      contentType: content.id,
      variant: place.variant,
      state: "deleted",
    });
    if (items.length) contents.set(content.id, [...records, ...items]);
  }
  return { title: contents.get(content.id)?.[0].concept.title, missingRequired: [], ...live, contents };
}

function atRevision({ api, catalog, place: { revision } }, latest) {
  return revision
    ? api.get("api/data/content/one", { ...catalog.address(latest), revision, includeDeleted: true })
    : latest;
}

function notice(record, latest, latestHref) {
  if (record.revision !== latest.revision) {
    return h(
      "p.notice",
      `This is revision ${record.revision} of ${latest.revision}. `,
      h("a", { href: latestHref }, "Show the latest"),
    );
  }
  const { deletion } = record._system;
  return (
    deletion &&
    h(
      "p.notice",
      `Deleted by ${deletion.by} at `,
      time(deletion.deletedAt),
      ". Queries of the present leave it out.",
    )
  );
}

const nothingIn = (tab) =>
  tab
    ? empty(`There is no ${tab.label} record.`, "It shows here once an agent writes one.")
    : empty(
        "This subject’s records are all in hidden tabs.",
        "Open them from the type’s records, under their content type.",
      );
