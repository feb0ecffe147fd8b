import re

import pytest

from dreamd.cli.reference import reference
from dreamd.config.load import load_settings
from dreamd.config.schema import Settings, example_config
from dreamd.errors import UsageError
from harness import ROOT


def test_the_example_file_is_the_schemas_own():
    assert (ROOT / "config.example.toml").read_text() == example_config(), "run `make config`"
    assert load_settings(ROOT / "config.example.toml").model_dump() == Settings().model_dump()


def test_every_line_of_the_example_can_be_switched_on(tmp_path):
    (tmp_path / "config.toml").write_text(re.sub(r"(?m)^#(?=\S)", "", example_config()))
    settings = load_settings(tmp_path / "config.toml")
    assert settings.source[0].path == tmp_path / "user/.claude/projects"


def test_a_file_saved_on_windows_loads_and_paths_start_beside_it(tmp_path):
    (tmp_path / "etc").mkdir()
    (tmp_path / "etc/config.toml").write_bytes(b'\xef\xbb\xbf[[source]]\r\npath = "chats"\r\n')
    assert load_settings(tmp_path / "etc/config.toml").source[0].path == tmp_path / "etc/chats"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("[memory]\nslot = 3", "unknown setting memory.slot (did you mean memory.slots?)"),
        ('[memory]\ntimezone = "UTC"', "did you mean timezone?"),
        ('[source]\npath = "x"', "write [[source]] with double brackets"),
        ('timezone = "Mars/Base"', "not a time zone"),
        ('[schedule]\ndeep = "0 3 30 2 *"', "schedule.deep: '0 3 30 2 *' names no time"),
        ('[schedule]\ndeep = "3am"', "not a cron line"),
        ('[embedding]\napi_key_file = "gone"', "embedding.api_key_file: cannot read"),
        ("timezone = ", "not valid TOML"),
        ('[database]\nurl = "mysql://me:hush@x/y"', "database.url: must start with postgresql://"),
        ('[embedding]\nmodel = "other"', "set base_url"),
    ],
)
def test_a_mistake_is_named(without_database, content, message):
    (without_database.home / "config.toml").write_text(content)
    error = without_database.run("list", exits=2).stderr
    assert message in error
    assert "hush" not in error


def test_the_manual_of_commands_is_their_own_help():
    assert (ROOT / "docs/commands.md").read_text() == reference(), "run `make config`"


def test_every_link_in_the_manual_leads_somewhere():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        prose = re.sub(r"(?ms)^```.*?^```|^    [^\n]*|`[^`\n]*`", "", page.read_text())
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
            target = page.parent / path if path else page
            assert target.exists(), (page.name, path)
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text()) if anchor else [""]
            assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings], (
                page.name,
                anchor,
            )


def test_the_environment_overrides_the_file_and_secrets_come_from_files(tmp_path, monkeypatch):
    (tmp_path / "config.toml").write_text('[gates]\nmin_hours = 1\nmin_sessions = 2\n[embedding]\napi_key_file = "key"')
    (tmp_path / "credentials").mkdir()
    (tmp_path / "credentials/key").write_text("from-systemd\n")
    (tmp_path / "password").write_bytes(b"from-a-file\r\n")
    environment = {
        "CREDENTIALS_DIRECTORY": tmp_path / "credentials",
        "DREAMD_GATES__MIN_HOURS": "12",
        "DREAMD_ENABLED": "false",
        "DREAMD_SOURCE": '[{path = "/chats"}]',
        "DREAMD_DATABASE__PASSWORD_FILE": tmp_path / "password",
        "DREAMD_PORT": "set by Kubernetes",
    }
    for name, value in environment.items():
        monkeypatch.setenv(name, str(value))
    settings = load_settings(tmp_path / "config.toml")
    assert (settings.gates.min_hours, settings.gates.min_sessions, settings.enabled) == (12, 2, False)
    assert str(settings.source[0].path) == "/chats"
    assert settings.embedding.api_key.get_secret_value() == "from-systemd"
    assert settings.database.password.get_secret_value() == "from-a-file"


@pytest.mark.parametrize("name", ["Mars/Base", "JST-9", "9", "/no/such/file"])
def test_a_host_zone_that_is_not_understood_is_named(monkeypatch, name):
    monkeypatch.setattr("tzlocal.unix._cache_tz", None)
    monkeypatch.setenv("TZ", name)
    with pytest.raises(UsageError, match=f"TZ={name}"):
        _ = Settings().zone
