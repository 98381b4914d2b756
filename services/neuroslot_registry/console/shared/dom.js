// Building pages from data. Strings only ever become text nodes, so nothing that people type can be markup.

export const byId = (id) => document.getElementById(id);

const builder = (namespace) => (tag, attributes = {}, ...children) => {
  const node = document.createElementNS(namespace, tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== false && value != null) node.setAttribute(name, value === true ? "" : value);
  }
  node.append(...children.flat().filter((child) => child !== false && child != null && child !== ""));
  return node;
};
export const html = builder("http://www.w3.org/1999/xhtml");
export const svg = builder("http://www.w3.org/2000/svg");

/** Give `parent` these children, keeping the nodes that are there, so that focus and half-done clicks survive. */
export function fill(parent, ...children) {
  const wanted = [...html("div", {}, ...children).childNodes];
  while (parent.childNodes.length > wanted.length) parent.lastChild.remove();
  wanted.forEach((node, index) => {
    const old = parent.childNodes[index];
    if (!old) parent.append(node);
    else if (old.isEqualNode(node)) return;
    else if (node.attributes && old.cloneNode().isEqualNode(node.cloneNode())) fill(old, ...node.childNodes);
    else old.replaceWith(node);
  });
}

/** Fill an element, which is hidden while there is nothing to say. */
export function say(element, ...children) {
  fill(element, ...children);
  element.hidden = !element.hasChildNodes();
}

export function markPressed(group, value) {
  for (const button of group.querySelectorAll("button[value]")) button.ariaPressed = button.value === value;
}

/** Call `handle` with whichever button inside `group` is clicked. */
export function onButton(group, handle) {
  group.addEventListener("click", ({ target }) => target.closest("button") && handle(target.closest("button")));
}

export const seconds = (timeS, digits = 3) => timeS?.toFixed(digits) ?? "–";
export const signed = (value, digits = 3) => (value < 0 ? "−" : "+") + Math.abs(value).toFixed(digits);
export const percent = (share) => `${Math.round(share * 100)}%`;
export const counted = (count, noun, plural = `${noun}s`) => `${count.toLocaleString("en")} ${count === 1 ? noun : plural}`;
export const sentence = (text) => text.charAt(0).toUpperCase() + text.slice(1);
