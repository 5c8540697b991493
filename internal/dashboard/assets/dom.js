// What the other scripts share. Text enters the page only as text, or as the server's own HTML.

export const byId = (id) => document.getElementById(id);

export const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

export function element(tag, className, text) {
  return Object.assign(document.createElement(tag), { className: className ?? "", textContent: text ?? "" });
}

export function debounce(ms, act) {
  let timer;
  return () => {
    clearTimeout(timer);
    timer = setTimeout(act, ms);
  };
}

export const atBottom = (box) => box.scrollHeight - box.scrollTop - box.clientHeight < 24;

export function keepLast(parent, count) {
  while (parent.childElementCount > count) parent.firstElementChild.remove();
}

// request is fetch, but a session that has ended leads to the sign-in form.
export async function request(url, options) {
  const response = await fetch(url, options);
  if (response.status === 401) location.reload();
  return response;
}

export const parse = async (response) => new DOMParser().parseFromString(await response.text(), "text/html");

// morph makes node like wanted with the fewest changes, so that focus and selections survive.
export function morph(node, wanted) {
  if (node.isEqualNode(wanted)) return;
  if (node.nodeType !== Node.ELEMENT_NODE) {
    node.nodeValue = wanted.nodeValue;
    return;
  }
  for (const name of node.getAttributeNames()) {
    if (!wanted.hasAttribute(name) && name !== "aria-busy") node.removeAttribute(name);
  }
  for (const { name, value } of wanted.attributes) {
    if (node.getAttribute(name) !== value) node.setAttribute(name, value);
  }
  // A form's `id` property would be its field of that name.
  const key = (child) => child.getAttribute?.("id") ?? "";
  const keyed = new Map([...node.children].map((child) => [key(child), child]));
  const staying = new Set([...wanted.children].map(key));
  let next = node.firstChild;
  for (const child of [...wanted.childNodes]) {
    while (next && key(next) && !staying.has(key(next))) next = removeAndStep(next);
    const match = key(child) ? keyed.get(key(child)) : next && !key(next) && next.nodeName === child.nodeName && next;
    if (match && match === next) next = next.nextSibling;
    else node.insertBefore(match || child, next);
    if (match) morph(match, child);
  }
  while (next) next = removeAndStep(next);
}

function removeAndStep(node) {
  const next = node.nextSibling;
  node.remove();
  return next;
}
