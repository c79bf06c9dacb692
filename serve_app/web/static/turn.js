// One question and its answer, drawn from the messages of a stream.

import { announce, counted, html, showText } from "./dom.js";
import { Markdown } from "./markdown.js";
import { SERVICES } from "./services.js";
import { Sources } from "./sources.js";
import { Speed } from "./speed.js";
import { Steps } from "./steps.js";
import { subgraph } from "./subgraph.js";

const UNFINISHED = {
  length: "Cut off at the token limit",
  content_filter: "Cut off by the provider's filter",
  step_limit: "The agent ran out of steps",
};

export class Turn {
  text = "";
  #sources = new Sources();
  #steps = new Steps();
  #speed;
  #status = html("p", { class: "status" }, "waiting for the server");
  #answer = html("div", { class: "answer" });
  #markdown = new Markdown(this.#answer, (number) => this.#sources.citation(number));
  #waiting = [];
  #last = {};
  #where;
  #changing;

  /** Every change to the turn is made inside `changing(change)`, which may scroll. */
  constructor(question, { service, collection }, changing) {
    const { name, uses } = SERVICES[service];
    this.#where = uses.includes("collection") ? `${name} in ${collection}` : name;
    this.#changing = changing;
    this.element = html(
      "article",
      { "aria-busy": true },
      html("h2", { class: "question", dir: "auto" }, question),
      this.#steps.element,
      this.#sources.element,
      this.#status,
      this.#answer,
    );
  }

  sent() {
    this.#speed = new Speed();
  }

  /** Messages are timed as they come, and drawn once a frame. */
  take(message) {
    if (message.response || message.reasoning || message.content) this.#speed.output();
    if (this.#waiting.push(message) === 1) requestAnimationFrame(() => this.#draw());
  }

  finish() {
    this.#draw();
    const note = UNFINISHED[this.#last.finish_reason] ?? (this.text ? null : "The answer was empty");
    this.#end(note);
    announce(`${note ?? "Answered"}. ${this.#answer.innerText}`);
  }

  stop() {
    this.#end("Stopped");
    announce("Stopped");
  }

  fail(error, retry) {
    const again = html("button", { click: retry }, "Try again");
    const alert = html("div", { class: "error", role: "alert" }, html("span", {}, error.message), again);
    this.#draw();
    this.#end(this.text && "Incomplete", alert);
  }

  #draw() {
    if (!this.#waiting.length) return;
    this.#changing(() => {
      const text = this.#waiting.splice(0).map((message) => this.#show(message)).join("");
      if (!text) return;
      this.text += text;
      this.#status.hidden = true;
      this.#markdown.write(text);
    });
  }

  /** Shows all of a message but its part of the answer, which it returns. */
  #show(message) {
    const { progress, sources, reasoning, chunk_type: step, response = "" } = message;
    this.#last = { ...this.#last, ...message };
    if (progress) this.#say(progress);
    if (sources && !this.#sources.known) {
      this.#sources.show(sources, this.#answer);
      this.#say(`reading ${counted(sources.length, "passage")}`);
    }
    if (reasoning) this.#steps.add({ chunk_type: "reasoning", content: reasoning });
    if (reasoning || step === "thought") this.#say("thinking");
    if (step === "action") this.#say(`using ${message.content}`);
    if (step && step !== "answer") this.#steps.add(message);
    return message.object ? `\`\`\`json\n${message.object}\n\`\`\`` : response;
  }

  #say(doing) {
    if (this.text || this.#status.textContent === doing) return;
    showText(this.#status, doing);
    announce(doing);
  }

  #end(note, alert) {
    this.#draw();
    const { model, out_token: tokens, path, triples } = this.#last;
    const facts = [this.#where, model, ...this.#speed.figures(tokens)].filter(Boolean);
    const footer = html(
      "ul",
      { class: "facts" },
      note && html("li", { class: "note" }, note),
      ...facts.map((fact) => html("li", {}, fact)),
    );
    this.#changing(() => {
      this.#markdown.end();
      this.#status.remove();
      this.element.append(...[alert, footer].filter(Boolean));
      this.element.removeAttribute("aria-busy");
    });
    // This does not scroll, since the reader is still at the answer.
    if (path?.length || triples?.length) {
      this.element.append(subgraph(this.#last, this.#sources, this.element.clientWidth));
    }
  }
}
