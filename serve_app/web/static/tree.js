// Draws trees as SVG: in columns where they fit, and else indented.
// A node is {label, children}, and may have a `number`, a `kind` and `open()`.
// The edge to it is labelled `via`, and is dashed if it `isLoose`.

import { svg } from "./dom.js";

const HEIGHT = 32;
const MARGIN = 4;
const PADDING = 12;
const COLUMNS = { widest: 200, bend: 24, row: 44, leastScale: 0.85 };
const INDENTED = { widest: 260, narrowest: 150, step: 26, row: 58 };
const FONT_SIZE = 12.5;
const ruler = new OffscreenCanvas(0, 0).getContext("2d");
const widthOf = (text) => ruler.measureText(text).width;
const indentFor = (number) => PADDING + (number ? widthOf(`${number}  `) : 0);

export function drawForest(roots, room, description) {
  ruler.font = `${FONT_SIZE}px ${getComputedStyle(document.body).fontFamily}`;
  const nodes = roots.flatMap((root) => walk(root, null));
  const edgeTo = inColumns(nodes, room - 2 * MARGIN) ?? indented(nodes, room - 2 * MARGIN);

  const width = Math.max(...nodes.map((node) => node.x + node.width)) + 2 * MARGIN;
  const height = Math.max(...nodes.map((node) => node.y)) + HEIGHT / 2 + 2 * MARGIN;
  const viewBox = `${-MARGIN} ${-MARGIN} ${width} ${height}`;
  return svg(
    "svg",
    { viewBox, width, height, "font-size": FONT_SIZE, role: "group", "aria-label": description },
    ...nodes.filter((node) => node.parent).map((node) => drawEdge(node, edgeTo(node))),
    ...nodes.map(drawNode),
  );
}

/** The nodes of a tree, each before its children. */
function walk(node, parent) {
  Object.assign(node, { parent, depth: parent ? parent.depth + 1 : 0 });
  return [node, ...node.children.flatMap((child) => walk(child, node))];
}

// Each layout gives the nodes their left edge `x` and their middle `y`, and returns its edges' shape.

/** Returns null if the columns would have to shrink too much to fit. */
function inColumns(nodes, room) {
  const { widest, bend, row, leastScale } = COLUMNS;
  // From left to right: the roots, the edges to their children, the children, and so on.
  const bands = [];
  const widen = (band, width) => (bands[band] = Math.max(bands[band] ?? 0, Math.min(width, widest)));
  for (const { depth, label, number, via } of nodes) {
    widen(2 * depth, indentFor(number) + widthOf(label) + PADDING);
    if (depth) widen(2 * depth - 1, 2 * bend + widthOf(via));
  }
  const before = (band) => bands.slice(0, band).reduce((sum, width) => sum + width, 0);
  if (room / before(bands.length) < leastScale) return null;

  const leaves = nodes.filter((node) => !node.children.length);
  for (const node of nodes.toReversed()) {
    node.width = bands[2 * node.depth];
    node.x = before(2 * node.depth);
    node.y = node.children.length
      ? (node.children[0].y + node.children.at(-1).y) / 2
      : HEIGHT / 2 + leaves.indexOf(node) * row;
  }
  return ({ x, y, parent }) => {
    const from = parent.x + parent.width;
    const line = `M${from} ${parent.y} C${from + 18} ${parent.y} ${from + 4} ${y} ${from + bend} ${y} H${x}`;
    return { line, x: from + bend, y: y - 10, room: x - from - bend - MARGIN };
  };
}

function indented(nodes, room) {
  for (const [row, node] of nodes.entries()) {
    node.x = node.depth * INDENTED.step;
    node.y = HEIGHT / 2 + row * INDENTED.row;
    node.width = Math.max(Math.min(INDENTED.widest, room - node.x), INDENTED.narrowest);
  }
  return ({ x, y, width, parent }) => {
    const line = `M${parent.x + 10} ${parent.y + HEIGHT / 2} V${y - 8} q0 8 8 8 H${x}`;
    return { line, x: x + 2, y: y - HEIGHT / 2 - 9, room: width };
  };
}

function drawEdge(node, { line, x, y, room }) {
  return svg(
    "g",
    { class: node.isLoose ? "edge loose" : "edge", "aria-hidden": true },
    svg("path", { d: line }),
    svg("path", { class: "arrow", d: `M${node.x} ${node.y} l-6 -3.5 v7 z` }),
    svg("text", { x, y }, svg("title", {}, node.via), shortened(node.via, room)),
  );
}

function drawNode({ x, y, width, label, number, kind = "", open, via, parent }) {
  const indent = indentFor(number);
  const spoken = [parent?.label, via, number ? `source ${number}: ${label}` : label];
  const control = open && {
    role: "button",
    tabindex: 0,
    click: open,
    keydown: (event) => {
      if (![" ", "Enter"].includes(event.key)) return;
      event.preventDefault();
      open();
    },
  };
  return svg(
    "g",
    { class: `node ${kind}`, role: "img", "aria-label": spoken.filter(Boolean).join(", "), ...control },
    svg("title", {}, label),
    svg("rect", { x, y: y - HEIGHT / 2, width, height: HEIGHT, rx: 8 }),
    number && svg("text", { class: "number", x: x + PADDING, y }, `${number}`),
    svg("text", { x: x + indent, y }, shortened(label, width - indent - MARGIN)),
  );
}

function shortened(text, room) {
  const fits = (some) => widthOf(some) <= room;
  const characters = [...text.slice(0, 100)];
  if (fits(characters.join(""))) return characters.join("");
  while (characters.length && !fits(`${characters.join("")}…`)) characters.pop();
  return `${characters.join("").trimEnd()}…`;
}
