// While the server is still reading logs for the front door, this asks for the figures again.

import { page, redraw } from "./view.js";

const INTERVAL_MS = 700;

async function follow() {
  if (!document.hidden && page.querySelector("#spending[data-reading]")) await redraw();
  setTimeout(follow, INTERVAL_MS);
}

setTimeout(follow, INTERVAL_MS);
