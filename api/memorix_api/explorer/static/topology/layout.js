// Placing a graph's boxes so that none overlap.
//
// Lines only join a type to a joint. So when boxes stand in columns by their distance from the first types, every line
// joins two neighbouring columns, and none passes behind a box.

const COLUMN_GAP = 38;
const ROW_GAP = 14;
const ISLAND_GAP = 36;
const SWEEPS = 8;
const MOST_ROOTS = 100;
const BACKWARD_COST = { relationship: 40, reference: 10 };

/** Gives each box, which has a `width` and `height`, the `x` and `y` of its corner. Returns the size of the whole. */
export function layOut({ boxes, lines }, room) {
  const neighbours = new Map(boxes.map((box) => [box, []]));
  for (const { type, joint } of lines) {
    neighbours.get(type).push(joint);
    neighbours.get(joint).push(type);
  }
  const islands = [];
  const left = new Set(boxes);
  for (const box of left) {
    const members = columnsFrom([box], neighbours).flat();
    for (const member of members) left.delete(member);
    const columns = bestColumns(members, { neighbours, lines, room });
    untangle(columns, neighbours);
    islands.push({ members, ...place(columns, neighbours) });
  }
  return shelve(
    islands.sort((a, b) => b.members.length - a.members.length),
    room,
  );
}

function columnsFrom(roots, neighbours) {
  const seen = new Set(roots);
  const columns = [];
  for (let column = roots; column.length;) {
    columns.push(column);
    column = column.flatMap((box) => neighbours.get(box)).filter((box) => !seen.has(box) && seen.add(box));
  }
  return columns;
}

/** One type stands first, or the sources of one joint: whichever fits the room, is low, and reads left to right. */
function bestColumns(members, { neighbours, lines, room }) {
  const own = lines.filter((line) => members.includes(line.joint));
  const cost = (columns) => {
    const depth = new Map(columns.flatMap((column, index) => column.map((box) => [box, index])));
    const backward = own.filter((line) => line.arrives !== depth.get(line.type) > depth.get(line.joint));
    const against = backward.reduce((sum, line) => sum + BACKWARD_COST[line.joint.kind], 0);
    const width = columns.reduce((sum, column) => sum + widthOf(column) + COLUMN_GAP, 0);
    return 4 * Math.max(0, width - room) + Math.max(...columns.map(heightOf)) + against;
  };
  const sources = Map.groupBy(
    own.filter((line) => !line.arrives),
    (line) => line.joint,
  );
  const roots = [
    ...members.filter((box) => box.kind === "type").map((type) => [type]),
    ...[...sources.values()].map((some) => some.map((line) => line.type)),
  ];
  const candidates = roots.slice(0, MOST_ROOTS).map((each) => columnsFrom(each, neighbours));
  const costs = candidates.map(cost);
  return candidates[costs.indexOf(Math.min(...costs))];
}

/** Sorting each column by where its boxes' neighbours are removes most crossings. */
function untangle(columns, neighbours) {
  for (let sweep = 0; sweep <= SWEEPS; sweep++) {
    const order = sweep % 2 ? columns.toReversed() : columns;
    order.slice(1).forEach((column, index) => {
      const ranks = new Map(order[index].map((box, rank) => [box, rank]));
      const own = (position) => (position * ranks.size) / column.length;
      const wanted = new Map(
        column.map((box, position) => [
          box,
          mean(neighbours.get(box).map((each) => ranks.get(each))) ?? own(position),
        ]),
      );
      column.sort((a, b) => wanted.get(a) - wanted.get(b));
    });
  }
}

function place(columns, neighbours) {
  let x = 0;
  for (const column of columns) {
    const width = widthOf(column);
    for (const box of column) Object.assign(box, { x, width });
    stack(column, () => 0);
    x += width + COLUMN_GAP;
  }
  const middle = (box) => box.y + box.height / 2;
  for (let sweep = 0; sweep < SWEEPS; sweep++) {
    for (const column of columns) stack(column, (box) => mean(neighbours.get(box).map(middle)) ?? 0);
  }
  const boxes = columns.flat();
  const top = Math.min(...boxes.map((box) => box.y));
  for (const box of boxes) box.y -= top;
  return { width: x - COLUMN_GAP, height: Math.max(...boxes.map((box) => box.y + box.height)) };
}

/** Each box as near its wanted middle as the order allows: boxes that would overlap move as one block. */
function stack(column, wanted) {
  const blocks = [];
  for (const box of column) {
    let block = { boxes: [box], top: wanted(box) - box.height / 2 };
    while (blocks.length && blocks.at(-1).top + heightOf(blocks.at(-1).boxes) > block.top) {
      const above = blocks.pop();
      const boxes = [...above.boxes, ...block.boxes];
      const sum = above.top * above.boxes.length + (block.top - heightOf(above.boxes)) * block.boxes.length;
      block = { boxes, top: sum / boxes.length };
    }
    blocks.push(block);
  }
  for (const { boxes, top } of blocks) boxes.reduce((y, box) => (box.y = y) + box.height + ROW_GAP, top);
}

/** Islands fill rows from the left, like words. */
function shelve(islands, room) {
  const whole = { width: 0, height: 0 };
  let [x, y] = [0, 0];
  for (const { members, width, height } of islands) {
    if (x && x + width > room) [x, y] = [0, whole.height + ISLAND_GAP];
    for (const box of members) Object.assign(box, { x: box.x + x, y: box.y + y });
    whole.width = Math.max(whole.width, x + width);
    whole.height = Math.max(whole.height, y + height);
    x += width + ISLAND_GAP;
  }
  return whole;
}

const widthOf = (column) => Math.max(...column.map((box) => box.width));

const heightOf = (column) => column.reduce((sum, box) => sum + box.height + ROW_GAP, 0);

function mean(values) {
  const known = values.filter((value) => value !== undefined);
  return known.length ? known.reduce((sum, value) => sum + value) / known.length : null;
}
