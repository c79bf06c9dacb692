// The part of the graph behind an answer: the links that retrieval followed, and the triples.

import { counted, html } from "./dom.js";
import { drawForest } from "./tree.js";

const MOST_DRAWN = 12;
const QUESTION = 0;
const ABOUT_LINKS = "The names that led from the question to each passage.";
const ABOUT_TRIPLES = "The triples that the model was given, each with its source.";

export function subgraph({ path = [], triples = [] }, sources, width) {
  const figure = (all, noun, about, edgesOf, nodeOf) => {
    if (!all.length) return null;
    const part = all.length > MOST_DRAWN ? ` The first ${MOST_DRAWN} of ${counted(all.length, noun)}.` : "";
    const picture = drawForest(forestOf(edgesOf(all.slice(0, MOST_DRAWN)), nodeOf), width, about);
    return html("figure", {}, picture, html("figcaption", {}, about + part));
  };
  const passage = (number) =>
    number === QUESTION
      ? { label: "Your question", kind: "origin" }
      : { label: sources.headingOf(number), number, open: () => sources.open(number) };
  const entity = (label, source) => ({ label, open: source && (() => sources.open(source)) });
  const hops = path.toSorted((a, b) => a.target - b.target);

  return html(
    "details",
    { class: "subgraph", open: true },
    html("summary", {}, "Subgraph"),
    figure(hops, "link", ABOUT_LINKS, hopEdges, passage),
    figure(triples, "triple", ABOUT_TRIPLES, tripleEdges, entity),
  );
}

/** A chain may start at a passage that matched by its words or meaning alone. */
function hopEdges(hops) {
  const reached = new Set([QUESTION, ...hops.map((hop) => hop.target)]);
  const starts = new Set(hops.map((hop) => hop.origin).filter((origin) => !reached.has(origin)));
  return [
    ...[...starts].map((to) => ({ from: QUESTION, to, label: "similar", isLoose: true })),
    ...hops.map(({ origin, entity, target }) => ({ from: origin, to: target, label: entity })),
  ].sort((a, b) => a.to - b.to);
}

const tripleEdges = (triples) =>
  triples.map(({ s, p, o, source }) => ({ from: s, to: o, label: `${p} [${source}]`, source }));

/** Every edge is drawn once. A node that several lead to is repeated, so that no lines cross. */
function forestOf(edges, nodeOf) {
  const expanded = new Set();
  const treeAt = (id, edge) => {
    const leaving = expanded.has(id) ? [] : edges.filter(({ from }) => from === id);
    expanded.add(id);
    const children = leaving.map((next) => treeAt(next.to, next));
    return { ...nodeOf(id, edge?.source), via: edge?.label, isLoose: edge?.isLoose, children };
  };
  const origins = edges.map(({ from }) => from);
  const roots = origins.filter((id) => !edges.some(({ to }) => to === id));
  // What is left after the roots lies on a cycle.
  return [...roots, ...origins].flatMap((id) => (expanded.has(id) ? [] : [treeAt(id)]));
}
