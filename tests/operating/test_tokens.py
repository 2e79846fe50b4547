"""Tokens of an identity provider: its keys, their rotation, and its own names for claims."""

import asyncio
import re
import time
import tomllib
from pathlib import Path

import httpx
import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa
from pydantic import ValidationError
from starlette.applications import Starlette
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from harness.gateway import SECRET
from harness.peer import text_of
from harness.serving import serving
from harness.waiting import eventually
from talkway import jwks, sign_token
from talkway.auth import Authenticator, sign_as_configured
from talkway.config.auth import AuthConfig
from talkway_protocol.errors import TalkwayError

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


MANUAL = (Path(__file__).parents[2] / "docs" / "tokens.md").read_text()
POOL = "https://cognito-idp.REGION.amazonaws.com/POOL"
COGNITO = {"iss": POOL, "sub": "ada", "cognito:groups": ["eu_Google", "support"], "auth_time": 1}
ISSUED = {
    "Auth0": {
        "iss": "https://DOMAIN/",
        "sub": "ada",
        "aud": ["API_ID", "https://DOMAIN/userinfo"],
        "azp": "CLIENT_ID",
        "scope": "openid profile",
        "permissions": ["read:orders", "support"],
        "org_id": "org_1",
    },
    "Clerk": {
        "iss": "https://DOMAIN",
        "sub": "ada",
        "azp": "https://YOUR_SITE",
        "fva": [7, -1],
        "o": {"id": "org_1", "rol": "support", "slg": "acme", "per": "read,manage"},
        "v": 2,
    },
    "Cognito, access token": COGNITO | {"client_id": "CLIENT_ID", "token_use": "access"},
    "Cognito, ID token": COGNITO | {"aud": "CLIENT_ID", "token_use": "id"},
    "Entra ID, v2.0": {
        "iss": "https://login.microsoftonline.com/TENANT/v2.0",
        "sub": "differs-for-each-app",
        "oid": "ada",
        "aud": "API_ID",
        "roles": ["support"],
        "scp": "chat.read chat.write",
        "groups": [f"{n:036}" for n in range(200)],
    },
    "Firebase": {
        "iss": "https://securetoken.google.com/PROJECT",
        "sub": "ada",
        "aud": "PROJECT",
        "role": "support",
        "firebase": {"identities": {}, "sign_in_provider": "password"},
    },
    "Google": {"iss": "accounts.google.com", "sub": "ada", "aud": "CLIENT_ID", "hd": "support"},
    "Keycloak": {
        "iss": "https://DOMAIN/realms/REALM",
        "sub": "ada",
        "aud": "account",
        "azp": "CLIENT_ID",
        "realm_access": {"roles": ["default-roles-shop", "offline_access", "support"]},
    },
    "Okta": {
        "iss": "https://DOMAIN/oauth2/default",
        "sub": "ada@example.com",
        "uid": "ada",
        "aud": "api://default",
        "scp": ["openid"],
        "groups": ["Everyone", "support"],
    },
    "Supabase": {
        "iss": "https://PROJECT.supabase.co/auth/v1",
        "sub": "ada",
        "aud": "authenticated",
        "role": "authenticated",
        "phone": "",
        "app_metadata": {"provider": "email", "role": "support"},
    },
}
RECIPES = {
    name: tomllib.loads(
        f"issuer = {issuer}\naudience = {audience}\n" + "\n".join(re.findall("`(.+? = .+?)`", also))
    )
    for name, issuer, audience, also in re.findall(
        r'^\| (.+?) \| `"https.+?` \| `(.+?)` \| `(.+?)` \| (.+) \|$', MANUAL, re.MULTILINE
    )
}


@pytest.mark.parametrize("name", sorted(ISSUED | RECIPES))
async def test_each_recipe_takes_its_providers_token_and_a_workers(start, provider, name):
    ours = {"secret": SECRET, "roles": {"support": "operator"}, "default_role": "user"}
    node = await start(auth=provider.auth | RECIPES[name] | ours)
    config, claims = node.gateway.settings.auth, {"aud": None, "role": None} | ISSUED[name]
    headers = {"Authorization": f"Bearer {signed(**claims)}"}
    async with httpx.AsyncClient(headers=headers, verify=False) as http:
        assert (await http.get(f"{node.url}/v1/conversations")).status_code == 200
    actor = await node.gateway.auth.verify(signed(**claims))
    tenant = "org_1" if "tenant" in config.claims else ""
    assert (actor.id, actor.role, actor.tenant) == ("ada", "operator", tenant)
    for wrong in ("another app", None):
        assert await greeting(node, signed(**claims | {config.audience_claims[0]: wrong})) == 4401

    worker = sign_as_configured(config, 60, {"sub": "w", "role": "agent", "tenant": "acme"})
    actor = await node.gateway.auth.verify(worker)
    assert (actor.id, actor.role, actor.tenant) == ("w", "agent", "acme")


