// Adds lines of Markdown to an element: quotes and lists, and the blocks within them.

import { html } from "./dom.js";
import { inline } from "./inline.js";

const MOST_NESTED = 12;
const MOST_COLUMNS = 64;
const QUOTE = /^ {0,3}> ?/;
const ITEM = /^( *)(?:[-*+]|(\d{1,9})[.)]) {1,4}/;
const RULE = /^ *([-*_])(?: *\1){2,} *$/;
const HEADING = /^ {0,3}(#{1,6}) (.*)/s;
const FENCE = /^( *)(`{3,}(?=[^`]*$)|~{3,})/;
const ALIGNMENT = /^(:?)-+(:?)$/;

export class Blocks {
  #root;
  #cite;
  // The quotes and list items that the last line was in, outermost first.
  #containers = [];
  // The paragraph, code or table that the next line may continue.
  #leaf = null;
  // The element that took the end of the last line.
  #tail;
  // The nodes of a line that is still growing, or null.
  #draft = null;

  constructor(root, cite) {
    this.#root = this.#tail = root;
    this.#cite = cite;
  }

  /** With `continued`, the text is more of the last line. */
  add(text, continued) {
    if (continued) this.#append(this.#tail, ...(this.#leaf?.fence ? [text] : this.#inline(text)));
    else this.#line(text);
  }

  /** Shows a line that is still growing, and returns the function that takes it back. */
  draft(text, continued) {
    const before = [[...this.#containers], this.#leaf, this.#tail];
    const added = (this.#draft = []);
    this.add(text, continued);
    this.#draft = null;
    return () => {
      for (const node of added) node.remove();
      [this.#containers, this.#leaf, this.#tail] = before;
    };
  }

  get #parent() {
    return this.#containers.at(-1)?.element ?? this.#root;
  }

  #append(parent, ...children) {
    const nodes = children.map((child) => (typeof child === "string" ? new Text(child) : child));
    parent.append(...nodes);
    this.#draft?.push(...nodes);
    return nodes[0];
  }

  #inline(text, isLast = true) {
    return inline(text, this.#cite, isLast && this.#draft !== null);
  }

  #line(line) {
    let rest = this.#stayInContainers(line);
    if (this.#leaf?.fence) return this.#code(rest);
    rest = this.#enterContainers(rest.replaceAll("\t", "    "));

    const text = rest.trimStart();
    const [, hashes, title] = HEADING.exec(rest) ?? [];
    const [, indent, fence] = FENCE.exec(rest) ?? [];
    if (!text) {
      this.#leaf = null;
      this.#tail = this.#parent;
    } else if (fence) {
      this.#tail = this.#append(this.#start(html("pre")), html("code"));
      this.#leaf = { fence, indent: indent.length };
    } else if (hashes) {
      // The page's own headings take the first two levels.
      this.#start(html(`h${Math.min(hashes.length + 2, 6)}`, {}, ...this.#inline(title)));
    } else if (RULE.test(rest)) {
      this.#start(html("hr"));
      this.#tail = this.#parent;
    } else if (this.#leaf?.rows && text.includes("|")) {
      this.#row(this.#leaf.rows, "td", text);
    } else if (!this.#startTable(text)) {
      this.#paragraph(text);
    }
  }

  #stayInContainers(line) {
    for (const [depth, { least, width }] of this.#containers.entries()) {
      const rest = width ? withinItem(line, least, width) : withinQuote(line);
      if (rest === null) {
        this.#containers.length = depth;
        this.#leaf = null;
        break;
      }
      line = rest;
    }
    return line;
  }

  #enterContainers(line) {
    while (this.#containers.length < MOST_NESTED && !RULE.test(line)) {
      const [marker, indent, number] = QUOTE.exec(line) ?? ITEM.exec(line) ?? [];
      if (!marker) break;
      if (indent === undefined) {
        this.#containers.push({ element: this.#start(html("blockquote")) });
      } else {
        const element = this.#append(this.#list(number), html("li"));
        // Models indent by two spaces even under a wider marker.
        this.#containers.push({ element, least: indent.length + 2, width: marker.length });
        this.#leaf = null;
      }
      line = line.slice(marker.length);
    }
    return line;
  }

  #list(start) {
    const tag = start ? "ol" : "ul";
    const last = this.#parent.lastElementChild;
    return last?.localName === tag ? last : this.#start(html(tag, { start }));
  }

  #start(block) {
    this.#leaf = null;
    return (this.#tail = this.#append(this.#parent, block));
  }

  #code(line) {
    const { fence, indent } = this.#leaf;
    const bare = line.trim();
    if (bare.startsWith(fence) && bare === fence[0].repeat(bare.length)) {
      this.#leaf = null;
      this.#tail = this.#parent;
    } else {
      const lineBreak = this.#tail.hasChildNodes() ? "\n" : "";
      this.#append(this.#tail, lineBreak + line.slice(Math.min(indent, indentOf(line))));
    }
  }

  #paragraph(text) {
    const paragraph = this.#leaf?.paragraph ?? this.#start(html("p"));
    const lineBreak = paragraph.hasChildNodes() ? [html("br")] : [];
    const first = this.#append(paragraph, ...lineBreak, ...this.#inline(text));
    this.#leaf = { paragraph, lastLine: { text, first } };
  }

  /** A line of dashes makes the paragraph's last line the head of a table. */
  #startTable(text) {
    const { paragraph, lastLine } = this.#leaf ?? {};
    if (!paragraph || this.#draft || !text.includes("|")) return false;
    const columns = cellsOf(text).map((cell) => ALIGNMENT.exec(cell));
    if (columns.includes(null) || columns.length !== cellsOf(lastLine.text).length) return false;

    while (lastLine.first.parentNode) paragraph.lastChild.remove();
    if (!paragraph.hasChildNodes()) paragraph.remove();
    const [head, rows] = [html("thead"), html("tbody")];
    this.#start(html("div", { class: "table" }, html("table", {}, head, rows)));
    const aligned = columns.map(([, left, right]) => (right ? (left ? "center" : "right") : null));
    this.#leaf = { rows, aligned };
    this.#row(head, "th", lastLine.text);
    return true;
  }

  #row(section, tag, text) {
    const cells = cellsOf(text).map((cell, column, all) =>
      html(tag, { class: this.#leaf.aligned[column] }, ...this.#inline(cell, column === all.length - 1)),
    );
    this.#append(section, html("tr", {}, ...cells));
    this.#tail = cells.at(-1);
  }
}

const indentOf = (line) => line.search(/[^ ]|$/);

const withinQuote = (line) => (QUOTE.test(line) ? line.replace(QUOTE, "") : null);

function withinItem(line, least, width) {
  line = line.replace(/^\t/, "    ");
  const indent = indentOf(line);
  return indent >= least || indent === line.length ? line.slice(Math.min(indent, width)) : null;
}

function cellsOf(line) {
  const cells = line.trim().replace(/^\||(?<!\\)\|$/g, "").split(/(?<!\\)\|/);
  if (cells.length > MOST_COLUMNS) cells.push(cells.splice(MOST_COLUMNS - 1).join("|"));
  return cells.map((cell) => cell.trim().replaceAll("\\|", "|"));
}
