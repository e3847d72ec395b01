"""An object's id and URN have one reading, so no two objects share one."""

from hypothesis import given
from hypothesis import strategies as st

from memorix_data.rules.objects import Ref

orgs = st.from_regex(r"[a-z0-9][a-z0-9._-]{0,5}", fullmatch=True)
type_ids = st.from_regex(r"[a-z][a-z0-9-]{0,5}", fullmatch=True)
record_ids = st.text("ab:/%\n é", min_size=1, max_size=12)


@given(orgs, st.none() | orgs, type_ids, st.none() | type_ids, record_ids)
def test_a_ref_gives_back_its_parts(org, agent, object_type, content_type, record_id):
    memory = f"{org}::{agent}::" if agent else f"{org}:"
    collection = f"{object_type}/{content_type}" if content_type else object_type
    assert Ref.parse(f"{memory}{collection}:{record_id}") == (
        org,
        agent,
        object_type,
        content_type,
        record_id,
    )
