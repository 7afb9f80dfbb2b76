"""Run the tutorial's `sh` blocks but the install, and expect the `text` block that follows each."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

from integration.servers import free_port, running, wait_for
from newsmill.serving.http.tokens import TOKEN_VARIABLE
from small_site import command

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs/tutorial.md").read_text("utf-8")


def steps(page):
    """Give each section's title, and each of its blocks of commands with the output shown."""
    for section in page.split("\n## ")[1:]:
        title, blocks = section.partition("\n")[0], []
        for kind, text in re.findall(r"^```(\w+)\n(.*?)^```", section, re.S | re.M):
            if kind == "sh":
                blocks.append([text.replace("\\\n", "").splitlines(), ""])
            else:
                blocks[-1][1] = text
        yield from ((title, *block) for block in blocks)


def is_printed(shown, output):
    """Spacing doesn't count, and `…` stands for anything."""
    parts = (re.escape(" ".join(part.split())) for part in shown.split("…"))
    return bool(re.search(".*?".join(parts), " ".join(output.split())))


def test_the_commands_print_what_the_tutorial_shows(spark, tmp_path, monkeypatch, capsys):
    for folder in ("examples", "conf"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.delenv(TOKEN_VARIABLE, raising=False)

    def output_of(line):
        words = shlex.split(line)
        if words[:2] == ["newsmill", "serve"]:
            log = tmp_path / "serve.log"
            server = servers.enter_context(running(words, log))
            wait_for(lambda: "http://" in log.read_text(), server)
            return log.read_text()
        if words[:2] in (["newsmill", "run"], ["newsmill", "refresh"]):
            # In this process, they share its Spark session instead of each starting Java.
            status, output = command(capsys, *words[1:])
        else:
            done = subprocess.run(line, shell=True, capture_output=True, text=True, timeout=120)
            status, output = done.returncode, done.stdout + done.stderr
        assert status == 0, f"{line}\n{output}"
        return output

    printed = {}
    with ExitStack() as servers:
        # Something else may be listening on the page's port.
        for title, lines, shown in steps(PAGE.replace("8000", str(free_port()))):
            if title != "Install":
                output = "".join(map(output_of, lines))
                assert shown, f"{title} shows no output of {lines}"
                assert is_printed(shown, output), f"{title} shows\n{shown}\nbut got\n{output}"
                printed.setdefault(title, []).append(output)

    # What the page says in words.
    assert "Ten sofas" not in printed["Add new clicks and a rule"][-1]
    assert "striker" not in printed["Take an article down"][0].split("Recommended:")[1]
    assert '"a30"' not in printed["Serve the lists"][-1]
    report = (tmp_path / "warehouse/reports/run-1.html").read_text("utf-8")
    table = PAGE.split("## Read the report")[1].split("\n## ")[0]
    parts = re.findall(r"^\| (.*?) \|", table, re.M)[1:]
    assert parts
    assert set(parts) <= set(re.findall(r"<h[12][^>]*>(.*?)</h", report))
