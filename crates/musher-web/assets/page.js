// Tells the server what this tab shows and what the person does, and puts the parts that come back
// in place. The server draws everything, so after a lost connection it simply draws it all again.

/** @typedef {{id: string | null, ok: boolean, text: string, go?: string | null}} Outcome */
/** @typedef {{parts?: Record<string, string>, outcome?: Outcome}} Message */
/** @typedef {{action: Record<string, FormDataEntryValue>, form: HTMLFormElement, field?: string}} Sent */

/** The server speaks at least every 5 s. */
const SILENCE_LIMIT_MS = 15_000;
const RETRY_MS = { least: 250, most: 5_000 };
/** How long a button that approves or merges ignores clicks after it has appeared or moved up. */
const GUARD_MS = 400;
const NOTICE_MS = { ok: 4_000, failed: 12_000 };
const MAX_NOTICES = 4;

/** @param {string} selector */
const all = (selector) => /** @type {HTMLElement[]} */ ([...document.querySelectorAll(selector)]);
/** @param {string} selector */
const one = (selector) => /** @type {HTMLElement} */ (document.querySelector(selector));
/** @param {HTMLElement} element */
const isVisible = (element) => element.offsetParent !== null;

// Parts

/** @type {Map<string, Element>} */
const parts = new Map([["app", one("#app")]]);
/** @type {WeakSet<Node>} */
const isPart = new WeakSet();
/** @type {Map<string, string>} */
let arrived = new Map();

/** The element of a part, brought up to date. @param {string} id */
function part(id) {
  const [html, old] = [arrived.get(id), parts.get(id)];
  if (html === undefined) return old;
  arrived.delete(id);
  const template = document.createElement("template");
  template.innerHTML = html;
  const fresh = /** @type {Element} */ (template.content.firstElementChild);
  const element = old ?? /** @type {Element} */ (document.importNode(fresh));
  parts.set(id, element);
  isPart.add(element);
  morph(element, fresh);
  return element;
}

/** Nodes of one kind stand in for each other. @param {Node} node */
const kind = (node) =>
  node instanceof Element ? `${node.nodeName}#${node.id}.${node.classList[0]}` : node.nodeName;

/**
 * Makes `old` like `fresh`, and keeps what the person did to it: focus, scrolling, text and folds.
 * @param {Node} old
 * @param {Node} fresh
 */
function morph(old, fresh) {
  if (!(old instanceof Element && fresh instanceof Element)) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return;
  }
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (["open", "disabled", "aria-busy"].includes(name) || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  /** @type {Map<string, Node[]>} */
  const spare = new Map();
  for (const child of old.childNodes) {
    if (isPart.has(child)) continue;
    if (!spare.has(kind(child))) spare.set(kind(child), []);
    spare.get(kind(child))?.push(child);
  }
  const wanted = [...fresh.childNodes].flatMap((child) => {
    if (child instanceof HTMLTemplateElement) return part(child.dataset.part ?? "") ?? [];
    const node = spare.get(kind(child))?.shift() ?? create(child);
    morph(node, child);
    return node;
  });
  const kept = new Set(wanted);
  for (const child of Array.from(old.childNodes)) if (!kept.has(child)) child.remove();
  let next = old.firstChild;
  for (const node of wanted) {
    if (node === next) next = next.nextSibling;
    else old.insertBefore(node, next);
  }
}

/** @param {Node} fresh */
function create(fresh) {
  const node = document.importNode(fresh);
  if (node instanceof HTMLTextAreaElement) node.value = sessionStorage.getItem(node.id) ?? "";
  if (node instanceof HTMLInputElement && node.id === "filter") node.value = view.filter;
  return node;
}

/** @param {Record<string, string>} changed */
function draw(changed) {
  arrived = new Map(Object.entries(changed));
  if (!arrived.size) return;
  const guarded = all("[data-guard]");
  const read = all(".entries").find((entries) => !isAtEnd(entries));
  for (const id of arrived.keys()) part(id);
  for (const [id, element] of parts) if (!element.isConnected) parts.delete(id);
  document.title = one("#app").dataset.title ?? "";
  all("[data-guard]").forEach((button, place) => {
    if (guarded[place] === button) return;
    button.toggleAttribute("disabled", true);
    setTimeout(() => button.toggleAttribute("disabled", false), GUARD_MS);
  });
  for (const entries of all(".entries")) if (entries !== read) entries.scrollTo(0, entries.scrollHeight);
  if (document.activeElement === document.body && isNewScreen) one("[data-first]")?.focus();
  isNewScreen = false;
}

// What the tab shows

/** @type {{filter: string, group: string, top: number, from: number | null}} */
const view = { filter: "", group: "", top: 0, from: null };
let [lastList, isNewScreen] = ["", true];

