import pytest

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
