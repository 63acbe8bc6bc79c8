"""Reads consents, a subject's report and a namespace's expiry."""

from grainmesh_api import governance
from grainmesh_api.calls import Selection
from grainmesh_api.filters import Condition, Group
from grainmesh_api.governance import SubjectPage
from grainmesh_api.grain import shared_payload
from grainmesh_api.schema import type_of
from grainmesh_node.query.plan import Plan
from grainmesh_node.rules import fields, subjects
from grainmesh_node.storage.namespace import NamespaceReader

_FEW = 8


def check_consent(reader: NamespaceReader, call: governance.CheckConsent) -> str | None:
    parties = Group(
        "all_of",
        [
            Condition("subject_did", "eq", call.subject),
            Condition("grantee_did", "eq", call.grantee),
        ],
    )
    for _, consent in Plan(Selection("consent", parties)).grains(reader, _FEW):
        purposes = fields.listed(shared_payload(consent), "purposes")
        if (
            call.scope in fields.listed(shared_payload(consent), "scope")
            and (not purposes or call.purpose in purposes)
            and reader.allows(bytes.fromhex(consent.hash), reader.snapshot.now_ms())
        ):
            return consent.hash
    return None


def report_subject(reader: NamespaceReader, call: governance.ReportSubject) -> SubjectPage:
    state, now_ms = reader.load_state(), reader.snapshot.now_ms()
    room_bytes = call.max_reply_bytes // 2  # the rest is for the addresses
    found = subjects.select(
        reader, state, call.subject, call.mentions, call.page_token, now_ms, room_bytes
    )
    grains = [reader.grain(grain.record) for grain in found.grains]
    return SubjectPage(grains, found.kept, found.derived, found.next_token)


def get_expiry(reader: NamespaceReader, _call: governance.GetExpiry) -> dict[str, int]:
    return {type_of(code).name: span_s for code, span_s in reader.load_state().expiry_s.items()}
