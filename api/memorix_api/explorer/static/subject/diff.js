// Showing a changed value: which elements of a list, and which words of a text.

import { fingerprint, valueAt } from "../json.js";

const MOST_CELLS = 4_000_000;

/** `[{path, before, after}]` for a path that the service says has changed. A side that lacks it is undefined. */
export function changesAt(path, ...records) {
  const [before, after] = records.map((record) => valueAt(record, path));
  return Array.isArray(before) && Array.isArray(after) ? elementChanges(before, after, path) : [{ path, before, after }];
}

/** An insertion is one change, not one for every element that it moves. */
function elementChanges(before, after, path) {
  return gaps(before.map(fingerprint), after.map(fingerprint)).flatMap(({ from, to, removed, added }) =>
    Array.from({ length: Math.max(removed, added) }, (_, step) => ({
      path: `${path}[${(step < added ? to : from) + step}]`,
      before: step < removed ? before[from + step] : undefined,
      after: step < added ? after[to + step] : undefined,
    })),
  );
}

/** Runs of words, each `{kept}` or `{removed, added}`. */
export function wordChanges(before, after) {
  const [old, fresh] = [before, after].map((text) => text.match(/\S+\s*|\s+/g) ?? []);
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

/** Where two lists part, around their longest common subsequence. Past a size, all but their common ends is one gap. */
function gaps(a, b) {
  let [start, endA, endB] = [0, a.length, b.length];
  while (start < endA && start < endB && a[start] === b[start]) start++;
  while (start < endA && start < endB && a[endA - 1] === b[endB - 1]) [endA, endB] = [endA - 1, endB - 1];
  const [rows, width] = [endA - start, endB - start];
  if (rows * width > MOST_CELLS) return [{ from: start, to: start, removed: rows, added: width }];
  const common = Array.from({ length: rows + 1 }, () => new Uint16Array(width + 1));
  const same = (i, j) => i < rows && j < width && a[start + i] === b[start + j];
  for (let i = rows - 1; i >= 0; i--) {
    for (let j = width - 1; j >= 0; j--) {
      common[i][j] = same(i, j) ? common[i + 1][j + 1] + 1 : Math.max(common[i + 1][j], common[i][j + 1]);
    }
  }
  const found = [];
  for (let i = 0, j = 0; i < rows || j < width; i++, j++) {
    const [from, to] = [i, j];
    while ((i < rows || j < width) && !same(i, j)) {
      if (j === width || (i < rows && common[i + 1][j] >= common[i][j + 1])) i++;
      else j++;
    }
    if (i > from || j > to)
      found.push({ from: start + from, to: start + to, removed: i - from, added: j - to });
  }
  return found;
}
