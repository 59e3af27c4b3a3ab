"""The queue rules and the choice of victims, written as plainly and slowly as possible."""

from collections import Counter, defaultdict, namedtuple
from dataclasses import dataclass

from schedules import COMPATIBLE

Waiter = namedtuple("Waiter", "txn mode serial key")


@dataclass
class Transaction:
    age: int
    priority: int
    work: int = 0
    restarts: int = 0
    aborted: bool = False


def conflict(mode, other):
    return other not in COMPATIBLE[mode]


def reachable(edges, start):
    """The nodes one or more steps from start."""
    found, frontier = set(), {start}
    while frontier:
        frontier = {blocker for waiter, blocker in edges if waiter in frontier} - found
        found |= frontier
    return found


def groups(edges):
    """The sets of nodes that wait on themselves."""
    reach = {waiter: reachable(edges, waiter) for waiter, _ in edges}
    return {frozenset(other for other in reach[node] if node in reach.get(other, ()))
            for node in reach if node in reach[node]}


class Model:
    def __init__(self, policy):
        self.policy = policy
        self.transactions = {}
        self.holds = defaultdict(Counter)  # name -> (txn, mode) -> count
        self.queues = defaultdict(list)  # name -> waiters, front first
        self.clock = 0

    def tick(self):
        self.clock += 1
        return self.clock

    def begin(self, txn, priority):
        self.transactions[txn] = Transaction(self.tick(), priority)

    def state(self, txn):
        if self.transactions[txn].aborted:
            return "aborted"
        return "waiting" if self.waits(txn) else "active"

    def waits(self, txn):
        return [waiter for queue in self.queues.values() for waiter in queue if waiter.txn == txn]

    def lock_count(self, txn):
        return sum(holder == txn for holds in self.holds.values() for holder, _ in holds)

    def key(self, txn):
        """Smaller is more favoured."""
        it = self.transactions[txn]
        if it.restarts >= 3:
            return (0, 0, it.age)
        merit = {"youngest": 0, "fewest-locks": self.lock_count(txn), "least-work": it.work,
                 "lowest-priority": it.priority}[self.policy]
        return (1, -merit, it.age)

    def blockers(self, name, position):
        waiter = self.queues[name][position]
        claims = [(txn, mode, "hard") for txn, mode in self.holds[name]]
        claims += [(ahead.txn, ahead.mode, "soft") for ahead in self.queues[name][:position]]
        return {(txn, kind) for txn, mode, kind in claims
                if txn != waiter.txn and conflict(mode, waiter.mode)}

    def request(self, txn, name, mode):
        queue = self.queues[name]
        mine = [held for holder, held in self.holds[name] if holder == txn]
        blocked = [position for position, waiter in enumerate(queue) if waiter.txn != txn
                   and any(conflict(held, waiter.mode) for held in mine)]
        queue.insert(min(blocked, default=len(queue)),
                     Waiter(txn, mode, self.tick(), self.key(txn)))
        self.rescan()

    def rescan(self):
        for name, queue in self.queues.items():
            for waiter in list(queue):
                if not self.blockers(name, queue.index(waiter)):
                    queue.remove(waiter)
                    self.holds[name][waiter.txn, waiter.mode] += 1

    def drop(self, txn, only=None):
        for name in [only] if only else list(self.queues):
            self.queues[name] = [waiter for waiter in self.queues[name] if waiter.txn != txn]
            self.holds[name] = Counter(
                {hold: count for hold, count in self.holds[name].items() if hold[0] != txn})

    def wait_rows(self):
        return {(waiter.txn, blocker, name, waiter.mode, kind)
                for name, queue in self.queues.items() for position, waiter in enumerate(queue)
                for blocker, kind in self.blockers(name, position)}

    def edges(self, kinds=("hard", "soft")):
        return {(waiter, blocker) for waiter, blocker, _, _, kind in self.wait_rows()
                if kind in kinds}

    def victims(self):
        """From the most favoured to the least, each that closes a hard cycle among those spared."""
        hard = self.edges(["hard"])
        spared, victims = set(), []
        for txn in sorted({waiter for waiter, _ in hard},
                          key=lambda txn: max(self.waits(txn), key=lambda wait: wait.serial).key):
            among = {edge for edge in hard if set(edge) <= spared | {txn}}
            if txn in reachable(among, txn):
                victims.append(txn)
            else:
                spared.add(txn)
        return victims
