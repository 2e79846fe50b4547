"""All that an MCP tool has replied, as one result."""

import base64
import json
from decimal import Decimal

from mcp import types

from talkway.agent.tools import results
from talkway.agent.tools.interface import ToolOutcome
from talkway.base.digits import unmarked
from talkway.context.results import unescaped


def outcome_of(result: types.CallToolResult) -> ToolOutcome:
    texts = [unescaped(_as_text(block)) for block in result.content]
    if result.structured_content is not None:
        structured = unmarked(results.as_json(result.structured_content))
        if not _repeats(structured, texts):
            texts.append(structured)
    text = "\n".join(filter(None, texts))
    if result.is_error:
        return results.failure(text or "The tool failed.")
    return results.from_text(text if texts else "null")


def _as_text(block: types.ContentBlock) -> str:
    match block:
        case types.TextContent(text=text):
            return text
        case types.EmbeddedResource(resource=types.TextResourceContents() as resource):
            return f"[resource: {resource.uri}]\n{unescaped(resource.text)}"
        case types.EmbeddedResource(resource=types.BlobResourceContents() as blob):
            return f"[resource: {blob.uri}]\n{_blob_text(blob.blob)}"
        case types.ResourceLink():
            about = (block.title or block.name, block.description, block.mime_type)
            return f"[resource: {block.uri}] {', '.join(filter(None, about))}"
    return f"[{block.type} left out]"


def _blob_text(blob: str) -> str:
    try:
        return results.readable(base64.b64decode(blob))
    except ValueError:
        return "[broken data left out]"


def _repeats(structured: str, texts: list[str]) -> bool:
    """Whether the texts say it already. Servers wrap what is no object as `{"result": …}`."""
    value, parsed = _parsed(structured), [_parsed(text) for text in texts]
    forms = [*parsed, *texts, parsed, texts]
    return bool(texts) and any(value in (form, {"result": form}) for form in forms)


def _parsed(text: str) -> object:
    try:
        return json.loads(text, parse_float=Decimal)
    except (ValueError, ArithmeticError, RecursionError):
        return text
