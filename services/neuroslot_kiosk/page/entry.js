// Asking for a name, with keys on the screen for a kiosk that has no keyboard.

import { byId, counted, fill, html, onButton } from "/console/shared/dom.js";

const ROWS = ["QWERTYUIOP", "ASDFGHJKL", "ZXCVBNM"];
const WALKED_AWAY_MS = 45_000;

export class NameEntry {
  #dialog = byId("entry");
  #name = byId("name");
  #timer;

  /** `onBegin` gets the name and the lane. */
  constructor(onBegin) {
    const key = (value, label = value) => html("button", { type: "button", tabindex: -1, value, class: label.length > 1 && "wide" }, label);
    const rows = ROWS.map((row) => [...row].map((letter) => key(letter)));
    rows[2] = [key(" ", "Space"), ...rows[2], key("", "Delete")];
    fill(byId("keys"), rows.map((row) => html("div", {}, row)));
    byId("keys").onpointerdown = (event) => event.preventDefault(); // the name keeps the focus
    onButton(byId("keys"), ({ value }) => this.#type(value));

    byId("back").onclick = () => this.close();
    byId("entry-form").onsubmit = (event) => {
      event.preventDefault();
      onBegin(this.#name.value, Number(event.submitter.value));
    };
    for (const name of ["input", "pointerdown"]) this.#dialog.addEventListener(name, () => this.#keepOpen());
  }

  get isOpen() {
    return this.#dialog.open;
  }

  open({ laps, second_car: secondCar }) {
    this.#name.value = "";
    byId("head-to-head").hidden = !secondCar;
    this.note(`Warm up, then ${counted(laps, "timed lap")}. Your best counts.`);
    this.#dialog.showModal();
    this.#keepOpen();
  }

  close() {
    this.#dialog.close();
    document.activeElement.blur(); // or the space bar would press a button
  }

  note(text, tone = "") {
    fill(byId("entry-note"), text);
    byId("entry-note").className = tone;
  }

  #keepOpen() {
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.close(), WALKED_AWAY_MS);
  }

  #type(letter) {
    const typed = this.#name.value;
    if (!letter) this.#name.value = [...typed].slice(0, -1).join("");
    else if (typed.length < this.#name.maxLength) this.#name.value += /\S$/.test(typed) ? letter.toLowerCase() : letter;
  }
}
