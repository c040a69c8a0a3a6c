// Calls the server, and turns every failure into a sentence.

export const newId = () => crypto.getRandomValues(new BigUint64Array(2)).join("");
const WINDOW = newId(); // each window has a preview of its own
const LONGEST_WAIT = 60_000; // milliseconds

export class Refusal extends Error {
  constructor(message, status) {
    super(message);
    this.status = status; // 0 if the server was not reached
  }
}

// A GET if there is no body.
export async function call(path, body, signal = AbortSignal.timeout(LONGEST_WAIT)) {
  const isJson = body && !(body instanceof FormData);
  const headers = { "X-Window": WINDOW, ...(isJson && { "Content-Type": "application/json" }) };
  const request = { method: body ? "POST" : "GET", body: isJson ? JSON.stringify(body) : body, headers, signal };
  const unreached = () => Promise.reject(new Refusal("The server does not answer.", 0));
  const response = await fetch(`/api/photos${path}`, request).catch(unreached);
  if (response.ok) return response.json().catch(unreached);
  const answer = await response.json().catch(() => ({}));
  throw new Refusal(answer.detail ?? "The server failed; its window may say why.", response.status);
}

export const thumbnailOf = (file) => `/api/photos/thumbnails/${file.id}`;
export const downloadOf = (result) => `/api/photos/results/${result.id}`;
export const pictureOf = (kind, id, query) => `/api/photos/pictures/${kind}/${id}?${new URLSearchParams(query)}`;
