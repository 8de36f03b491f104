// A Node and Bun preload that sends `fetch` calls for the listed hosts to orca's proxy, in the clear.
// Every Node program in the run loads it, so it imports nothing and leaves all other calls as they are.
"use strict";

const proxy = process.env.ORCA_PROXY_URL;
const patterns = (process.env.ORCA_INSTRUMENT_HOSTS || "").split(",");

// A pattern is `host` or `*.domain`, with or without `:port`, as the host has already spelled it.
function isListed(url) {
  const port = url.port || (url.protocol === "https:" ? 443 : 80);
  const host = url.hostname.replace(/\.$/, "");
  return [host, `${host}:${port}`].some((name) =>
    patterns.some((pattern) => (pattern.startsWith("*.") ? name.endsWith(pattern.slice(1)) : name === pattern)),
  );
}

// The URL to forward, or null. What cannot be fetched is left for `fetch` to refuse in its own words.
function listedUrl(input) {
  try {
    const url = new URL(input instanceof Request ? input.url : input);
    return /^https?:$/.test(url.protocol) && !url.username && !url.password && isListed(url) ? url : null;
  } catch (_) {
    return null;
  }
}

async function forward(fetch, url, input, init) {
  let request = `${proxy}/forward/${encodeURIComponent(url.origin)}${url.pathname}${url.search}`;
  if (input instanceof Request) {
    const { method, headers, signal, redirect } = input;
    const body = input.body && (await input.arrayBuffer());
    request = new Request(request, { method, headers, signal, redirect, body });
  }
  const response = await fetch(request, init);
  url.hash = "";
  return response.redirected ? response : Object.defineProperty(response, "url", { value: url.href });
}

if (proxy && typeof fetch === "function") {
  // A Proxy keeps the function's name and properties, such as Bun's `fetch.preconnect`.
  globalThis.fetch = new Proxy(fetch, {
    apply(original, self, args) {
      const url = listedUrl(args[0]);
      return url ? forward(original, url, args[0], args[1]) : Reflect.apply(original, self, args);
    },
  });
}
