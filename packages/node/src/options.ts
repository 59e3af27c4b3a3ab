import type { Name } from "./driver.js";
import { LockError } from "./errors.js";

/** Of two modes that can be held together, the one with the higher number covers the other. */
const STRENGTHS = { is: 0, ix: 1, s: 1, shared: 1, u: 2, update: 2, six: 3, x: 4, exclusive: 4 };

export type Mode = "IS" | "IX" | "S" | "U" | "SIX" | "X" | "shared" | "update" | "exclusive";

export interface LockOptions {
  /** The default is `X`. */
  mode?: Mode | undefined;
  /** In place of a mode: takes one permit of a semaphore that has this many. */
  permits?: number | undefined;
  /** How long to wait; negative or Infinity for ever. The default is the connection's setting. */
  timeoutMs?: number | undefined;
  /** The default is `local`. */
  site?: string | undefined;
  /** Ends the wait, which then rejects with the signal's reason. It does not stop `work`. */
  signal?: AbortSignal | undefined;
  /** Set it where the call is made inside another `lock()` that does not wait for it. */
  detached?: boolean | undefined;
}

const MOST_PERMITS = 65_000;
const OPTIONS = ["mode", "permits", "timeoutMs", "site", "signal", "detached"];

/** One lock in one mode. */
export interface Wanted {
  readonly name: Name;
  readonly site: string;
  readonly mode: string;
  /** -1 for a permit, which limits work and guards no rows, so no transaction keeps it. */
  readonly strength: number;
  /** Equal for the spellings of one name at one site. */
  readonly key: string;
}

function modeOf({ mode, permits }: LockOptions): string {
  if (permits === undefined) return String(mode ?? "X");
  if (mode !== undefined) throw new LockError("invalid", "give mode or permits, not both");
  if (!Number.isInteger(permits) || permits < 1 || permits > MOST_PERMITS) {
    throw new LockError("invalid", `permits must be a whole number from 1 to ${MOST_PERMITS}`);
  }
  return `permit/${permits}`;
}

export function parse(name: Name, options: LockOptions): Wanted {
  if (typeof options !== "object" || options === null) {
    throw new LockError("invalid", "the options must be an object, such as { timeoutMs: 5000 }");
  }
  // A misspelt timeout would otherwise wait for ever.
  const unknown = Object.keys(options).find((key) => !OPTIONS.includes(key));
  if (unknown !== undefined) {
    throw new LockError("invalid", `there is no option ${unknown}, only ${OPTIONS.join(", ")}`);
  }
  const timeoutMs = options.timeoutMs ?? 0;
  if (typeof timeoutMs !== "number" || Number.isNaN(timeoutMs)) {
    throw new LockError("invalid", "timeoutMs must be a number of milliseconds");
  }
  const isBytes = ArrayBuffer.isView(name);
  if (!isBytes && !["string", "number", "bigint"].includes(typeof name)) {
    throw new LockError("invalid", "the name must be a string, a number or a Uint8Array");
  }
  const bytes = isBytes ? Buffer.from(name) : Buffer.from(String(name));
  const mode = modeOf(options);
  const site = options.site ?? "local";
  return {
    // A copy, as the caller may reuse its buffer during the wait.
    name: isBytes ? bytes : name,
    site,
    mode,
    strength: STRENGTHS[mode.trim().toLowerCase() as keyof typeof STRENGTHS] ?? -1,
    key: `${bytes.toString("hex")} ${site}`,
  };
}
