// Draws the deployment's overview, and judges its health.

import { find, say, show } from "./common.js";
import { Chart, element, figure, toned } from "./widgets.js";

/**
 * @typedef {object} Overview what GET /v1/overview returns
 * @property {number} orders_per_second
 * @property {number} views_per_second
 * @property {Record<string, number>} refusals_per_second
 * @property {{p50: number, p99: number} | null} latency_seconds
 * @property {HotItem[]} items
 * @property {{name: string, engine: string, up: boolean}[]} stores
 * @property {{listen: string, late: boolean}[]} instances
 * @property {boolean} partial
 * @property {Move[] | null} moves
 *
 * @typedef {object} Move
 * @property {string} item
 * @property {string} from
 * @property {string} to
 * @property {string} stage
 * @property {number} ledger_rows
 * @property {number} ledger_rows_copied
 * @property {boolean} running
 *
 * @typedef {object} HotItem
 * @property {string} id
 * @property {{title: string | null, store: string, available: number, reserved: number, sold: number} | null} item
 * @property {number} requests_per_second
 * @property {number} lane_depth
 * @property {number | null} batch_size
 */

/** These mean that the service is in trouble. Other refusals are a sale doing its job. */
const FAILURES = ["overloaded", "unavailable", "outcome_unknown"];
const SLOW_SECONDS = 1;

const charts = {
  orders: new Chart("orders", "per second"),
  refusals: new Chart("refusals", "per second"),
  latency: new Chart("latency", "ms"),
  views: new Chart("views", "per second"),
};

/**
 * @param {string} tone
 * @param {string} text
 */
export function announce(tone, text) {
  say("verdict", text);
  toned(find("verdict", HTMLElement), tone);
}

/** @param {Overview} overview */
export function draw(overview) {
  const { items, stores, instances, moves } = overview;
  announce(...verdict(overview));
  drawCharts(overview);
  find("items", HTMLElement).replaceChildren(...items.map(itemRow));
  show({ "no-items": items.length === 0 });
  fill("stores", stores, ({ name, engine, up }) => [name, engine, up ? "good" : "bad", up ? "Up" : "Down"]);
  fill("instances", instances, ({ listen, late }) => [listen, "", late ? "warn" : "good", late ? "Late" : "Reporting"]);
  fill("moves", moves, ({ item, from, to, stage, running, ledger_rows, ledger_rows_copied }) => {
    const progress = stage === "copying" ? ` ${Math.floor((100 * ledger_rows_copied) / (ledger_rows || 1))}%` : "";
    return [
      item,
      `${from} → ${to}${running ? "" : ", no migrator"}`,
      running ? "cool" : "warn",
      words(stage) + progress,
    ];
  });
}

/**
 * The worst that is true.
 * @param {Overview} overview
 * @returns {[tone: string, text: string]}
 */
function verdict({ stores, instances, partial, refusals_per_second, latency_seconds }) {
  const down = stores.filter(({ up }) => !up).map(({ name }) => name);
  const failures = sum(FAILURES.map((code) => refusals_per_second[code] ?? 0));
  if (down.length > 0) return ["bad", `Store down: ${down.join(", ")}`];
  if (failures > 0) return ["bad", `${figure(failures)} orders a second are failing`];
  if (partial) return ["warn", "Showing this instance only"];
  if (instances.some(({ late }) => late)) return ["warn", "An instance has stopped reporting"];
  if ((latency_seconds?.p99 ?? 0) > SLOW_SECONDS) return ["warn", "Orders are slow"];
  return ["good", "Healthy"];
}

/** @param {Overview} overview */
function drawCharts({ orders_per_second, views_per_second, refusals_per_second, latency_seconds: latency, items }) {
  const refusals = Object.entries(refusals_per_second).sort(([, a], [, b]) => b - a);
  const causes = refusals.map(([code, rate]) => `${words(code)} ${figure(rate)}`).join(" · ");
  charts.orders.add(orders_per_second, `${figure(sum(items.map((item) => item.lane_depth)))} waiting in lanes`);
  charts.refusals.add(sum(Object.values(refusals_per_second)), causes || "None");
  charts.latency.add(latency && latency.p99 * 1000, latency ? `Median ${figure(latency.p50 * 1000)} ms` : "No orders");
  charts.views.add(views_per_second, "Served from memory");
}

/** @param {HotItem} hot */
function itemRow({ id, item, requests_per_second, lane_depth, batch_size }) {
  const cell = (/** @type {(Node | string)[]} */ ...children) => element("td", "", ...children);
  const numbers = [item?.available, item?.reserved, item?.sold, requests_per_second, lane_depth, batch_size];
  return element(
    "tr",
    "",
    cell(element("span", "name", id), element("span", "muted", item?.title ?? "")),
    cell(item?.store ?? "Not reachable"),
    cell(item ? stockBar(item) : ""),
    ...numbers.map((number) => cell(typeof number === "number" ? figure(number) : "–")),
  );
}

/** @param {{available: number, reserved: number, sold: number}} stock */
function stockBar({ available, reserved, sold }) {
  const parts = Object.entries({ hot: sold, warn: reserved }).map(([tone, units]) => {
    const part = toned(element("div", ""), tone);
    part.style.width = `${(100 * units) / (available + reserved + sold || 1)}%`;
    return part;
  });
  return Object.assign(element("div", "bar", ...parts), { title: "Sold, reserved, available" });
}

/**
 * @template T
 * @param {string} id
 * @param {T[] | null} entries null if they could not be read
 * @param {(entry: T) => [name: string, detail: string, tone: string, status: string]} describe
 */
function fill(id, entries, describe) {
  const rows = (entries ?? []).map(describe).map(([name, detail, tone, status]) => {
    const pill = toned(element("span", "pill", status), tone);
    return element("li", "", element("span", "name", name), element("span", "muted", detail), pill);
  });
  if (rows.length === 0) rows.push(element("li", "muted", entries ? "None" : "Unknown while a store does not answer"));
  find(id, HTMLElement).replaceChildren(...rows);
}

/** @param {number[]} numbers */
const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);

/** @param {string} code */
const words = (code) => code.charAt(0).toUpperCase() + code.slice(1).replaceAll("_", " ");