async def verified(token, **settings):
    return await Authenticator(AuthConfig(secret=SECRET, **settings)).verify(token)


def issued(**claims):
    """Unlike `signed`, it keeps a null."""
    return jwt.encode({"sub": "ada", "exp": time.time() + 3600} | claims, SECRET)


async def test_any_listed_audience_will_do_in_any_listed_claim_and_in_no_other():
    check = {"audience": ["web", "ios"], "audience_claim": ["client_id", "azp"]}
    for good in ({"client_id": "ios"}, {"azp": "web", "aud": "account"}, {"azp": ["x", "web"]}):
        assert (await verified(issued(role="user", **good), **check)).id == "ada"
    for bad in ({}, {"aud": "web"}, {"azp": "we"}, {"azp": "web ios"}, {"azp": {"web": True}}):
        with pytest.raises(TalkwayError, match="client_id or azp"):
            await verified(issued(role="user", **bad), **check)


def mapped(**claims):
    return {"claims": claims}


TABLE = {"roles": {"support": "operator", "3": "app"}}
URL = "https://example.com/v1.0"


@pytest.mark.parametrize(
    ("settings", "claims", "field", "value"),
    [
        ({}, {"sub": 10**30 + 1, "jti": 5}, "id", "1000000000000000000000000000001"),
        ({}, {"sub": "auth0|Ada "}, "id", "auth0|Ada "),
        ({}, {"role": "authenticated"}, "role", "viewer"),
        ({}, {"role": None}, "role", "viewer"),
        ({}, {"role": ""}, "role", "viewer"),
        ({}, {"role": [{"name": "app"}, None]}, "role", "viewer"),
        ({}, {"role": ["offline_access", "operator"]}, "role", "operator"),
        ({}, {"role": ["app", "user"]}, "role", "user"),
        (TABLE, {"role": "operator"}, "role", "viewer"),
        (TABLE, {"role": 3}, "role", "app"),
        (TABLE, {"role": "former support"}, "role", "viewer"),
        (TABLE, {"role": {"support": {"17": "acme.example"}}}, "role", "operator"),
        (TABLE, {"role": {"support": False, "3": "false"}}, "role", "viewer"),
        (TABLE | mapped(role="scope"), {"scope": "openid support"}, "role", "operator"),
        (TABLE | mapped(role="scope"), {"scope": "openid support:read"}, "role", "viewer"),
        (mapped(role="a.my.app.roles"), {"a": {"my.app": {"roles": ["app"]}}}, "role", "app"),
        (mapped(tenant=f"{URL}.org"), {URL: {"org": 42}}, "tenant", "42"),
        (mapped(tenant="custom:org"), {"custom:org": "Müller/{EU}"}, "tenant", "Müller/{EU}"),
        (mapped(tenant="o.id"), {"o": None}, "tenant", ""),
        ({}, {"tenant": ["acme"]}, "tenant", "acme"),
        ({}, {"groups": "Domain Admins"}, "groups", ("Domain Admins",)),
        ({}, {"groups": ["a", None, 7, "", {}, True, "\ud83d"]}, "groups", ("a", "7")),
        ({}, {"groups": {"a": True, "b": False}}, "groups", ("a",)),
        ({}, {"groups": None, "_claim_names": {"groups": "src1"}}, "groups", ()),
        (mapped(groups="scp"), {"scp": "a  b"}, "groups", ("a", "b")),
        ({}, {"conversations": "c"}, "conversations", ("c",)),
        ({}, {"conversations": 0}, "conversations", ("0",)),
        ({}, {"conversations": [7, "c-*"]}, "conversations", ("7", "c-*")),
        ({}, {"conversations": []}, "conversations", ()),
        ({}, {"name": "é" * 300}, "name", "é" * 256),
        ({}, {"name": "Ada\0\ud83d"}, "name", "Ada\ufffd\ufffd"),
        ({}, {"name": {"first": "Ada"}}, "name", None),
        ({}, {"name": ""}, "name", None),
        ({"tool_claims": ["a", "b", "c"]}, {"a": [1], "b": ["\ud83d"]}, "claims", {"a": [1]}),
    ],
)
async def test_a_claim_is_read_in_any_clear_shape(settings, claims, field, value):
    actor = await verified(issued(**claims), default_role="viewer", **settings)
    assert getattr(actor, field) == value


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *(("sub", bad) for bad in (None, "", True, 1e22, ["ada"], "a" * 257, "a\0", "\ud83d")),
        *(("tenant", bad) for bad in (False, 1.5, [], [""], ["a", "b"], {"id": "a"}, "a" * 257)),
        *(("conversations", bad) for bad in ("", False, {}, {"c": True}, [None], [["c"]])),
    ],
)
async def test_a_restricting_claim_that_is_unclear_refuses_the_token(name, value):
    with pytest.raises(TalkwayError, match=f"is bad: {name}"):
        await verified(issued(role="operator", **{name: value}))


