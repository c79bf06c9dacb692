// Modal dialogs. The browser keeps the focus inside one, and gives it back afterwards.

import { html } from "./dom.js";

/** Resolves once it is closed, to whether it was closed by its `action`. */
export function showDialog({ title, content, action, kind }) {
  const leave = html("button", { type: "button", click: () => dialog.close() }, action ? "Cancel" : "Close");
  const accept = action && html("button", { class: "primary", value: "accepted" }, action);
  const form = html(
    "form",
    { method: "dialog" },
    html("h2", { dir: "auto" }, title),
    ...content,
    html("div", { class: "actions" }, leave, accept),
  );
  const dialog = html("dialog", { class: kind, "aria-label": title, closedby: "any" }, form);
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => {
      dialog.remove();
      resolve(dialog.returnValue === "accepted");
    });
  });
}

/** Resolves to what was typed, or to null. `field` has the input's attributes. */
export async function askForText({ title, note, label, action, field }) {
  const input = html("input", { required: true, autocapitalize: "off", ...field });
  const content = [note, html("label", {}, label, input)];
  return (await showDialog({ title, content, action })) ? input.value.trim() : null;
}
