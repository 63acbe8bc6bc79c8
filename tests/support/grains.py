"""Small grains for tests."""

ADDRESS = "ab" * 32

ONE_OF_EACH = {
    "belief": {"subject": "john", "relation": "likes", "object": "coffee"},
    "event": {"content": "User completed onboarding"},
    "state": {"context": {"step": 3, "city": "Lisbon"}},
    "workflow": {"nodes": ["build", "ship"], "edges": [{"src": "build", "dst": "ship"}]},
    "action": {"tool_name": "web_search", "input": {"q": "weather"}, "content": "72F sunny"},
    "observation": {"observer_id": "probe-7", "observer_type": "thermometer"},
    "goal": {"description": "Migrate the billing database"},
    "reasoning": {"conclusion": "The cache is stale", "premises": [ADDRESS]},
    "consensus": {
        "participating_observers": ["did:key:a", "did:key:b"],
        "threshold": 2,
        "agreement_count": 2,
        "dissent_count": 0,
        "agreed_content": "freeze releases",
    },
    "consent": {"subject_did": "did:key:a", "grantee_did": "did:key:b", "scope": ["retrieve"]},
}


def belief(subject="john", relation="likes", object="coffee", **more):
    return {"subject": subject, "relation": relation, "object": object, **more}


def item(grain_type, vector=None, **fields):
    """One entry of a batch."""
    return {"grain_type": grain_type, "fields": fields, "vector": vector}


def hashes(found):
    """The addresses of hits or grains."""
    return [getattr(one, "grain", one).hash for one in found]
