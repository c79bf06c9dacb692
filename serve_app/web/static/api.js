// Calls the gateway. Every failure is an ApiError whose message can be shown as it is.

import { noteAccepted, replaceKey, storedKey } from "./key.js";
import { EventReader } from "./sse.js";

export class ApiError extends Error {
  constructor({ message, code }) {
    super(message);
    this.code = code;
  }
}

const unreachable = () => new ApiError({ message: "The server cannot be reached." });
const cutOff = () => new ApiError({ message: "The connection to the server was lost." });
const address = (path, query) => `api/v1/${path}${query ? `?${new URLSearchParams(query)}` : ""}`;

export async function call(method, path, query) {
  return (await request(address(path, query), { method })).json();
}

/** Yields a service's messages. Aborting `signal` hangs up, which stops the model. */
export async function* stream(kind, fields, signal, onSend) {
  const body = JSON.stringify({ ...fields, streaming: true });
  const response = await request(address(kind), { method: "POST", body, signal }, onSend);
  const pieces = response.body.pipeThrough(new TextDecoderStream()).getReader();
  const events = new EventReader();
  for (;;) {
    const { value } = await pieces.read().catch(() => ({}));
    if (value === undefined) throw cutOff();
    for (const message of events.read(value)) {
      if (message.error) throw new ApiError(message.error);
      yield message;
      if (message.end_of_stream) return;
    }
  }
}

/** Resolves to what became of each document in the file. */
export function upload(file, collection, { onSent, onProgress }) {
  const url = address("documents", { filename: file.name, collection, streaming: true });
  // Unlike fetch, XMLHttpRequest tells how much of a body has gone out.
  const send = (headers, resolve, reject) => {
    const xhr = new XMLHttpRequest();
    const events = new EventReader();
    let seen = 0;
    xhr.upload.onprogress = ({ loaded, total }) => onSent(total ? loaded / total : 1);
    xhr.onprogress = () => {
      for (const { error, progress, result } of events.read(xhr.responseText.slice(seen))) {
        if (error) reject(new ApiError(error));
        else if (progress) onProgress(progress);
        else if (result) resolve(result.documents);
      }
      seen = xhr.responseText.length;
    };
    xhr.onloadend = () => {
      if (xhr.status > 200) reject(refusal(xhr.status, xhr.responseText, xhr.getResponseHeader("retry-after")));
      else reject(seen ? cutOff() : unreachable());
    };
    xhr.open("POST", url);
    for (const header of Object.entries(headers)) xhr.setRequestHeader(...header);
    xhr.send(file);
  };
  return withKey((headers) => new Promise((resolve, reject) => send(headers, resolve, reject)));
}

function request(url, options, onSend) {
  return withKey(async (headers) => {
    onSend?.();
    const response = await fetch(url, { ...options, headers }).catch(() => null);
    if (!response) throw unreachable();
    if (response.ok) return response;
    throw refusal(response.status, await response.text(), response.headers.get("retry-after"));
  });
}

async function withKey(attempt) {
  for (;;) {
    const key = storedKey();
    try {
      const reply = await attempt(key ? { authorization: `Bearer ${key}` } : {});
      noteAccepted();
      return reply;
    } catch (error) {
      if (error.code !== "unauthorized" || !(await replaceKey(key))) throw error;
    }
  }
}

function refusal(status, body, retryAfter) {
  const { message = `The server answered with status ${status}.`, code } = errorIn(body) ?? {};
  const wait = Number(retryAfter) && !/try again/i.test(message) ? ` (try again in ${retryAfter} s)` : "";
  return new ApiError({ message: message + wait, code });
}

function errorIn(body) {
  try {
    return JSON.parse(body).error;
  } catch {
    return null; // a proxy's own page
  }
}
