import re

from harness.waiting import free_port
from tests.examples.programs import links_of, program


async def test_the_scene_plays_against_the_demo(tmp_path):
    command = ("-m", "talkway", "demo", "--port", str(free_port()))
    async with program(*command, TMPDIR=str(tmp_path)) as demo:
        links = await links_of(demo)
        async with program("examples/shared_conversation.py", *links) as scene:
            output = (await scene.communicate())[0].decode()
    assert scene.returncode == 0

    resumed, waiting, *race, started, completed, sizes = re.findall(r"^\[(.*)\]$", output, re.M)
    assert resumed == "Operator 2 resumed and has the same text"
    assert waiting == 'waiting: rollback {"service": "checkout"}'
    assert set(race) in [
        {f"Operator {won} approved it", f"Operator {lost} was told that Operator {won} came first"}
        for won, lost in ((1, 2), (2, 1))
    ]
    assert "The rollback was approved" in output
    assert (started, completed) == ("CompactionStarted", "CompactionCompleted")
    before, after = map(int, re.findall(r"\d+", sizes))
    assert after < before
