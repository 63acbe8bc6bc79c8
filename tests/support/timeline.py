"""A naive twin of a namespace over time: a copy of all its rows for each moment that has passed."""

import copy
import math
import random

from tests.support.grains import belief

NAMES = ["ann", "bob", "cy", "di", "ed", "flo", "gus"]
RELATIONS = ["knows", "likes"]
STEP_MS = 1000


def start_of(row):
    return row["fields"].get("valid_from", -math.inf)


def end_of(row):
    return row["fields"].get("valid_to", math.inf)


class Timeline:
    """Makes random changes to a store with a stopped clock, and to its twin."""

    def __init__(self, db, seed):
        self.db, self.namespace = db, f"seed {seed}"
        self.chance = random.Random(seed)
        self.rows = {}  # by address, in the order of writing
        self.gone = set()  # forgotten, or hidden by a withdrawal
        self.began_ms = db.now_ms
        self.past = {}
        self.consent = None

    def time(self):
        """Often exactly that of a change, or a millisecond off."""
        steps = self.chance.randint(-2, max(len(self.past) + 2, 40))
        return self.began_ms + steps * STEP_MS + self.chance.choice([-1, 0, 0, 1])

    def validity(self):
        return {
            key: self.time() for key in ("valid_from", "valid_to") if self.chance.random() < 0.4
        }

    def triple(self):
        pick = self.chance.choice
        return belief(pick(NAMES), pick(RELATIONS), pick(NAMES))

    def _note(self, address, kind, fields, line):
        row = {"hash": address, "type": kind, "fields": fields, "line": line}
        self.rows[address] = row | {"current": True, "retracted": False}

    def add(self, kind, fields):
        fields = fields | self.validity() | {"run_id": str(len(self.rows))}
        if self.consent and self.chance.random() < 0.15:
            fields["processing_basis"] = self.consent
        address = self.db.add(kind, fields, vector=self._vector(), namespace=self.namespace)
        self._note(address, kind, fields, address)

    def _vector(self):
        return [1, self.chance.random()]

    def pick(self, **like):
        rows = [r for a, r in self.rows.items() if a not in self.gone and like.items() <= r.items()]
        rows = [row for row in rows if row["type"] != "consent"]
        return self.chance.choice(rows) if rows else None

    def supersede(self):
        if old := self.pick(current=True):
            changes = self.validity() | {"run_id": str(len(self.rows))}
            if "primitive" not in old["fields"] and "object" in old["fields"]:
                changes["object"] = self.chance.choice(NAMES)
            if self.chance.random() < 0.15:
                changes["invalidation_type"] = "erratum"
            options = {"vector": self._vector(), "namespace": self.namespace}
            address = self.db.supersede(old["hash"], changes, **options)
            old["current"] = False
            kept = {k: v for k, v in old["fields"].items() if k != "invalidation_type"}
            parents = self.db.get(address, namespace=self.namespace).fields["derived_from"]
            self._note(
                address, old["type"], kept | changes | {"derived_from": parents}, old["line"]
            )

    def judge(self):
        if row := self.pick(retracted=self.chance.random() < 0.4):
            status = self.chance.choice(["retracted", "retracted", "contested", "unverified"])
            self.db.set_verification(row["hash"], status, namespace=self.namespace)
            row["retracted"] = status == "retracted"

    def forget(self):
        if row := self.pick():
            self.db.forget(row["hash"], namespace=self.namespace)
            self.gone.add(row["hash"])

    def run(self, steps, make):
        """One change a second. A consent is granted at first, and at the end perhaps withdrawn."""
        db, options = self.db, {"namespace": self.namespace}
        self.consent = db.consents.grant("ann", "bot", "store", **options)
        self._note(self.consent, "consent", {}, self.consent)
        for _ in range(steps):
            changes = [lambda: self.add(*make(self)), self.supersede, self.judge, self.forget]
            self.chance.choices(changes, [8, 6, 3, 1])[0]()
            self.past[db.now_ms] = copy.deepcopy(self.rows)
            db.wait(STEP_MS / 1000)
        if self.chance.random() < 0.5:
            withdrawal = db.consents.withdraw(self.consent, **options)
            self._note(withdrawal, "consent", {}, withdrawal)
            self.gone |= {a for a, row in self.rows.items() if "processing_basis" in row["fields"]}
        self.past[db.now_ms] = self.rows
        return self

    def moment(self):
        """Random arguments of a read."""
        times = {key: self.time() for key in ("valid_at", "known_at") if self.chance.random() < 0.5}
        flags = ("include_superseded", "include_expired", "include_retracted")
        return times | {flag: True for flag in flags if self.chance.random() < 0.2}

    def known(self, known_at=None, **_):
        """The rows as they were then, less what is gone now."""
        times = [time for time in self.past if known_at is None or time <= known_at]
        rows = self.past[max(times)] if times else {}
        return {address: row for address, row in rows.items() if address not in self.gone}

    def seen(self, valid_at=None, known_at=None, **flags):
        """The rows that a read with these arguments gives, oldest first."""
        rows = list(self.known(known_at).values())
        time = next(t for t in (valid_at, known_at, self.db.now_ms) if t is not None)

        def stands(number, row):
            if row["current"] or flags.get("include_superseded"):
                return True
            later = [other for other in rows[number + 1 :] if other["line"] == row["line"]]
            return (
                valid_at is not None
                and later
                and all(start_of(other) > valid_at for other in later)
                and not any("invalidation_type" in other["fields"] for other in later)
            )

        return [
            row
            for number, row in enumerate(rows)
            if stands(number, row)
            and (flags.get("include_retracted") or not row["retracted"])
            and (flags.get("include_expired") or time < end_of(row))
            and (valid_at is None or start_of(row) <= valid_at)
        ]
