// The token, and the requests that need it. Without it the console shows everything and changes nothing.

import { byId, say, sentence } from "./shared/dom.js";
import { get, keepSecretFromAddress, request } from "./shared/link.js";

const TOAST_MS = 5000;

export class Operator {
  unlocked = false;
  #toastTimer;

  /** `onChange` is called when the controls lock or unlock, and after every change that the operator makes. */
  constructor(onChange) {
    this.onChange = onChange;
    keepSecretFromAddress("token", () => this.check());
    byId("unlock").onclick = () => byId("token-dialog").showModal();
    byId("token-cancel").onclick = () => byId("token-dialog").close();
    byId("lock").onclick = () => this.#forget();
    byId("token-form").onsubmit = async (event) => {
      event.preventDefault();
      localStorage.setItem("token", byId("token").value.trim());
      byId("token").value = "";
      await this.check();
      say(byId("token-error"), !this.unlocked && "That is not this registry's token.");
      if (this.unlocked) byId("token-dialog").close();
    };
  }

  get token() {
    return localStorage.getItem("token");
  }

  /** Asking for the kiosk's link also proves the token. */
  async check() {
    if (!this.token) return this.#forget();
    try {
      this.#show(true, (await get("/kiosk/link", this.token)).path);
    } catch (error) {
      if (error.status === 401) this.#forget();
      else this.#show(false);
    }
  }

  /** Make a change, and say how it went. Resolves to the response, or to null. */
  async send(method, path, { body, done } = {}) {
    try {
      const response = await request(method, path, { token: this.token, body });
      if (done) this.toast(done, "good");
      this.onChange();
      return response;
    } catch (error) {
      this.toast(`${sentence(error.message)}.`, "bad");
      if (error.status === 401) this.#forget();
      return null;
    }
  }

  toast(text, tone) {
    byId("toast").className = tone;
    say(byId("toast"), text);
    clearTimeout(this.#toastTimer);
    this.#toastTimer = setTimeout(() => say(byId("toast")), TOAST_MS);
  }

  #forget() {
    localStorage.removeItem("token");
    this.#show(false);
  }

  #show(unlocked, kioskPath = "/kiosk") {
    this.unlocked = unlocked;
    byId("unlock").hidden = unlocked;
    byId("lock").hidden = !unlocked;
    byId("kiosk-link").href = kioskPath;
    this.onChange();
  }
}
