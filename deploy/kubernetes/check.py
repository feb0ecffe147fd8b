"""What a schema cannot tell: that dreamd accepts the manifests' settings and arguments, and that pods share no disk."""

import os
import tempfile
from pathlib import Path
from unittest.mock import patch

import click
import yaml

from dreamd.cli import dreamd
from dreamd.config.load import load_settings

SECRETS = {"database-url": "postgresql://dreamd@db/dreamd", "http-token": "x" * 32}
OBJECTS = [each for path in Path(__file__).parent.glob("*.yaml") for each in yaml.safe_load_all(path.read_text())]
(CONFIG,) = [each["data"]["config.toml"] for each in OBJECTS if each["kind"] == "ConfigMap"]

for pod in [each["spec"]["template"]["spec"] for each in OBJECTS if "template" in each.get("spec", {})]:
    (container,) = pod["containers"]
    name, *arguments = container["args"]
    options = dreamd.get_command(click.Context(dreamd), name).make_context(name, arguments).params
    with tempfile.TemporaryDirectory() as folder:
        for file, content in {**SECRETS, "config.toml": CONFIG.replace("/secrets", folder)}.items():
            Path(folder, file).write_text(content)
        variables = {each["name"]: each["value"].replace("/secrets", folder) for each in container["env"]}
        with patch.dict(os.environ, variables, clear=True):
            settings = load_settings(Path(folder, "config.toml"))
    assert settings.cluster.enabled, f"{name}: the cluster is switched off"
    port = options.get("health_port", settings.http.port)
    assert [each["containerPort"] for each in container["ports"]] == [port], f"{name}: the probes ask another port"
    assert pod["securityContext"]["runAsNonRoot"], f"{name}: it may run as root"
    assert container["resources"]["limits"].keys() == {"cpu", "memory"}, f"{name}: a limit is missing"
    kinds = {key for volume in pod["volumes"] for key in volume} - {"name"}
    assert kinds <= {"configMap", "secret", "emptyDir"}, f"{name}: it has a volume that could be shared"
