// Renders Markdown as it arrives. Only the unfinished line is ever drawn again.

import { Blocks } from "./blocks.js";

// A longer line is settled in pieces, so that the work for one write is bounded.
const LONGEST_LINE = 4000;
// Too little to tell which block the line starts.
const ONLY_MARKS = /^[\s>#*_+`~|:-]*(?:\d{1,9}[.)]?)?$/;

export class Markdown {
  #blocks;
  #unsettled = "";
  #continued = false;
  #takeBack = null;

  /** `cite(number)` gives the node for a citation such as [1]. */
  constructor(root, cite = (number) => `[${number}]`) {
    this.#blocks = new Blocks(root, cite);
  }

  write(text) {
    this.#settle(text.replaceAll("\r", ""));
    if (!ONLY_MARKS.test(this.#unsettled)) {
      this.#takeBack = this.#blocks.draft(this.#unsettled, this.#continued);
    }
  }

  end() {
    this.#settle(this.#unsettled ? "\n" : "");
  }

  #settle(more) {
    this.#takeBack?.();
    this.#takeBack = null;
    let text = this.#unsettled + more;
    for (;;) {
      const ahead = text.slice(0, LONGEST_LINE + 1);
      const end = ahead.indexOf("\n");
      const isCut = end < 0;
      if (isCut && ahead.length <= LONGEST_LINE) break;
      const length = isCut ? placeToCut(ahead) : end;
      this.#blocks.add(text.slice(0, length), this.#continued);
      this.#continued = isCut;
      text = text.slice(isCut ? length : length + 1);
    }
    this.#unsettled = text;
  }
}

function placeToCut(text) {
  const space = text.lastIndexOf(" ");
  if (space > LONGEST_LINE / 2) return space;
  const splitsCharacter = text.codePointAt(LONGEST_LINE - 1) > 0xffff;
  return splitsCharacter ? LONGEST_LINE - 1 : LONGEST_LINE;
}
