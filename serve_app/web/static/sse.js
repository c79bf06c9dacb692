// Reads the gateway's Server-Sent Events, each of which is one line of JSON.

export class EventReader {
  #unfinished = "";

  /** The messages that this text completes. */
  read(text) {
    const lines = text.split("\n");
    lines[0] = this.#unfinished + lines[0];
    this.#unfinished = lines.pop();
    return lines.filter((line) => line.startsWith("data:")).map((line) => JSON.parse(line.slice(5)));
  }
}
