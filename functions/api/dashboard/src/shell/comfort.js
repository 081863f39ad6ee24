// Comfort only: every page works without this.
"use strict";

/** Moves to the same page in the reader's time zone. */
function findZone() {
  const bar = document.querySelector("[data-before-zone]");
  if (!(bar instanceof HTMLElement)) return;
  const zone = Intl.DateTimeFormat().resolvedOptions().timeZone || "UTC";
  const address = `${bar.dataset.beforeZone}/${zone.replaceAll("/", ":")}${bar.dataset.afterZone}${location.hash}`;
  if (zone !== "UTC") location.replace(address);
}

function addCopyButtons() {
  for (const block of document.querySelectorAll(".block:not(:has(button))")) {
    const [button, text] = [document.createElement("button"), block.querySelector("pre")];
    if (!text) continue;
    Object.assign(button, { type: "button", className: "copy", textContent: "Copy", ariaLive: "polite" });
    button.addEventListener("click", async () => {
      getSelection()?.selectAllChildren(text);
      // A frame may use the clipboard only if its parent allows that.
      const isCopied = await navigator.clipboard?.writeText(text.textContent ?? "").then(() => true, () => false);
      button.textContent = isCopied || document.execCommand("copy") ? "Copied" : "Selected";
      setTimeout(() => (button.textContent = "Copy"), 2000);
    });
    block.append(button);
  }
}

/** Keeps the box that selects all deliveries in step with their own. @param {Event} event */
function keepSelection({ target }) {
  if (!(target instanceof HTMLInputElement)) return;
  const inputs = [...(target.form?.querySelectorAll("input") ?? [])];
  const [all, boxes] = [inputs.find(({ name }) => name === "all"), inputs.filter(({ name }) => name === "did")];
  if (!all) return;
  if (target === all) boxes.forEach((box) => (box.checked = all.checked));
  all.checked = boxes.every((box) => box.checked);
  all.indeterminate = !all.checked && boxes.some((box) => box.checked);
}

function warnOfEnd() {
  const notice = document.getElementById("ending");
  if (notice) setTimeout(() => (notice.hidden = false), Number(notice.dataset.in) * 1000);
}

/** Makes `shown` like `fresh`, and leaves alone what is the same. @param {Node} shown @param {Node} fresh */
function patch(shown, fresh) {
  if (!(shown instanceof Element && fresh instanceof Element) || shown.tagName !== fresh.tagName) {
    if (!shown.isEqualNode(fresh)) shown.parentNode?.replaceChild(fresh, shown);
    return;
  }
  // A form keeps its key, or a refresh between two clicks would make them two actions.
  if (shown.matches("[name=once]") && fresh.matches("[name=once]")) return;
  for (const name of new Set([...shown.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || value === shown.getAttribute(name)) continue;
    if (value === null) shown.removeAttribute(name);
    else shown.setAttribute(name, value);
  }
  const keepsCopy = fresh.matches(".block");
  const olds = [...shown.childNodes].filter((old) => !(keepsCopy && old instanceof HTMLButtonElement));
  const news = [...fresh.childNodes];
  news.forEach((child, index) => (olds[index] ? patch(olds[index], child) : shown.append(child)));
  olds.slice(news.length).forEach((old) => old.remove());
}

/** Shows `fresh`, with the focus on the same control. It never lands on another one. @param {HTMLElement} main @param {Element} fresh */
function show(main, fresh) {
  const nameOf = (/** @type {Element | null} */ control) => `${control?.tagName} ${control?.ariaLabel ?? control?.textContent}`;
  const [hadFocus, name] = [main.contains(document.activeElement), nameOf(document.activeElement)];
  fresh.querySelector("noscript")?.replaceChildren();
  patch(main, fresh);
  addCopyButtons();
  if (!hadFocus || nameOf(document.activeElement) === name) return;
  const same = [...main.querySelectorAll("a, button, input, pre, summary")].find((control) => nameOf(control) === name);
  if (same instanceof HTMLElement) same.focus({ preventScroll: true });
  else if (document.activeElement instanceof HTMLElement) document.activeElement.blur();
}

/** Follows a page that is changing, ever less often, and a search that goes on. */
async function follow() {
  const main = document.querySelector("main");
  for (let wait = 1000; main && (main.dataset.goesOnAt || "changing" in main.dataset); wait = Math.min(wait * 1.3, 15000)) {
    const next = main.dataset.goesOnAt;
    await new Promise((resolve) => setTimeout(resolve, next ? 150 : wait));
    if (document.hidden) continue;
    const reply = await fetch(next ?? location.href, { headers: { accept: "text/html" } }).catch(() => null);
    if (!reply || reply.status === 429 || reply.status >= 500) {
      if (next) return;
      continue;
    }
    if (reply.redirected) return location.replace(reply.url);
    const fresh = new DOMParser().parseFromString(await reply.text(), "text/html").querySelector("main");
    if (!fresh) return;
    if (next) history.replaceState(null, "", next);
    show(main, fresh);
  }
}

/** A page that Back has restored shows an old state, and its forms may have acted already. @param {PageTransitionEvent} event */
function loadAnew({ persisted }) {
  if (persisted) location.replace(location.href.split("#")[0]);
}

findZone();
addCopyButtons();
warnOfEnd();
document.addEventListener("change", keepSelection);
addEventListener("pageshow", loadAnew);
follow();