const route = () => Object.fromEntries(new URLSearchParams(location.hash.slice(1)));

/** @param {Partial<typeof view>} change */
function show(change = {}) {
  send({ show: { ...route(), ...Object.assign(view, change) } });
}

function navigate() {
  const { token, screen, session } = route();
  if (token) {
    // Unlike a cookie, this is not shared with the other ports of this host.
    localStorage.setItem("token", token);
    history.replaceState(null, "", location.pathname);
  }
  if (lastList !== `${screen} ${session}`) {
    [lastList, isNewScreen] = [`${screen} ${session}`, true];
    Object.assign(view, { filter: "", group: "", top: 0 });
    for (const field of all("#filter")) /** @type {HTMLInputElement} */ (field).value = "";
  }
  show({ from: null });
  if (token || !socket) connect();
}

/** @param {Partial<typeof view>} change */
function narrow(change) {
  one(".rows")?.scrollTo(0, 0);
  show({ ...change, top: 0 });
}

/** @param {HTMLElement} entries */
const isAtEnd = ({ scrollHeight, scrollTop, clientHeight, dataset }) =>
  scrollHeight - scrollTop - clientHeight < 8 && !("cut" in dataset);

/** @param {Event} event */
function onScroll({ target }) {
  if (!(target instanceof HTMLElement)) return;
  if (target.dataset.rowPx) {
    const top = Math.max(0, Math.floor(target.scrollTop / Number(target.dataset.rowPx)));
    if (Math.abs(top - view.top) >= 5) show({ top });
  } else if (target.dataset.start) {
    // Whoever reads further up keeps their entries while new ones come.
    const from = isAtEnd(target) ? null : Number(target.dataset.start);
    if ((from === null) !== (view.from === null)) show({ from });
  }
}

// The connection

/** @type {WebSocket | undefined} */
let socket;
let [retryMs, timer] = [RETRY_MS.least, 0];
/** Actions that have no outcome yet. The server carries out each id once. @type {Map<string, Sent>} */
const pending = new Map();

const isConnected = () => socket?.readyState === WebSocket.OPEN;

/** @param {object} message */
function send(message) {
  if (isConnected()) socket?.send(JSON.stringify(message));
}

/** @param {() => void} then @param {number} ms */
function after(then, ms) {
  clearTimeout(timer);
  timer = setTimeout(then, ms);
}

/** @param {string} trouble */
function setTrouble(trouble) {
  Object.assign(one("#connection"), { textContent: trouble, hidden: !trouble });
}

function connect() {
  const url = new URL(`socket?token=${encodeURIComponent(localStorage.getItem("token") ?? "")}`, location.href);
  const own = new WebSocket(url.href.replace("http", "ws"));
  socket?.close();
  socket = own;
  const onLost = async () => {
    if (socket !== own) return;
    socket = undefined;
    own.close();
    const lost = "Connection lost, so this may be out of date. Reconnecting…";
    if (one("#connection").hidden) setTrouble(lost);
    after(connect, retryMs);
    retryMs = Math.min(2 * retryMs, RETRY_MS.most);
    const answer = await fetch(url, { signal: AbortSignal.timeout(RETRY_MS.most) }).catch(() => null);
    const refusal = answer && answer.status >= 400 && answer.status < 500 ? await answer.text() : "";
    if (!isConnected()) setTrouble(refusal || lost);
    // Another `musher web` would not know whether they were carried out.
    if (answer?.status === 401) {
      for (const id of pending.keys()) settle({ id, ok: false, text: "Your last action may not have arrived." });
    }
  };
  after(onLost, SILENCE_LIMIT_MS);
  own.addEventListener("close", onLost);
  own.addEventListener("open", () => {
    show();
    for (const [id, { action }] of pending) send({ act: { id, action } });
  });
  own.addEventListener("message", ({ data }) => {
    if (socket !== own) return;
    after(onLost, SILENCE_LIMIT_MS);
    retryMs = RETRY_MS.least;
    if (!one("#connection").hidden) setTrouble("");
    const message = /** @type {Message} */ (JSON.parse(data));
    if (message.parts) draw(message.parts);
    if (message.outcome) settle(message.outcome);
  });
}

// Actions

/** @param {SubmitEvent} event */
function onSubmit(event) {
  event.preventDefault();
  const form = /** @type {HTMLFormElement} */ (event.target);
  const action = Object.fromEntries(new FormData(form, event.submitter));
  const question = event.submitter?.dataset.confirm;
  if (form.ariaBusy || (question && !confirm(question))) return;
  if (!isConnected()) return tell("Not sent: there is no connection.", false);
  const id = crypto.getRandomValues(new Uint32Array(4)).join("-");
  const isTextUsed = !event.submitter?.hasAttribute("formnovalidate");
  pending.set(id, { action, form, field: isTextUsed ? form.querySelector("textarea")?.id : undefined });
  form.ariaBusy = "true";
  send({ act: { id, action } });
}

