// @ts-check
// Polls status.json, and works out rates from the differences between answers.
// Figures reach the page as text only, never as markup.

/**
 * @typedef {{name: string, hits: number, misses: number, errors: number, queries: number, hot_hits: number,
 *   near_misses: number, shadow_matches: number, shadow_mismatches: number}} Rule
 * @typedef {{version: string, uptime_seconds: number, not_ready?: string, commands: number, clients: number,
 *   lanes: number, own_connections: number, loads_waiting: number, hot_cache_bytes: number,
 *   hot_cache_entries: number, redis: {node: string, up: boolean}[], mysql_up: boolean, breaker_open: boolean,
 *   feed: {state: string, lag_seconds: number}, total: Rule, rules: Rule[]}} Status
 * @typedef {"good" | "warn" | "bad" | ""} Tone
 */

const POLL_MS = 1000;
const TIMEOUT_MS = 5000;
const HISTORY_SECONDS = 60;
const NOW_SECONDS = 10;
const LATE_FEED_SECONDS = 5;

/** @type {Record<string, [string, Tone]>} */
const FEED_STATES = {
  following: ["Following", "good"],
  standby: ["Standing by", "good"],
  catching_up: ["Catching up", "warn"],
  off: ["Off", ""],
};

/** @type {(Status & {byName: Map<string, Rule>})[]} oldest first */
let history = [];

const count = new Intl.NumberFormat("en", { maximumFractionDigits: 0 }).format;
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 }).format;

/** @param {number} share NaN when there is nothing to divide */
const percent = (share) => (Number.isNaN(share) ? "–" : `${(share * 100).toFixed(1)}%`);

/** @param {number} n @param {string} one @param {string} [many] */
const plural = (n, one, many = `${one}s`) => `${count(n)} ${n === 1 ? one : many}`;

/** @param {Rule} [rule] */
const lookups = (rule) => (rule ? rule.hits + rule.misses + rule.errors : 0);

/** @param {Rule} rule @param {Rule} [before] */
const hitRate = (rule, before) => (rule.hits - (before?.hits ?? 0)) / (lookups(rule) - lookups(before));

/** @param {number} seconds */
function duration(seconds) {
  if (seconds < 1) return `${count(seconds * 1000)} ms`;
  if (seconds < 120) return `${count(seconds)} s`;
  if (seconds < 7200) return `${count(seconds / 60)} min`;
  if (seconds < 172800) return `${count(seconds / 3600)} h`;
  return `${count(seconds / 86400)} days`;
}

/** @param {string} selector @param {ParentNode} [within] */
const find = (selector, within = document) => /** @type {HTMLElement} */ (within.querySelector(selector));

/** @param {string} id @param {string} figure @param {string} detail @param {Tone} [tone] */
function showCard(id, figure, detail, tone = "") {
  find(`#${id}`).dataset.tone = tone;
  find(`#${id} strong`).textContent = figure;
  find(`#${id} p`).textContent = detail;
}

/** @param {string} state @param {Tone} tone @param {string} [problem] */
function showState(state, tone, problem = "") {
  find("#state").textContent = state;
  find("#state").dataset.tone = tone;
  find("#problem").textContent = problem;
  find("#problem").hidden = !problem;
}

/** @param {Status} status */
function showHealth({ redis, mysql_up, breaker_open, loads_waiting, feed, rules, lanes, own_connections }) {
  const down = redis.filter(({ up }) => !up).map(({ node }) => node);
  const connections = `${plural(lanes, "lane")}, ${plural(own_connections, "own connection")}`;
  if (redis.length === 0) showCard("redis", "Down", "No node is known yet", "bad");
  else if (down.length > 0) showCard("redis", "Down", `No answer from ${down.join(", ")}`, "bad");
  else showCard("redis", "Up", `${plural(redis.length, "node")}, ${connections}`, "good");

  if (breaker_open) showCard("mysql", "Breaker open", "Hits are served; misses fail at once", "bad");
  else if (mysql_up) showCard("mysql", "Up", `${plural(loads_waiting, "load")} waiting`, "good");
  else if (rules.length === 0) showCard("mysql", "Not used", "There are no rules");
  else showCard("mysql", "Down", "Hits are served; misses fail", "bad");

  const [state, tone] = FEED_STATES[feed.state] ?? [feed.state.replace(/^./, (first) => first.toUpperCase()), "bad"];
  const late = tone === "good" && feed.lag_seconds > LATE_FEED_SECONDS;
  const detail = feed.state === "off" ? "Keys go by DEL and TTL only" : `${duration(feed.lag_seconds)} behind`;
  showCard("feed", state, detail, late ? "warn" : tone);
}

