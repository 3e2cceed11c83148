import pickle

import pytest
from zarr.storage import FsspecStore

import hsim_dist as hs
from hsim_dist.store import claim
from hsim_dist.store import remote as file_systems
from hsim_dist.store.location import locate


def test_a_store_travels_with_its_settings_and_without_its_secrets(monkeypatch):
    options = {
        "password": "hidden-1",
        "headers": {"Authorization": "hidden-2"},
        "s3_additional_kwargs": {"SSEKMSKeyId": "shown", "SSECustomerKey": "hidden-3"},
    }
    location = locate(FsspecStore.from_url("memory://travels", storage_options=options))
    location.put("key", b"value", "")
    sent = pickle.dumps(location)
    assert (b"hidden" in sent, b"shown" in sent) == (False, True)
    monkeypatch.setattr(file_systems, "_own", {})  # as in another process
    assert pickle.loads(sent).get("key") == b"value"


def test_a_claimant_that_stalled_leaves_the_live_run_alone(tmp_path, monkeypatch):
    location, latest = locate(tmp_path), claim._latest
    with claim.claimed(location):
        pass
    with claim.claimed(location) as live:
        looks = [(0, {})]  # what it saw before either run began
        monkeypatch.setattr(claim, "_latest", lambda place: looks.pop() if looks else latest(place))
        with pytest.raises(hs.HsimError, match="another took it over"), claim.claimed(location):
            pass
        live.put("key", b"value")
    assert location.get("key") == b"value"
