// Without this the form still posts. Patients are kept in this tab's memory only, for Back: a
// history entry holds no more than a number, since a browser writes its history to disk.
const main = () => document.querySelector("main");
const unitChoices = (page) => [...page.querySelectorAll("select[name^='units:']")];
const typed = (form) => new URLSearchParams(new FormData(form)).toString();
const patients = new Map();
const scored = new WeakMap();
let current = Math.random();

function showUnits() {
  const choices = unitChoices(main());
  for (const choice of choices) {
    const allowed = choice.closest(".entry").querySelector(".allowed");
    allowed.textContent = choice.selectedOptions[0].dataset.allowed;
  }
  const switched = choices.filter((choice) => choice.querySelector("[data-system=US]"));
  for (const button of main().querySelectorAll("[name=system]")) {
    button.checked = switched.every((own) => own.selectedOptions[0].dataset.system === button.value);
    button.closest("fieldset").hidden = false;
  }
}

function show(page) {
  if (page !== main()) main().replaceWith(page);
  patients.set(current, page);
  showUnits();
  const form = page.querySelector("form");
  if (!scored.has(page)) scored.set(page, typed(form));
}

async function load(options) {
  const page = main();
  page.inert = true;
  try {
    const text = await (await fetch("./", options)).text();
    const next = new DOMParser().parseFromString(text, "text/html").querySelector("main");
    return document.adoptNode(next);
  } catch {
    page.querySelector(".unreached").hidden = false;
    page.querySelector(".unreached").scrollIntoView({ block: "center" });
  } finally {
    page.inert = false;
  }
}

function edited({ target }) {
  if (!target.form) return;
  if (target.name === "system") {
    for (const choice of unitChoices(main())) {
      const unit = choice.querySelector(`[data-system=${target.value}]`);
      if (unit) unit.selected = true;
    }
    history.replaceState(current, "", `?units=${target.value.toLowerCase()}`);
  }
  showUnits();
  main().classList.toggle("stale", typed(target.form) !== scored.get(main()));
}
addEventListener("input", edited);
addEventListener("change", edited);

addEventListener("submit", async (event) => {
  event.preventDefault();
  const patient = current;
  const page = await load({ method: "POST", body: new URLSearchParams(new FormData(event.target)) });
  if (!page || patient !== current) return;
  show(page);
  page.querySelector("#answer").focus({ preventScroll: true });
  page.querySelector("#answer").scrollIntoView();
});

addEventListener("click", async (event) => {
  if (!event.target.matches("a.new")) return;
  event.preventDefault();
  const units = unitChoices(main()).map((choice) => choice.value);
  const page = await load();
  if (!page) return;
  unitChoices(page).forEach((choice, index) => (choice.value = units[index]));
  history.pushState((current = Math.random()), "", location.pathname + location.search);
  show(page);
  scrollTo(0, 0);
});

addEventListener("popstate", ({ state }) => {
  if (state === null) return history.replaceState(current, ""); // A link within the page.
  if (!patients.has(state)) return location.reload();
  show(patients.get((current = state)));
});

history.replaceState(current, "");
show(main());
