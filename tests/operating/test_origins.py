import pytest
import websockets
from pydantic import ValidationError

from talkway.config.running import ServerConfig

SHOP = "https://shop.example"
PREFLIGHT = {
    "Access-Control-Request-Method": "POST",
    "Access-Control-Request-Headers": "authorization,content-type",
}
COMMAND = {"type": "append-message", "id": "m", "conversation": "c", "content": "Hi"}


async def test_only_listed_sites_the_gateways_own_pages_and_programs_get_in(start):
    node = await start(server={"allowed_origins": [" HTTPS://Shop.example:443/ "]})
    async with node.http("ada") as http:
        for foreign in (f"{SHOP}.evil", "http://shop.example", f"{SHOP}:8443", "null"):
            with pytest.raises(websockets.InvalidStatus, match="403"):
                await node.dial(origin=foreign)
            refused = await http.post("/v1/commands", json=COMMAND, headers={"Origin": foreign})
            assert (refused.status_code, refused.json()["code"]) == (403, "forbidden")
            assert "access-control-allow-origin" not in refused.headers
        assert (await http.get("/v1/conversations/c")).status_code == 404

        for origin in (SHOP, node.url, None):
            await (await node.dial(origin=origin)).hello(node.token("ada"))
            headers = {"Origin": origin} if origin else {}
            assert (await http.post("/v1/commands", json=COMMAND, headers=headers)).is_success


@pytest.mark.parametrize("server", [{}, {"allowed_origins": [SHOP]}])
async def test_an_allowed_page_can_read_replies_and_refusals_but_no_metrics(start, server):
    node = await start(server=server)
    async with node.http("ada") as http:
        http.headers["Origin"] = SHOP
        preflight = await http.options("/v1/commands", headers=PREFLIGHT)
        assert "authorization" in preflight.headers["access-control-allow-headers"]
        for response in (preflight, await http.get("/v1/conversations/missing")):
            assert response.headers["access-control-allow-origin"] in (SHOP, "*")
            assert "access-control-allow-credentials" not in response.headers
        assert "access-control-allow-origin" not in (await http.get("/metrics")).headers


@pytest.mark.parametrize("origin", ["shop.example", f"{SHOP}/chat", "https://*.example", ""])
def test_what_no_browser_sends_is_refused_as_a_setting(origin):
    with pytest.raises(ValidationError, match="must be like"):
        ServerConfig(allowed_origins=[origin])
