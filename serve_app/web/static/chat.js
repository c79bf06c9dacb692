// The conversation: asks, streams each answer into its turn, and stops it.

import { stream } from "./api.js";
import { chosen } from "./choices.js";
import { byId } from "./dom.js";
import { requestFor } from "./services.js";
import { Turn } from "./turn.js";

const TURNS_SENT = 10;
const NEAR_THE_END = 48; // pixels

const [question, scroller, thread] = ["question", "scroller", "thread"].map(byId);
let turns = [];
let running = null;

export function startChat() {
  byId("composer").addEventListener("submit", (event) => {
    event.preventDefault();
    const text = question.value.trim();
    if (!text || running) return;
    question.value = "";
    ask(text);
  });
  question.addEventListener("keydown", (event) => {
    if (event.key === "Escape") running?.abort();
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    byId("composer").requestSubmit();
  });
  byId("stop").addEventListener("click", () => running.abort());
  byId("new-chat").addEventListener("click", () => {
    running?.abort();
    turns = [];
    thread.replaceChildren();
    question.focus();
  });
}

async function ask(text) {
  const choices = chosen();
  const earlier = turns.slice(-TURNS_SENT).flat();
  const conversation = turns;
  const turn = new Turn(text, choices, keepingTheEndInView);
  thread.append(turn.element);
  scroller.scrollTop = scroller.scrollHeight;

  const { signal } = setRunning(new AbortController());
  try {
    const fields = requestFor(text, choices, earlier);
    for await (const message of stream(choices.service, fields, signal, () => turn.sent())) {
      turn.take(message);
    }
    turn.finish();
  } catch (error) {
    if (signal.aborted) turn.stop();
    else return turn.fail(error, () => retry(turn, text));
  } finally {
    setRunning(null);
  }
  if (turn.text.trim()) {
    conversation.push([{ role: "user", content: text }, { role: "assistant", content: turn.text }]);
  }
}

function retry(turn, text) {
  if (running) return;
  turn.element.remove();
  question.focus();
  ask(text);
}

function setRunning(controller) {
  const [leaving, coming] = (controller ? ["send", "stop"] : ["stop", "send"]).map(byId);
  const hadFocus = document.activeElement === leaving;
  leaving.hidden = true;
  coming.hidden = false;
  if (hadFocus) coming.focus();
  return (running = controller);
}

/** Follows a growing answer, unless the reader has scrolled away. */
function keepingTheEndInView(change) {
  const following = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < NEAR_THE_END;
  change();
  if (following) scroller.scrollTop = scroller.scrollHeight;
}
