// Where the reader is. All of it is in the URL's fragment, so any view can be shared and Back works.

/** `{page, ...parameters}` of "#/subject?org=acme&type=risks&id=…". */
export function here() {
  const [, page, query] = location.hash.match(/^#?\/?([^?]*)\??(.*)$/s);
  return { ...Object.fromEntries(new URLSearchParams(query)), page };
}

/** The link to a place, by default in the present org. "" is a value like any other: a variant may be "". */
export function href({ page = "", ...parameters }) {
  const given = Object.entries({ org: here().org, ...parameters }).filter(
    ([, value]) => value != null && value !== false,
  );
  const query = new URLSearchParams(given).toString().replaceAll("%2F", "/");
  return `#/${page}${query && "?"}${query}`;
}

/** The same, at the moment that the reader is viewing. */
export function hrefThen(place) {
  const { at, axis } = here();
  return href({ at, axis, ...place });
}

export const subjectHref = ({ objectType, recordId }, more = {}) =>
  hrefThen({ page: "subject", type: objectType, id: recordId, ...more });

export function go(place) {
  const target = href(place);
  if (target === location.hash) reload();
  else location.hash = target;
}

export const reload = () => dispatchEvent(new HashChangeEvent("hashchange"));

/** Spells the present place otherwise, with no step for Back. */
export const respell = (place) => history.replaceState(history.state, "", href(place));

/** Keeps something with this step of the browser's history, as `history.state`. */
export const remember = (values) => history.replaceState({ ...history.state, ...values }, "");
