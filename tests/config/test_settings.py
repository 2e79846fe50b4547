import pytest
from structlog.testing import capture_logs

from talkway import SettingsError, load_settings

SECRET = "s3cret-" * 5
AUTH = f'[auth]\nsecret = "{SECRET}"\n'
MODEL = '[model]\nbase_url = "http://127.0.0.1:1/v1"\nname = "big"\napi_key = "key"\n'


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def load(content):
        data = content if isinstance(content, bytes) else content.encode()
        (tmp_path / "talkway.toml").write_bytes(data)
        return load_settings()

    return load


def test_a_file_from_another_editor_reads_the_same(load):
    clean = f'{AUTH}{MODEL}api = "anthropic"\n[context]\nstrategy = "compaction"\n'
    typed = clean.replace("anthropic", "Anthropic").replace("compaction", " Compaction ")
    assert load("\ufeff" + typed.replace("\n", "\r\n\r\n")) == load(clean)


def test_variables_take_precedence_key_by_key(load, monkeypatch):
    monkeypatch.setenv("TALKWAY_MODEL__NAME", "123")
    monkeypatch.setenv("TALKWAY_LIMITS__COMMANDS_PER_S", "5")
    monkeypatch.setenv("TALKWAY_AUTH__SECRET", "1" * 32)
    monkeypatch.setenv("TALKWAY_TOOLS", '[{"name": "pay", "approval": true}]')
    monkeypatch.setenv("TALKWAY_PORT", "tcp://a-service-of-this-name:80")
    settings = load(MODEL)
    assert (settings.model.name, settings.model.api_key.get_secret_value()) == ("123", "key")
    assert (settings.limits.commands_per_s, settings.tools[0].approval.quorum) == (5, 1)


@pytest.mark.parametrize(
    ("text", "audience"), [("2019", "2019"), ("1e5", "1e5"), ('["a", "b"]', ("a", "b"))]
)
def test_an_audience_in_a_variable_is_text_or_a_list(load, monkeypatch, text, audience):
    monkeypatch.setenv("TALKWAY_AUTH__AUDIENCE", text)
    assert load(AUTH).auth.audience == audience


@pytest.mark.parametrize(
    ("name", "meant"),
    [
        ("TALKWAY_STOER", "TALKWAY_STORE"),
        ("TALKWAY_STORE__URL", "TALKWAY_STORE"),
        ("TALKWAY_MODEL_API_KEY", "TALKWAY_MODEL__API_KEY"),
        ("TALKWAY_SUMMARISER__NAME", "TALKWAY_SUMMARIZER__NAME"),
        ("talkway_auth_audience", "TALKWAY_AUTH__AUDIENCE"),
    ],
)
def test_a_misspelt_variable_is_logged_without_its_value(load, monkeypatch, name, meant):
    monkeypatch.setenv(name, "s3cret")
    with capture_logs() as logs:
        load(AUTH)
    warning = {"event": "unknown_variable", "log_level": "warning"}
    assert logs == [warning | {"name": name, "did_you_mean": meant}]


@pytest.mark.parametrize("name", ["TALKWAY_AUTH_SECRET", "TALKWAY_AUTH__SECRT"])
def test_a_misspelling_that_stops_talkway_is_named_in_the_error(load, monkeypatch, name):
    monkeypatch.setenv(name, SECRET)
    with pytest.raises(SettingsError, match=f"{name} .* mean TALKWAY_AUTH__SECRET") as caught:
        load("")
    assert "s3cret" not in str(caught.value)


def test_variables_that_have_a_use_get_no_warning(load, monkeypatch):
    for name in [
        "TALKWAY_URL",
        "TALKWAY_PORT",
        "TALKWAY_PORT_8000_TCP_ADDR",
        "TALKWAY_REDIS_SERVICE_HOST",
        "TALKWAY_AUTH__ROLES__CUSTOMER",
        "TALKWAY_AUTH__CLAIMS__ROLE",
        "talkway_model__name",
        "TALKWAY_MODEL__EXTRA_BODY__A__B",
        "TALKWAY_ORDERS_KEY",
    ]:
        monkeypatch.setenv(name, "user")
    server = '[[mcp_servers]]\nname = "o"\ncommand = ["o"]\nenv.KEY.env = "TALKWAY_ORDERS_KEY"'
    with capture_logs() as logs:
        load(AUTH + MODEL + server)
    assert logs == []