@pytest.mark.parametrize("name", ["tenant", "conversations"])
async def test_a_restricting_claim_that_is_out_of_reach_refuses_the_token(name):
    for claims in ({"org": "acme"}, {"org": [{"id": "acme"}]}, {"_claim_names": {"org.id": "s"}}):
        with pytest.raises(TalkwayError, match=r"org\.id can't be read"):
            await verified(issued(role="operator", **claims), claims={name: "org.id"})


async def test_tenants_stay_apart_whatever_their_characters(node):
    tenants = ["a/b", "a%2Fb", "a_b", "A/b", "{a}:b", "a b", "é", "e\u0301", "*", 7]
    for tenant in tenants:
        ada = await node.connect("ada", tenant=tenant)
        await ada.ok("append-message", conversation="c", content=f"For {tenant}")
    for tenant in tenants:
        async with node.http("olga", "operator", tenant=tenant) as http:
            records = (await http.get("/v1/conversations/c/records")).json()["records"]
        assert [text_of(r) for r in records if "content" in r] == [f"For {tenant}"]


async def test_the_manuals_worker_token_passes_under_the_manuals_settings(start, provider):
    [auth, program] = re.findall(r"```(?:toml|python)\n(.*?)```", MANUAL, re.DOTALL)
    own = {"secret": SECRET, "jwks_url": provider.auth["jwks_url"]}
    node = await start(auth=tomllib.loads(auth)["auth"] | own)
    exec(program, names := {"secret": SECRET})
    assert (await (await node.dial()).hello(names["token"]))["actor"]["role"] == "agent"
    with pytest.raises(TalkwayError, match=r"iss set to auth\.issuer"):
        await node.gateway.auth.verify(sign_token(SECRET, "worker", "agent"))


async def test_a_provider_cannot_sign_in_talkways_words(start, provider):
    provider.keys = [published("RS256") | {"kid": "talkway"}]
    node = await start(auth=provider.auth | TABLE | {"secret": SECRET, "default_role": "viewer"})
    assert (await node.gateway.auth.verify(signed(kid="talkway", role="app"))).role == "viewer"


async def test_an_own_token_keeps_its_role_where_the_provider_has_the_same_word():
    roles = {"roles": {"agent": "operator"}}
    assert (await verified(sign_token(SECRET, "w", "agent"), **roles)).role == "agent"
    assert (await verified(issued(role="agent"), **roles)).role == "operator"


async def test_mapped_names_come_first_in_an_own_token():
    theirs = {"uid": "ada", "realm": {"roles": ["support"]}, "https://id.example/org": "acme"}
    token = sign_token(SECRET, "-", "user", iss=TRUST["issuer"], aud="talkway", **theirs)
    actor = await Authenticator(AuthConfig(**MAPPED)).verify(token)
    assert (actor.id, actor.role, actor.tenant) == ("ada", "operator", "acme")


def test_no_token_is_made_that_would_be_read_as_another():
    config = AuthConfig(secret=SECRET, **TABLE, **mapped(role="groups"))
    with pytest.raises(TalkwayError, match=r"auth\.claims\.role"):
        sign_as_configured(config, 60, {"sub": "ada", "role": "user", "groups": ["support"]})


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"issuer": "i"}, "issuer and audience"),
        ({"issuer": "i", "audience_claim": "azp"}, "issuer and audience"),
        ({"issuer": "i", "audience": []}, "not empty"),
        ({"issuer": ["i", ""], "audience": "a"}, "not empty"),
        ({"jwks_url": None, "secret": SECRET, "audience_claim": "azp"}, "needs an audience"),
    ],
)
def test_a_check_is_never_left_out_by_accident(settings, cause):
    with pytest.raises(ValidationError, match=cause):
        AuthConfig(**{"jwks_url": "http://127.0.0.1:1/keys"} | settings)
