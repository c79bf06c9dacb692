// The chosen service, model and collection. The address keeps them across a reload.

import { byId, html } from "./dom.js";
import { SERVICES } from "./services.js";

const NAMES = ["service", "model", "collection", "passages", "template"];

export const remembered = (name) => new URLSearchParams(location.search).get(name);

/** What is not chosen is null, which leaves it to the server. */
export const chosen = () => Object.fromEntries(NAMES.map((name) => [name, byId(name).value || null]));

/** `options` are [value, label] pairs. The first of `preferred` that is among them is chosen. */
export function offer(name, options, ...preferred) {
  const select = byId(name);
  select.replaceChildren(...options.map(([value, label]) => html("option", { value }, label)));
  const value = preferred.find((one) => options.some(([value]) => value === one));
  if (value) select.value = value;
}

export function choose(name, value) {
  byId(name).value = value;
  byId(name).dispatchEvent(new Event("change"));
}

export function offerServices(fallback) {
  const services = Object.entries(SERVICES).map(([kind, { name }]) => [kind, name]);
  offer("service", services, remembered("service"), fallback);
  describeService();
}

/** Naming the server's default would override a service's own, so the first choice names none. */
export function offerModels(names = [remembered("model")].filter(Boolean)) {
  offer("model", [["", "Default model"], ...names.map((name) => [name, name])], remembered("model"));
}

export function keepChoices() {
  for (const name of ["passages", "template"]) byId(name).value = remembered(name) ?? byId(name).value;
  for (const name of NAMES) byId(name).addEventListener("change", () => remember(name));
  byId("service").addEventListener("change", describeService);
}

function remember(name) {
  const url = new URL(location);
  url.searchParams.set(name, byId(name).value);
  history.replaceState(null, "", url);
}

function describeService() {
  const { title, about, uses } = SERVICES[byId("service").value];
  byId("welcome-title").textContent = title;
  byId("welcome-text").textContent = about;
  for (const name of ["passages", "template"]) {
    byId(`${name}-choice`).hidden = byId(name).disabled = !uses.includes(name);
  }
}
