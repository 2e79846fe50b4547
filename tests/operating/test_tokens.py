"""Tokens of an identity provider: its keys, their rotation, and its own names for claims."""

import asyncio
import time

import httpx
import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa
from pydantic import ValidationError
from starlette.applications import Starlette
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from talkway import jwks
from talkway.auth import Authenticator, sign_as_configured
from talkway.config.auth import AuthConfig
from talkway_protocol.errors import TalkwayError
from tests.support.gateway import SECRET
from tests.support.serving import serving
from tests.support.waiting import eventually

KEYS = {
    "RS256": rsa.generate_private_key(65537, 2048),
    "ES256": ec.generate_private_key(ec.SECP256R1()),
    "EdDSA": ed25519.Ed25519PrivateKey.generate(),
}
TRUST = {"issuer": "https://id.example", "audience": "talkway"}


def published(algorithm):
    key = KEYS[algorithm].public_key()
    return jwt.get_algorithm_by_name(algorithm).to_jwk(key, as_dict=True) | {"kid": algorithm}


def signed(algorithm="RS256", *, key=None, kid=None, **changes):
    claims = {"sub": "ada", "role": "user", "exp": time.time() + 3600}
    claims |= {"iss": TRUST["issuer"], "aud": ["other", "talkway"]} | changes
    claims = {name: value for name, value in claims.items() if value is not None}
    return jwt.encode(claims, key or KEYS.get(algorithm), algorithm, {"kid": kid or algorithm})


class Provider:
    def __init__(self):
        self.keys = [published("RS256")]
        self.failure = None
        self.fetches = 0
        self.answering = asyncio.Event()
        self.answering.set()

    async def answer(self, request):
        self.fetches += 1
        await self.answering.wait()
        return self.failure or JSONResponse({"keys": self.keys})


@pytest.fixture
async def provider(monkeypatch):
    monkeypatch.setattr(jwks, "_PAUSE_S", 0.01)
    provider = Provider()
    async with serving(Starlette(routes=[Route("/keys", provider.answer)])) as url:
        provider.auth = {"secret": None, "jwks_url": f"{url}/keys", **TRUST}
        yield provider
        provider.answering.set()


async def greeting(node, token):
    """The actor's id, or the close code."""
    peer = await node.dial()
    try:
        return (await peer.hello(token))["actor"]["id"]
    except AssertionError:
        return await peer.closed()


async def test_only_the_providers_tokens_for_this_audience_pass(start, provider):
    symmetric = jwt.get_algorithm_by_name("HS256").to_jwk(SECRET.encode(), as_dict=True)
    provider.keys = [{"kty": "RSA", "n": 7}, symmetric | {"kid": "HS256"}, *map(published, KEYS)]
    provider.keys.append(published("RS256") | {"kid": "enc", "use": "enc"})
    node = await start(auth=provider.auth)
    for good in [*map(signed, KEYS), signed(iat=time.time() + 20, nbf=time.time() + 20)]:
        assert await greeting(node, good) == "ada"
    for bad in [
        signed(iss="https://id.example.evil"),
        signed(iss="https://id"),
        signed(iss=None),
        signed(aud="other"),
        signed(aud=None),
        signed(exp=time.time() - 1),
        signed(nbf=time.time() + 600),
        signed(kid="unknown"),
        signed(kid="enc"),
        signed("ES256", key=ec.generate_private_key(ec.SECP256R1())),
        signed("ES256", kid="RS256"),
        signed("HS256", key=SECRET),
        signed("HS256", key=published("RS256")["n"], kid="RS256"),
        signed("none", kid="RS256"),
        "not a token",
    ]:
        assert await greeting(node, bad) == 4401, bad


async def test_a_new_key_counts_at_once_and_a_withdrawn_one_soon_stops(start, provider):
    slow, quick = [await start(auth=provider.auth | {"jwks_refresh_s": s}) for s in (3600, 0.05)]
    assert [await greeting(node, signed()) for node in (slow, quick)] == ["ada", "ada"]
    provider.keys = [published("ES256")]
    assert await greeting(slow, signed("ES256")) == "ada"

    async def is_withdrawn():
        return await greeting(quick, signed()) == 4401

    await eventually(is_withdrawn)


@pytest.mark.parametrize(
    "failure", [Response(status_code=500), Response("<html>"), JSONResponse({"keys": [1]})]
)
async def test_an_outage_is_retryable_and_spares_known_keys(start, provider, failure):
    node = await start(auth=provider.auth)
    ada = await node.dial()
    await ada.hello(signed())
    provider.keys.append(published("ES256"))
    provider.failure, new = failure, signed("ES256")

    assert await greeting(node, new) == 1013
    assert await ada.refused("refresh", token=new) == "unavailable"
    async with httpx.AsyncClient(headers={"Authorization": f"Bearer {new}"}, verify=False) as http:
        response = await http.get(f"{node.url}/v1/conversations")
    assert (response.status_code, response.json()["retryable"]) == (503, True)
    assert await greeting(node, signed()) == "ada"
    provider.failure = None
    await ada.ok("refresh", token=new)


async def test_a_hanging_provider_holds_up_only_unknown_keys_which_share_a_fetch(start, provider):
    node = await start(auth=provider.auth | {"secret": SECRET})
    assert await greeting(node, signed()) == "ada"
    provider.answering.clear()
    before = provider.fetches
    verify = node.gateway.auth.verify
    unknown = [asyncio.create_task(verify(signed("ES256", kid=f"k{n}"))) for n in range(50)]
    await eventually(lambda: provider.fetches > before)

    assert await greeting(node, signed()) == "ada"
    assert await greeting(node, signed("HS256", key=SECRET)) == "ada"
    provider.answering.set()
    refusals = await asyncio.gather(*unknown, return_exceptions=True)
    assert ({error.code for error in refusals}, provider.fetches) == ({"unauthorized"}, before + 1)


MAPPED = {
    "secret": SECRET,
    **TRUST,
    "claims": {"sub": "uid", "role": "realm.roles", "tenant": "https://id.example/org"},
    "roles": {"support": "Operator", "customer": "user"},
}


async def actor_of(config, **claims):
    actor = await Authenticator(AuthConfig(**config)).verify(signed("HS256", key=SECRET, **claims))
    return actor.id, actor.role, actor.tenant


async def test_claims_and_roles_go_by_the_providers_names_alone():
    both = {"realm": {"roles": ["customer", "support"]}, "https://id.example/org": "acme"}
    assert await actor_of(MAPPED, uid=7, **both) == ("7", "operator", "acme")
    claimed = {"uid": "u", "role": "app", "tenant": "acme", "realm": {"roles": ["app"]}}
    assert await actor_of(MAPPED | {"default_role": "viewer"}, **claimed) == ("u", "viewer", "")
    for bad in (claimed, both, claimed | {"realm": "support"}):
        with pytest.raises(TalkwayError, match="is required"):
            await actor_of(MAPPED, **bad)


async def test_the_token_command_signs_what_the_settings_expect():
    config, claims = AuthConfig(**MAPPED), {"sub": "olga", "role": "operator", "tenant": "acme"}
    actor = await Authenticator(config).verify(sign_as_configured(config, 60, claims))
    assert (actor.id, actor.role, actor.tenant) == ("olga", "operator", "acme")
    with pytest.raises(TalkwayError, match="nobody the role app"):
        sign_as_configured(config, 60, claims | {"role": "app"})


def test_a_key_set_needs_an_issuer_and_an_audience():
    with pytest.raises(ValidationError, match="issuer and audience"):
        AuthConfig(jwks_url="http://127.0.0.1:1/keys", issuer="i")
