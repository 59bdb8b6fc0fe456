const POLL_MS = 1000;
const RAW_PATHS = ["metrics", "openapi.json"];

const $ = (id) => document.getElementById(id);
const address = new URLSearchParams(location.search);
// A link cannot carry the token, so the page fetches these itself.
const rawPath = RAW_PATHS.find((path) => path === address.get("show"));
let chosen = address.get("model");
let latest;

async function request(path, query = {}, body) {
  const given = Object.entries(query).filter(([, value]) => value != null);
  // No real token has these characters, and a header cannot carry some of them.
  const token = sessionStorage.getItem("token")?.replace(/[^!-~]/g, " ? ");
  const response = await fetch(`${path}?${new URLSearchParams(given)}`, {
    method: body ? "POST" : "GET",
    body: body && JSON.stringify(body),
    headers: token ? { Authorization: `Bearer ${token}` } : {},
    signal: AbortSignal.timeout(10_000),
  });
  if (response.ok) return response;
  const refusal = await response.json().catch(() => ({ error: `The answer was HTTP ${response.status}.` }));
  throw Object.assign(new Error(refusal.error), { status: response.status });
}

const ask = async (...parts) => (await request(...parts)).json();
const explainFailure = (error) => (error.status ? error.message : "The service is not answering.");

/** `live` is false when the figures on the page are from before. */
function showStatus(status, notice, { link, live = false } = {}) {
  $("status").textContent = $("status").dataset.status = status;
  const [text, anchor] = $("notice").children;
  $("notice").hidden = !notice;
  if (text.textContent !== notice) text.textContent = notice;
  anchor.hidden = !link;
  anchor.href = link ?? "";
  // An outage says nothing about the token, and must not take the form from someone who is typing.
  if (status !== "offline") $("login").hidden = status !== "locked";
  document.querySelector("main").classList.toggle("stale", !live);
}

function showFailure(error) {
  if (error.status !== 401) showStatus("offline", explainFailure(error));
  else showStatus("locked", sessionStorage.getItem("token") && "That token was refused.");
}

function showFigures(figures) {
  for (const [id, value] of Object.entries(figures)) {
    $(id).textContent = value >= 1000 ? Math.round(value).toLocaleString("en") : formatNumber(value);
  }
}

function showControls({ name, target, horizon, inputs, keyed, models, model }) {
  document.title = $("name").textContent = name;
  $("task").textContent = `predicts ${target}${horizon ? ` ${horizon} ahead` : ""} from ${inputs.join(", ") || "its own past"}`;
  $("picker").hidden = !keyed;
  $("model-count").textContent = `Model (of ${models.toLocaleString("en")})`;
  if (document.activeElement !== $("model")) $("model").value = model ?? "";
  if (JSON.stringify(inputs) !== JSON.stringify(latest?.inputs)) {
    $("inputs").replaceChildren(...inputs.map((input) => element("label", {}, input, element("input"))));
  }
}

async function showLive() {
  const model = chosen;
  const live = await ask("live", { model });
  if (model !== chosen) return;
  document.querySelector("main").hidden = false;
  showStatus(live.status, live.notice, { link: live.elsewhere, live: true });
  showControls(live);
  showFigures(live.figures);
  showCards($("cards"), live.cards);
  latest = live;
}

async function showRaw() {
  if ($("raw").textContent) return;
  const text = await (await request(rawPath)).text();
  $("raw").textContent = rawPath.endsWith(".json") ? JSON.stringify(JSON.parse(text), null, 2) : text;
  $("raw").hidden = $("back").hidden = false;
  showStatus(`/${rawPath}`);
}

const refresh = () => (rawPath ? showRaw() : showLive()).catch(showFailure);

async function suggestModels() {
  const search = $("model").value;
  const page = await ask("models", { search, limit: 30 }).catch(() => ({ models: [] }));
  if (search !== $("model").value) return;
  $("models").replaceChildren(...page.models.map((key) => new Option("", key)));
}

function chooseModel() {
  if (!$("model").value) return;
  chosen = $("model").value;
  history.replaceState(null, "", `?${new URLSearchParams({ model: chosen })}`);
  $("prediction").replaceChildren();
  $("parts").replaceChildren();
  refresh();
}

function notesOn(event, answer) {
  const unknown = latest.levels.filter(([field, known]) => event[field] != null && !known.includes(event[field]));
  return [
    answer.lower != null && `${formatNumber(answer.lower)} to ${formatNumber(answer.upper)}`,
    ...Object.entries(answer.quantiles ?? {}).map(([level, value]) => `q${level} is ${formatNumber(value)}`),
    answer.prediction == null && "still warming up",
    answer.status === "diverging" && "the model is diverging",
    answer.imputed && "a missing or wild value was replaced by its mean",
    answer.extrapolated && "far outside the window's labels",
    answer.stale && "the last label is old",
    ...unknown.map(([field]) => `${field} has no level "${event[field]}"`),
  ].filter(Boolean);
}

/** What a prediction is the sum of. */
function partsTable({ contributions: { intercept, columns }, correction }) {
  const parts = [["(intercept)", intercept], ...Object.entries(columns).filter(([, part]) => part)];
  if (correction != null) parts.push(["(correction)", correction]);
  const rows = parts.map(([name, part]) => [name, formatNumber(part)]);
  return tableOf({ header: ["Part", "Adds"], rows, links: [] });
}

async function predict() {
  $("parts").replaceChildren();
  const values = [...$("inputs").querySelectorAll("input")].map((input) => input.value.trim() || null);
  const event = Object.fromEntries(latest.inputs.map((name, index) => [name, values[index]]));
  try {
    const answer = await ask("predict", { model: latest.keyed ? latest.model : null, explain: true }, event);
    const notes = notesOn(event, answer);
    const number = element("strong", {}, formatNumber(answer.prediction));
    $("prediction").replaceChildren(`${latest.target} = `, number, notes.length ? ` (${notes.join("; ")})` : "");
    if (answer.contributions) $("parts").replaceChildren(partsTable(answer));
  } catch (error) {
    $("prediction").textContent = explainFailure(error);
  }
}

function logIn() {
  sessionStorage.setItem("token", $("token").value.trim());
  refresh();
}

for (const [id, action] of Object.entries({ picker: chooseModel, try: predict, login: logIn })) {
  $(id).addEventListener("submit", (event) => {
    event.preventDefault();
    action();
  });
}
$("model").addEventListener("change", chooseModel);
$("model").addEventListener("input", suggestModels);
$("model").addEventListener("focus", () => {
  // Emptied, so that the browser offers every key and not only those like this one.
  $("model").placeholder = latest?.model ?? "Type to search";
  $("model").value = "";
  suggestModels();
});

(async function poll() {
  if (!document.hidden) await refresh();
  setTimeout(poll, POLL_MS);
})();
