// Work that repeats. It never overlaps itself, and a hidden tab holds no connection for it.

import { unanswered } from "./api.js";

/** @param {number} ms @param {AbortSignal} signal */
function rest(ms, signal) {
  return new Promise((resolve) => {
    const done = new AbortController();
    const wake = () => {
      if (document.hidden && !signal.aborted) return;
      clearTimeout(timer);
      done.abort();
      resolve(undefined);
    };
    const timer = setTimeout(wake, ms);
    document.addEventListener("visibilitychange", wake, { signal: done.signal });
    signal.addEventListener("abort", wake, { signal: done.signal });
  });
}

const AFTER_FAILURE_MS = 2000;
const LATE_MS = 6000;

/**
 * @param {number} pauseMs @param {AbortSignal} signal
 * @param {() => Promise<unknown>} work @param {(error: unknown) => void} failed
 */
export async function poll(pauseMs, signal, work, failed) {
  while (!signal.aborted) {
    let ms = pauseMs;
    try {
      await work();
    } catch (error) {
      if (!signal.aborted) failed(error);
      ms = Math.max(ms, AFTER_FAILURE_MS);
    }
    if (!signal.aborted) await rest(ms, signal);
  }
}

/** For what is shown as live. A server that hangs is told of soon, though its answer is still taken.
 * @type {typeof poll} */
export function pollLive(pauseMs, signal, work, failed) {
  const watched = () => {
    const late = setTimeout(() => signal.aborted || failed(unanswered()), LATE_MS);
    return work().finally(() => clearTimeout(late));
  };
  return poll(pauseMs, signal, watched, failed);
}
