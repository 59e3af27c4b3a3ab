const LONGEST_FRONT_PAUSE_MS = 8;
const BEHIND_PAUSE_MS = 50;
const FRONT_POLLS_PER_MS = 10;
const BEHIND_POLLS_PER_MS = 1;

export interface Waiter {
  readonly key: string;
  polls: number;
  /** Ends its pause. */
  wake?: () => void;
}

/**
 * When one connection's waiting tasks poll. Their order is the extension's business.
 *
 * Only the first waiter for a name polls often, and a release or a departure here wakes it. The
 * others poll to learn of an abort. All pauses grow with the crowd, which bounds the work.
 */
export class Waiters {
  readonly #byKey = new Map<string, Set<Waiter>>();
  #count = 0;

  join(key: string): Waiter {
    const waiter = { key, polls: 0 };
    this.#byKey.set(key, (this.#byKey.get(key) ?? new Set<Waiter>()).add(waiter));
    this.#count += 1;
    return waiter;
  }

  leave(waiter: Waiter): void {
    const line = this.#byKey.get(waiter.key);
    line?.delete(waiter);
    if (line?.size === 0) this.#byKey.delete(waiter.key);
    this.#count -= 1;
    this.wakeFirst(waiter.key);
  }

  wakeFirst(key: string): void {
    this.#first(key)?.wake?.();
  }

  /** Ends when it is time to poll, after `limitMs` at the latest, or when the waiter is woken. */
  pause(waiter: Waiter, limitMs: number): Promise<void> {
    const pauseMs =
      this.#first(waiter.key) === waiter
        ? Math.max(
            Math.min(2 ** waiter.polls++, LONGEST_FRONT_PAUSE_MS),
            this.#count / FRONT_POLLS_PER_MS,
          )
        : Math.max(BEHIND_PAUSE_MS, this.#count / BEHIND_POLLS_PER_MS);
    return new Promise((resolve) => {
      const timer = setTimeout(resolve, Math.ceil(Math.min(pauseMs, limitMs)));
      waiter.wake = () => {
        clearTimeout(timer);
        // Not at once: tasks that pass a lock around must leave turns for timers and sockets.
        setImmediate(resolve);
      };
    });
  }

  #first(key: string): Waiter | undefined {
    return this.#byKey.get(key)?.values().next().value;
  }
}
