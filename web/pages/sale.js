// The sale page: follows the public view, and shows where the buyer's purchase stands.

import { call, find, say, show, sleep, takeCredential } from "./common.js";
import { isLive, Purchase } from "./purchase.js";

/**
 * @typedef {object} Sale
 * @property {string} id
 * @property {keyof typeof STATES} state
 * @property {number} available
 * @property {string | null} title
 * @property {string | null} description
 * @property {number | null} price
 * @property {string | null} currency
 * @property {number | null} minor_digits
 * @property {Variant[]} [variants]
 * @property {number} per_buyer_limit
 * @property {number} hold_seconds
 * @property {string | null} starts_at
 * @property {string | null} ends_at
 * @property {boolean} challenge
 * @property {string} [checkout_url]
 *
 * @typedef {{id: string, title: string | null, price: number | null, available: number}} Variant
 */

const STATES = {
  not_started: { badge: "Starts soon", tone: "cool", button: "Not open yet" },
  open: { badge: "On sale now", tone: "good", button: "Buy now" },
  sold_out: { badge: "Sold out", tone: "bad", button: "Sold out" },
  paused: { badge: "Paused", tone: "cool", button: "The sale is paused" },
  ended: { badge: "Ended", tone: "muted", button: "The sale has ended" },
};
const ORDER_HEADINGS = {
  reserved: "It is reserved for you",
  confirmed: "It is yours",
  cancelled: "Your hold was cancelled",
  expired: "Your hold ran out",
  refunded: "Your order was refunded",
};

const item = location.pathname.slice("/sale/".length);
const token = takeCredential("token");
const purchase = new Purchase(item, token);
const [quantity, answer] = [find("quantity", HTMLInputElement), find("answer", HTMLInputElement)];
const choice = find("variant", HTMLSelectElement);

/** @type {Sale | null} */
let sale = null;
/**
 * The server's clock less this page's. Each `Date` header is rounded down and arrives late, so the
 * largest difference seen is the best, and the countdown never ends early.
 */
let clockOffset = -Infinity;

const now = () => performance.now() + (Number.isFinite(clockOffset) ? clockOffset : performance.timeOrigin);

async function followSale() {
  for (;;) {
    const reply = await call(`/v1/sales/${item}`);
    const offset = Date.parse(reply.headers.get("date") ?? "") - performance.now();
    if (offset > clockOffset) clockOffset = offset;
    if (reply.ok) sale = reply.body;
    if ([400, 404].includes(reply.status)) {
      sale = null;
      say("title", "There is no such sale");
    }
    render();
    await pause(2);
  }
}

async function followOrder() {
  await purchase.resume();
  for (;;) {
    await pause(4);
    await purchase.refresh();
  }
}

/**
 * Jitter spreads a crowd's polls, and a tab in the background makes none.
 * @param {number} seconds
 */
async function pause(seconds) {
  await sleep(seconds * (750 + Math.random() * 500));
  while (document.hidden) await sleep(500);
}

/**
 * The clock opens and closes the sale, so that nobody waits for a cache.
 * @param {Sale} sale
 * @returns {Sale["state"]}
 */
function stateOf(sale) {
  if (sale.state === "ended" || now() >= Date.parse(sale.ends_at ?? "")) return "ended";
  if (sale.state === "paused") return "paused";
  if (sale.state === "not_started" && now() < Date.parse(sale.starts_at ?? "")) return "not_started";
  return sale.available > 0 ? "open" : "sold_out";
}

function render() {
  show({ counter: !!sale, state: !!sale, price: !!sale, description: !!sale });
  if (!sale) return;
  const [state, { order, challenge, busy }] = [stateOf(sale), purchase];
  document.title = sale.title ?? sale.id;
  say("title", sale.title ?? sale.id);
  say("description", sale.description);
  renderVariants(sale.variants ?? []);
  const { price } = sale.variants?.find(({ id }) => id === choice.value) ?? sale;
  say("price", price === null ? "" : money(price, sale));
  say("state", STATES[state].badge);
  find("state", HTMLElement).dataset.tone = STATES[state].tone;
  say("available", sale.available.toLocaleString());
  say("terms", `Limit ${sale.per_buyer_limit} per buyer. An order is held for ${span(sale.hold_seconds)}.`);
  say("note", token ? purchase.note : "To buy, sign in at the shop and follow its link to this page.");
  find("note", HTMLElement).dataset.tone = busy || !token ? "cool" : "warn";

  show({ offer: !order && !challenge, challenge: !!challenge, order: !!order });
  show({ "how-many": sale.per_buyer_limit > 1 && state === "open" });
  quantity.max = String(sale.per_buyer_limit);
  say("buy", busy ? "One moment…" : STATES[state].button);
  // A disabled button would drop the keyboard's focus, so one that is only busy stays enabled.
  find("buy", HTMLButtonElement).disabled = !token || state !== "open";

  if (order?.status === "reserved") renderCountdown("Held for", order.expires_at);
  else if (state === "not_started") renderCountdown("Starts in", sale.starts_at);
  else renderCountdown("Ends in", state === "ended" ? null : sale.ends_at);
  if (challenge) renderChallenge(challenge.picture);
  if (order) renderOrder(sale, order, state === "open");
}

