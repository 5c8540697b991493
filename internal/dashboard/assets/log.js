// The live log of one service.
import { atBottom, byId, debounce, element, keepLast } from "./dom.js";

const keptLines = 1500;

function draw({ time, level, text }, search) {
  const row = element("div", level);
  const stamp = element("time");
  if (time) {
    const at = new Date(time);
    const today = at.toDateString() === new Date().toDateString();
    const day = today ? "" : `${at.toLocaleDateString(undefined, { month: "short", day: "numeric" })} `;
    Object.assign(stamp, { textContent: day + at.toTimeString().slice(0, 8), title: time });
  }
  const words = element("span");
  // Splitting on a group puts the matches at the odd places.
  const parts = search ? text.split(search) : [text];
  words.append(...parts.map((part, i) => (i % 2 ? element("mark", "", part) : part)));
  row.append(stamp, words);
  return row;
}

// followLog calls heard whenever lines arrive.
export function followLog(service, heard) {
  const [box, form, latest] = [byId("lines"), byId("log-filter"), byId("latest")];
  let stream, retry, search;
  // Lines wait here while someone reads further up, so that what they read stays put.
  let waiting = [];

  function flush() {
    box.append(...waiting.map((line) => (line.notice ? element("p", "", line.notice) : draw(line, search))));
    waiting = [];
    keepLast(box, keptLines);
    box.scrollTop = box.scrollHeight;
    latest.hidden = true;
  }

  function receive(event) {
    const { lines = [], notice } = JSON.parse(event.data);
    if (!lines.length && !notice) return;
    waiting = waiting.concat(notice ? { notice } : lines).slice(-keptLines);
    if (atBottom(box)) flush();
    else latest.hidden = false;
    heard();
  }

  function open() {
    stream?.close();
    clearTimeout(retry);
    // A browser has only six connections to a site, so a hidden tab gives up its own.
    if (document.hidden) return;
    const filter = Object.fromEntries(new FormData(form));
    stream = new EventSource(`logs?${new URLSearchParams({ service, ...filter })}`);
    stream.onmessage = receive;
    stream.onopen = () => {
      search = filter.search && new RegExp(`(${filter.search.replace(/[.*+?^${}()|[\]\\]/g, "\\$&")})`, "i");
      box.dataset.empty = filter.search || filter.level ? "No line matches." : "Nothing has been logged yet.";
      box.replaceChildren();
      waiting = [];
      latest.hidden = true;
    };
    stream.onerror = () => {
      stream.close();
      box.dataset.empty = "The log cannot be opened. Retrying…";
      retry = setTimeout(open, 3000);
    };
  }

  box.dataset.empty = "Loading…";
  box.onscroll = () => waiting.length && atBottom(box) && flush();
  latest.onclick = flush;
  form.oninput = debounce(250, open);
  form.onsubmit = (event) => event.preventDefault();
  document.addEventListener("visibilitychange", open);
  open();
}
