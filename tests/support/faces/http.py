"""The SDK's methods as plain HTTP requests. Nothing is checked on this side."""

import base64
from contextlib import contextmanager
from types import SimpleNamespace

import grainmesh
from grainmesh_api.calls import Hit, Namespace
from grainmesh_api.json_values import from_json, to_json
from tests.support.web import web_server

TESTS = {
    "test_case_foo_and_foobar",
    "test_case_interleaved_writes_from_many_threads",
    "test_case_equal_content_forgotten_in_one_namespace",
    "test_case_numbers_keep_their_values_and_types",
    "test_case_times_in_two_zones_are_one_instant",
    "test_case_two_writers_supersede_one_version",
    "test_case_3_beliefs_among_500_matching_events",
    "test_case_superseded_and_forgotten_grains_are_in_no_result",
    "test_case_scripts_without_spaces_and_folding",
    "test_all_ten_types_go_in_and_come_out",
    "test_two_spellings_of_a_name_are_one_namespace",
    "test_filters_are_exact_in_every_mode",
    "test_filters_have_the_same_limits_everywhere",
}

_ERRORS = {
    400: grainmesh.InvalidArgument,
    403: grainmesh.Denied,
    404: grainmesh.NotFound,
    409: grainmesh.Conflict,
}


def _grain(document):
    blob = base64.b64decode(document.get("blob", ""))
    return SimpleNamespace(**document | {"fields": from_json(document["fields"]), "blob": blob})


class Face:
    def __init__(self, web):
        self._web = web

    def _ask(self, call, namespace="default", **body):
        reply = self._web.post(call, to_json(body), namespace)
        answer = reply.json()
        if reply.is_error:
            kind = _ERRORS[reply.status_code]
            raise kind(answer["error"], reason=answer["reason"], metadata=answer["metadata"])
        return answer

    def _pages(self, call, key, **body):
        while True:
            page = self._ask(call, **body)
            yield from page[key]
            if not page["next_page_token"]:
                return
            body["page_token"] = page["next_page_token"]

    def add(self, type, fields, **options):
        return self._ask("add", grain_type=type, fields=fields, **options)["hash"]

    def add_batch(self, grains, **options):
        return self._ask("batch-add", grains=grains, **options)["hashes"]

    def put_blob(self, blob, **options):
        return self._ask("put-blob", blob=base64.b64encode(blob).decode(), **options)["hash"]

    def supersede(self, hash, changes, **options):
        return self._ask("supersede", hash=hash, changes=changes, **options)["hash"]

    def forget(self, hash, **options):
        self._ask("forget", hash=hash, **options)

    def get(self, hash, **options):
        return _grain(self._ask("get", hash=hash, view="blob", **options)["grain"])

    def get_many(self, hashes, **options):
        grains = self._ask("get-many", hashes=hashes, **options)["grains"]
        return list(map({grain["hash"]: _grain(grain) for grain in grains}.get, hashes))

    def history(self, hash, **options):
        return list(map(_grain, self._pages("history", "grains", hash=hash, **options)))

    def scan(self, **options):
        return map(_grain, self._pages("scan", "grains", **options))

    def count(self, **options):
        return self._ask("count", **options)["count"]

    def recall(self, query=None, **options):
        hits = self._ask("recall", query=query, **options)["hits"]
        return [Hit(_grain(hit["grain"]), hit["score"]) for hit in hits]

    def export_transfers(self, **options):
        return [SimpleNamespace(**line) for line in self._pages("export", "transfers", **options)]

    def namespaces(self):
        found = self._pages("list-namespaces", "namespaces", namespace=None)
        return sorted((Namespace(**summary) for summary in found), key=lambda n: n.name)


@contextmanager
def client(folder, embedder):
    with web_server(folder, embedder) as web:
        yield Face(web)