/**
 * Changes only what differs, since a list that is rebuilt would close under the buyer's finger.
 * @param {Variant[]} variants
 */
function renderVariants(variants) {
  show({ which: variants.length > 1 });
  choice.disabled = variants.length === 0;
  // The blank first option makes the buyer choose.
  const options = variants.map(({ id, title, available }) => ({
    value: id,
    text: (title ?? id) + (available > 0 ? "" : " (sold out)"),
    disabled: available === 0,
  }));
  if (variants.length > 1) options.unshift({ value: "", text: "", disabled: false });
  if (choice.length !== options.length) choice.length = options.length;
  for (const [position, { value, text, disabled }] of options.entries()) {
    const option = choice.item(position);
    if (option && (option.value !== value || option.textContent !== text)) {
      Object.assign(option, { value, textContent: text, disabled });
    }
  }
}

/**
 * @param {string} label
 * @param {string | null} until
 */
function renderCountdown(label, until) {
  show({ timing: !!until });
  if (!until) return;
  const seconds = Math.max(0, Math.ceil((Date.parse(until) - now()) / 1000));
  const [days, time] = [Math.floor(seconds / 86_400), new Date(seconds * 1000).toISOString().slice(-13, -5)];
  say("countdown-label", label);
  say("countdown", days ? `${days}d ${time.slice(0, 2)}h` : time.replace(/^00:/, ""));
}

/** @param {string} url */
function renderChallenge(url) {
  const picture = find("picture", HTMLImageElement);
  if (picture.src === url) return;
  picture.src = url;
  answer.value = "";
  answer.focus();
}

/**
 * @param {Sale} sale
 * @param {import("./purchase.js").Order} order
 * @param {boolean} isOpen
 */
function renderOrder(sale, order, isOpen) {
  const isHeld = order.status === "reserved";
  say("order-status", ORDER_HEADINGS[order.status]);
  find("order-status", HTMLElement).dataset.tone = isLive(order) ? "good" : "muted";
  const units = `${order.quantity} ${order.quantity === 1 ? "unit" : "units"}`;
  const names = (order.lines ?? []).map(
    ({ variant }) => sale.variants?.find(({ id }) => id === variant)?.title ?? variant,
  );
  say("order-summary", [`Order ${order.id}`, units, ...names].join(" · "));
  const mayHaveMore = !isLive(order) || order.quantity - order.refunded < sale.per_buyer_limit;
  show({ cancel: isHeld, checkout: isHeld && !!sale.checkout_url, again: isOpen && !isHeld && mayHaveMore });
  if (sale.checkout_url) {
    const url = new URL(sale.checkout_url);
    url.searchParams.set("item", sale.id);
    url.searchParams.set("order", order.id);
    find("checkout", HTMLAnchorElement).href = url.href;
  }
}

/**
 * A browser's own digits for a currency are those that it displays, which for some are fewer than ISO 4217's.
 * @param {number} minorUnits
 * @param {Sale} sale
 */
function money(minorUnits, { currency, minor_digits }) {
  if (!currency) return minorUnits.toLocaleString();
  const digits = minor_digits ?? 2;
  const options = { currency, minimumFractionDigits: digits, maximumFractionDigits: digits };
  return (minorUnits / 10 ** digits).toLocaleString(undefined, { style: "currency", ...options });
}

/** @param {number} seconds */
function span(seconds) {
  const [unit, size] = seconds % 3600 === 0 ? ["hour", 3600] : seconds % 60 === 0 ? ["minute", 60] : ["second", 1];
  return (seconds / size).toLocaleString("en", { style: "unit", unit, unitDisplay: "long" });
}

/**
 * @param {string} id
 * @param {"click" | "submit"} type
 * @param {() => Promise<void> | void} action
 */
function on(id, type, action) {
  find(id, HTMLElement).addEventListener(type, async (event) => {
    event.preventDefault();
    // The second half of a double click can land on a button that the first half brought up.
    if (event instanceof MouseEvent && event.detail > 1) return;
    await action();
    render();
    if (!purchase.challenge) find(purchase.order ? "order-status" : "buy", HTMLElement).focus();
  });
}

on("offer", "submit", () =>
  purchase.buy({ quantity: quantity.valueAsNumber, variant: choice.value || undefined }, !!sale?.challenge),
);
on("challenge", "submit", () => purchase.solve(Number(answer.value)));
on("redraw", "click", () => purchase.redraw());
on("cancel", "click", () => purchase.cancel());
on("again", "click", () => purchase.startOver());
setInterval(render, 100);
followSale();
if (token) followOrder();
