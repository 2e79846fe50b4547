"""What programs may rely on. A name may join these lists; once released, it may not leave them."""

import pytest
import typer

import talkway
import talkway_client
import talkway_protocol
from harness.gateway import settings_for
from talkway.cli import app as cli

EXPORTS = {
    talkway: """
        Settings SettingsError ToolContext configure_logs create_app load_settings sign_token tool
    """,
    talkway_client: """
        Answer Call Client Conversation LiveConversation Run RunFailed Stored TalkwayError Worker
    """,
    talkway_protocol: """
        PROTOCOL_VERSION CloseCode Entry Record TalkwayError Transcript json_schema text_of
        acks commands content context frames model_input records settings
    """,
}

FLAGS = {
    "demo": "--port --base-url --model --api --api-key --store",
    "serve": "--config --host --port --workers --scripted-model",
    "check": "--config --timeout-s",
    "token": "--sub --role --config --name --tenant --group --conversation --agent "
    "--serves --expires-in-s",
    "context": "conversation --config --tenant --json",
    "export": "file --config --tenant --owner",
    "import": "file --config",
    "erase": "--owner --config --tenant --scope --yes",
    "restore": "--config",
}

ROUTES = """
    /chat
    /console
    /healthz
    /metrics
    /readyz
    /v1/ag-ui
    /v1/agents
    /v1/agents/{name}
    /v1/ai-sdk/chat
    /v1/ai-sdk/chat/{chat}/messages
    /v1/ai-sdk/chat/{chat}/stream
    /v1/ai-sdk/ws
    /v1/commands
    /v1/conversations
    /v1/conversations/{conversation}
    /v1/conversations/{conversation}/compactions/{compaction}
    /v1/conversations/{conversation}/files
    /v1/conversations/{conversation}/files/{file}
    /v1/conversations/{conversation}/records
    /v1/conversations/{conversation}/transcript
    /v1/inbox
    /v1/memory/{scope}
    /v1/memory/{scope}/{name}
    /v1/openapi.json
    /v1/owners/{owner:path}
    /v1/search
    /v1/usage
    /v1/ws
"""


@pytest.mark.parametrize("package", EXPORTS, ids=lambda package: package.__name__)
def test_a_package_exports_its_list(package):
    assert sorted(package.__all__) == sorted(EXPORTS[package].split())
    assert all(hasattr(package, name) for name in package.__all__)


def test_the_commands_keep_their_flags():
    commands = typer.main.get_command(cli).commands
    found = {name: " ".join(p.opts[0] for p in each.params) for name, each in commands.items()}
    assert found == FLAGS


def test_the_routes_stay(tmp_path):
    app = talkway.create_app(talkway.Settings.model_validate(settings_for(tmp_path)))
    found = {route.path for route in app.routes if not route.path.startswith("/web")}
    assert found == set(ROUTES.split())
