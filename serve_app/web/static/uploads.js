// Takes files that are picked or dropped, and shows the progress of each.

import { upload } from "./api.js";
import { chosen } from "./choices.js";
import { announce, byId, counted, html } from "./dom.js";

// One file goes at a time, since a browser has few connections and the chat needs one.
let queue = Promise.resolve();

/** `onStored()` is awaited after each file that was stored. */
export function startUploads(onStored) {
  const picker = byId("files");
  const add = (files) => {
    // On a narrow screen the library is closed, and the progress is in it.
    if (byId("open-library").checkVisibility()) byId("library").togglePopover(true);
    for (const file of files) enqueue(file, chosen().collection, onStored);
  };
  byId("add-files").addEventListener("click", () => picker.click());
  picker.addEventListener("change", () => {
    add(picker.files);
    picker.value = "";
  });
  for (const type of ["dragover", "dragleave", "drop"]) {
    document.addEventListener(type, (event) => {
      if (!event.dataTransfer.types.includes("Files")) return;
      event.preventDefault();
      document.body.classList.toggle("dropping", type === "dragover");
      if (type === "drop") add(event.dataTransfer.files);
    });
  }
}

function enqueue(file, collection, onStored) {
  const bar = html("progress", { value: 0, "aria-label": `Upload of ${file.name}` });
  const state = html("small", {}, "waiting");
  const row = html("li", {}, html("div", {}, html("span", {}, file.name), state, bar));
  byId("uploads").append(row);

  const onProgress = (text) => {
    state.textContent = text;
    bar.removeAttribute("value");
  };
  const onSent = (part) => {
    if (part === 1) return onProgress("reading");
    state.textContent = `sent ${Math.floor(part * 100)}%`;
    bar.value = part;
  };
  const leaveNote = (text, kind) => {
    state.textContent = text;
    row.className = kind;
    bar.remove();
    const label = `Dismiss the note on ${file.name}`;
    row.append(html("button", { class: "quiet", "aria-label": label, click: () => row.remove() }, "×"));
    announce(`${file.name}: ${text}`);
  };

  queue = queue.then(async () => {
    try {
      await checkReadable(file);
      const outcomes = await upload(file, collection, { onSent, onProgress });
      await onStored();
      const notes = notesOn(outcomes);
      if (notes) return leaveNote(notes, "noted");
      row.remove();
      announce(`Added ${file.name}`);
    } catch (error) {
      leaveNote(error.message, "error");
    }
  });
}

/** A dropped folder looks like a file until it is read. */
async function checkReadable(file) {
  await file.slice(0, 1).arrayBuffer().catch(() => {
    throw new Error("It cannot be read. If it is a folder, drop the files in it.");
  });
}

/** What the list of documents would not show. */
function notesOn(outcomes) {
  const statuses = ["replaced", "unchanged"].flatMap((status) => {
    const { length } = outcomes.filter((outcome) => outcome.status === status);
    return length ? [`${counted(length, "document")} ${status}`] : [];
  });
  return [...statuses, ...outcomes.flatMap(({ warnings = [] }) => warnings)].join("; ");
}
