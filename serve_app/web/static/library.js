// The collections, and the documents of the chosen one.

import { call } from "./api.js";
import { choose, chosen, offer, remembered } from "./choices.js";
import { askForText, showDialog } from "./dialog.js";
import { announce, byId, counted, html, showText } from "./dom.js";

const MOST_LISTED = 200;
const FILTER_ABOVE = 20;

let documents = [];
let listings = 0;

export function startLibrary() {
  offerCollections([]);
  byId("filter").addEventListener("input", draw);
  byId("new-collection").addEventListener("click", addCollection);
}

export async function listCollections() {
  offerCollections((await call("GET", "collections")).collections);
}

function offerCollections(collections) {
  const stored = collections.filter(({ documents }) => documents).map(({ name }) => name);
  const wanted = remembered("collection");
  const names = new Set(["default", ...collections.map(({ name }) => name), wanted || "default"]);
  const first = stored.includes("default") ? "default" : stored[0];
  offer("collection", [...names].map((name) => [name, name]), wanted, first);
}

/** Resolves to the number of documents. */
export async function listDocuments() {
  const listing = ++listings;
  const { collection } = chosen();
  const reply = await call("GET", "documents", { collection }).catch((error) => ({ error }));
  if (listing === listings) {
    // A collection exists only once it has had a document.
    showError(reply.error?.code === "not-found" ? null : reply.error);
    documents = reply.documents ?? [];
    draw();
  }
  return documents.length;
}

function showError(error) {
  showText(byId("library-error"), error?.message ?? "");
}

function draw() {
  const filter = byId("filter");
  filter.hidden = documents.length <= FILTER_ABOVE;
  const wanted = filter.hidden ? "" : filter.value.toLowerCase();
  const found = documents.filter((d) => `${d.title}\n${d.document_id}`.toLowerCase().includes(wanted));
  const { collection } = chosen();
  byId("document-count").textContent = counted(documents.length, "document");
  byId("documents").replaceChildren(...found.slice(0, MOST_LISTED).map((one) => row(one, collection)));
  showText(byId("library-note"), noteOn(found));
}

function noteOn(found) {
  if (!documents.length) return "Add PDF, Word, Markdown, HTML, text, CSV, JSON Lines or RDF files.";
  if (!found.length) return "None matches.";
  return found.length > MOST_LISTED ? `These are the first ${MOST_LISTED}. Filter to find others.` : "";
}

function row({ document_id: id, title, passages }, collection) {
  const name = title || id;
  const about = html("small", {}, html("span", {}, id.split("/").at(-1)), counted(passages, "passage"));
  const click = () => remove(id, name, collection);
  return html(
    "li",
    {},
    html("div", { title: id }, html("span", { dir: "auto" }, name), about),
    html("button", { class: "quiet", "aria-label": `Delete ${name}`, title: "Delete", click }, "×"),
  );
}

async function remove(id, name, collection) {
  const content = [html("p", {}, `${id} will be removed from the collection ${collection}.`)];
  if (!(await showDialog({ title: `Delete “${name}”?`, content, action: "Delete" }))) return;
  const { error } = await call("DELETE", "documents", { collection, id }).catch((error) => ({ error }));
  await listDocuments();
  if (error) showError(error);
  else announce(`Deleted ${name}`);
  byId("document-count").focus();
}

async function addCollection() {
  const field = { maxlength: 200 };
  const name = await askForText({ title: "New collection", label: "Name", action: "Create", field });
  if (!name) return;
  const { options } = byId("collection");
  if (![...options].some(({ value }) => value === name)) options.add(new Option(name, name));
  choose("collection", name);
}
