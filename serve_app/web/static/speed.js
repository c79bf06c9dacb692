// How fast an answer came, as the browser saw it.

import { counted } from "./dom.js";

// Output that all came within this many milliseconds came in a lump, and has no rate.
const SHORTEST_STREAM = 50;

export class Speed {
  #sent = performance.now();
  #first = null;
  #last = null;

  output() {
    this.#last = performance.now();
    this.#first ??= this.#last;
  }

  /** `tokens` is the provider's count, if it gave one. */
  figures(tokens) {
    if (this.#first === null) return [];
    const wait = this.#first - this.#sent;
    const figures = [`first token in ${wait < 1000 ? `${Math.round(wait)} ms` : `${(wait / 1000).toFixed(1)} s`}`];
    const streamed = this.#last - this.#first;
    if (tokens > 1 && streamed >= SHORTEST_STREAM) {
      const rate = ((tokens - 1) * 1000) / streamed;
      figures.push(`${rate.toFixed(rate < 10 ? 1 : 0)} tokens/s`);
    } else if (tokens) {
      figures.push(counted(tokens, "token"));
    }
    return figures;
  }
}
