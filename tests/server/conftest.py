import httpx
import pytest

import hypersweep as hs
from tests.support.helpers import TOKEN, serving


@pytest.fixture
def data(rig):
    return rig.store.folder.parent


@pytest.fixture
def url(data, rig, model):
    with serving(data, rig, model) as address:
        yield address


@pytest.fixture
def http(url):
    with httpx.Client(
        base_url=url, headers={"Authorization": f"Bearer {TOKEN}"}, timeout=60, trust_env=False
    ) as client:
        yield client


@pytest.fixture
def client(url):
    with hs.Client(url, TOKEN) as typed:
        yield typed


@pytest.fixture
def swept(client):
    """A completed sweep of a specimen, after its references."""
    for role in ("white", "dark"):
        client.sweep(role)
    return client.sweep(subject="p1", specimen="s1")
