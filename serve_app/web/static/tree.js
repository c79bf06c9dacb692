// Draws trees as SVG: in columns where they fit, and else indented.
// A node is {label, children}, and may have a `number`, a `kind`, `open()` and its edge's label `via`.

import { svg } from "./dom.js";

const HEIGHT = 32;
const MARGIN = 4;
const COLUMNS = { node: 156, least: 100, most: 170, row: 44 };
const INDENTED = { node: 260, step: 26, row: 58 };
const FONT_SIZE = 12.5;
const ruler = new OffscreenCanvas(0, 0).getContext("2d");

export function drawForest(roots, room, description) {
  ruler.font = `${FONT_SIZE}px ${getComputedStyle(document.body).fontFamily}`;
  const nodes = roots.flatMap((root) => walk(root, null));
  const deepest = Math.max(...nodes.map(({ depth }) => depth));
  const gap = Math.min((room - 2 * MARGIN - (deepest + 1) * COLUMNS.node) / deepest, COLUMNS.most);
  const edgeTo = gap >= COLUMNS.least ? inColumns(nodes, gap) : indented(nodes, room);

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

function inColumns(nodes, gap) {
  const leaves = nodes.filter((node) => !node.children.length);
  for (const node of nodes.toReversed()) {
    node.width = COLUMNS.node;
    node.x = node.depth * (COLUMNS.node + gap);
    node.y = node.children.length
      ? (node.children[0].y + node.children.at(-1).y) / 2
      : HEIGHT / 2 + leaves.indexOf(node) * COLUMNS.row;
  }
  return ({ x, y, parent }) => {
    const from = parent.x + parent.width;
    const line = `M${from} ${parent.y} C${from + 18} ${parent.y} ${from + 4} ${y} ${from + 24} ${y} H${x}`;
    return { line, x: from + 24, y: y - 10, room: gap - 30 };
  };
}

function indented(nodes, room) {
  for (const [row, node] of nodes.entries()) {
    node.x = node.depth * INDENTED.step;
    node.y = HEIGHT / 2 + row * INDENTED.row;
    node.width = Math.max(Math.min(INDENTED.node, room - node.x - 2 * MARGIN), COLUMNS.node);
  }
  return ({ x, y, width, parent }) => {
    const line = `M${parent.x + 10} ${parent.y + HEIGHT / 2} V${y - 8} q0 8 8 8 H${x}`;
    return { line, x: x + 2, y: y - HEIGHT / 2 - 9, room: width };
  };
}

function drawEdge(node, { line, x, y, room }) {
  return svg(
    "g",
    { class: node.via ? "edge" : "edge unnamed", "aria-hidden": true },
    svg("path", { d: line }),
    svg("path", { class: "arrow", d: `M${node.x} ${node.y} l-6 -3.5 v7 z` }),
    node.via && svg("text", { x, y }, svg("title", {}, node.via), shortened(node.via, room)),
  );
}

function drawNode({ x, y, width, label, number, kind = "", open, via, parent }) {
  const indent = number ? 16 + ruler.measureText(number).width : 10;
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
    number && svg("text", { class: "number", x: x + 10, y }, `${number}`),
    svg("text", { x: x + indent, y }, shortened(label, width - indent - 8)),
  );
}

function shortened(text, room) {
  const fits = (some) => ruler.measureText(some).width <= room;
  const characters = [...text.slice(0, 100)];
  if (fits(characters.join(""))) return characters.join("");
  while (characters.length && !fits(`${characters.join("")}…`)) characters.pop();
  return `${characters.join("").trimEnd()}…`;
}
