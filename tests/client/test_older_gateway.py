"""Today's worker against the last release, which refuses any field that it doesn't know."""

import contextlib

from harness.gateway import NodeProcess, settings_for
from tests.client.stage import POLICIES, Stage
from tests.upgrades.test_rolling_deploy import released  # noqa: F401


async def test_a_worker_leaves_out_what_only_labels_a_record(released, tmp_path, quiet):  # noqa: F811
    def rollback():
        return "done"

    async def turn(run):
        newest = (await run.model_input(model="large")).messages[-1]
        if newest.role == "tool":
            await run.write(newest.status)
            await run.finish(model="large")
            await run.escalate(reason="To be sure.")
        else:
            run.call("rollback")

    settings = settings_for(tmp_path, tools=POLICIES)
    with NodeProcess(tmp_path, settings, environment=released) as old:
        async with contextlib.AsyncExitStack() as cleanup:
            stage = Stage([await old.start()], None, cleanup)
            client = await stage.connect("worker", "agent", tenant="acme")
            await stage.serve(turn, client=client, tools=[rollback])
            console = await stage.join("olga", "operator", tenant="acme")
            sent = await console.send("Go")
            await console.approve(await console.next_wait())
            assert (await console.answer(sent)).text == "ok"
            assert console.state.handler == "human"
