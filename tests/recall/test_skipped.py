"""An input skips long replaced ranges. Recall must know of them, however far the index lags."""

import pytest

from harness.model import Say
from talkway.data import upkeep
from tests.recall.chatting import FACT, chatter, looked_up, on_sqlite, recalled
from tests.recall.test_privacy import KEPT


@on_sqlite
@pytest.mark.parametrize("ask", [recalled, looked_up])
@pytest.mark.parametrize("change", ["edit", "regenerate"])
async def test_what_an_input_skips_is_not_recalled(indexed, model, change, ask):
    node = await indexed()
    ada = await node.join("ada")
    await ada.ask(KEPT)
    await chatter(ada, 6)
    await ada.ask("Hello.")
    model.reply(Say(FACT))
    run = (await ada.ask("When?", id="m0"))["run"]
    await upkeep.finish(node.gateway.store)

    for number in range(16):
        if change == "edit":
            await ada.ask("Never mind.", id=f"m{number + 1}", supersedes=f"m{number}")
        else:
            run = (await ada.ok("regenerate", run=run))["run"]
            await ada.record("run-ended", run=run)
    if ask is recalled:
        await chatter(ada, 6)  # The window moves past the range.
    text = await ask(ada, model, "deploy")
    assert KEPT in text
    assert "Thursday" not in text
