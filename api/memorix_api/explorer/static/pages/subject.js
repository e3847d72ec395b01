// One subject: a tab for each content type and variant, with the record, its history and what it relates to.

import { contentOf } from "../catalog.js";
import { h } from "../dom.js";
import { momentNotice } from "../moment.js";
import { badge, card, choices, code, time } from "../parts.js";
import { href, hrefThen, respell, subjectHref } from "../place.js";
import { empty, later } from "../states.js";
import { historyOf } from "../subject/history.js";
import { isLive, readSubject } from "../subject/reading.js";
import { recordBody, recordFacts } from "../subject/record.js";
import { relatedTo } from "../subject/related.js";
import { tabsOf } from "../subject/tabs.js";
import { ledger } from "./deletions.js";
import { subjectsNamed } from "./search.js";

export async function subjectPage(context) {
  const { api, catalog, place } = context;
  const type = catalog.type(place.type);
  if (place.content) contentOf(type, place.content);
  const subject = { objectType: type.id, recordId: place.id ?? "" };
  const held = await readSubject(context, subject);
  if (held.title === undefined) return unknown(context, type);
  const { title, contents, live, erased } = held;
  const tabs = tabsOf(type, held, place);
  const tab = chosen(tabs, place.content, (each) => each.variants);
  const variant = chosen(tab?.variants ?? [], place.variant, (each) => [each]);
  const record = variant?.record && (await atRevision(context, variant.record));
  const link = (more) => subjectHref(subject, { content: tab?.id, ...more });
  const missing = type.contentTypes.filter(
    ({ id, required }) =>
      required && !place.at && live.length && !live.some((each) => each.contentType === id),
  );
  const wasDeleted = ({ id }) => contents.has(id) || erased.some((each) => each.contentType === id);
  return [
    crumbs(type, subject.recordId),
    h(
      "div.heading",
      h("h1", title),
      badge(type.dataCategory, type.dataCategory),
      !live.length && badge("deleted", "removed"),
    ),
    momentNotice(place),
    missing.map((each) =>
      h("p.notice", `Required, but ${wasDeleted(each) ? "deleted" : "not written yet"}: ${each.id}.`),
    ),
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
          label: [each.label, isGone(each) && " (deleted)"],
          href: link({ variant: each.id }),
          current: each === variant,
        })),
      ),
    record && notices(context, record, variant.record),
    h(
      "div.split",
      h(
        "div",
        record
          ? [recordBody(context, record), card("History", later(historyOf(api, catalog.address(record))))]
          : nothingIn(tab, variant, place),
      ),
      h(
        "aside",
        card("Related", later(relatedTo(context, subject, [...contents.values()].flat().filter(isLive)))),
        record && recordFacts(record),
      ),
    ),
    erased.length > 0 && later(ledger(api, subject)),
  ];
}

const crumbs = (type, recordId) =>
  h(
    "p.crumbs",
    h("a", { href: hrefThen({ page: "records", type: type.id }) }, type.name),
    " / ",
    code(recordId),
  );

/** The one that the link names, else the first with a live record, else with a deleted one. */
const chosen = (items, named, variantsOf) =>
  items.find((each) => each.id === named) ??
  items.find((each) => variantsOf(each).some(({ record }) => record && isLive(record))) ??
  items.find((each) => variantsOf(each).some(isGone)) ??
  items[0];

const isGone = ({ record, erasure }) => (record ? !isLive(record) : Boolean(erasure));

/** A reference may name a subject by an identifier, and a pasted id may have spaces around it. */
async function unknown(context, type) {
  const { api, place } = context;
  const id = place.id ?? "";
  const named = await subjectsNamed(api, id, [type]);
  if (named.length === 1 && named[0].recordId !== id && !context.isRenamed) {
    respell(Object.assign(place, { id: named[0].recordId }));
    return subjectPage({ ...context, isRenamed: true });
  }
  const search = h("a", { href: href({ page: "lookup", id }) }, "Search for it");
  const advice =
    named.length > 1 ? "Several have it as an identifier. " : "An untracked delete leaves no trace. ";
  return [
    crumbs(type, id),
    h("h1", "No such subject"),
    momentNotice(place),
    place.at
      ? empty("No record had this id at that moment.", search)
      : empty("No record has this id.", advice, search),
  ];
}

function atRevision({ api, catalog, place: { revision } }, latest) {
  return revision
    ? api.get("api/data/content/one", { ...catalog.address(latest), revision, includeDeleted: true })
    : latest;
}

function notices({ catalog, place }, record, latest) {
  const { deletion, modifiedAt } = record._system;
  const link = (label, more) =>
    h("a", { href: subjectHref(record, { ...catalog.tabOf(record), ...more }) }, label);
  return [
    record.revision !== latest.revision &&
      h(
        "p.notice",
        `This is revision ${record.revision}${place.at ? "" : ` of ${latest.revision}`}. `,
        link("Show the latest", { at: null, axis: null }),
        !deletion && [", or ", link("everything as it was stored then", { at: modifiedAt, axis: "tx" })],
        ".",
      ),
    deletion && deletedNotice(deletion, "Queries of the present leave it out."),
  ];
}

const deletedNotice = ({ by, deletedAt }, consequence) =>
  h("p.notice", "Deleted by ", h("bdi", by), " at ", time(deletedAt), `. ${consequence}`);

function nothingIn(tab, variant, place) {
  if (variant?.erasure)
    return deletedNotice(variant.erasure, "Its revisions were erased; the ledger has the rest.");
  if (!tab) {
    const advice = "Open them from the type’s records, under their content type.";
    return empty("This subject’s records are all in hidden tabs.", advice);
  }
  const { label } = variant?.id ? variant : tab;
  return place.at
    ? empty(`There was no ${label} record at that moment.`)
    : empty(`There is no ${label} record.`, "It shows here once an agent writes one.");
}
