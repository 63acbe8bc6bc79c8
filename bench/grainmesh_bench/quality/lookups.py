"""A generated memory of an operations team, whose questions each have one exact answer.

Every answer has near misses: codes that differ by a digit, paths with the same parts in another
order, the same deployment on other days, and chat about the same people and services.
"""

import random
import uuid
from collections import defaultdict
from datetime import UTC, datetime, timedelta
from itertools import permutations, product
from typing import Any

from grainmesh import Client
from grainmesh_bench.quality.questions import Question

ID_FIELD = "label"

_BATCH = 1000
_BEGAN = datetime(2024, 1, 8, 9, tzinfo=UTC)
_PEOPLE = ("Amara", "Bruno", "Chen", "Dalia", "Emil", "Farah", "Goran", "Hana", "Ivo", "Jun")
_AREAS = (
    "billing search ledger checkout catalog shipping identity pricing inbox media "
    "refund coupon invoice review warehouse tax fraud loyalty report export"
)
_ROLES = "api worker gateway cache scheduler proxy indexer store relay monitor"
_REGIONS = ("", "eu", "us", "asia", "canada", "brazil", "india", "japan", "africa", "nordic", "uk")
_FOLDERS = ("config", "shared", "release", "legacy", "staging", "backup", "templates", "jobs")
_FILES = ("settings.yaml", "settings.json", "main.py", "main.go", "schema.sql", "index.ts")
_FAULTS = ("connection refused", "timed out", "disk quota exceeded", "permission denied")
_CHAT = (
    "I looked at {service} again this morning and the graphs seem calmer than they were before.",
    "Who owns {service} these days? The runbook that I found is badly out of date.",
    "Thanks {person}, that helps a lot. I will write it down so that we do not lose it again.",
    "We saw another error from {service}, but it went away after the second retry.",
    "{person} thinks that we should deploy {service} less often and watch it more closely.",
    "Could you read the settings file for {service} and tell me whether anything looks odd?",
    "Sounds good.",
    "The request failed for me too, so it is probably not just a problem on your machine.",
    "There is a ticket about {service} somewhere, though nobody has picked it up so far.",
    "I would rather move {service} to another host than keep raising its memory limit.",
)


class Lookups:
    """About as many grains as asked for, in rounds that each are about one more service."""

    def __init__(self, seed: int, grains: int) -> None:
        self._random = dice = random.Random(seed)
        self.grains: list[dict[str, Any]] = []
        self._questions: dict[str, list[Question]] = defaultdict(list)
        self._services: list[str] = []
        pairs = list(product(_AREAS.split(), _ROLES.split()))
        dice.shuffle(pairs)
        for region, (area, role) in product(_REGIONS, pairs):
            if len(self.grains) >= grains:
                break
            service = "-".join(filter(None, (area, role, region)))
            self._services.append(service)
            self._now = _BEGAN + timedelta(days=dice.randrange(300), minutes=dice.randrange(400))
            self._beliefs(service)
            self._errors(service)
            self._files(service)
            self._chat(service)
            self._deployments(service)

    def questions(self, each: int) -> list[Question]:
        """At most so many of each category."""
        kinds = self._questions.values()
        return [q for kind in kinds for q in self._random.sample(kind, min(each, len(kind)))]

    def load(self, db: Client) -> None:
        for start in range(0, len(self.grains), _BATCH):
            db.add_batch(self.grains[start : start + _BATCH])

    def _add(self, grain_type: str, **fields: Any) -> str:
        label = str(len(self.grains))
        self._now += timedelta(seconds=20)
        fields |= {ID_FIELD: label, "created_at": self._now}
        self.grains.append({"grain_type": grain_type, "fields": fields})
        return label

    def _ask(self, category: str, label: str, *wordings: str) -> None:
        question = Question(self._random.choice(wordings), frozenset([label]), category)
        self._questions[category].append(question)

    def _beliefs(self, service: str) -> None:
        person, host = self._random.choice(_PEOPLE), f"node-{len(self._services) + 100}.internal"
        owner = self._add("belief", subject=service, relation="is owned by", object=person)
        self._ask("belief", owner, f"who owns {service}?", f"{service} is owned by whom")
        place = self._add("belief", subject=service, relation="runs on", object=host)
        self._ask("belief", place, f"where does {service} run?", f"what runs on {host}?")
        other = self._random.choice(self._services)
        self._add("belief", subject=other, relation="depends on", object=service)

    def _errors(self, service: str) -> None:
        fault = self._random.choice(_FAULTS)
        for number in range(3):
            code = f"E{4000 + 3 * len(self._services) + number}"
            request = str(uuid.UUID(int=self._random.getrandbits(128), version=4))
            label = self._add(
                "action",
                tool_name="http_request",
                input={"service": service, "request_id": request},
                is_error=True,
                error=f"{code}: {fault}",
            )
            self._ask("error code", label, code, f"what caused error {code}?")
            self._ask("id", label, request, f"why did request {request} fail?")

    def _files(self, service: str) -> None:
        name = self._random.choice(_FILES)
        for order in list(permutations(self._random.sample(_FOLDERS, 3)))[:4]:
            path = "/".join(("/srv", service, *order, name))
            label = self._add("action", tool_name="read_file", input={"path": path})
            self._ask("path", label, path, f"did we read {path}?")

    def _chat(self, service: str) -> None:
        dice, session = self._random, f"chat-{len(self._services)}"
        pair, ticket = dice.sample(_PEOPLE, 2), f"OPS-{1000 + len(self._services)}"
        lines = dice.sample(_CHAT, 9)
        lines.insert(at := dice.randrange(len(lines)), f"I filed {ticket} for that.")
        for turn, line in enumerate(lines):
            content = line.format(service=service, person=pair[1 - turn % 2])
            label = self._add("event", subject=pair[turn % 2], content=content, session_id=session)
            if turn == at:
                asked = f"what did {dice.choice(pair)} say about {ticket}?"
                self._ask("id in a chat", label, ticket, asked)

    def _deployments(self, service: str) -> None:
        for _ in range(4):
            self._now += timedelta(days=self._random.randint(1, 9))
            label = self._add("action", tool_name="deploy", resource=service)
            day = self._now.date()
            dated = (f"{day.day} {day:%B %Y}", day.isoformat())
            self._ask("date", label, *(f"deploy of {service} on {date}" for date in dated))