/** What the person wrote stays until it has been taken. @param {Outcome} outcome */
function settle({ id, ok, text, go }) {
  const sent = pending.get(id ?? "");
  pending.delete(id ?? "");
  if (sent) sent.form.ariaBusy = null;
  if (ok && sent) for (const outdated of all("#notices .failed")) outdated.remove();
  if (ok && sent?.field) {
    const field = document.getElementById(sent.field);
    if (field instanceof HTMLTextAreaElement && field.value === sent.action.text) field.value = "";
    if (sessionStorage.getItem(sent.field) === sent.action.text) sessionStorage.removeItem(sent.field);
  }
  if (text) tell(text, ok);
  if (go) location.hash = go;
}

/** @param {string} text @param {boolean} ok */
function tell(text, ok) {
  const notice = Object.assign(document.createElement("p"), { textContent: text, className: ok ? "" : "failed" });
  one("#notices").append(notice);
  for (const old of all("#notices p").slice(0, -MAX_NOTICES)) old.remove();
  setTimeout(() => notice.remove(), ok ? NOTICE_MS.ok : NOTICE_MS.failed);
}

// Keys and clicks

/** @param {Event} event */
function onInput({ target }) {
  if (target instanceof HTMLTextAreaElement) sessionStorage.setItem(target.id, target.value);
  else if (target instanceof HTMLInputElement && target.id === "filter") narrow({ filter: target.value });
}

/** @param {MouseEvent} event */
function onClick({ target }) {
  const element = target instanceof Element && target.closest("a, button, #notices p");
  if (!(element instanceof HTMLElement)) return;
  const { group, from } = element.dataset;
  if (group) narrow({ group: group === view.group ? "" : group });
  else if (from) turnTo(Number(from), element);
  else if (element.id === "theme") switchTheme();
  else if (element.matches(".prose a")) element.setAttribute("target", "_blank");
  else if (element.matches("p")) element.remove();
}

/** @param {number} from @param {HTMLElement} button */
function turnTo(from, button) {
  // At the very top, a browser would not keep the reader's place as entries are put above it.
  one(".entries").scrollTo(0, button.id === "earlier" ? button.offsetHeight * 2 : 0);
  show({ from });
}

function switchTheme() {
  const isDark = matchMedia("(prefers-color-scheme: dark)").matches;
  const theme = document.documentElement.dataset.theme ? "" : isDark ? "light" : "dark";
  localStorage.setItem("theme", (document.documentElement.dataset.theme = theme));
}

/** @param {number} step */
function move(step) {
  const rows = all(".row, .request").filter((row) => isVisible(row) && !row.closest(".asked"));
  const focused = rows.findIndex((row) => row.contains(document.activeElement));
  const place = focused < 0 ? rows.findIndex((row) => row.ariaCurrent) : focused;
  const next = rows[place < 0 ? 0 : place + step];
  next?.focus();
  // Where there is room for both, the pane beside the list follows it.
  if (next instanceof HTMLAnchorElement && all(".detail").some(isVisible)) location.replace(next.href);
}

/** @param {KeyboardEvent} event */
function onKey(event) {
  const { key, target } = event;
  const field = target instanceof HTMLElement && target.matches("input, textarea, select") ? target : null;
  if (event.isComposing) return;
  if (field && key === "Enter" && (event.ctrlKey || event.metaKey)) {
    const form = field.closest("form");
    form?.requestSubmit(form.querySelector("[data-default]") ?? form.querySelector("button"));
  } else if (field && key === "Escape") field.blur();
  else if (field?.id === "filter" && key === "Enter") one(".row")?.focus();
  else if (field || event.ctrlKey || event.metaKey || event.altKey) return;
  else if (key === "j" || key === "k") move(key === "j" ? 1 : -1);
  else {
    const keyed = all("[data-key]").filter((it) => it.dataset.key === key);
    const element = keyed.find((it) => document.activeElement?.closest(".request")?.contains(it)) ?? keyed[0];
    if (!element) return;
    if (element.matches("input, textarea")) element.focus();
    else element.click();
  }
  event.preventDefault();
}

document.documentElement.dataset.theme = localStorage.getItem("theme") ?? "";
addEventListener("hashchange", navigate);
addEventListener("scroll", onScroll, { capture: true, passive: true });
addEventListener("submit", onSubmit);
addEventListener("input", onInput);
addEventListener("click", onClick);
addEventListener("keydown", onKey);
navigate();
