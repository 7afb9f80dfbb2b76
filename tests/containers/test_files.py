"""The Dockerfile and the compose file, as far as they can be checked without an engine."""

import re
import shlex
import subprocess
import sys
import threading
import tomllib
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
import yaml
from container import schedule

from newsmill.cli.arguments import parse
from newsmill.serving.workers.supervisor import STOP_SECONDS

ROOT = Path(__file__).parents[2]
DOCKERFILE, COMPOSE, GUIDE = (
    (ROOT / name).read_text("utf-8")
    for name in ("Dockerfile", "compose.yaml", "docs/guides/containers.md")
)
SERVICES = yaml.safe_load(COMPOSE)["services"]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
PARSERS = {"newsmill": parse, "newsmill-schedule": schedule.parser().parse_args}


def with_defaults(text):
    return re.sub(r"\$\{\w+:-(.*?)\}", r"\1", text)


def test_every_command_of_the_services_and_the_guide_is_valid():
    commands = [service["command"] for service in SERVICES.values() if "build" in service]
    commands += re.findall(r"^docker compose (?:exec|run --rm) \w+ (.*)", GUIDE, re.M)
    assert len(commands) == 8
    for command in commands:
        program, *words = shlex.split(with_defaults(command), comments=True)
        assert PARSERS[program](words)


def test_the_guide_names_every_variable():
    variables = set(re.findall(r"(?<!\$)\$\{(\w+)", COMPOSE))
    assert variables
    assert not {name for name in variables if f"`{name}`" not in GUIDE}


def test_the_build_gets_what_it_needs_and_nothing_else():
    lines = (ROOT / ".dockerignore").read_text().splitlines()
    first, *rules = (line for line in lines if not line.startswith("#"))
    given = {rule.removeprefix("!") for rule in rules if rule.startswith("!")}
    named = set(re.findall(r"/source/(\S+)", DOCKERFILE))
    assert first == "*"
    assert given == named | {"pyproject.toml", PROJECT["readme"], "LICENSE", "lib/newsmill"}
    assert all((ROOT / name).exists() for name in given)
    extras = re.search(r"^ARG EXTRAS=(.*)", DOCKERFILE, re.M)[1].split(",")
    assert set(extras) <= set(PROJECT["optional-dependencies"])


@pytest.mark.parametrize("name", SERVICES)
def test_a_service_has_no_privileges_and_no_port_open_to_other_machines(name):
    service = SERVICES[name]
    image_user = re.findall(r"^USER (.*)", DOCKERFILE, re.M)[-1] if "build" in service else "root"
    assert service.get("user", image_user) not in ("root", "0")
    assert service["cap_drop"] == ["ALL"]
    assert all(port.startswith("127.0.0.1:") for port in service.get("ports", ()))
    if name in ("kafka", "opensearch"):
        assert (service["networks"], service.get("ports")) == (["private"], None)


def test_the_supervisor_has_time_to_report_a_worker_that_does_not_stop():
    number, unit = re.fullmatch(r"(\d+)([sm])", SERVICES["server"]["stop_grace_period"]).groups()
    assert int(number) * {"s": 1, "m": 60}[unit] >= STOP_SECONDS + 10


def test_valkey_does_not_start_without_a_password():
    command = [word.replace("$$", "$") for word in SERVICES["valkey"]["command"]]
    environment = {name: with_defaults(v) for name, v in SERVICES["valkey"]["environment"].items()}
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode
    assert "put NEWSMILL_VALKEY_PASSWORD in .env" in done.stderr


@pytest.mark.parametrize(("status", "exit_status"), [(200, 0), (500, 1)])
def test_the_servers_health_check_follows_the_answer(status, exit_status):
    class Health(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(status if self.path == "/health" else 404)
            self.end_headers()

    *_, code = SERVICES["server"]["healthcheck"]["test"]
    with HTTPServer(("127.0.0.1", 0), Health) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        code = code.replace(str(parse(["serve"]).port), str(server.server_port))
        assert subprocess.call([sys.executable, "-c", code], timeout=60) == exit_status
