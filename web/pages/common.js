// What both pages need. Text reaches a page only as text nodes: the content security policy refuses markup.

/**
 * @template {Element} T
 * @param {string} id
 * @param {new () => T} type
 */
export function find(id, type) {
  const element = document.getElementById(id);
  if (!(element instanceof type)) throw new Error(`#${id} is missing`);
  return element;
}

/**
 * Sets an element's text, and hides it if there is none. A screen reader would repeat a text that is set again.
 * @param {string} id
 * @param {string | null | undefined} text
 */
export function say(id, text) {
  const element = find(id, HTMLElement);
  if (element.textContent !== (text ?? "")) element.textContent = text ?? "";
  element.hidden = !text;
}

/** @param {Record<string, boolean>} visibility by id */
export function show(visibility) {
  for (const [id, visible] of Object.entries(visibility)) find(id, HTMLElement).hidden = !visible;
}

/** @param {number} milliseconds */
export const sleep = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

/**
 * Reads and writes one stored value. A browser may block storage, and then nothing is remembered.
 * @param {"localStorage" | "sessionStorage"} area
 * @param {string} name
 * @param {string} [value]
 */
export function stored(area, name, value) {
  try {
    if (value !== undefined) window[area].setItem(name, value);
    return window[area].getItem(name) ?? "";
  } catch {
    return value ?? "";
  }
}

/**
 * A credential arrives as `#name=...`, which no request or referrer carries. It moves from the address
 * bar to this tab's storage, so that it is not copied along with the link.
 * @param {string} name
 */
export function takeCredential(name) {
  const given = () => new URLSearchParams(location.hash.slice(1)).get(name) ?? undefined;
  // A link that differs only in its fragment loads nothing by itself.
  addEventListener("hashchange", () => given() && location.reload());
  const credential = stored("sessionStorage", `hotrow ${name}`, given());
  if (given()) history.replaceState(null, "", location.pathname + location.search);
  return credential;
}

/**
 * @typedef {object} Reply
 * @property {number} status 0 if no answer came
 * @property {boolean} ok
 * @property {any} body
 * @property {Headers} headers
 */

/**
 * Never throws.
 * @param {string} path
 * @param {{credential?: string, body?: object, headers?: Record<string, string>}} [options] a body makes it a POST
 * @returns {Promise<Reply>}
 */
export async function call(path, { credential, body, headers } = {}) {
  try {
    const response = await fetch(path, {
      method: body ? "POST" : "GET",
      headers: {
        ...(credential && { authorization: `Bearer ${credential}` }),
        ...(body && { "content-type": "application/json" }),
        ...headers,
      },
      body: body && JSON.stringify(body),
      signal: AbortSignal.timeout(15_000),
    });
    const { status, ok } = response;
    // A proxy's own error page is not JSON.
    const json = await (ok ? response.json() : response.json().catch(() => ({ detail: `HTTP ${status}` })));
    return { status, ok, body: json, headers: response.headers };
  } catch {
    return { status: 0, ok: false, body: { detail: "the server did not answer" }, headers: new Headers() };
  }
}
