// Showing a changed value: which elements of a list, and which words of a text.

import { fingerprint, kindOf, own, pathTo } from "../json.js";

const MOST_EDITS = 2000;

const segmenter = new Intl.Segmenter("en", { granularity: "word" });

/** `[{path, before, after}]` within a value that has changed. A side that lacks it is undefined. */
export function changesIn(path, before, after) {
  const areBoth = (kind) => kindOf(before) === kind && kindOf(after) === kind;
  if (areBoth("array")) return elementChanges(path, before, after);
  if (!areBoth("object")) return fingerprint(before) === fingerprint(after) ? [] : [{ path, before, after }];
  const keys = new Set([...Object.keys(before), ...Object.keys(after)]);
  return [...keys].flatMap((key) => changesIn(pathTo(path, key), own(before, key), own(after, key)));
}

/** An insertion is one change, not one for every element that it moves. */
function elementChanges(path, before, after) {
  return gaps(before.map(fingerprint), after.map(fingerprint)).flatMap(({ from, to, removed, added }) =>
    Array.from({ length: Math.max(removed, added) }, (_, step) =>
      changesIn(
        `${path}[${(step < added ? to : from) + step}]`,
        step < removed ? before[from + step] : undefined,
        step < added ? after[to + step] : undefined,
      ),
    ).flat(),
  );
}

/** Each with the spaces after it. Scripts that are written without spaces have words too. */
export function wordsIn(text) {
  return (text.match(/\S+\s*|\s+/g) ?? []).flatMap((run) => {
    if (/^\w*\s*$/.test(run)) return run;
    const words = Array.from(segmenter.segment(run.trimEnd()), (each) => each.segment);
    return words.with(-1, words.at(-1) + run.slice(run.trimEnd().length));
  });
}

/** Runs of words, each `{kept}` or `{removed, added}`. */
export function wordChanges(before, after) {
  const [old, fresh] = [before, after].map(wordsIn);
  const runs = [];
  let next = 0;
  for (const { from, to, removed, added } of gaps(old, fresh)) {
    runs.push({ kept: old.slice(next, from).join("") });
    runs.push({
      removed: old.slice(from, from + removed).join(""),
      added: fresh.slice(to, to + added).join(""),
    });
    next = from + removed;
  }
  return [...runs, { kept: old.slice(next).join("") }];
}

/**
 * Where two lists part, by Myers's method, whose cost follows the edits and not the lengths. Past too many, all is one gap.
 * A path is the furthest that a number of edits gets on one diagonal: to `i` in `a`, with its `last` edit.
 */
function gaps(a, b) {
  const paths = new Map([[1, { i: 0 }]]);
  for (let edits = 0; edits <= MOST_EDITS; edits++) {
    for (let diagonal = -edits; diagonal <= edits; diagonal += 2) {
      const [lower, upper] = [paths.get(diagonal - 1), paths.get(diagonal + 1)];
      const adds = diagonal === -edits || (diagonal < edits && lower.i < upper.i);
      const { i: from, last: earlier } = adds ? upper : lower;
      let i = adds ? from : from + 1;
      const last = edits ? { from, to: i - diagonal - Number(adds), adds, earlier } : undefined;
      while (i < a.length && i - diagonal < b.length && a[i] === b[i - diagonal]) i++;
      if (i >= a.length && i - diagonal >= b.length) return merged(last);
      paths.set(diagonal, { i, last });
    }
  }
  return [{ from: 0, to: 0, removed: a.length, added: b.length }];
}

/** Edits that touch are one gap. */
function merged(last) {
  const found = [];
  for (let edit = last; edit; edit = edit.earlier) {
    const [removed, added] = edit.adds ? [0, 1] : [1, 0];
    const next = found.at(-1);
    const touches = next?.from === edit.from + removed && next.to === edit.to + added;
    const rest = touches ? found.pop() : { removed: 0, added: 0 };
    found.push({ from: edit.from, to: edit.to, removed: removed + rest.removed, added: added + rest.added });
  }
  return found.reverse();
}
