// The operator's console: signing in, polling the overview, and the two forms.

import { announce, draw } from "./board.js";
import { call, find, say, show, sleep, stored, takeCredential } from "./common.js";

let credential = takeCredential("key");
/** @type {import("./board.js").Overview | null} */
let overview = null;

/**
 * @param {string} key empty to sign out
 * @param {string} [problem]
 */
function signIn(key, problem) {
  credential = stored("sessionStorage", "hotrow key", key);
  say("sign-in-problem", problem);
  show({ "sign-in": !key, board: false, actions: false, verdict: false });
  find("key", HTMLInputElement).value = "";
  find("key", HTMLInputElement).focus();
}

async function refresh() {
  const asked = credential;
  const reply = asked && (await call("/v1/overview", { credential }));
  if (!reply || asked !== credential) return;
  if ([401, 403].includes(reply.status)) return signIn("", "That is not the admin key.");
  find("board", HTMLElement).classList.toggle("stale", !reply.ok);
  if (!reply.ok) return announce("bad", `No news: ${reply.body.detail}`);
  overview = reply.body;
  draw(reply.body);
  show({ board: true, actions: true });
}

/**
 * The fields that are filled in, typed as the API wants them.
 * @param {HTMLFormElement} form
 */
function fieldsOf(form) {
  /** @type {Record<string, string | number | boolean>} */
  const fields = {};
  for (const field of form.elements) {
    if (field instanceof HTMLSelectElement) fields[field.name] = field.value;
    if (!(field instanceof HTMLInputElement) || field.value === "") continue;
    if (field.type === "checkbox") fields[field.name] = field.checked;
    else if (field.type === "number") fields[field.name] = field.valueAsNumber;
    else if (field.type === "datetime-local") fields[field.name] = new Date(field.value).toISOString();
    else fields[field.name] = field.value;
  }
  return fields;
}

/**
 * @param {string} name
 * @param {(fields: ReturnType<typeof fieldsOf>, key: string) => Promise<import("./common.js").Reply>} send
 */
function dialog(name, send) {
  const [box, form] = [find(`${name}-dialog`, HTMLDialogElement), find(name, HTMLFormElement)];
  // One idempotency key for each opening, so that a double click or a retry restocks once.
  let key = "";
  find(`open-${name}`, HTMLElement).addEventListener("click", () => {
    key = `console-${crypto.getRandomValues(new BigUint64Array(2)).join("-")}`;
    offerChoices();
    form.reset();
    say(`${name}-problem`, "");
    box.showModal();
  });
  find(`close-${name}`, HTMLElement).addEventListener("click", () => box.close());
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    const reply = await send(fieldsOf(form), key);
    if (reply.ok) box.close();
    else say(`${name}-problem`, reply.body.detail);
  });
}

function offerChoices() {
  if (!overview) return;
  find("store-choice", HTMLElement).replaceChildren(...overview.stores.map(({ name }) => new Option(name, name)));
  find("known-items", HTMLElement).replaceChildren(...overview.items.map(({ id }) => new Option(id, id)));
}

dialog("create", (body) => call("/v1/items", { credential, body }));
dialog("restock", ({ item = "", ...body }, key) => {
  const headers = { "idempotency-key": key };
  return call(`/v1/items/${encodeURIComponent(item)}/adjustments`, { credential, body, headers });
});
find("sign-out", HTMLElement).addEventListener("click", () => signIn(""));
find("sign-in", HTMLElement).addEventListener("submit", (event) => {
  event.preventDefault();
  signIn(find("key", HTMLInputElement).value.trim());
  refresh();
});

signIn(credential);
for (;;) await Promise.all([refresh(), sleep(1000)]);
