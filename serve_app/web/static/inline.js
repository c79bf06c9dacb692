// One line of Markdown as DOM nodes, in a single pass.

import { html } from "./dom.js";

const MOST_OPEN = 16;
const SAFE_SCHEMES = ["http:", "https:", "mailto:"];
const TOKEN = new RegExp(
  [
    /\\(?<escaped>[!-/:-@[-`{-~])/,
    /(?<ticks>`+)/,
    /(?<run>\*+|_+|~+)/,
    /\[(?<cited>\d{1,4}(?:, ?\d{1,4}){0,20})\](?!\()/,
    /(?<bracket>!?\[)/,
    /\]/,
    /<(?<address>(?:https?|mailto):[^\s<>]+)>/,
    /\b(?<bare>https?:\/\/(?:[^\s<>()[\]`*]|\([^\s<>()]*\))+)(?<![.,;:!?'"_~])/,
  ]
    .map((part) => part.source)
    .join("|"),
  "g",
);
const TARGET = /\(((?:[^\s()]|\([^\s()]*\))*)(?: +"[^"]*")?\)/y;
const SPACE = /\s/;
const PUNCTUATION = /[!-/:-@[-`{-~]/;

/**
 * `cite(number)` gives the node for a citation.
 * In a `growing` line, what has been opened is shown as if it were closed.
 */
export function inline(text, cite, growing = false) {
  return new Line(text, cite, growing).read();
}

class Line {
  #nodes = [];
  // Marks that await their partner. Each is text in #nodes, at `index`, until that comes.
  #open = [];
  #unpairedTicks = new Set();
  #at = 0;

  constructor(text, cite, growing) {
    Object.assign(this, { text, cite, growing });
  }

  read() {
    for (let token; (token = this.#match(TOKEN)); ) {
      this.#nodes.push(this.text.slice(this.#at, token.index));
      this.#at = token.index + token[0].length;
      this.#take(token);
    }
    this.#nodes.push(this.text.slice(this.#at));
    if (this.growing) {
      for (const opener of this.#open.toReversed()) {
        while (opener.count) this.#emphasise(opener, Math.min(opener.count, 2));
      }
    }
    return joined(this.#nodes);
  }

  #match(pattern) {
    pattern.lastIndex = this.#at;
    return pattern.exec(this.text);
  }

  #take(token) {
    const { escaped, ticks, run, cited, bracket, address, bare } = token.groups;
    if (escaped) this.#nodes.push(escaped);
    else if (ticks) this.#code(ticks);
    else if (run) this.#run(run);
    else if (cited) this.#nodes.push(...cited.split(",").map((n) => this.cite(Number(n))));
    else if (bracket) this.#await(bracket, { bracket });
    else if (address ?? bare) this.#nodes.push(link(address ?? bare, [address ?? bare]) ?? token[0]);
    else this.#closeBracket();
  }

  #await(mark, opener) {
    if (this.#open.length === MOST_OPEN) this.#open.shift();
    this.#open.push({ ...opener, index: this.#nodes.push(mark) - 1 });
  }

  #code(ticks) {
    const end = this.#partnerOf(ticks) ?? (this.growing ? this.text.length : null);
    if (end === null) {
      this.#nodes.push(ticks);
      return;
    }
    const code = this.text.slice(this.#at, end).replace(/^ (.+) $/, "$1");
    this.#nodes.push(html("code", {}, code));
    this.#at = end + ticks.length;
  }

  #partnerOf(ticks) {
    if (this.#unpairedTicks.has(ticks)) return null;
    const runs = /`+/g;
    for (let run = this.#match(runs); run; run = runs.exec(this.text)) {
      if (run[0] === ticks) return run.index;
    }
    this.#unpairedTicks.add(ticks);
    return null;
  }

  #run(run) {
    const [mark] = run;
    const before = this.text[this.#at - run.length - 1] ?? " ";
    const after = this.text[this.#at] ?? " ";
    const isMark = mark === "~" ? run.length === 2 : run.length <= 3;
    // snake_case and 2*3 are not emphasis.
    const plain = mark === "_" ? /[\p{L}\p{N}]/u : /\d/;
    const counts = isMark && !(plain.test(before) && plain.test(after));
    const opens = counts && leansOn(after, before);
    const closes = counts && leansOn(before, after);
    // Within a word, * and ** do not pair with each other.
    const pairs = (o) => o.mark === mark && !(opens && o.count + run.length === 3);

    let count = run.length;
    for (let opener; closes && count && (opener = this.#open.findLast(pairs)); ) {
      const used = Math.min(count, opener.count, 2);
      this.#emphasise(opener, used);
      count -= used;
    }
    if (opens && count) this.#await(mark.repeat(count), { mark, count });
    else if (!(this.growing && this.#at === this.text.length)) this.#nodes.push(mark.repeat(count));
  }

  #emphasise(opener, used) {
    const tag = opener.mark === "~" ? "del" : used === 2 ? "strong" : "em";
    const inside = joined(this.#nodes.splice(opener.index + 1));
    opener.count -= used;
    this.#nodes[opener.index] = opener.mark.repeat(opener.count);
    this.#nodes.push(html(tag, {}, ...inside));
    this.#open.length = this.#open.indexOf(opener) + (opener.count ? 1 : 0);
  }

  #closeBracket() {
    const place = this.#open.findLastIndex((opener) => opener.bracket);
    const target = place >= 0 && this.#match(TARGET);
    if (!(target && isSafe(target[1]))) {
      if (place >= 0) this.#open.splice(place, 1);
      this.#nodes.push("]");
      return;
    }
    const [{ index, bracket }] = this.#open.splice(place);
    const label = joined(this.#nodes.splice(index).slice(1));
    if (!label.length) label.push(target[1]);
    // Loading an image would tell its host what was said, so it is only a link.
    this.#nodes.push(link(target[1], bracket === "![" ? ["Image: ", ...label] : label));
    this.#at += target[0].length;
  }
}

/** Neighbouring strings as one, so that stray marks do not each become a node. */
function joined(nodes) {
  const all = [];
  for (const node of nodes) {
    if (typeof node === "string" && typeof all.at(-1) === "string") all[all.length - 1] += node;
    else if (node) all.push(node);
  }
  return all;
}

/** Whether a run of marks belongs to the text on its `near` side. */
const leansOn = (near, far) =>
  !SPACE.test(near) && !(PUNCTUATION.test(near) && /[A-Za-z0-9]/.test(far));

const isSafe = (address) => URL.canParse(address) && SAFE_SCHEMES.includes(new URL(address).protocol);

function link(address, label) {
  if (!isSafe(address)) return null;
  const { href } = new URL(address);
  const anchor = html("a", { href, title: href, target: "_blank", rel: "noreferrer" }, ...label);
  // Nothing inside may pose as another link or as a citation.
  for (const inner of anchor.querySelectorAll("a, [data-cite]")) inner.replaceWith(inner.textContent);
  return anchor;
}
