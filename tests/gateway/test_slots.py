"""Runs queue for a worker's slots, fairly and for as long as it takes."""

from collections import Counter

from harness.model import Hold
from talkway.conversation import deadlines
from talkway.hub.commits import appends
from talkway_protocol.slots import Person, Slots

ADA, BOB, EVE = Person("a", "ada"), Person("a", "bob"), Person("b", "eve")


def started(slots, *people, each=100):
    """Queues runs, and counts those that may start."""
    for person in people:
        for number in range(each):
            slots.add(person, f"c{number}", number)
    return Counter(person for person, _ in iter(slots.take, None))


def test_a_person_leaves_a_quarter_of_what_others_have_left():
    slots = Slots(16)
    assert [started(slots, person)[person] for person in (ADA, BOB)] == [12, 3]


def test_a_lone_person_gets_a_slot_of_any_number():
    assert [started(Slots(capacity), ADA)[ADA] for capacity in (1, 2, 3, 4)] == [1, 2, 2, 3]


def test_a_lone_tenants_people_may_take_every_slot_and_no_more():
    crowd = [Person("a", str(number)) for number in range(20)]
    assert started(Slots(16), *crowd).total() == 16


def test_among_several_tenants_a_crowd_leaves_room_for_the_others():
    slots = Slots(16)
    started(slots, EVE, each=1)
    slots.release(EVE)
    assert started(slots, *(Person("a", str(number)) for number in range(20))).total() == 12
    assert started(slots, EVE) == {EVE: 2}


def test_a_person_leaves_room_within_their_tenants_share():
    slots = Slots(16)
    started(slots, EVE, each=1)
    assert started(slots, ADA)[ADA] == 8
    assert started(slots, BOB, each=1) == {BOB: 1}


def test_a_single_slot_goes_round_the_tenants_and_their_people():
    slots, order = Slots(1), [ADA]
    started(slots, ADA, BOB, EVE)
    for _ in range(4):
        slots.release(order[-1])
        order += started(slots)
    assert order == [ADA, EVE, BOB, EVE, ADA]


def test_a_run_that_is_offered_again_keeps_its_one_place():
    slots = Slots(8)
    for conversation in ("first", "second", "first"):
        slots.add(ADA, conversation, conversation)
    assert [run for _, run in iter(slots.take, None)] == ["first", "second"]


async def test_a_newcomer_is_answered_while_anothers_runs_queue(start, model):
    hold = Hold()
    model.respond(lambda prompt: hold if "Long" in prompt.messages[-1].text else None)
    node = await start(runs={"max_concurrent": 4})
    ada = await node.connect("ada")
    for number in range(10):
        await ada.ok("subscribe", channel=f"conversations/c{number}")
        await ada.ok("send-message", conversation=f"c{number}", content="Long")

    assert (await (await node.join("bob")).ask("Hi"))["outcome"] == "completed"
    await ada.record("run-claimed", nth=3)
    assert len(ada.records("run-claimed")) == 3
    hold.release()
    await ada.record("run-ended", nth=10, outcome="completed")


async def outlast_the_unclaimed_time(node):
    """Twice over, as runs that have no worker show."""
    shop = await node.join("shop", "app", "orphan")
    await shop.ok("create-conversation", agent="nobody")
    for _ in range(2):
        assert (await shop.ask("Anyone?"))["error"]["code"] == "no_agent"


async def test_a_run_in_the_agents_queue_is_not_given_up(start, model):
    model.reply(hold := Hold())
    node = await start(runs={"max_concurrent": 1, "unclaimed_s": 0.2})
    await (await node.join("ada", conversation="first")).ok("send-message", content="Long")
    await hold.reached.wait()
    bob = await node.join("bob")
    await bob.ok("send-message", content="Hi")

    await outlast_the_unclaimed_time(node)
    await bob.ok("append-message", content="Still there?")
    hold.release()
    assert (await bob.record("run-ended"))["outcome"] == "completed"


async def test_a_run_waits_for_a_busy_worker_on_another_node_but_not_for_an_idle_one(start):
    node, other = [await start(model=None, runs={"unclaimed_s": 1.5}) for _ in range(2)]
    worker = await other.connect("worker", "agent")
    await worker.ok("subscribe", channel="runs/default")
    run = (await (await node.join("ada")).ok("send-message", content="Long"))["run"]
    claim = (await worker.ok("claim-run", run=run))["claim"]
    bob = await node.join("bob", conversation="second")
    await bob.ok("send-message", content="Hi")

    await outlast_the_unclaimed_time(node)
    assert not bob.records("run-ended")
    await worker.ok("end-run", claim=claim, outcome="completed")
    assert (await bob.record("run-ended"))["error"]["code"] == "no_agent"


async def test_a_run_is_given_up_at_the_deadline_that_an_older_release_stored(start, monkeypatch):
    def as_it_was(state, rules):
        due = deadlines.deadlines(state, rules)
        if moment := due.pop(deadlines.UNCLAIMED, None):
            return {f"expiry/{moment.timestamp():.3f}": moment}
        return due

    monkeypatch.setattr(appends, "deadlines", as_it_was)
    ada = await (await start(model=None, runs={"unclaimed_s": 0.2})).join("ada")
    assert (await ada.ask("Anyone?"))["error"]["code"] == "no_agent"
