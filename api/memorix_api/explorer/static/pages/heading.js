// The heading that an object type's or an abstract's pages share.

import { h } from "../dom.js";
import { badge, choices, code } from "../parts.js";
import { href } from "../place.js";

const TABS = { records: "Records", rules: "Rules", deletions: "Deletions" };

export function typeHeading({ catalog, place }) {
  const abstract = abstractAt(catalog, place);
  const type = abstract ?? catalog.type(place.type);
  const kind = abstract ? "abstract" : type.dataCategory;
  const about = type.meaning ?? type.description;
  const tabs = Object.entries(TABS)
    .filter(([page]) => !(abstract && page === "deletions"))
    .map(([page, label]) => ({ label, href: href({ page, type: type.id }), current: page === place.page }));
  return [
    h("div.heading", h("h1", type.name), badge(kind, kind), code(type.id)),
    about && h("p.muted", about),
    choices("tabs", "Views of the type", tabs),
  ];
}

/** The abstract that the place names. As in a query, an object type of the same id comes first. */
export const abstractAt = (catalog, place) =>
  catalog.types.some((each) => each.id === place.type) ? undefined : catalog.abstract(place.type);

/** A link to each content type of the place's page, if there is a choice. */
export const contentChoices = (type, chosen, { page, at, axis }) =>
  type.contentTypes.length > 1 &&
  choices(
    "pills",
    "Content types",
    type.contentTypes.map(({ id }) => ({
      label: id,
      href: href({ page, type: type.id, content: id, at, axis }),
      current: id === chosen.id,
    })),
  );
