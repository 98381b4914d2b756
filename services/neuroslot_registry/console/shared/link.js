// Talking to the registry.

const SILENCE_MS = 1500; // The registry speaks at least every 500 ms.
const RETRY_MS = 400;
const REQUEST_MS = 5000;

/** The console shows the rig that its own address names. The kiosk belongs to the registry's own rig. */
function address(path) {
  const url = new URL(`/api/v1${path}`, location);
  const rig = location.pathname === "/" && new URLSearchParams(location.search).get("rig");
  if (rig && !/^\/(kiosk|rigs)/.test(path)) url.searchParams.set("rig", rig);
  return url.href;
}

/** A WebSocket that reconnects by itself, and takes silence for a lost connection. */
export class Link {
  #socket;
  #timer;

  constructor(path, { onOpen, onMessage, onLost }) {
    Object.assign(this, { path, onOpen, onMessage, onLost });
    this.#connect();
  }

  send(message) {
    if (this.#socket.readyState === WebSocket.OPEN) this.#socket.send(JSON.stringify(message));
  }

  #connect() {
    this.#socket = new WebSocket(address(this.path).replace("http", "ws"));
    this.#socket.onopen = () => this.onOpen?.();
    this.#socket.onclose = () => this.#drop();
    this.#socket.onmessage = ({ data }) => {
      this.#after(SILENCE_MS, () => this.#drop());
      this.onMessage(typeof data === "string" ? JSON.parse(data) : data);
    };
    this.#after(REQUEST_MS, () => this.#drop());
  }

  #drop() {
    this.#socket.onopen = this.#socket.onclose = this.#socket.onmessage = null;
    this.#socket.close();
    this.#after(RETRY_MS, () => this.#connect());
    this.onLost();
  }

  #after(delayMs, act) {
    clearTimeout(this.#timer);
    this.#timer = setTimeout(act, delayMs);
  }
}

/** Resolves to the response. Rejects with an error whose message is for people, and whose `status` is HTTP's. */
export async function request(method, path, { token, body } = {}) {
  const headers = body ? { "Content-Type": "application/json" } : {};
  if (token) headers.Authorization = `Bearer ${String.fromCharCode(...new TextEncoder().encode(token))}`;
  const options = { method, headers, body: JSON.stringify(body), signal: AbortSignal.timeout(REQUEST_MS) };
  const response = await fetch(address(path), options).catch(() => {
    throw new Error("the registry does not answer");
  });
  if (response.ok) return response;
  const { detail } = await response.json().catch(() => ({ detail: response.statusText }));
  throw Object.assign(new Error(detail), { status: response.status });
}

export const get = async (path, token) => (await request("GET", path, { token })).json();

/** Run `task` again and again, with a pause after each run. A run that fails is left to the next. */
export async function repeat(pauseMs, task) {
  for (;;) {
    await task().catch((error) => console.warn(error));
    await new Promise((resolve) => setTimeout(resolve, pauseMs));
  }
}

/** Move a secret from the address, as in `#token=...`, into this browser's storage, now and whenever one arrives. */
export function keepSecretFromAddress(name, onArrival) {
  const take = () => {
    const secret = new URLSearchParams(location.hash.slice(1).replaceAll("+", "%2B")).get(name);
    if (!secret) return false;
    localStorage.setItem(name, secret);
    history.replaceState(null, "", location.pathname + location.search);
    return true;
  };
  take();
  addEventListener("hashchange", () => take() && onArrival());
}
