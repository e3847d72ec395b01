// Shows the page that the URL names.

import { Api, key } from "./api.js";
import { Catalog } from "./catalog.js";
import { fill, h } from "./dom.js";
import { drawFrame } from "./frame.js";
import { keepsNumbers } from "./json.js";
import { deletionsPage } from "./pages/deletions.js";
import { graphPage } from "./pages/graph.js";
import { keyPage } from "./pages/key.js";
import { orgsPage } from "./pages/orgs.js";
import { overviewPage } from "./pages/overview.js";
import { recordsPage } from "./pages/records.js";
import { rollupPage } from "./pages/rollup.js";
import { rulesPage } from "./pages/rules.js";
import { runPage, runsPage } from "./pages/runs.js";
import { searchPage } from "./pages/search.js";
import { subjectPage } from "./pages/subject.js";
import { queuesPage, schedulesPage } from "./pages/work.js";
import { here, href, remember, respell } from "./place.js";
import { inWords } from "./records/query.js";
import { allLoaded, empty, failure } from "./states.js";

/** A page takes `{api, catalog, place}` and resolves to its content, which has one `h1`. */
const PAGES = new Map([
  ["", overviewPage],
  ["records", recordsPage],
  ["rules", rulesPage],
  ["deletions", deletionsPage],
  ["subject", subjectPage],
  ["graph", graphPage],
  ["lookup", searchPage],
  ["rollup", rollupPage],
  ["runs", runsPage],
  ["run", runPage],
  ["queues", queuesPage],
  ["schedules", schedulesPage],
]);

const main = document.querySelector("main");
/** For each step of the browser's history that was left: how far it was scrolled, and the link that had the focus. */
const left = new Map();
let visit = new AbortController();
let shownEntry;

async function show() {
  visit.abort();
  const { signal } = (visit = new AbortController());
  const context = { api: new Api(here().org, signal), place: here() };
  const used = document.activeElement;
  if (main.ariaBusy === "false") left.set(shownEntry, { top: scrollY, link: used.getAttribute("href") });
  main.ariaBusy = "true";
  const content = await load(context).catch(refused);
  const before = left.get(history.state?.entry);
  // Only the whole page is long enough to scroll to where the reader was.
  if (before?.top) await allLoaded();
  if (signal.aborted) return;
  const focused = document.activeElement.id;
  const movedOn = focused && document.activeElement !== used;
  drawFrame(context);
  fill(main, content).ariaBusy = "false";
  document.title = [main.querySelector("h1")?.textContent, context.place.org, "Memorix"]
    .filter(Boolean)
    .join(" · ");
  settle(focused, movedOn ? { top: before?.top } : before);
}

async function load(context) {
  const { api, place } = context;
  if (place.page === "orgs") return orgsPage(context);
  context.catalog = new Catalog(await api.get("api/metadata/effective"));
  if (!place.org) await nameOrg(context);
  return (PAGES.get(place.page) ?? noPage)(context);
}

/** With no org in the URL the service picks one. It goes into the URL, so links mean the same to everyone. */
async function nameOrg({ api, place }) {
  const [node] = (await api.get("api/metadata/topology")).nodes;
  if (!node) return;
  place.org = node.database.slice(0, -`-memorix-${node.dataCategory}`.length).replaceAll("~", ".");
  respell(place);
}

function refused(error) {
  if (error.code === "UNAUTHENTICATED") return keyPage(error);
  const home = h("a.button", { href: href({ org: null }) }, key.get() ? "Open this key’s org" : "Start over");
  return [h("h1", "This page cannot be shown"), failure(inWords(error, here()), home)];
}

const noPage = () => [
  h("h1", "No such page"),
  empty("The link may be cut short.", h("a", { href: href({}) }, "Go to the overview")),
];

/** Focus stays on the control that was used, and Back returns to where the reader had scrolled. */
function settle(focused, { top = 0, link } = {}) {
  const followed = link && main.querySelector(`a[href="${CSS.escape(link)}"]`);
  const control = followed || (document.getElementById(focused) ?? main.querySelector("[autofocus]"));
  if (control || shownEntry) (control ?? main).focus({ preventScroll: true });
  shownEntry = history.state?.entry ?? Math.random();
  remember({ entry: shownEntry });
  scrollTo(0, top);
}

if (keepsNumbers) {
  history.scrollRestoration = "manual";
  addEventListener("hashchange", show);
  show();
} else {
  const advice = "It would round large numbers. Update it to one that has JSON.rawJSON.";
  fill(main, empty("This browser is too old for the explorer.", advice)).ariaBusy = "false";
}
