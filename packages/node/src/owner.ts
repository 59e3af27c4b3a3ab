import { randomUUID } from "node:crypto";
import type { Driver, Progress } from "./driver.js";
import { LockError } from "./errors.js";
import type { Wanted } from "./options.js";

/** The named transaction that asks for and holds the lock of one `lock()` call. */
export class Owner {
  readonly #driver: Driver;
  readonly #txn: string;
  /** That of the strongest mode that it has been granted, or -1. */
  strength = -1;

  constructor(driver: Driver) {
    this.#driver = driver;
    this.#txn = driver.begin();
  }

  request({ name, mode, site }: Wanted): Progress {
    return this.#driver.request(this.#txn, name, mode, site);
  }

  poll(): Progress {
    return this.#driver.poll(this.#txn);
  }

  /** Throws the reason where it does not hold the lock. */
  token({ name, site }: Wanted): number {
    const token = this.#driver.token(this.#txn, name, site);
    if (token === null) throw new LockError("not_held", `${this.#txn} was made to give it up`);
    return Number(token);
  }

  /**
   * Shows in the wait-for graph that the others cannot end before this one's wait does, so that a
   * cycle through nested calls is found. Returns the function that takes the edges away again.
   *
   * The victim is normally this one, the youngest. Where it is another, that function throws.
   */
  holdUp(others: readonly Owner[]): () => void {
    if (others.length === 0) return () => {};
    const name = `node:inside:${randomUUID()}`;
    this.#driver.request(this.#txn, name, "X", "local");
    for (const other of others)
      attempt(() => other.#driver.request(other.#txn, name, "S", "local"));
    return () => {
      const errors = others.map((other) => attempt(() => other.#driver.withdraw(other.#txn, name)));
      attempt(() => this.#driver.withdraw(this.#txn, name));
      const abort = errors.find((error) => error?.aborted);
      if (abort) throw abort;
    };
  }

  /** Returns false where it could not, and must be tried again. */
  end(): boolean {
    try {
      this.#driver.rollback(this.#txn);
      return true;
    } catch (error) {
      // With `invalid`, someone else has ended it.
      return !this.#driver.isUsable || LockError.from(error)?.word === "invalid";
    }
  }
}

/** For calls on an owner that may have ended, with its connection or by itself. */
function attempt(call: () => unknown): LockError | undefined {
  try {
    call();
    return undefined;
  } catch (error) {
    return LockError.from(error);
  }
}
