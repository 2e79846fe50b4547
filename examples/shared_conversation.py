"""A customer and two operators share one conversation.

Start `scripts/demo` without a model, since the scene counts on the demo's scripted answers.
Give this program the three links that it prints, each in quotes:

    .venv/bin/python examples/shared_conversation.py CHAT_LINK CONSOLE_LINK CONSOLE_LINK
"""

import asyncio
import secrets
import sys
from urllib.parse import parse_qs, urlsplit

from talkway_client import Client, LiveConversation, Stored, TalkwayError


def client_for(link: str) -> Client:
    parts = urlsplit(link)
    if not (tokens := parse_qs(parts.fragment).get("token")):
        sys.exit(f"{link} has no #token=. Copy each link whole, and put it in quotes.")
    return Client(f"{parts.scheme}://{parts.netloc}", tokens[0])


async def show(chat: LiveConversation, sent: Stored) -> str:
    text = ""
    async for piece in chat.stream(sent):
        print(piece, end="", flush=True)
        text += piece
    print()
    return text


async def drop_and_resume(client: Client, console: LiveConversation, sent: Stored) -> str:
    text = ""
    async for piece in console.stream(sent):
        if not text:
            client.reconnect()
        text += piece
    return text


async def race_to_approve(console: LiveConversation, wait: str, name: str) -> None:
    try:
        await console.approve(wait)
        print(f"[{name} approved it]")
    except TalkwayError as error:
        if error.code != "wait_closed":
            raise
        print(f"[{name} was told that {error.details['resume']['author']['name']} came first]")


async def main(customer: Client, one: Client, two: Client) -> None:
    async with customer, one, two:
        conversation = f"scene-{secrets.token_hex(3)}"
        chat, first, second = [await each.join(conversation) for each in (customer, one, two)]

        print("\n1. An answer streams to all three. One operator's connection drops half-way.\n")
        sent = await chat.send("What can you do?")
        text, resumed = await asyncio.gather(show(chat, sent), drop_and_resume(two, second, sent))
        print(
            f"[{two.actor.name} resumed and has {'the same' if resumed == text else 'other'} text]"
        )

        print("\n2. A tool needs an approval, and both operators click at once.\n")
        sent = await chat.send("Please roll back checkout")
        wait = await first.next_wait()
        print(f"[waiting: {first.state.calls[0].name} {first.state.calls[0].arguments_json}]")
        await asyncio.gather(
            race_to_approve(first, wait.id, one.actor.name),
            race_to_approve(second, wait.id, two.actor.name),
        )
        await show(chat, sent)

        print("\n3. A pasted log takes the conversation past its threshold.\n")
        events = (await first.compactions()).events()
        for minute in range(8):
            await chat.append(f"12:0{minute} checkout answered 200 in 31 ms\n" * 20)
        await chat.send("Is that healthy?")
        async for frame in events:
            print(f"[{frame.event}]")
            if frame.event != "CompactionStarted":
                break
        print(f"[from {frame.compaction.tokens_before} to {frame.compaction.tokens_after} tokens]")


if __name__ == "__main__":
    if len(sys.argv) != 4:
        sys.exit(__doc__)
    try:
        asyncio.run(main(*map(client_for, sys.argv[1:])))
    except TalkwayError as error:
        sys.exit(str(error))
