"""The hook's messages equal the adapter's history, after each step of random conversations."""

import json
import random

import pytest

from harness.gateway import token
from harness.waiting import eventually
from tests.adapters.pages import Probe
from tests.adapters.scenes import PNG, write

STEPS = 90
PEOPLE = {
    "ada": ("user", {}),
    "bob": ("user", {"conversations": ["c"]}),
    "olga": ("operator", {"groups": ["billing"]}),
    "omar": ("operator", {}),
}
BOTH = ["user", "operator"]
POLICIES = {
    "hidden": {},
    "shown": {"visible": True},
    "page": {"client": True},
    "gated_page": {"client": True, "approval": {"roles": ["user"]}},
    "staff": {"approval": {"roles": ["operator"], "groups": ["billing"]}},
    "two": {"approval": {"roles": BOTH, "quorum": 2}},
    "others": {"approval": {"roles": BOTH, "allow_self": False}},
    "later": {"approval": {"roles": BOTH, "blocking": False}},
}
AGENTS_PARTS = [
    {"type": "text", "text": "Some "},
    {"type": "text", "text": ""},
    {"type": "reasoning", "text": "Hm."},
    {"type": "source", "url": "https://example.com/a", "title": "A"},
    {"type": "source", "url": "https://example.com/b"},
    {"type": "source", "url": "file:///c"},
    {"type": "data", "name": "seat-map", "data": {"row": None}},
    {"type": "data"},
]


class Cast:
    """Each step is one command that may well be refused."""

    def __init__(self, seed, people, worker, file):
        self.random, self.people, self.worker, self.file = random.Random(seed), people, worker, file
        self.olga = people["olga"]
        self.claim = None

    async def step(self):
        steps = [self.say, self.revise, self.hand_over, *[self.work] * 5, *[self.decide] * 3]
        await self.random.choice([*steps, self.steer, self.steer, self.notify])()

    def any_of(self, *kinds, last=3):
        records = [each for each in self.olga.records() if each["kind"] in kinds][-last:]
        return self.random.choice(records) if records else {"id": "none"}

    async def say(self):
        kind = self.random.choice(["send-message"] * 3 + ["append-message", "add-note", "reply"])
        who = "olga" if kind in ("add-note", "reply") else self.random.choice(["ada", "bob"])
        content = self.random.choice(["Words", [{"type": "text", "text": "See"}, self.file]])
        await self.people[who].call(kind, content=content)

    async def steer(self):
        run = self.any_of("run-started", last=1)
        person = self.people.get(run.get("principal", {}).get("id"), self.people["ada"])
        await person.call("send-message", content="Instead", whenBusy="steer")
        if self.claim and self.random.random() < 0.7:
            await self.worker.call("model-input", **self.claim)

    async def notify(self):
        await self.worker.call("post-notice", content="News", answer=self.random.random() < 0.3)

    async def revise(self):
        run, message = self.any_of("run-started", last=1), self.any_of("user-message", last=1)
        erased = self.any_of("user-message", "assistant-message", "tool-call", "resume", "wait")
        author = self.people[message.get("author", {"id": "ada"})["id"]]
        peer, kind, fields = self.random.choice([
            (author, "send-message", {"content": "Edited", "supersedes": message["id"]}),
            (author, "withdraw-message", {"message": message["id"]}),
            (self.olga, "regenerate", {"run": run["id"]}),
            (self.olga, "cancel", {"run": run["id"]}),
            (self.olga, "redact", {"record": erased["id"]}),
        ])  # fmt: skip
        await peer.call(kind, **fields)

    async def hand_over(self):
        await self.olga.call("hand-over", to="human")
        await self.olga.call("reply", content="A person here")
        await self.olga.call("hand-over", to="agent")
        await self.people["ada"].call("send-message", content="Thanks")

    async def decide(self):
        wait, person = self.any_of("wait"), self.random.choice(list(self.people.values()))
        consent = "approve" if wait.get("reason") == "approval" else "answer"
        fields = self.random.choice([
            {"decision": consent} | ({"value": {"n": 1}} if consent == "answer" else {}),
            {"decision": consent, "reason": "Fine."},
            {"decision": "deny", "reason": "No."},
        ])  # fmt: skip
        await person.call("resume", wait=wait["id"], **fields)

    async def work(self):
        ack = await self.worker.call("claim-run", run=self.any_of("run-started", last=1)["id"])
        if ack["type"] == "ack":
            self.claim = {"claim": ack["claim"]}
            if self.random.random() < 0.3:
                await write(self.worker, self.claim, 0, "Cut sho")
                await self.worker.ok("release-run", **self.claim)
                return
        if self.claim:
            kind, fields = self.agents_command()
            if kind == "report-result":
                await self.worker.call("start-tool", **self.claim, call=fields["call"])
            await self.worker.call(kind, **self.claim, **fields)

    def agents_command(self):
        pick = self.random.choice
        names = self.random.sample(list(POLICIES), pick([0, 1, 2, 3]))
        calls = [{"name": name, "argumentsJson": pick(['{"a": 1}'] * 5 + ["{"])} for name in names]
        message = {"content": self.random.choices([*AGENTS_PARTS, self.file], k=4), "calls": calls}
        result = {
            "call": self.any_of("tool-call")["id"],
            "status": pick(["ok", "error", "unknown"]),
        }
        result["resultJson"] = json.dumps(pick([{"error": "Broke."}, [1], None]))
        question = {"reason": pick(["input", "approval"]), "prompt": "Well?"}
        return pick([
            *[("finish-message", message), ("report-result", result)] * 2,
            ("open-wait", question | {"roles": pick([["user"], ["operator"]])}),
            ("end-run", {"outcome": pick(["completed", "failed"])}),
        ])  # fmt: skip


@pytest.mark.parametrize("seed", [1, 2])
async def test_each_reader_has_the_adapters_history(probe_page, seed):
    tools = [
        {"name": name, "parameters": {"type": "object"}} | policy
        for name, policy in POLICIES.items()
    ]
    node, page = await probe_page(tools=tools, functions=[])
    shop = await node.connect("shop", "app")
    await shop.ok("create-conversation", owner="ada", agent="own")
    people, readers = {}, []
    for name, (role, claims) in PEOPLE.items():
        people[name] = await node.join(name, role, **claims)
        jwt = token(name, role, **claims)
        readers.append((await Probe.of_hook(page, node.url, name, jwt), jwt))
    async with node.http("ada") as http:
        image = {"params": {"name": "a.png"}, "headers": {"Content-Type": "image/png"}}
        file = (await http.post("/v1/conversations/c/files", content=PNG, **image)).json()
        cast = Cast(seed, people, await node.join("worker", "agent"), file)
        for number in range(STEPS):
            await cast.step()
            head = (await cast.olga.ok("history", limit=1))["records"][-1]
            await eventually(lambda head=head: cast.olga.records(seq=head["seq"]))
            for probe, jwt in readers[number % 2 :: 2]:
                headers = {"Authorization": f"Bearer {jwt}"}
                served = await http.get("/v1/ai-sdk/chat/c/messages", headers=headers)
                await probe.has("chat.messages", served.json()["messages"])
    assert len(served.json()["messages"]) > 10
    assert cast.olga.records("run-steered")
    assert cast.olga.records("notice")
