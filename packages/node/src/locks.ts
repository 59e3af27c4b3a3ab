import { AsyncLocalStorage } from "node:async_hooks";
import { type Database, Driver } from "./driver.js";
import { LockError } from "./errors.js";
import type { LockOptions, Wanted } from "./options.js";
import { Owner } from "./owner.js";
import { Waiters } from "./waiters.js";

/** `lost` aborts, with a LockError, if the lock is taken away meanwhile. */
export type Work<Result> = (token: number, lost: AbortSignal) => Result | PromiseLike<Result>;

const WATCH_MS = 100;
const KEPT_POLL_MS = 1;

/** A call's place among the calls around it. It has an owner only while its work runs. */
interface Frame {
  owner: Owner | undefined;
  readonly outer: Frame | undefined;
}

const frames = new AsyncLocalStorage<Frame>();

/** The nearest frame from here outwards whose work is still running. */
function running(frame: Frame | undefined): Frame | undefined {
  while (frame && !frame.owner) frame = frame.outer;
  return frame;
}

/** The `lock()` calls of one connection. */
export class Locks {
  readonly #driver: Driver;
  readonly #waiters = new Waiters();
  /**
   * By key, the owners whose work ended inside an SQL transaction. They stay until that has ended,
   * or the next holder would read the rows as they were before the work.
   */
  readonly #kept = new Map<string, Owner>();
  #keptTimer: NodeJS.Timeout | undefined;

  constructor(db: Database) {
    this.#driver = new Driver(db);
  }

  get isUsable(): boolean {
    return this.#driver.isUsable;
  }

  async run<Result>(wanted: Wanted, options: LockOptions, work: Work<Result>): Promise<Result> {
    options.signal?.throwIfAborted();
    if (this.#driver.setting("deadlock") === "wound-wait") {
      throw new LockError(
        "invalid",
        "under wound-wait an older transaction would take the lock from running work; " +
          "choose another scheme with lock_config('deadlock', ...)",
      );
    }
    this.#releaseKept();
    const outer = options.detached ? undefined : running(frames.getStore());
    const [owner, token] = await this.#acquire(wanted, options, outer);
    const frame: Frame = { owner, outer };
    const lost = new AbortController();
    const watch = setInterval(() => {
      try {
        owner.token(wanted);
      } catch (error) {
        // Anything else, such as a stopped process inside the lock table, says nothing of the lock.
        const { aborted, word } = LockError.from(error) ?? {};
        if (aborted || word === "not_held" || word === "invalid" || !this.isUsable) {
          lost.abort(error);
        }
      }
    }, WATCH_MS).unref();
    try {
      const result = await frames.run(frame, work, token, lost.signal);
      owner.token(wanted);
      return result;
    } finally {
      clearInterval(watch);
      frame.owner = undefined;
      this.#release(wanted.key, owner);
    }
  }

  async #acquire(wanted: Wanted, options: LockOptions, outer?: Frame): Promise<[Owner, number]> {
    const timeoutMs = options.timeoutMs ?? Number(this.#driver.setting("timeout_ms"));
    const deadline = timeoutMs < 0 ? Infinity : performance.now() + timeoutMs;
    for (;;) {
      // This connection sees its own uncommitted rows, so it may go on with a lock kept for them.
      const owner = this.#kept.get(wanted.key) ?? new Owner(this.#driver);
      this.#kept.delete(wanted.key);
      let granted = false;
      try {
        if (owner.request(wanted) === "waiting") {
          const end = await this.#wait(owner, wanted.key, deadline, options.signal, outer);
          if (end === "kept") continue;
          if (end === "timeout") {
            const name = JSON.stringify(String(wanted.name));
            throw new LockError("timeout", `${name} was not granted in ${timeoutMs} ms`);
          }
        }
        const token = owner.token(wanted);
        owner.strength = Math.max(owner.strength, wanted.strength);
        granted = true;
        return [owner, token];
      } finally {
        if (!granted) this.#release(wanted.key, owner);
      }
    }
  }

  async #wait(
    owner: Owner,
    key: string,
    deadline: number,
    signal: AbortSignal | undefined,
    outer: Frame | undefined,
  ): Promise<"answered" | "timeout" | "kept"> {
    // A poll also clears away a holder that has died.
    if (performance.now() >= deadline) return owner.poll() === "waiting" ? "timeout" : "answered";
    const heldUp = [...this.#kept.values()];
    for (let frame = outer; frame; frame = frame.outer) {
      if (frame.owner) heldUp.push(frame.owner);
    }
    const letGo = owner.holdUp(heldUp);
    const waiter = this.#waiters.join(key);
    const wake = () => waiter.wake?.();
    signal?.addEventListener("abort", wake);
    try {
      for (;;) {
        signal?.throwIfAborted();
        if (owner.poll() !== "waiting") return "answered";
        if (this.#kept.has(key)) return "kept";
        const leftMs = deadline - performance.now();
        if (leftMs <= 0) return "timeout";
        await this.#waiters.pause(waiter, leftMs);
        this.#releaseKept();
      }
    } finally {
      signal?.removeEventListener("abort", wake);
      this.#waiters.leave(waiter);
      letGo();
    }
  }

  #release(key: string, owner: Owner): void {
    if (owner.strength >= 0 && this.#driver.inTransaction) {
      const rival = this.#kept.get(key);
      const [stronger, weaker] =
        rival && rival.strength >= owner.strength ? [rival, owner] : [owner, rival];
      this.#kept.set(key, stronger);
      if (weaker) this.#end(key, weaker);
      this.#keptTimer ??= setInterval(() => this.#releaseKept(), KEPT_POLL_MS).unref();
      this.#waiters.wakeFirst(key);
    } else {
      this.#end(key, owner);
    }
  }

  #releaseKept(): void {
    if (!this.#keptTimer || this.#driver.inTransaction) return;
    clearInterval(this.#keptTimer);
    this.#keptTimer = undefined;
    for (const [key, owner] of this.#kept) this.#end(key, owner);
    this.#kept.clear();
  }

  #end(key: string, owner: Owner): void {
    if (owner.end()) this.#waiters.wakeFirst(key);
    else setTimeout(() => this.#end(key, owner), WATCH_MS).unref();
  }
}
