"""Who is here and who is typing, across nodes."""

from talkway.hub.channels import presence

CHANNEL = "conversations/c/presence"


async def present(node, sub, role="user", **claims):
    peer = await node.connect(sub, role, **claims)
    await peer.ok("subscribe", channel=CHANNEL)
    await peer.frame("presence")
    return peer


async def sees(peer, **typing_by_member):
    def members():
        return {each["id"]: each["typing"] for each in peer.of_type("presence")[-1]["members"]}

    await peer.until(lambda: members() == typing_by_member)


async def test_people_come_type_and_go_and_nothing_is_stored(start):
    one, two = await start(), await start()
    ada = await present(one, "ada")
    await ada.ok("append-message", content="Hello")
    before = await one.records()
    olga, tab = await present(two, "olga", "operator"), await present(two, "ada")
    await sees(ada, ada=False, olga=False)

    await ada.ok("typing", typing=True)
    await sees(olga, ada=True, olga=False)
    ada.drop()
    await sees(olga, ada=False, olga=False)
    await tab.ok("unsubscribe", channel=CHANNEL)
    await sees(olga, olga=False)
    assert await one.records() == before


async def test_typing_stops_by_itself(node, monkeypatch):
    monkeypatch.setattr(presence, "_TYPING_S", 1)
    ada = await present(node, "ada")
    await ada.ok("typing", typing=True)
    await ada.until(lambda: any(f["members"][0]["typing"] for f in ada.of_type("presence")))
    await sees(ada, ada=False)


async def test_the_members_of_a_dead_node_leave(spawn, start):
    doomed, survivor = await spawn(runs={"lease_s": 1}), await start(runs={"lease_s": 1})
    ada, olga = await present(doomed, "ada"), await present(survivor, "olga", "operator")
    await sees(olga, ada=False, olga=False)
    await sees(ada, ada=False, olga=False)
    doomed.kill()
    await sees(olga, olga=False)


async def test_it_is_only_for_those_who_reach_the_conversation(start):
    one, two = await start(), await start()
    early, abroad = await present(two, "bob"), await present(two, "eve", tenant="other")
    ada = await present(one, "ada")
    await ada.ok("append-message", content="Mine")
    await early.frame("unsubscribed", channel=CHANNEL)
    await sees(ada, ada=False)
    assert await early.refused("subscribe", channel=CHANNEL) == "forbidden"
    assert await early.refused("typing", typing=True) == "invalid"
    assert {m["id"] for f in abroad.of_type("presence") for m in f["members"]} == {"eve"}
