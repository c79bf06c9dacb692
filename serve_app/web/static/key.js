// The key that the server asks for. It lasts as long as the tab.

import { askForText } from "./dialog.js";
import { byId, html } from "./dom.js";

const ITEM = "headwater-key";
let asking = null;
let used = false;

export const storedKey = () => sessionStorage.getItem(ITEM);

/** From now on the page may hold what belongs to the present key, or to a server without one. */
export function noteAccepted() {
  used = true;
}

/** Resolves to whether there is another key to try. Calls that are refused together ask once. */
export async function replaceKey(refused) {
  if (!asking && ![null, refused].includes(storedKey())) return true;
  asking ??= ask(refused).finally(() => (asking = null));
  return asking;
}

async function ask(refused) {
  store(null);
  const note = refused
    ? html("p", { class: "error", role: "alert" }, "The server did not accept that key.")
    : html("p", { class: "muted" }, "This server needs an API key, or its HEADWATER_TOKEN.");
  const field = { type: "password", pattern: "[ -~]*[!-~][ -~]*", title: "A key is plain ASCII" };
  store(await askForText({ title: "Sign in", note, label: "Key", action: "Sign in", field }));
  if (!storedKey()) return false;
  if (used) return startAfresh();
  document.dispatchEvent(new Event("signin"));
  return true;
}

/** Never resolves, so that no question, upload or deletion of one key is sent with the next. */
function startAfresh() {
  location.reload();
  return new Promise(() => {});
}

function store(key) {
  if (key) sessionStorage.setItem(ITEM, key);
  else sessionStorage.removeItem(ITEM);
  byId("sign-out").hidden = !key;
}

export function offerSignOut() {
  byId("sign-out").hidden = !storedKey();
  byId("sign-out").addEventListener("click", () => {
    store(null);
    startAfresh();
  });
}
