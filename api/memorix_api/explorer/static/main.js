// Shows the page that the URL names.

import { Api, key } from "./api.js";
import { Catalog } from "./catalog.js";
import { fill, h } from "./dom.js";
import { drawFrame } from "./frame.js";
import { keepsNumbers } from "./json.js";
import { deletionsPage } from "./pages/deletions.js";
import { keyPage } from "./pages/key.js";
import { lookupPage } from "./pages/lookup.js";
import { orgsPage } from "./pages/orgs.js";
import { overviewPage } from "./pages/overview.js";
import { recordsPage } from "./pages/records.js";
import { rulesPage } from "./pages/rules.js";
import { subjectPage } from "./pages/subject.js";
import { here, href } from "./place.js";
import { empty, failure } from "./states.js";

/** A page takes `{api, catalog, place}` and resolves to its content, which has one `h1`. */
const PAGES = new Map([
  ["", overviewPage],
  ["records", recordsPage],
  ["rules", rulesPage],
  ["deletions", deletionsPage],
  ["subject", subjectPage],
  ["lookup", lookupPage],
]);

const main = document.querySelector("main");
const scrolls = new Map();
let visit = new AbortController();
let shownEntry;

async function show() {
  visit.abort();
  const { signal } = (visit = new AbortController());
  const context = { api: new Api(here().org, signal), place: here() };
  scrolls.set(shownEntry, scrollY);
  main.ariaBusy = "true";
  const content = await load(context).catch(refused);
  if (signal.aborted) return;
  const focused = document.activeElement.id;
  drawFrame(context);
  fill(main, content).ariaBusy = "false";
  document.title = [main.querySelector("h1")?.textContent, context.place.org, "Memorix"]
    .filter(Boolean)
    .join(" · ");
  settle(focused);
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
  history.replaceState(history.state, "", href(place));
}

function refused(error) {
  if (error.code === "UNAUTHENTICATED") return keyPage(error);
  const home = h("a.button", { href: href({ org: null }) }, key.get() ? "Open this key’s org" : "Start over");
  return [h("h1", "This page cannot be shown"), failure(error, home)];
}

const noPage = () => [
  h("h1", "No such page"),
  empty("The link may be cut short.", h("a", { href: href({}) }, "Go to the overview")),
];

/** Focus stays on the control that was used, and Back returns to where the reader had scrolled. */
function settle(focused) {
  const control = document.getElementById(focused) ?? main.querySelector("[autofocus]");
  if (control || shownEntry) (control ?? main).focus({ preventScroll: true });
  shownEntry = history.state ?? Math.random();
  history.replaceState(shownEntry, "");
  scrollTo(0, scrolls.get(shownEntry) ?? 0);
}

if (keepsNumbers) {
  history.scrollRestoration = "manual";
  addEventListener("hashchange", show);
  show();
} else {
  const advice = "It would round large numbers. Update it to one that has JSON.rawJSON.";
  fill(main, empty("This browser is too old for the explorer.", advice)).ariaBusy = "false";
}
