// What came before the answer: a model's reasoning, or an agent's thoughts and tool calls.

import { html } from "./dom.js";

const LABELS = { reasoning: "Reasoning", thought: "Thought", action: "Tool", observation: "Result" };

export class Steps {
  #list = html("ol");
  #summary = html("summary");
  #growing = null;
  element = html("details", { class: "steps", hidden: true }, this.#summary, this.#list);

  add({ chunk_type: kind, content, end_of_message: isLast, arguments: given }) {
    if (content) {
      if (this.#growing?.kind !== kind) this.#start(kind);
      const pieces = given ? [html("code", {}, content), ` ${JSON.stringify(given)}`] : [content];
      this.#growing.body.append(...pieces);
    }
    if (isLast) this.#growing = null;
  }

  #start(kind) {
    const body = html("div");
    this.#list.append(html("li", { class: kind }, html("b", {}, LABELS[kind]), body));
    this.#growing = { kind, body };
    if (this.element.hidden) {
      this.#summary.textContent = kind === "reasoning" ? "Reasoning" : "Steps";
      this.element.open = kind !== "reasoning";
      this.element.hidden = false;
    }
  }
}
