// The visitor's throttle, from keyboard, touch screen or gamepad. Every way of letting go gives zero at once.

const RAMP_KEYS = ["Space", "ArrowUp"];
const RAMP_FROM = 0.2;
const RAMP_PER_S = 0.25;
const DEAD_ZONE = 0.06;
const STICK_DEAD_ZONE = 0.2;
const [BUTTON_A, BUTTON_B, TRIGGER, STICK_Y] = [0, 1, 7, 1]; // in the standard mapping
const GAMEPAD_POLL_MS = 50;

const beyond = (value, deadZone) => Math.min(1, Math.max(0, (value - deadZone) / (1 - deadZone)));
// An unknown mapping may rest an axis at its end, which would read as full throttle.
const gamepads = () => [...(navigator.getGamepads?.() ?? [])].filter((pad) => pad?.mapping === "standard");

export const hasGamepad = () => gamepads().length > 0;

export class Controls {
  /** Keys and touches count only while this is set. */
  active = false;
  #heldSinceMs = new Map();
  #touches = new Map();

  constructor(pad) {
    addEventListener("keydown", (event) => {
      if (!this.active || this.#keyThrottle(event.code, 0) === null) return;
      event.preventDefault();
      if (!this.#heldSinceMs.has(event.code)) this.#heldSinceMs.set(event.code, performance.now());
    });
    addEventListener("keyup", (event) => this.#heldSinceMs.delete(event.code));

    const touch = ({ pointerId, clientY }) => {
      const box = pad.getBoundingClientRect();
      this.#touches.set(pointerId, beyond((box.bottom - clientY) / box.height, 0));
    };
    pad.addEventListener("pointerdown", (event) => {
      pad.setPointerCapture(event.pointerId);
      if (this.active) touch(event);
    });
    pad.addEventListener("pointermove", (event) => this.#touches.has(event.pointerId) && touch(event));
    for (const name of ["pointerup", "pointercancel", "lostpointercapture"]) {
      addEventListener(name, (event) => this.#touches.delete(event.pointerId));
    }

    // A window that has lost the focus is never told that a key came up.
    addEventListener("blur", () => this.release());
    document.addEventListener("visibilitychange", () => this.release());
    addEventListener("contextmenu", (event) => this.active && event.preventDefault());
  }

  release() {
    this.#heldSinceMs.clear();
    this.#touches.clear();
  }

  /** For the green light: a key that was held through the red ones must not begin at full throttle. */
  restartRamp() {
    for (const code of this.#heldSinceMs.keys()) this.#heldSinceMs.set(code, performance.now());
  }

  /** The control that asks for the most, and its throttle. */
  read() {
    const keys = [...this.#heldSinceMs].map(([code, sinceMs]) => this.#keyThrottle(code, (performance.now() - sinceMs) / 1000));
    // Browsers freeze a gamepad's last reading while the page is not in front.
    const pads = (document.hasFocus() ? gamepads() : []).flatMap(({ buttons, axes }) => [
      beyond(buttons[TRIGGER].value, DEAD_ZONE),
      beyond(-axes[STICK_Y], STICK_DEAD_ZONE),
    ]);
    return Object.entries({ keyboard: keys, touch: [...this.#touches.values()], gamepad: pads })
      .map(([control, throttles]) => ({ control, throttle: Math.max(0, ...throttles) }))
      .reduce((most, other) => (other.throttle > most.throttle ? other : most));
  }

  /** A key is either up or down, so the digits are tenths of full throttle, and the others build up while held. */
  #keyThrottle(code, heldS) {
    const digit = /^(?:Digit|Numpad)(\d)$/.exec(code);
    if (digit) return (Number(digit[1]) || 10) / 10;
    return RAMP_KEYS.includes(code) ? Math.min(1, RAMP_FROM + RAMP_PER_S * heldS) : null;
  }
}

/** Call `accept` when a gamepad's A goes down, and `back` for its B. */
export function onGamepadButtons(accept, back) {
  const down = new Map();
  setInterval(() => {
    for (const [index, act] of [[BUTTON_A, accept], [BUTTON_B, back]]) {
      const pressed = gamepads().some(({ buttons }) => buttons[index].pressed);
      if (pressed && !down.get(index)) act();
      down.set(index, pressed);
    }
  }, GAMEPAD_POLL_MS);
}
