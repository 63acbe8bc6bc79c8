"""The declared fields against the tables of the Open Memory Specification."""

import pytest

from grainmesh_api import schema

COMMON = """
subject:s relation:r object:o confidence:c importance:im source_type:st created_at:ca
temporal_type:tt valid_from:vf valid_to:vt system_valid_from:svf context:ctx author_did:adid
namespace:ns user_id:user tags derived_from:df consolidation_level:cl success_count:sc
failure_count:fc provenance_chain:pc origin_did:odid origin_namespace:ons content_refs:cr
embedding_refs:er related_to:rt invalidation_policy:ip supersession_justification:sj
supersession_auth:sa owner:own category:cat run_id:rid role timestamp_ms:tms observer_did:obsdid
subject_did:sdid session_id:sid2 entity_id:eid epistemic_status:epstat requires_human_review:rhr
processing_basis:pbasis identity_state:idst license:lic trusted_timestamp:tts
invalidation_type:itype invalidation_reason:ireason invalidation_initiator:iinit
retention_policy:rpol recall_priority:rpri embedding_text:et
"""
DELEGATION = """
authorized_namespaces:ans authorized_types:atypes authorized_tools:atools delegation_depth:ddepth
delegation_expiry:dexp context_grains:cgrains return_to:retdid
"""
OWN = {
    "belief": DELEGATION,
    "event": """content consolidated content_blocks:cblocks model_id:mdl stop_reason:stopr
        token_usage:toku parent_message_id:pmid""",
    "state": "plan history",
    "workflow": "nodes edges bindings:bind retries trigger steps",
    "action": """tool_name:tn action_phase:aphase input:inp content:cnt is_error:iserr
        tool_call_id:tcid call_batch_id:cbid tool_type:ttype tool_version:tver execution_mode:emode
        code stdout:out stderr:err2 exit_code:xc interpreter_id:iid error:err error_type:etype
        duration_ms:dur parent_task_id:ptid tool_description:tdesc input_schema:isch
        output_schema:osch strict""",
    "observation": """observer_id:oid observer_type:otype frame_id:fid sync_group:sg
        observation_mode:omode observation_scope:oscope observer_model:omdl
        compression_ratio:ocmp""",
    "goal": """description:desc goal_state:gs criteria:crit criteria_structured:crs priority:pri
        parent_goals:pgs state_reason:sr satisfaction_evidence:se progress:prog delegate_to:dto
        delegate_from:dfo expiry_policy:ep recurrence:rec evidence_required:evreq
        rollback_on_failure:rof allowed_transitions:atr depends_on:depg assigned_agent:asgn
        expected_output:expout output_grain:outg deadline:dline"""
    + DELEGATION,
    "reasoning": """premises:prem conclusion:conc inference_method:imethod
        alternatives_considered:altc thinking_content:think thinking_redacted:tredact
        statistical_context:statctx software_environment:swenv parameter_set:params
        random_seed:rseed""",
    "consensus": """participating_observers:pobs threshold:thold agreement_count:agcnt
        dissent_count:discnt dissent_grains:disgrn agreed_content:agcon""",
    "consent": """grantee_did:gdid scope is_withdrawal:isw basis jurisdiction:jur
        prior_consent:pcon witness_dids:wdids""",
}
ADDED = {  # by Grainmesh, under their full names, so other readers keep them as unknown fields
    "belief": " entity_aliases decision_rationale decision_alternatives",
    "event": " episode_end",
    "workflow": " workflow_checkpoints",
    "action": " action_status resource skill_template",
    "goal": " task_status task_queue",
    "consent": " purposes",
}
NESTED = {
    "content_refs": "uri:u modality:m mime_type:mt size_bytes:sz checksum:ck metadata:md",
    "embedding_refs": """vector_id:vi model:mo dimensions:dm modality_source:ms distance_metric:di
        chunk_index:ci chunk_text:ct chunk_strategy:cs chunk_overlap:co""",
    "related_to": "hash:h relation_type:rl weight:w",
    "edges": "src dst cond max_cycles:mxc",
    "invalidation_policy": "mode authorized threshold locked_until fallback_mode scope",
}
STORE_KEPT = """
superseded_by:sb system_valid_to:svt verification_status:vstatus access_count:ac
last_accessed_at:laa
"""


def table(text):
    return {pair.split(":")[0]: pair.split(":")[-1] for pair in text.split()}


def declared(shape):
    return {name: field.key for name, field in shape.fields.items()}


def test_the_ten_types_have_their_bytes():
    assert {kind.code: name for name, kind in schema.TYPES.items()} == dict(enumerate(OWN, 1))


@pytest.mark.parametrize("name", OWN)
def test_a_type_has_every_field_under_a_short_key_of_its_own(name):
    keys = declared(schema.TYPES[name])
    assert keys == table(COMMON + OWN[name] + ADDED.get(name, "") + " primitive")
    assert len({*keys.values(), "t", *table(STORE_KEPT).values()}) == len(keys) + 6


def test_nested_and_store_kept_fields():
    structs = schema.TYPES["workflow"].structs.values()
    assert {f.name: declared(f.shape) for f in structs} == {n: table(t) for n, t in NESTED.items()}
    assert declared(schema.STATUS) == table(STORE_KEPT)


def test_no_two_fields_share_an_index():
    owners = {(key, n) for kind in schema.TYPES.values() for key, (n, _) in kind.indexes.items()}
    assert len({number for _, number in owners}) == len(owners) > 0
