// Calls the server, and turns every failure into a sentence.

export class Refusal extends Error {
  constructor(message, status) {
    super(message);
    this.status = status; // 0 if the server was not reached
  }
}

export async function call(method, path, body) {
  const isForm = body instanceof FormData;
  const json = { body: JSON.stringify(body ?? {}), headers: { "Content-Type": "application/json" } };
  const request = { method, ...(isForm ? { body } : ["POST", "PATCH"].includes(method) ? json : {}) };
  const response = await fetch(`/api/${path}`, request).catch(() => {
    throw new Refusal("The server does not answer. Is redetail serve still running?", 0);
  });
  const answer = await response.json().catch(() => ({}));
  if (response.ok) return answer;
  throw new Refusal(answer.detail ?? "The server failed; its window may say why.", response.status);
}

export async function upload(path, file, fields = {}) {
  const form = new FormData();
  form.append("photo", file);
  for (const [name, value] of Object.entries(fields)) form.append(name, value);
  for (;;) {
    try {
      return await call("POST", path, form);
    } catch (refusal) {
      if (refusal.status === 429) await new Promise((resume) => setTimeout(resume, 1000));
      else throw refusal.status !== 422 && (await isReadable(file)) ? named(refusal, file) : unreadable(file);
    }
  }
}

// Of a file that has changed since it was chosen, Chromium reports a network failure, and Firefox sends a broken form.
async function isReadable(file) {
  const end = await file
    .slice(-1)
    .arrayBuffer()
    .catch(() => null);
  return end?.byteLength === Math.min(1, file.size);
}

const unreadable = (file) => new Error(`${file.name} has changed or moved since you chose it; add it again.`);
const named = (error, file) =>
  error.message.includes(file.name) ? error : new Error(`${file.name}: ${error.message}`);

export const thumbnailOf = (photo, upload = photo) => `/api/photos/${photo.id}/thumbnails/${upload.id}`;
export const downloadOf = (photo, result) => `/api/photos/${photo.id}/results/${result.id}`;
export const pictureOf = (photo, kind, query) =>
  `/api/photos/${photo.id}/pictures/${kind}?${new URLSearchParams(query)}`;
