// Where the reader is. All of it is in the URL's fragment, so any view can be shared and Back works.

/** `{page, ...parameters}` of "#/subject?org=acme&type=risks&id=…". */
export function here() {
  const [, page, query] = location.hash.match(/^#?\/?([^?]*)\??(.*)$/s);
  return { ...Object.fromEntries(new URLSearchParams(query)), page };
}

/** The link to a place, by default in the present org. */
export function href({ page = "", ...parameters }) {
  const given = Object.entries({ org: here().org, ...parameters }).filter(([, value]) => value);
  const query = new URLSearchParams(given).toString().replaceAll("%2F", "/");
  return `#/${page}${query && "?"}${query}`;
}

export const subjectHref = ({ objectType, recordId }, more = {}) =>
  href({ page: "subject", type: objectType, id: recordId, ...more });

export function go(place) {
  const target = href(place);
  if (target === location.hash) reload();
  else location.hash = target;
}

export const reload = () => dispatchEvent(new HashChangeEvent("hashchange"));
