"""A model that works through 35 services, one call each, on the cluster it was last told of."""

import asyncio

from harness.model import Call, Say

SERVICES = 35
CORRECTION = "No, use the staging cluster"


class Deployer:
    """Its 18th generation waits for `go_on`, so that a correction can arrive during it."""

    def __init__(self, model):
        self.reached, self.go_on = asyncio.Event(), asyncio.Event()
        model.respond(self._reply)

    async def _reply(self, prompt):
        done = sum(m.role == "tool" and "cancelled" not in m.text for m in prompt.messages)
        is_corrected = any(m.role == "user" and CORRECTION in m.text for m in prompt.messages)
        if done == 17:
            self.reached.set()
            await self.go_on.wait()
        if done == SERVICES:
            return Say("All done.")
        cluster = "staging" if is_corrected else "production"
        return Call("rollback", {"service": f"{cluster}/{done}"}, id=f"call_{len(prompt.messages)}")


async def steer_half_way(peer, deployer):
    """Plays the scene, and checks it. `peer` must see the calls' arguments."""
    asked = await peer.ok("send-message", content="Roll all services back")
    await deployer.reached.wait()
    stored = await peer.ok("send-message", id="fix", content=CORRECTION, whenBusy="steer")
    assert (stored["steers"], peer.records("run-steered")) == (asked["run"], [])
    deployer.go_on.set()
    assert (await peer.record("run-ended"))["outcome"] == "completed"

    arguments = {call["id"]: call["argumentsJson"] for call in peer.records("tool-call")}
    started = [
        (start["seq"] > stored["seq"], "staging" in arguments[start["call"]])
        for start in peer.records("tool-started")
    ]
    assert started == [(False, False)] * 17 + [(True, True)] * 18
    [stopped] = peer.records("tool-result", status="cancelled")
    assert "production/17" in arguments[stopped["call"]]
    assert [each["causes"] for each in peer.records("run-steered")] == [["fix"]]
    assert len(peer.records("run-started")) == 1
