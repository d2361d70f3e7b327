// `trimtab wrap pi` loads this extension. pi still chooses its provider, login and address, and only the way there changes.
const { relay, mcp, defaultReserve, unlistedWindow } = JSON.parse(process.env.PI_TRIMTAB);
const MODEL_API = /\/(messages|chat\/completions|responses)$/;
// These symbols outlive a reload of the extension.
const IS_RELAYING = Symbol.for("trimtab.isRelaying");
const HEADERS = Symbol.for("trimtab.headers");

// The headers tell the proxy which session this is, and at what size pi will compact it. The proxy removes them.
function headersFor(context, settings) {
  const headers = { "x-trimtab-thread": context.sessionManager.getSessionId() };
  const { provider, id, contextWindow } = context.model ?? {};
  if (!contextWindow) return headers;
  if (contextWindow !== unlistedWindow) headers["x-trimtab-window"] = contextWindow;
  const { enabled = true, reserveTokens = defaultReserve, modelOverrides } = settings?.compaction ?? {};
  const reserve = modelOverrides?.[`${provider}/${id}`]?.reserveTokens ?? reserveTokens;
  if (enabled) headers["x-trimtab-compacts-at"] = contextWindow - reserve;
  return headers;
}

function relayModelRequests() {
  const direct = globalThis.fetch;
  if (direct[IS_RELAYING]) return;
  globalThis.fetch = (input, init) => {
    const url = new URL(input instanceof Request ? input.url : input);
    const method = init?.method ?? input.method ?? "GET";
    if (method.toUpperCase() !== "POST" || !MODEL_API.test(url.pathname)) return direct(input, init);
    const headers = new Headers(init?.headers ?? input.headers);
    // MCP servers have a path named /messages too.
    if (url.pathname.endsWith("/messages") && !headers.has("anthropic-version")) return direct(input, init);
    for (const [name, value] of Object.entries(globalThis[HEADERS])) headers.set(name, value);
    const address = `${relay}/${url.protocol.slice(0, -1)}/${url.host}${url.pathname}${url.search}`;
    return direct(input instanceof Request ? new Request(address, input) : address, { ...init, headers });
  };
  globalThis.fetch[IS_RELAYING] = true;
}

export default function (pi) {
  pi.registerMcpServer?.("trimtab", { command: mcp[0], args: mcp.slice(1), exposure: "direct" });
  // pi installs its own `fetch` anew when its settings change, so the relay is put back before each kind of request.
  for (const event of ["session_start", "before_provider_headers", "session_before_compact"]) {
    pi.on(event, (_, context) => {
      globalThis[HEADERS] = headersFor(context, pi.getSettings?.());
      relayModelRequests();
    });
  }
}
