// Shows the rows that the server's emulator sends, and sends it the keys.
import { atBottom, byId, debounce, element, keepLast } from "./dom.js";

const keptLines = 3000;
const [screen, past, rows, keys, ctrl, reconnect] = ["screen", "history", "rows", "keys", "ctrl", "reconnect"].map(byId);
let socket;

const colour = (name) => (name.startsWith("#") ? name : `var(--${name})`);

function draw(runs) {
  const row = element("div");
  for (const run of runs) {
    const span = row.appendChild(element("span", run.class, run.text));
    if (run.fg) span.style.color = colour(run.fg);
    if (run.bg) span.style.backgroundColor = colour(run.bg);
  }
  return row;
}

function paint(frame) {
  const following = atBottom(screen);
  past.append(...(frame.history ?? []).map(draw));
  keepLast(past, keptLines);
  while (rows.childElementCount > frame.height) rows.lastElementChild.remove();
  while (rows.childElementCount < frame.height) rows.append(element("div"));
  for (const [y, runs] of Object.entries(frame.rows ?? {})) rows.children[y].replaceWith(draw(runs));
  if (following) screen.scrollTop = screen.scrollHeight;
}

function send(message) {
  if (socket.readyState !== WebSocket.OPEN) return;
  socket.send(JSON.stringify(message));
  screen.scrollTop = screen.scrollHeight;
}

function sendSize() {
  const cell = byId("ruler").getBoundingClientRect();
  const padding = 2 * parseFloat(getComputedStyle(screen).paddingLeft);
  const fit = (room, each) => Math.max(1, Math.floor((room - padding) / each));
  send({ size: { rows: fit(screen.clientHeight, cell.height), cols: fit(screen.clientWidth, cell.width / 10) } });
}

function sendKey(key, modifiers) {
  send({ key, ...modifiers, ctrl: modifiers?.ctrl || ctrl.ariaPressed === "true" });
  ctrl.ariaPressed = "false";
}

function connect() {
  const address = new URL(`terminal-socket?${new URLSearchParams({ ...byId("terminal").dataset })}`, location);
  address.protocol = address.protocol.replace("http", "ws");
  past.append(...[...rows.children].filter((row) => row.textContent.trim()));
  rows.replaceChildren();
  reconnect.hidden = true;
  socket = new WebSocket(address);
  socket.onopen = sendSize;
  socket.onmessage = (event) => paint(JSON.parse(event.data));
  socket.onclose = (event) => {
    if (event.code !== 1000) rows.append(element("div", "faint", "The connection was lost or refused."));
    screen.scrollTop = screen.scrollHeight;
    reconnect.hidden = false;
    reconnect.focus();
  };
  keys.focus();
}

keys.onkeydown = (event) => {
  const { key, ctrlKey, altKey, shiftKey } = event;
  if (key === "Escape" && shiftKey) return document.querySelector(".back").focus();
  // Text comes as input, which also serves phones, dead keys and AltGr. Copy and paste are the browser's.
  const named = /^(Enter|Tab|Backspace|Escape|Arrow.+|Home|End|Page.+|Delete|F\d+)$/.test(key);
  const chord = ctrlKey !== altKey && /^[ -~]$/.test(key) && !(ctrlKey && (shiftKey || key === "v"));
  if (event.isComposing || event.metaKey || !(named || chord)) return;
  event.preventDefault();
  sendKey(key, { ctrl: ctrlKey, alt: altKey, shift: shiftKey });
};

function sendTyped(event) {
  if (event.inputType === "deleteContentBackward" && !event.isComposing) return sendKey("Backspace");
  if (event.isComposing || !keys.value) return;
  if (ctrl.ariaPressed === "true") sendKey(keys.value[0]);
  else send({ text: keys.value.replaceAll("\n", "\r") });
  keys.value = "";
}
keys.addEventListener("input", sendTyped);
keys.addEventListener("compositionend", sendTyped);

keys.onpaste = (event) => {
  event.preventDefault();
  send({ paste: event.clipboardData.getData("text") });
};

screen.onclick = () => getSelection().isCollapsed && keys.focus();
// The keypad must not take the focus, or a phone would put its keyboard away.
byId("keypad").onpointerdown = (event) => event.preventDefault();
byId("keypad").onclick = ({ target }) => {
  if (target === ctrl) ctrl.ariaPressed = String(ctrl.ariaPressed !== "true");
  else if (target.dataset.key) sendKey(target.dataset.key);
  keys.focus();
};
reconnect.onclick = connect;
connect();
const resized = debounce(100, sendSize);
new ResizeObserver(() => {
  screen.scrollTop = screen.scrollHeight;
  resized();
}).observe(screen);
