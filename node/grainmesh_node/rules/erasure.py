"""Erases a subject's grains, or all of a namespace's. Only holds and retention stand in the way."""

from collections.abc import Callable

from grainmesh_api import governance
from grainmesh_api.governance import ErasedPage
from grainmesh_node.rules import ballots, links, subjects, versions
from grainmesh_node.rules.mentions import Mention
from grainmesh_node.state.transaction import Transaction
from grainmesh_node.storage import journal, keys

DROP = b"drop"  # as a cause in the journal


def _erase(
    txn: Transaction, subject: str | None, mentions: bool, token: str, cause: bytes
) -> ErasedPage:
    with txn.reader() as reader:
        found = subjects.select(reader, txn.state, subject, mentions, token, txn.time_ms)
    spared = {kept.hash for kept in found.kept}
    doomed = [grain.address for grain in found.grains if grain.address.hex() not in spared]
    for address in doomed:
        if subject is None:
            ballots.discard(txn, address)
        versions.remove(txn, links.require(txn, address), cause)
    return ErasedPage([a.hex() for a in doomed], found.kept, found.derived, found.next_token)


def _forget_actors(txn: Transaction, chosen: Callable[[str], bool]) -> None:
    for name in filter(None, map(txn.actor_name, range(1, txn.state.actors + 1))):
        if chosen(name):
            txn.forget_actor(name)


def forget_subject(txn: Transaction, call: governance.ForgetSubject) -> ErasedPage:
    page = _erase(txn, call.subject, call.mentions, call.page_token, b"subject")
    txn.forget_actor(call.subject)
    if call.mentions:
        mention = Mention(call.subject)
        if mention.is_in(txn.actor):
            txn.forget_actor(txn.actor)
        if not page.next_page_token:
            _forget_actors(txn, mention.is_in)
    # The log and the words of earlier refusals may hold the name, even if no grain did.
    txn.erased = True
    return page


def drop_namespace(txn: Transaction, call: governance.DropNamespace) -> ErasedPage:
    """The tombstones and the journal stay, so nothing comes back and the drop is on record."""
    page = _erase(txn, None, False, call.page_token, DROP)
    state = txn.state
    emptied = state.seq and not page.next_page_token and not state.total
    has_settings = state.expiry_s or state.half_lives_s or state.decay_strength is not None
    if emptied and (has_settings or not state.dropped):
        _forget_actors(txn, lambda name: name != txn.actor)
        with txn.reader() as reader:  # of those whose proposals were erased before
            left = [ballot for ballot, _ in reader.snapshot.items(txn.prefix + keys.BALLOT)]
        for ballot in left:
            ballots.discard(txn, ballot)
        state.expiry_s, state.dropped = {}, True
        state.half_lives_s, state.decay_strength = {}, None
        txn.note(journal.Change(journal.Kind.DROP, b""))
    return page
