"""The benchmark of turns notices a wrong answer, and reckons rightly."""

import pytest

from loadtests.turns import capacity, provider, scene
from loadtests.turns.generator import Turn, lateness_s, take_turn
from loadtests.turns.systems import Talkway


async def test_an_answer_counts_only_if_the_model_got_the_history():
    async with Talkway() as system:
        chat = await system.chat("c0")
        for number in (0, 1):
            await take_turn(chat, 0, number)
        with pytest.raises(RuntimeError, match=provider.LACKS_HISTORY):
            await take_turn(chat, 0, 3)


def test_a_token_is_as_late_as_its_last_character():
    first, second, *rest = scene.tokens(0, 0)
    pieces = [first + second[0], second[1:] + "".join(rest)]
    lateness = lateness_s(Turn(0, 0, 9.0, [10.01, 13.0], pieces), began=10.0)
    assert [*lateness[:2], lateness[-1]] == pytest.approx([0.01, 2.98, 0.02])


@pytest.mark.parametrize("most", [0, 1, 7, 20, 137, 5000])
async def test_the_capacity_is_found_to_within_a_tenth(most):
    async def holds(conversations):
        return conversations <= most

    assert min(most, 1000) / 1.1 <= await capacity.largest(holds, 20) <= most
