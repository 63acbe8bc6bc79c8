// Work that repeats. It never overlaps itself, and a hidden tab holds no connection for it.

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
