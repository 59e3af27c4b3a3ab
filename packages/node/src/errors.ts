const ABORTS = ["deadlock", "died", "wounded", "killed", "lease_lost"] as const;

/** The word in `lockgraph: <word>: ...`. */
export type ErrorWord =
  | (typeof ABORTS)[number]
  | "timeout"
  | "in_doubt"
  | "site_down"
  | "not_held"
  | "invalid"
  | "limit"
  | "io"
  | "unknown_state"
  | "interlock"
  | "conflict"
  | "interrupted";

/** An error of the extension or of `lock()`. */
export class LockError extends Error {
  override readonly name = "LockError";
  readonly word: ErrorWord;
  /** The transaction was aborted: roll back, and try again. */
  readonly aborted: boolean;

  constructor(word: ErrorWord, detail: string, options?: ErrorOptions) {
    super(`lockgraph: ${word}: ${detail}`, options);
    this.word = word;
    this.aborted = [...ABORTS, "conflict"].includes(word);
  }

  /** A driver's error as a LockError, or undefined where it did not come from the extension. */
  static from(error: unknown): LockError | undefined {
    if (error instanceof LockError) return error;
    // Not instanceof Error, which fails for a driver's errors in a test runner's sandbox.
    const message = String((error as Partial<Error> | undefined)?.message);
    const [, word, detail = ""] = /^lockgraph: (\w+): (.*)/s.exec(message) ?? [];
    return word ? new LockError(word as ErrorWord, detail, { cause: error }) : undefined;
  }
}