def test_the_summarizer_inherits_but_a_key_never_goes_elsewhere(load):
    same = load(f'{AUTH}{MODEL}[summarizer]\nname = "small"').summarizer
    assert (same.name, same.api_key.get_secret_value()) == ("small", "key")
    other = load(f'{AUTH}{MODEL}[summarizer]\nbase_url = "http://127.0.0.1:2/v1"').summarizer
    assert (other.name, other.api_key) == ("big", None)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "auth: needs a secret"),
        ('[auth]\nsecret = "s3cret-"', "auth.secret: needs 32 bytes"),
        (f'[auth]\nsecrte = "{SECRET}"', "auth.secrte: unknown field"),
        (f'[auth]\nsecret = "-----BEGIN PUBLIC KEY-----{SECRET}"', "set jwks_url"),
        (AUTH.replace("auth", "Auth"), "Auth: unknown field"),
        (AUTH + "[runs]\nlease_s = 0", "runs.lease_s"),
        (AUTH + '[model]\nname = "m"', "model.base_url: is required"),
        (AUTH + '[tools]\nname = "t"', "tools: must be a list"),
        (AUTH + "[runs", "not valid TOML"),
        (AUTH.encode("utf-16"), "UTF-8"),
        ("model = 1\n" + AUTH, "model"),
        (AUTH + "[limits]\nframe_bytes = 5000", "frame_bytes must exceed"),
        (
            f'{AUTH}[[tools]]\nname = "t"\nurl = "http://127.0.0.1:1"\nsigning_secret = "{SECRET}"',
            "could sign any token",
        ),
    ],
)
def test_a_mistake_is_one_line_that_names_it_and_no_secret(load, content, cause):
    with pytest.raises(SettingsError) as caught:
        load(content)
    message = str(caught.value)
    assert cause in message
    assert ("\n" in message, "s3cret" in message) == (False, False)


@pytest.mark.parametrize(
    ("tables", "line"),
    [
        ('[agents.a]\nmodel = "tiny"', "agents.a.model: there is no model tiny"),
        ('[agents.a]\nhands_to = ["b"]', "agents.a.hands_to: there is no agent b"),
        ('[agent]\nhands_to = ["default"]', "agent.hands_to: default can't hand over to itself"),
        ('[agents.a]\ntool = ["x"]', "agents.a.tool: unknown field"),
        ('[agents.a]\ntools = "x"', "agents.a.tools: must be a list"),
        ('[agents.a]\ncontext = { tokenizer = "bytes" }', "agents.a.context.tokenizer: unknown"),
        ("[agents.Human]", "human means a person"),
        ("[agents.default]", "agents.default: that agent's table is [agent]"),
        ('[models.small]\nnmae = "x"', "models.small.nmae: unknown field"),
        ('[[hooks]]\non = "answer"', "hooks.0: a hook needs either a url or a function"),
        ('[[hooks]]\non = "reply"\nfunction = "a:b"', "hooks.0.on: "),
        ('[[budgets]]\nper = "user"\ntokens = 0', "budgets.0.tokens: "),
        ('[[budgets]]\nper = "user"\ntokens = 1\nevery = "week"', "budgets.0.every: "),
    ],
)
def test_a_bad_agent_hook_or_budget_is_named_in_one_line(load, tables, line):
    with pytest.raises(SettingsError) as refusal:
        load(AUTH + MODEL + tables)
    assert line in str(refusal.value)
    assert "\n" not in str(refusal.value)


def test_a_named_model_inherits_all_but_the_key_of_another_host(load):
    elsewhere = '[models.far]\nbase_url = "http://127.0.0.1:2/v1"\n'
    models = load(f'{AUTH}{MODEL}[models.small]\nname = "small"\n{elsewhere}').models
    assert (models["small"].name, models["small"].api_key.get_secret_value()) == ("small", "key")
    assert (models["far"].name, models["far"].api_key) == ("big", None)


def test_a_variable_finds_a_model_whose_name_it_cannot_spell(load, monkeypatch):
    monkeypatch.setenv("TALKWAY_MODELS__GPT_MINI__API_KEY", "its own")
    [(name, model)] = load(f'{AUTH}{MODEL}[models.GPT-mini]\nname = "mini"\n').models.items()
    assert (name, model.name, model.api_key.get_secret_value()) == ("GPT-mini", "mini", "its own")
