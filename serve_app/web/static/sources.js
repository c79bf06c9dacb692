// The passages behind an answer: their list, the citations of them, and the sheet that shows one.

import { showDialog } from "./dialog.js";
import { counted, html } from "./dom.js";

/** A passage opens with its title and headings, and the title is shown already. */
function excerptOf({ title, text }) {
  const start = text.startsWith(`${title}\n`) || text.startsWith(`${title} > `) ? title.length : 0;
  return text.slice(start, start + 200).replace(/^ > (.*)\n/, "$1: ");
}

export class Sources {
  #sources = [];
  element = html("details", { class: "sources", hidden: true });

  get known() {
    return this.#sources.length > 0;
  }

  /** An agent's sources come last, so the citations already in `answer` are made anew. */
  show(sources, answer) {
    this.#sources = sources;
    const items = sources.map((source, index) => {
      const button = html(
        "button",
        { class: "quiet", click: () => this.open(index + 1) },
        html("span", { class: "cite" }, `${index + 1}`),
        html("b", {}, this.titleOf(index + 1)),
        html("span", { class: "excerpt" }, excerptOf(source)),
      );
      return html("li", {}, button);
    });
    this.element.append(html("summary", {}, counted(sources.length, "source")), html("ol", {}, ...items));
    this.element.hidden = !this.known;
    // Each stays in its place, where the renderer may still need to find it.
    for (const mark of answer.querySelectorAll("[data-cite]")) this.#fill(mark);
  }

  citation(number) {
    return this.#fill(html("span", { "data-cite": number }));
  }

  /** A number that names no source stays plain text. */
  #fill(mark) {
    const number = Number(mark.dataset.cite);
    const label = this.#sources[number - 1] && `Source ${number}: ${this.titleOf(number)}`;
    const attributes = { class: "cite", "aria-label": label, title: label, click: () => this.open(number) };
    mark.replaceChildren(label ? html("button", attributes, `${number}`) : `[${number}]`);
    return mark;
  }

  titleOf(number) {
    const source = this.#sources[number - 1];
    return source.title || source.document_id;
  }

  /** The passage's nearest heading, which tells it from others of its document. */
  headingOf(number) {
    const { title, text } = this.#sources[number - 1];
    const [line] = text.split("\n", 1);
    return line.startsWith(`${title} > `) ? line.split(" > ").at(-1) : this.titleOf(number);
  }

  open(number) {
    const { document_id: id, page, score, text } = this.#sources[number - 1];
    const facts = [`Source ${number}`, id, page && `page ${page}`, `score ${score.toFixed(2)}`];
    const content = [
      html("ul", { class: "facts" }, ...facts.filter(Boolean).map((fact) => html("li", {}, fact))),
      html("blockquote", { dir: "auto", tabindex: 0 }, text),
    ];
    showDialog({ title: this.titleOf(number), content, kind: "sheet" });
  }
}
