// What surrounds every page: the top bar, and the list of types.

import { key } from "./api.js";
import { fill, h } from "./dom.js";
import { asText } from "./json.js";
import { form } from "./parts.js";
import { go, href, reload } from "./place.js";

const CATEGORIES = { entity: "Entities", event: "Events", knowledge: "Knowledge" };
const ACTIVITY = { runs: "Runs", queues: "Work queues", schedules: "Schedules" };

/** Built once, so that a page that arrives late does not wipe what is being typed. */
const lookup = form(
  { role: "search" },
  ({ id }) => go({ page: "lookup", id }),
  h("input", {
    id: "lookup",
    name: "id",
    type: "search",
    required: true,
    "aria-label": "Search",
    placeholder: "Search words, ids and identifiers",
  }),
);

export function drawFrame({ catalog, place }) {
  const side = document.getElementById("side");
  side.hidden = !catalog?.types.length;
  side.classList.remove("open");
  fill(side, catalog && typeLinks(catalog, place));
  fill(document.getElementById("top"), topBar(place, side));
}

function topBar(place, side) {
  const toggle = (event) => (event.target.ariaExpanded = String(side.classList.toggle("open")));
  const forget = () => {
    key.forget();
    reload();
  };
  return [
    h(
      "button.skip",
      { type: "button", onclick: () => document.querySelector("main").focus() },
      "Skip to content",
    ),
    h("a.brand", { href: href({}) }, h("img", { src: "explorer/icon.svg", alt: "" }), "Memorix"),
    h(
      "a.button.org",
      { href: href({ page: "orgs" }), title: "Choose an org" },
      h("span.muted", "Org "),
      place.org ?? "…",
    ),
    !side.hidden && [
      h("button.menu", { type: "button", "aria-expanded": "false", onclick: toggle }, "Types"),
      lookup,
    ],
    h(
      "span.end",
      h("a", { href: "docs" }, "API reference"),
      key.get() && h("button", { type: "button", onclick: forget }, "Forget key"),
    ),
  ];
}

function typeLinks(catalog, place) {
  const link = (category) => (each) =>
    h(
      "a",
      {
        href: href({ page: "records", type: each.id }),
        title: each.id,
        "aria-current": each.id === place.type && "page",
      },
      h("span.dot", { "data-tone": category }),
      each.name,
    );
  const pageLink = (target, label) => {
    const isCurrent = Object.entries(target).every(([name, value]) => place[name] === value);
    return h("a", { href: href(target), title: label, "aria-current": isCurrent && "page" }, label);
  };
  const group = (title, links) => links.length > 0 && [h("h2", title), links];
  const abstracts = catalog.abstracts.filter((each) => !each.platformOwned && each.members.length);
  return [
    pageLink({ page: "" }, "Overview"),
    Object.entries(CATEGORIES).map(([category, title]) =>
      group(title, catalog.types.filter((each) => each.dataCategory === category).map(link(category))),
    ),
    group("Abstracts", abstracts.map(link("abstract"))),
    group(
      "Rollups",
      catalog.rollups.map(({ id, name }) => pageLink({ page: "rollup", id }, asText(name ?? id))),
    ),
    group(
      "Activity",
      Object.entries(ACTIVITY).map(([page, label]) => pageLink({ page }, label)),
    ),
  ];
}
