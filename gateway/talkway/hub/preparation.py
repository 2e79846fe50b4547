"""What a command needs from the file store before it can be decided."""

import orjson

from talkway.conversation.actor import Actor
from talkway.conversation.claims import holds
from talkway.conversation.decide import authorize
from talkway.conversation.rules import RECORD_OVERHEAD, Rules
from talkway.hub.node import Node
from talkway_protocol.commands import ReportResult, WritingCommand
from talkway_protocol.content import FilePart
from talkway_store import Key


def needs_files(command: WritingCommand, rules: Rules) -> bool:
    if isinstance(command, ReportResult):
        return len(orjson.dumps(command.result_json)) > rules.record_bytes - RECORD_OVERHEAD
    return any(isinstance(part, FilePart) for part in getattr(command, "content", None) or ())


async def with_files(node: Node, actor: Actor, command: WritingCommand) -> WritingCommand:
    """Describes attachments as they were uploaded, and turns an oversized result into a file."""
    if not needs_files(command, node.rules):
        return command
    with node.conversations.holding(Key(actor.tenant, command.conversation)) as live:
        async with live.exclusive():
            if command.id in await live.catch_up([command.id]):
                return command  # The index answers a resend, whose files may have been redacted.
        authorize(live.state, actor, command)
        files = node.ports.files
        if not isinstance(command, ReportResult):
            content = await files.resolve(live.key, vars(command)["content"])
            return command.model_copy(update={"content": content})
        if not holds(live.state, actor, command.claim) or command.call not in live.state.calls:
            return command  # It will be refused.
        excerpt = await files.spill(live.key, command.call, command.result_json)
        return command.model_copy(update={"result_json": excerpt})