/** @param {Status} status @param {Status} before */
function showTraffic(status, before) {
  const { total } = status;
  const seconds = status.uptime_seconds - before.uptime_seconds;
  const saved = Math.max(0, total.hits + total.misses - total.queries);
  const hotShare = total.hits > 0 ? `, ${percent(total.hot_hits / total.hits)} of hits` : "";
  showCard("hit-rate", percent(hitRate(total)), `Since start; ${percent(hitRate(total, before.total))} now`);
  showCard("saved", compact(saved), `${plural(lookups(total), "lookup")}, ${plural(total.queries, "SELECT")}`);
  showCard("commands", seconds > 0 ? compact((status.commands - before.commands) / seconds) : "–", plural(status.clients, "client"));
  showCard("hot", `${(status.hot_cache_bytes / 2 ** 20).toFixed(1)} MiB`, plural(status.hot_cache_entries, "entry", "entries") + hotShare);
}

/** Draws a rule's hit rate between polls, with gaps where it was idle. @param {string} name @param {number} now */
function sparkline(name, now) {
  let path = "";
  let drawing = false;
  for (let i = 1; i < history.length; i++) {
    const rule = history[i].byName.get(name);
    const rate = rule ? hitRate(rule, history[i - 1].byName.get(name)) : NaN;
    if (!Number.isNaN(rate)) {
      const x = 118 - (116 * (now - history[i].uptime_seconds)) / HISTORY_SECONDS;
      path += `${drawing ? "L" : "M"}${x.toFixed(1)} ${(25 - 22 * rate).toFixed(1)}h0`;
    }
    drawing = !Number.isNaN(rate);
  }
  return path;
}

/** @param {Rule} rule */
function note({ shadow_matches, shadow_mismatches, near_misses }) {
  const notes = [];
  const compared = shadow_matches + shadow_mismatches;
  if (compared > 0) notes.push(`shadow: ${count(shadow_mismatches)} of ${count(compared)} differ`);
  if (near_misses > 0) notes.push(plural(near_misses, "near miss", "near misses"));
  return notes.join("; ");
}

/** @param {Rule} rule @param {Rule | undefined} before @param {number} seconds @param {number} now */
function ruleRow(rule, before, seconds, now) {
  const row = document.importNode(/** @type {HTMLTemplateElement} */ (find("#rule")).content, true);
  const cells = {
    name: rule.name,
    note: note(rule),
    now: percent(hitRate(rule, before)),
    overall: percent(hitRate(rule)),
    lookups: seconds > 0 ? count((lookups(rule) - lookups(before)) / seconds) : "–",
    hits: count(rule.hits),
    misses: count(rule.misses),
    errors: count(rule.errors),
    queries: count(rule.queries),
  };
  for (const [name, text] of Object.entries(cells)) find(`.${name}`, row).textContent = text;
  if (rule.errors > 0) find(".errors", row).dataset.tone = "bad";
  find("path", row).setAttribute("d", sparkline(rule.name, now));
  return row;
}

/** @param {Status} status */
function show(status) {
  const now = status.uptime_seconds;
  const restarted = history.some((past) => past.uptime_seconds > now);
  history = history.filter((past) => !restarted && now - past.uptime_seconds <= HISTORY_SECONDS);
  history.push({ ...status, byName: new Map(status.rules.map((rule) => [rule.name, rule])) });
  const before = history.filter((past) => now - past.uptime_seconds <= NOW_SECONDS)[0];

  find("#build").textContent = `${status.version} · up ${duration(now)}`;
  showState(status.not_ready ? "Not ready" : "Ready", status.not_ready ? "bad" : "good", status.not_ready);
  showHealth(status);
  showTraffic(status, before);
  const seconds = now - before.uptime_seconds;
  find("#rules").replaceChildren(...status.rules.map((rule) => ruleRow(rule, before.byName.get(rule.name), seconds, now)));
  find("#no-rules").hidden = status.rules.length > 0;
}

async function poll() {
  try {
    const response = await fetch("status.json", { signal: AbortSignal.timeout(TIMEOUT_MS) });
    show(await response.json());
    document.body.classList.remove("stale");
  } catch {
    showState("Unreachable", "bad", "The proxy does not answer. These are its last figures.");
    document.body.classList.add("stale");
  }
  setTimeout(poll, POLL_MS);
}

poll();
