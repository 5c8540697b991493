// Keeps a page live, and sends its forms without leaving it.
import { byId, debounce, element, morph, parse, request, sleep } from "./dom.js";
import { followLog } from "./log.js";

let poll = new AbortController();
// While a finger or the mouse is down, nothing moves under it.
let pressedUntil = 0;
// A page without versions is fetched again after each change, and when its tab comes back.
const refetched = !document.body.dataset.version && document.querySelector("[data-live]:not(#notices)");

function showPulse(live) {
  if (!byId("pulse")) return;
  Object.assign(byId("pulse"), { hidden: false, className: `pulse ${live ? "good" : "bad"}` });
  const text = live ? "Live" : "Offline, retrying";
  if (byId("pulse").textContent !== text) byId("pulse").textContent = text;
  document.body.classList.toggle("stale", !live);
}

// watch asks for each next version of the page. A hidden tab asks seldom, to keep its title true.
// A page without versions says when to ask again, if at all; one that is slow to make is asked for less often.
async function watch(after = "") {
  poll.abort();
  const { signal } = (poll = new AbortController());
  while (!signal.aborted) {
    try {
      const query = new URLSearchParams(location.search);
      query.set("after", after);
      const asked = Date.now();
      const response = await request(`?${query}`, { signal: AbortSignal.any([signal, AbortSignal.timeout(40_000)]) });
      if (response.status === 404 && !document.querySelector("[aria-busy]")) return location.reload();
      if (!response.ok) throw new Error(response.statusText);
      const page = await parse(response);
      while (Date.now() < pressedUntil) await sleep(50);
      if (signal.aborted) return;
      for (const part of page.querySelectorAll("[data-live]")) morph(byId(part.id), part);
      document.title = page.title;
      const { version, refresh } = page.body.dataset;
      after = version ?? "";
      showPulse(true);
      if (!version && !refresh) return;
      await sleep(document.hidden ? 30_000 : version ? 200 : Math.max(1000 * refresh, 5 * (Date.now() - asked)));
    } catch {
      if (signal.aborted) return;
      if (!document.querySelector("[aria-busy]")) showPulse(false);
      after = "";
      await sleep(2000);
    }
  }
}

function show(address) {
  history.replaceState(null, "", address);
  watch();
}

function toast({ message, log }, failed) {
  const box = element("div", `toast ${failed ? "bad" : "good"}`);
  const close = element("button", "quiet square", "×");
  close.ariaLabel = "Dismiss";
  close.onclick = () => box.remove();
  box.append(element("p", "", message), close);
  if (log?.length) box.append(element("pre", "", log.slice(-8).join("\n")));
  byId("toasts").replaceChildren(box);
  if (!failed && !log?.length) setTimeout(close.onclick, 3000 + 60 * message.length);
}

function confirmed(button) {
  const dialog = byId("confirm");
  byId("confirm-title").textContent = button.dataset.ask;
  byId("confirm-text").textContent = button.dataset.warning;
  byId("confirm-yes").textContent = button.textContent;
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => (dialog.onclose = () => resolve(dialog.returnValue === "yes")));
}

async function post(action, body) {
  try {
    const response = await request(action, { method: "POST", body, headers: { Accept: "application/json" } });
    const json = response.headers.get("Content-Type") === "application/json";
    return { ok: response.ok, ...(json ? await response.json() : { message: await response.text() }) };
  } catch {
    return { ok: false, message: "The dashboard did not answer, so this may or may not have been done." };
  }
}

async function submit(form, button) {
  // Read before any wait: the page may change meanwhile.
  const action = button.getAttribute("formaction") ?? form.getAttribute("action");
  const body = new URLSearchParams(new FormData(form, button));
  if (button.ariaBusy || (button.dataset.ask && !(await confirmed(button)))) return;
  button.ariaBusy = "true";
  const outcome = await post(action, body);
  if (outcome.next) {
    sessionStorage.setItem("hermes-outcome", JSON.stringify(outcome));
    return location.assign(outcome.next);
  }
  button.ariaBusy = null;
  const refusal = form.closest("dialog")?.querySelector(".refusal");
  if (refusal) refusal.textContent = outcome.message;
  else if (outcome.message) toast(outcome, !outcome.ok);
  if (outcome.ok && "reset" in form.dataset) form.reset();
  sandboxesStale = true;
  if (refetched) watch();
}

// Asking about a sandbox counts as using it, so it is asked only when something may have changed.
let sandboxesStale = true;

async function watchSandboxes(box) {
  for (; ; await sleep(1500)) {
    if (document.hidden || !(sandboxesStale || box.querySelector("[data-running], .refusal"))) continue;
    sandboxesStale = false;
    try {
      const response = await request(`sandboxes?${new URLSearchParams({ service: box.dataset.service })}`);
      morph(box, (await parse(response)).getElementById(box.id));
    } catch {
      sandboxesStale = true;
    }
  }
}

document.addEventListener("submit", (event) => {
  if ("plain" in event.target.dataset) return;
  event.preventDefault();
  submit(event.target, event.submitter);
});

document.addEventListener("click", (event) => {
  const link = event.target.closest("a[data-swap]");
  if (link && !event.ctrlKey && !event.metaKey && !event.shiftKey) {
    event.preventDefault();
    show(link.href);
  }
  event.target.closest("[data-close]")?.closest("dialog").close();
});

document.addEventListener("keydown", (event) => {
  const search = document.querySelector("input[type=search]");
  if (event.key === "/" && search && !event.target.matches("input, textarea, select")) {
    event.preventDefault();
    search.focus();
  }
});

document.addEventListener("pointerdown", () => (pressedUntil = Date.now() + 1000));
document.addEventListener("pointerup", () => (pressedUntil = Date.now() + 50));

byId("theme").onclick = () => {
  const root = document.documentElement;
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const next = (root.dataset.theme || system) === "dark" ? "light" : "dark";
  root.dataset.theme = next === system ? "" : next;
  localStorage.setItem("hermes-theme", root.dataset.theme);
};

if (byId("filter")) {
  byId("filter").onsubmit = (event) => event.preventDefault();
  byId("filter").oninput = debounce(150, () => {
    const state = new URLSearchParams(location.search).get("show") ?? "";
    show(`?${new URLSearchParams({ show: state, q: byId("filter").elements.q.value })}`);
  });
  byId("new-profile").onclick = () => byId("create").showModal();
}
if (byId("audit-filter")) {
  const form = byId("audit-filter");
  form.onsubmit = (event) => event.preventDefault();
  form.oninput = debounce(150, () => show(`?${new URLSearchParams(new FormData(form))}`));
}
if (byId("log")) followLog(byId("log").dataset.service, () => (sandboxesStale = true));
if (byId("sandboxes")) watchSandboxes(byId("sandboxes"));
if (document.body.dataset.version || document.body.dataset.refresh) {
  showPulse(true);
  watch(document.body.dataset.version);
}
if (document.body.dataset.version || refetched) document.addEventListener("visibilitychange", () => document.hidden || watch());

const carried = sessionStorage.getItem("hermes-outcome");
sessionStorage.removeItem("hermes-outcome");
if (carried) toast(JSON.parse(carried), false);
