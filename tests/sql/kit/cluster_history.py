"""Judges what the tellers of cluster_teller.py have recorded. They all read one machine's clock."""

import json
import math
from bisect import bisect_left
from collections import Counter, defaultdict
from dataclasses import dataclass
from itertools import accumulate


@dataclass
class Hold:
    teller: str
    name: str
    mode: str
    token: int
    # Read before the request and after its grant.
    asked: float
    granted: float
    # Read before the last check that it passed.
    valid: float = -math.inf


def read_history(folder):
    """Returns the holds, and a count of the ways in which transfers ended."""
    holds, endings = {}, Counter()
    for path in folder.glob("*.history"):
        # A killed teller's last line may be cut short.
        for line in path.read_text().split("\n")[:-1]:
            kind, key, *rest = json.loads(line)
            if kind == "granted":
                holds[path.stem, key] = Hold(path.stem, *rest)
            elif kind == "valid":
                [holds[path.stem, key].valid] = rest
            else:
                endings[key] += 1
    return list(holds.values()), endings


def conflicting(holds):
    """Those that passed a check after a conflicting grant with a higher token had been made."""
    first_later = {}
    for hold in sorted(holds, key=lambda each: each.token, reverse=True):
        for mode, rival in first_later.items():
            if "X" in (mode, hold.mode) and rival.granted < hold.valid:
                yield f"conflict: {hold} and {rival}"
        if hold.mode not in first_later or hold.granted < first_later[hold.mode].granted:
            first_later[hold.mode] = hold


def falling(holds):
    """Those whose token is no higher than one that was granted before they were asked for."""
    in_order = sorted(holds, key=lambda each: each.granted)
    highest = list(accumulate(in_order, lambda one, other: max(one, other, key=lambda h: h.token)))
    for hold in holds:
        earlier = bisect_left(in_order, hold.asked, key=lambda each: each.granted)
        if earlier and highest[earlier - 1].token >= hold.token:
            yield f"falling token: {hold} after {highest[earlier - 1]}"
    for token, count in Counter(hold.token for hold in holds).items():
        if count > 1:
            yield f"repeated token: {token} on {holds[0].name}"


def violations(holds, balances):
    by_name = defaultdict(list)
    for hold in holds:
        by_name[hold.name].append(hold)
    found = [text for same in by_name.values() for rule in (conflicting, falling)
             for text in rule(same)]
    if sum(balances) != 0:
        found.append(f"money: the total has changed by {sum(balances)}")
    return found
