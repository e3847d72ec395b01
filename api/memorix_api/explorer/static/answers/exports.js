// Taking an answer away: as a CSV file, or as the command that gives it.

import { Refusal, key } from "../api.js";
import { fill, h } from "../dom.js";
import { counted } from "../parts.js";
import { failure } from "../states.js";
import { csvOf, groupRow, recordRow } from "./csv.js";

const PAGE = 1000;
const MOST_ROWS = 100_000;

/** Of every page of one snapshot. A search has one page, and no snapshot. */
export function queryExports(context, query) {
  const { api } = context;
  async function load(cursor) {
    const { records, groups, nextCursor } = await (query.search
      ? api.query(query)
      : api.snapshot({ ...query, limit: PAGE, cursor }));
    const rows = groups?.map((each) => groupRow(each, query.groupBy));
    return { rows: rows ?? records.map((each) => recordRow(each, query.select)), nextCursor };
  }
  const words = ["query", JSON.stringify(query), ...(query.search ? [] : ["--all"])];
  const caveat = query.search && ` A search gives only its best ${query.limit} matches.`;
  return exportsOf(context, { name: query.search ? "search" : query.find, load, words, caveat });
}

/** `load(cursor)` resolves to `{rows, nextCursor}`, `words` follow `memorix`, and `caveat` follows a download. */
export function exportsOf({ place }, { name, load, words, caveat }) {
  const outcome = h("div", { role: "status" });
  const say = (text) => fill(outcome, h("p.muted", text));
  const acting = (action) => () => action().catch((error) => fill(outcome, failure(error)));
  let isFetching = false;

  async function download() {
    if (isFetching) return;
    isFetching = true;
    const rows = await allRows(load, say).finally(() => (isFetching = false));
    const url = URL.createObjectURL(new Blob(csvOf(rows), { type: "text/csv" }));
    h("a", { href: url, download: `${name.replaceAll("/", "-")}.csv` }).click();
    URL.revokeObjectURL(url);
    say([`Downloaded ${counted(rows.length, "row")}.`, caveat]);
  }

  /** A page that is not served over HTTPS or from this machine has no clipboard, so the command is shown too. */
  async function copy() {
    const url = new URL(".", document.baseURI).href.slice(0, -1);
    const all = ["memorix", `--url=${url}`, ...(place.org ? [`--org=${place.org}`] : []), ...words];
    const command = all.map(quoted).join(" ");
    const said = await navigator.clipboard?.writeText(command).then(
      () => "Copied.",
      () => null,
    );
    say([said ?? "Select it to copy it.", key.get() && " It reads your key from MEMORIX_KEY."]);
    outcome.append(h("pre.command", { tabindex: 0 }, command));
  }

  return h(
    "div.exports",
    h(
      "p.actions",
      h("button.more", { type: "button", onclick: acting(download) }, "Download CSV"),
      h("button.more", { type: "button", onclick: acting(copy) }, "Copy as a command"),
    ),
    outcome,
  );
}

async function allRows(load, say) {
  const rows = [];
  let cursor;
  do {
    say(`Fetched ${counted(rows.length, "row")}…`);
    const page = await load(cursor);
    rows.push(...page.rows);
    cursor = page.nextCursor;
    if (rows.length > MOST_ROWS) {
      throw new Refusal({
        message: `A download holds at most ${counted(MOST_ROWS, "row")}.`,
        next: "Add a filter, or copy the command and add --format csv.",
      });
    }
  } while (cursor);
  return rows;
}

/** One word for a POSIX shell. A backslash stands outside the quotes too, because fish would read it inside. */
export const quoted = (word) =>
  /^[\w-][\w./:=-]*$/.test(word) ? word : `'${word.replace(/['\\]/g, (mark) => `'\\${mark}'`)}'`;
