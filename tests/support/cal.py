"""A small memory to ask CAL about, and ways to read its answers."""

import pytest

import grainmesh

DAY_MS = 86_400_000
JANUARY_MS = 1_767_225_600_000  # 2026-01-01


def _belief(subject, relation, said, **more):
    return "belief", {"subject": subject, "relation": relation, "object": said, **more}


def _turn(role, content, session):
    return "event", {"role": role, "content": content, "session_id": session}


GRAINS = {
    "coffee": _belief("john", "mg:prefers", "black coffee", confidence=0.9, importance=0.3),
    "nuts": _belief(
        "john", "mg:avoids", "nuts in his diet", importance=0.9, tags=["food", "health"]
    ),
    "lisbon": _belief("john", "lives_in", "Lisbon", confidence=0.6, user_id="u1"),
    "porto": _belief("john", "lives_in", "Porto", confidence=0.7, context={"floor": 3}),
    "john_team": _belief("john", "member_of", "search"),
    "ann_team": _belief("ann", "member_of", "search", user_id="u2", tags=["work"]),
    "ann_tea": _belief("ann", "mg:prefers", "green tea", tags=["food"], x_desk="D4"),
    "bob_tea": _belief("bob", "mg:prefers", "mint tea", confidence=0.5),
    "chart": _belief("p7", "mg:knows", "a cough", context={"hc:patient_id": "P7"}),
    "ask": _turn("user", "Book the train to Porto", "s1"),
    "answer": _turn("assistant", "Which day suits you?", "s1"),
    "reply": _turn("user", "Friday, please", "s1"),
    "other": _turn("user", "The card was declined", "s2"),
    "failed": ("action", {"tool_name": "deploy", "is_error": True, "error": "no disk"}),
    "deployed": ("action", {"tool_name": "deploy", "is_error": False, "content": "v2 is live"}),
    "called": ("action", {"tool_name": "search", "action_phase": "call", "input": {"q": "x"}}),
    "goal": ("goal", {"description": "Ship v2", "priority": 2, "deadline": "2026-03-15T09:00Z"}),
    "done": ("goal", {"description": "Ship v1", "goal_state": "satisfied"}),
    "state": ("state", {"context": {"step": 3}, "plan": ["pack", "leave"]}),
    "flow": ("workflow", {"steps": ["build", "release"], "trigger": "merge"}),
    "seen": ("observation", {"observer_id": "cam", "observer_type": "camera", "object": "a fox"}),
    "thought": ("reasoning", {"conclusion": "It rained", "inference_method": "abductive"}),
    "agreed": (
        "consensus",
        {
            "participating_observers": ["a", "b"],
            "threshold": 2,
            "agreement_count": 2,
            "dissent_count": 0,
            "agreed_content": "Use Rust",
        },
    ),
    "consent": (
        "consent",
        {"subject_did": "did:j", "grantee_did": "did:g", "scope": ["store"], "purposes": ["ads"]},
    ),
}


class Memory:
    """GRAINS in one namespace, a day apart from the first of January 2026 on."""

    def __init__(self, db, namespace="memory"):
        self.db, self.namespace = db, namespace
        db.set_decay(strength=0, namespace=namespace)  # or a search would move later scores
        batch = [
            {"grain_type": kind, "fields": fields | {"created_at": JANUARY_MS + day * DAY_MS}}
            for day, (kind, fields) in enumerate(GRAINS.values())
        ]
        self.hashes = dict(zip(GRAINS, db.add_batch(batch, namespace=namespace), strict=True))
        self._names = {hash: name for name, hash in self.hashes.items()}

    def query(self, text, /, **params):
        return self.db.query(text, params, namespace=self.namespace)

    def named(self, hits):
        return " ".join(self._names[grain.hash] for grain, _ in hits)

    def names(self, text, /, **params):
        return self.named(self.query(text, **params))

    def mistake(self, text, /, **params):
        with pytest.raises(grainmesh.InvalidArgument) as raised:
            self.query(text, **params)
        return raised.value


def add_events(db, contents, namespace="default", **fields):
    batch = [
        {"grain_type": "event", "fields": {"content": text, "created_at": JANUARY_MS + n, **fields}}
        for n, text in enumerate(contents)
    ]
    return db.add_batch(batch, namespace=namespace)
