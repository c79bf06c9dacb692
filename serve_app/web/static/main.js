// Starts the page.

import { call } from "./api.js";
import { startChat } from "./chat.js";
import { keepChoices, offerModels, offerServices } from "./choices.js";
import { byId, html } from "./dom.js";
import { offerSignOut } from "./key.js";
import { listCollections, listDocuments, startLibrary } from "./library.js";
import { startUploads } from "./uploads.js";

/** Until a service is chosen, it is the documents if there are any. */
async function refreshDocuments() {
  offerServices((await listDocuments()) ? "document-rag" : "text-completion");
}

async function load() {
  const trouble = byId("trouble");
  trouble.hidden = true;
  try {
    offerModels((await call("GET", "models")).models.map(({ name }) => name));
    await listCollections();
    await refreshDocuments();
  } catch (error) {
    const again = html("button", { click: load }, error.code === "unauthorized" ? "Sign in" : "Try again");
    trouble.replaceChildren(html("span", {}, error.message), again);
    trouble.hidden = false;
  }
}

keepChoices();
offerServices("document-rag");
offerModels();
offerSignOut();
startChat();
startLibrary();
startUploads(refreshDocuments);
byId("collection").addEventListener("change", refreshDocuments);
document.addEventListener("signin", load);
load();
