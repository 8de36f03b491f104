"""Which calls to a model's server, other than inference, a program may make with the user's key."""

import pytest

from orca.wire.services import service_of


@pytest.mark.parametrize(
    "store", ["/v1/files", "/v1/conversations", "/openai/v1/vector_stores", "/v1beta/cachedContents"]
)
def test_an_object_can_be_stored_and_used_by_its_id_but_none_can_be_listed(store):
    calls = [("POST", store), ("GET", f"{store}/id"), ("DELETE", f"{store}/id")]
    assert [service_of(*call) for call in calls] == ["support"] * 3
    assert (service_of("GET", store), service_of("GET", f"{store}/")) == (None, None)


@pytest.mark.parametrize("path", ["/v1/batches", "/v1/fine_tuning/jobs", "/v1/organization/admin_api_keys"])
def test_the_rest_of_an_account_is_no_service(path):
    assert service_of("POST", path) is None
