"""Random schedules, compared with the reference model after every step."""

import json
import random
from collections import Counter

import pytest

from harness import seeds
from model import Model, groups
from schedules import MODES

STEPS = 400


class Lockstep:
    def __init__(self, db, seed, detect):
        self.db = db
        self.random = random.Random(seed)
        self.automatic = detect == "auto"
        self.model = Model(self.random.choice(
            ["youngest", "fewest-locks", "least-work", "lowest-priority"]))
        self.txns = [f"T{number}" for number in range(self.random.randint(3, 8))]
        self.names = "abcde"[:self.random.randint(2, 5)]
        self.modes = self.random.choice([MODES, MODES, ["S", "X"]])
        self.seen = Counter()
        self.do("lock_config", "victim", self.model.policy)
        self.do("lock_config", "detect", detect)

    def do(self, *call):
        print(call)
        return self.db.call(*call)

    def step(self):
        model, txn = self.model, self.random.choice(self.txns)
        answer = None
        if txn not in model.transactions:
            priority = self.random.randint(0, 2)
            self.do("lock_begin", txn, priority)
            model.begin(txn, priority)
        elif model.state(txn) == "aborted":
            self.random.choice([self.restart, self.restart, self.end])(txn)
        else:
            [action] = self.random.choices(
                [self.request, self.withdraw, self.work, self.end, self.kill], [20, 2, 2, 2, 0.3])
            answer = action(txn)
        if self.automatic:
            self.detect()
        else:
            model.rescan()
        self.compare()
        if answer == "granted":
            assert model.state(txn) != "aborted"
        elif answer:
            assert answer == model.state(txn)
        if not self.automatic and self.random.random() < 0.1:
            victims = json.loads(self.do("lock_detect"))
            assert len(victims) == self.detect()
            self.compare()

    def request(self, txn):
        name, mode = self.random.choice(self.names), self.random.choice(self.modes)
        if any(waiter[:2] == (txn, mode) for waiter in self.model.queues[name]):
            return None
        self.model.request(txn, name, mode)
        answer = self.do("lock_request", txn, name, mode)
        assert (answer == "granted") == ((txn, name, mode, "granted") in set(
            self.db.rows("SELECT txn, name, mode, state FROM lock_table")))
        return answer

    def withdraw(self, txn):
        names = self.db.column("SELECT DISTINCT name FROM lock_table WHERE txn = ? ORDER BY 1", txn)
        if names:
            name = self.random.choice(names)
            self.do("lock_withdraw", txn, name)
            self.model.drop(txn, name)

    def work(self, txn):
        units = self.random.randint(1, 3)
        self.do("lock_work", txn, units)
        self.model.transactions[txn].work += units

    def end(self, txn):
        self.do("lock_commit" if self.model.state(txn) == "active" else "lock_rollback", txn)
        self.model.drop(txn)
        del self.model.transactions[txn]

    def restart(self, txn):
        self.do("lock_restart", txn)
        self.model.transactions[txn].aborted = False
        self.model.transactions[txn].restarts += 1
        self.model.transactions[txn].work = 0

    def kill(self, txn):
        self.do("lock_kill", txn)
        self.model.drop(txn)
        self.model.transactions[txn].aborted = True

    def detect(self):
        """Removes the victims, then reorders, then rescans. Returns how many victims."""
        model = self.model
        victims = model.victims()
        for txn in victims:
            model.drop(txn)
            model.transactions[txn].aborted = True
        self.seen["victims"] += len(victims)
        if groups(model.edges()):
            self.seen["reorderings"] += 1
            self.adopt_order()
        model.rescan()
        assert not groups(model.edges())
        return len(victims)

    def adopt_order(self):
        """Any order that leaves no cycle is right, so take the table's: those granted go first."""
        for name, queue in self.model.queues.items():
            places = {(txn, mode): position for txn, mode, position in self.db.rows(
                "SELECT txn, mode, position FROM lock_table WHERE name = ? AND state = 'waiting'",
                name)}
            queue.sort(key=lambda waiter: places.get(waiter[:2], -1))

    def compare(self):
        db, model = self.db, self.model
        assert dict(db.rows("SELECT txn, state FROM lock_transactions WHERE txn LIKE 'T%'")) == {
            txn: model.state(txn) for txn in model.transactions}
        assert sorted(db.rows(
            "SELECT name, txn, mode, count FROM lock_table WHERE state = 'granted'")) == sorted(
            (name, *hold, count)
            for name in self.names for hold, count in model.holds[name].items())
        assert db.rows("SELECT name, txn, mode FROM lock_table WHERE state = 'waiting'"
                       " ORDER BY name, position") == [
            (name, *waiter[:2]) for name in self.names for waiter in model.queues[name]]
        assert strongest(db.rows("SELECT waiter, blocker, name, mode, kind FROM lock_waits")) == (
            strongest(model.wait_rows()))
        cycles = db.rows("SELECT members, victim, path FROM lock_cycles")
        assert {frozenset(json.loads(members)) for members, _, _ in cycles} == groups(model.edges())
        for members, victim, path in cycles:
            candidates = set(model.victims()) & set(json.loads(members))
            assert victim in (candidates or {None})
            path = json.loads(path)
            assert set(zip(path, path[1:] + path[:1])) <= model.edges()
            assert victim in (None, path[0])


def strongest(wait_rows):
    """One kind for each edge: a blocker that both holds and asks ahead counts as hard."""
    return {row[:4]: row[4] for row in sorted(wait_rows, key=lambda row: row[4] == "hard")}


@pytest.mark.parametrize("detect", ["auto", "manual"])
@pytest.mark.parametrize("seed", seeds(12))
def test_the_table_follows_the_model(db, seed, detect):
    run = Lockstep(db, seed, detect)
    for _ in range(STEPS):
        run.step()
    assert db.stat("deadlocks") == run.seen["victims"]
    assert run.seen.total() > 0, "the schedule met no cycle"
