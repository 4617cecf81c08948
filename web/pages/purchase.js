// One buyer's way from the button to an order. It knows the API, and nothing of the page.

import { call, sleep, stored } from "./common.js";

/**
 * @typedef {object} Order
 * @property {string} id
 * @property {number} quantity
 * @property {number} refunded
 * @property {{variant: string}[]} [lines]
 * @property {"reserved" | "confirmed" | "cancelled" | "expired" | "refunded"} status
 * @property {string | null} expires_at
 *
 * @typedef {{quantity: number, variant?: string | undefined}} Units
 * @typedef {{challenge: string, picture: string}} Challenge
 * @typedef {import("./common.js").Reply} Reply
 */

const TRIES_MAX = 30;
const KEY_PREFIX = "sale-page-";

/** @type {Record<string, string>} */
const REASONS = {
  sold_out: "Sold out. Units come back when someone's hold runs out.",
  insufficient_stock: "There are not that many left. Try fewer.",
  limit_reached: "That would be more than the limit per buyer.",
  not_started: "The sale has not started yet.",
  paused: "The sale is paused. Try again in a while.",
  ended: "The sale has ended.",
  not_found: "This sale is no longer available.",
  unauthorized: "Your sign-in has expired. Open this page from the shop again.",
  wrong_answer: "That was not it. Try this one.",
  challenge_required: "That took too long. Try this one.",
};

/** @param {Order} order */
export const isLive = (order) => order.status === "reserved" || order.status === "confirmed";

export class Purchase {
  /** @type {Order | null} */
  order = null;
  /** @type {Challenge | null} */
  challenge = null;
  note = "";
  busy = false;

  #item;
  #token;
  #memo;
  /** @type {Units} */
  #units = { quantity: 1 };
  /**
   * The idempotency key counts this buyer's orders, and is not random. So a second click, a reload,
   * another tab and another device all send the same key, and get the same order.
   */
  #attempt = 1;

  /**
   * @param {string} item percent-encoded
   * @param {string} token
   */
  constructor(item, token) {
    this.#item = item;
    this.#token = token;
    this.#memo = `hotrow attempt ${item} ${subject(token)}`;
  }

  /** Finds the order again after a reload. Someone who never ordered here costs the database nothing. */
  resume() {
    return this.#step(async () => {
      const attempt = Number(stored("localStorage", this.#memo));
      if (!attempt) return;
      this.#attempt = attempt;
      await this.#findOrder(`key=${KEY_PREFIX}${attempt}`);
    });
  }

  /**
   * @param {Units} units
   * @param {boolean} hasChallenge
   */
  buy(units, hasChallenge) {
    return this.#step(() => {
      this.#units = units;
      return hasChallenge ? this.#getChallenge() : this.#place(`/v1/items/${this.#item}/orders`);
    });
  }

  redraw() {
    return this.#step(() => this.#getChallenge());
  }

  /** @param {number} answer */
  solve(answer) {
    return this.#step(async () => {
      const body = { challenge: this.challenge?.challenge, answer };
      const reply = await call(`/v1/sales/${this.#item}/links`, { credential: this.#token, body });
      if (!reply.ok) return this.#refused(reply);
      this.challenge = null;
      await this.#place(reply.body.url);
    });
  }

  cancel() {
    return this.#step(async () => {
      const reply = await this.#persist(`/v1/items/${this.#item}/orders/${this.order?.id}/cancel`, {});
      if (reply.ok) this.order = reply.body;
      else await this.#refused(reply);
    });
  }

  /** Puts this order aside, to make way for a new one. */
  startOver() {
    if (!this.order) return;
    this.order = null;
    this.note = "";
    this.#attempt += 1;
  }

  /** Learns whether a hold has been paid or has run out. */
  async refresh() {
    const order = this.order;
    if (order?.status !== "reserved") return;
    const reply = await call(`/v1/items/${this.#item}/orders/${order.id}`, { credential: this.#token });
    if (reply.ok && this.order === order) this.order = reply.body;
  }

  /** @param {() => Promise<void>} work */
  async #step(work) {
    if (this.busy) return;
    this.busy = true;
    this.note = "";
    await work().finally(() => {
      this.busy = false;
    });
  }

  async #getChallenge() {
    const reply = await this.#persist(`/v1/sales/${this.#item}/challenges`, {});
    this.challenge = reply.ok ? reply.body : null;
    if (!reply.ok) this.note = reason(reply);
  }

  /** @param {string} url */
  async #place(url) {
    for (; ; this.#attempt += 1) {
      const key = KEY_PREFIX + stored("localStorage", this.#memo, String(this.#attempt));
      const headers = { "idempotency-key": key, prefer: "respond-async, wait=2" };
      const reply = await this.#persist(url, this.#units, headers);
      if (reply.status === 201) this.order = reply.body;
      else if (reply.body.order) this.order = reply.body.order;
      else if (reply.body.code === "key_reused") await this.#findOrder(`key=${key}`);
      else return this.#refused(reply);
      // An order that ended on another device, or long ago, has used up its key.
      if (!this.order || isLive(this.order)) return;
      this.order = null;
    }
  }

  /** @param {string} query */
  async #findOrder(query) {
    const reply = await this.#persist(`/v1/items/${this.#item}/orders?${query}`);
    if (reply.ok) this.order = reply.body.data[0] ?? null;
    else this.note = reason(reply);
  }

  /** @param {Reply} reply */
  async #refused(reply) {
    if (["wrong_answer", "challenge_required"].includes(reply.body.code)) await this.#getChallenge();
    this.note ||= reason(reply);
  }

  /**
   * Sends the same request until it is decided. Each that comes through here is safe to repeat.
   * @param {string} path
   * @param {object} [body]
   * @param {Record<string, string>} [headers]
   */
  async #persist(path, body, headers) {
    for (let tries = 1; ; tries += 1) {
      const reply = await call(path, { credential: this.#token, body, headers });
      const mayPass = reply.status >= 500 && reply.body.code !== "data_damaged";
      const undecided = [0, 202, 429].includes(reply.status) || mayPass;
      this.note = "";
      if (!undecided || tries === TRIES_MAX) return reply;
      this.note = reply.status === 202 ? "You are in the queue. Keep this page open." : "It is busy. Still trying…";
      // With jitter, or a crowd that was turned away together would come back together.
      await sleep((retryAfter(reply) + Math.random()) * 1000);
    }
  }
}

/** @param {Reply} reply */
const retryAfter = (reply) => Number(reply.headers.get("retry-after")) || 1;

/** @param {Reply} reply */
function reason(reply) {
  const { code = "" } = reply.body;
  if (code === "sold_out" && reply.body.variant) return "That one is sold out. Choose another.";
  if (code === "rate_limited") return `Too many tries. Wait ${retryAfter(reply)} seconds.`;
  if (code.startsWith("order_")) return `This order is already ${code.slice("order_".length)}.`;
  return REASONS[code] ?? "That did not go through. It is safe to try again.";
}

/**
 * The buyer that a token names, to keep apart those who share a browser. The server does the checking.
 * @param {string} token
 */
function subject(token) {
  try {
    return String(JSON.parse(atob((token.split(".")[1] ?? "").replaceAll("-", "+").replaceAll("_", "/"))).sub);
  } catch {
    return "";
  }
}
