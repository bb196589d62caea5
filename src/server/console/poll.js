import { setText } from "./dom.js";

const PAUSE_MS = 1000;
const PAUSE_AFTER_FAILURE_MS = 4000;

const pause = (ms) => new Promise((resume) => setTimeout(resume, ms));
const visibilityChange = () => new Promise((resume) => addEventListener("visibilitychange", resume, { once: true }));

// Calls `refresh` again and again while the tab is visible, until `signal`. The element `alert` shows why it fails.
export async function poll(refresh, alert, signal) {
  while (!signal.aborted) {
    if (document.hidden) {
      await visibilityChange();
      continue;
    }
    try {
      await refresh();
      setText(alert, "");
      await pause(PAUSE_MS);
    } catch (error) {
      setText(alert, error.message);
      await pause(PAUSE_AFTER_FAILURE_MS);
    }
  }
}
