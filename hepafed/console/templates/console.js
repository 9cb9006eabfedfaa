// Keeps the parts marked data-live up to date, and sends a form only once. Pages work without it.
"use strict";
const shown = new Map([...document.querySelectorAll("[data-live]")].map(p => [p.id, p.outerHTML]));
let leaving = false;

function replace(part, fresh) {
  const stops = own => [...own.querySelectorAll("a, button, summary, input, [tabindex]")];
  const name = own => own.id || own.getAttribute("href") || own.textContent;
  const focused = part.contains(document.activeElement) && name(document.activeElement);
  const scrolled = [...part.querySelectorAll(".long")].map(own => own.scrollTop);
  for (const own of part.querySelectorAll("details[id]"))
    fresh.querySelector(`#${CSS.escape(own.id)}`)?.toggleAttribute("open", own.open);
  part.dataset.live = fresh.dataset.live;
  part.replaceChildren(...fresh.childNodes);
  part.querySelectorAll(".long").forEach((own, at) => (own.scrollTop = scrolled[at] ?? 0));
  if (focused) stops(part).find(own => name(own) === focused)?.focus({ preventScroll: true });
}

async function refresh() {
  const parts = [...document.querySelectorAll("[data-live=on]")];
  if (!parts.length) return;
  if (!document.hidden && !leaving) {
    let page = null;
    try {
      const answer = await fetch(location.href);
      if (answer.ok) page = new DOMParser().parseFromString(await answer.text(), "text/html");
    } catch {}
    document.getElementById("stale").hidden = Boolean(page) || leaving;
    for (const part of page ? parts : []) {
      const fresh = page.getElementById(part.id), text = fresh?.outerHTML;
      if (fresh && text !== shown.get(part.id)) replace(part, fresh);
      shown.set(part.id, text);
    }
  }
  setTimeout(refresh, 2000);
}
setTimeout(refresh, 1000);

addEventListener("submit", event => {
  if (event.target.method !== "post") return;
  if (leaving) return event.preventDefault();
  leaving = true;
  event.submitter?.setAttribute("aria-busy", "true");
});
addEventListener("pageshow", () => {
  leaving = false;
  document.querySelector("[aria-busy]")?.removeAttribute("aria-busy");
});
