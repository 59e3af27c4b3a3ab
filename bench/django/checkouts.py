"""Concurrent checkouts in a Django shop under gunicorn, on lockgraph and on its rivals."""

from __future__ import annotations

import argparse
import contextlib
import dataclasses
import json
import random
import shutil
import statistics
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import servers

ROOT = Path(__file__).resolve().parents[2]
CONTENDERS = ["lockgraph", "stock-immediate", "stock", "postgres"]


@dataclasses.dataclass
class Tally:
    rates: list[float] = dataclasses.field(default_factory=list)
    latencies_s: list[float] = dataclasses.field(default_factory=list)
    failed: int = 0


def read_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__,
                                     formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    add = parser.add_argument
    add("--extension", type=Path, default=ROOT / "build/lockgraph.so", help="the library")
    add("--contenders", nargs="+", choices=CONTENDERS, default=CONTENDERS, help="which to run")
    add("--clients", type=int, default=16, help="requests at a time, and server processes")
    add("--work-ms", type=float, default=20, help="time spent with the order locked")
    add("--orders", type=int, default=10_000, help="how many there are to choose from")
    add("--seconds", type=float, default=2, help="of each round")
    add("--rounds", type=int, default=5, help="for each contender, in turn")
    add("--no-sync", action="store_true", help="commits do not wait for the disk")
    add("--reconnect", action="store_true", help="a connection for each request")
    add("--json", action="store_true", help="print an array of rows")
    return parser.parse_args()


def database_for(contender: str, folder: Path, options: argparse.Namespace,
                 stack: contextlib.ExitStack) -> dict[str, Any]:
    if contender == "postgres":
        return stack.enter_context(servers.postgres(folder / "pg", syncs=not options.no_sync))
    sync = "NORMAL" if options.no_sync else "FULL"
    engine = "lockgraph.django" if contender == "lockgraph" else "django.db.backends.sqlite3"
    mode = "IMMEDIATE" if contender == "stock-immediate" else None
    return {"ENGINE": engine, "NAME": str(folder / f"{contender}.db"),
            "OPTIONS": {"init_command": f"PRAGMA journal_mode = WAL; PRAGMA synchronous = {sync}",
                        "transaction_mode": mode, "timeout": 30}}


def run_round(shop: servers.Shop, tally: Tally, options: argparse.Namespace, seconds: float) -> int:
    """Returns how many checkouts it made."""
    def client(seed: int) -> list[float | None]:
        rng, latencies = random.Random(seed), list[float | None]()
        while (sent := time.monotonic()) < started + seconds:
            answer = shop.request(f"check-out/{rng.randint(1, options.orders)}")
            latencies.append(None if answer is None else time.monotonic() - sent)
        return latencies

    first_seed, started = len(tally.rates) * options.clients, time.monotonic()
    with ThreadPoolExecutor(options.clients) as pool:
        results = sum(pool.map(client, range(first_seed, first_seed + options.clients)), [])
    served = [latency for latency in results if latency is not None]
    tally.rates.append(len(served) / (time.monotonic() - started))
    tally.latencies_s += served
    tally.failed += len(results) - len(served)
    return len(served)


def measure(options: argparse.Namespace, folder: Path) -> list[dict[str, Any]]:
    shutil.copytree(ROOT / "packages/python/lockgraph", folder / "site/lockgraph")
    shutil.copy(options.extension, folder / "site/lockgraph/lockgraph.so")
    with contextlib.ExitStack() as stack:
        shops, served = {}, {}
        for name in options.contenders:
            database = {**database_for(name, folder, options, stack),
                        "CONN_MAX_AGE": 0 if options.reconnect else None}
            shops[name] = stack.enter_context(servers.shop(
                folder / f"{name}.socket", database, folder / "site", options.clients,
                options.work_ms))
            shops[name].request(f"stock/{options.orders}")
            # Until every worker has started and connected.
            served[name] = run_round(shops[name], Tally(), options, options.seconds)
        tallies = {name: Tally() for name in shops}
        for _ in range(options.rounds):
            for name, shop in shops.items():
                served[name] += run_round(shop, tallies[name], options, options.seconds)
        return [{"contender": name,
                 "checkouts_per_s": round(statistics.median(tally.rates), 1),
                 "p50_ms": round(1000 * statistics.median(tally.latencies_s or [0])),
                 "worst_ms": round(1000 * max(tally.latencies_s, default=0)),
                 "served": len(tally.latencies_s), "failed": tally.failed,
                 "lost": max(abs(served[name] - n) for n in shops[name].request("audit").values())}
                for name, tally in tallies.items()]


def main() -> int:
    options = read_options()
    with tempfile.TemporaryDirectory(prefix="lockgraph-shop-") as folder:
        # PostgreSQL may run as another user.
        Path(folder).chmod(0o755)
        rows = measure(options, Path(folder))
    if options.json:
        print(json.dumps(rows))
    else:
        for line in [list(rows[0]), *(row.values() for row in rows)]:
            print("".join(f"{cell:>17}" for cell in line))
    return any(row["lost"] or (row["failed"] and row["contender"] == "lockgraph") for row in rows)


if __name__ == "__main__":
    sys.exit(main())
