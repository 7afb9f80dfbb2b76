"""An Airflow installation with newsmill's DAGs, and a mail server for its alerts."""

import email
import email.policy
import html
import json
import os
import shutil
import socketserver
import sqlite3
import subprocess
import threading
from contextlib import closing, contextmanager
from dataclasses import dataclass

from integration.hadoop import SPARK_HOME
from integration.servers import ROOT, SERVICES

BIN = SERVICES / "airflow/bin"
NIGHTLY = ["ingest", "autoencoder", "user_model", "blend", "publish", "clean", "check_freshness"]


@dataclass
class Outcome:
    state: str
    tasks: dict[str, tuple[str, int]]
    """Each task's state and number of attempts."""
    alerts: list[tuple[str, str]]
    """Each email's subject and text."""
    log: str


class Airflow:
    def __init__(self, home):
        self.home = home
        shutil.copytree(ROOT / "emr/dags", home / "dags")
        self.variables = {
            "AIRFLOW_HOME": str(home),
            "AIRFLOW__CORE__LOAD_EXAMPLES": "false",
            "AIRFLOW__CORE__DAGBAG_IMPORT_TIMEOUT": "300",
            "SPARK_HOME": str(SPARK_HOME),
        }
        migrated = self.call("db", "migrate")
        assert migrated.returncode == 0, migrated.stdout

    def call(self, *words, **variables):
        path = f"{os.environ['PATH']}:{SPARK_HOME}/bin"
        return subprocess.run(
            [BIN / "airflow", *words],
            env=os.environ | self.variables | {"PATH": path} | variables,
            cwd=self.home,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=1800,
        )

    def test(self, dag, when, config, **variables):
        """Run a DAG as of a time, with this as its newsmill.toml."""
        config = config | {"alert_emails": ["desk@example.com"]}
        lines = (f"{key} = {as_toml(value)}\n" for key, value in config.items())
        (self.home / "dags/newsmill.toml").write_text("".join(lines))
        with mail_server() as (port, alerts):
            smtp = f"smtp://127.0.0.1:{port}?disable_tls=true&disable_ssl=true&from_email=a@b.test"
            variables["AIRFLOW_CONN_SMTP_DEFAULT"] = smtp
            done = self.call("dags", "test", dag, when.isoformat(), **variables)
        print(done.stdout)
        with closing(sqlite3.connect(self.home / "airflow.db")) as database:
            newest = "select run_id, state from dag_run where dag_id = ? order by id desc"
            run, state = database.execute(newest, [dag]).fetchone()
            tasks = database.execute(
                "select task_id, state, try_number from task_instance "
                "where dag_id = ? and run_id = ?",
                [dag, run],
            ).fetchall()
        assert (done.returncode == 0) == (state == "success")
        attempts = {task: (state, tries) for task, state, tries in tasks}
        return Outcome(state, attempts, alerts, done.stdout)


def spark_at(master):
    return {"AIRFLOW_CONN_SPARK_DEFAULT": json.dumps({"conn_type": "spark", "host": master})}


def valkey_with(password):
    return {"AIRFLOW_CONN_VALKEY": json.dumps({"conn_type": "generic", "password": password})}


def as_toml(value):
    if isinstance(value, dict):
        return f"{{{', '.join(f'{json.dumps(k)} = {as_toml(v)}' for k, v in value.items())}}}"
    return json.dumps(value, default=str)


@contextmanager
def serving(server):
    with server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server.server_address[1]
        finally:
            server.shutdown()


@contextmanager
def mail_server():
    received = []

    class Smtp(socketserver.StreamRequestHandler):
        def handle(self):
            self.wfile.write(b"220 ready\r\n")
            for line in self.rfile:
                if line.upper().startswith(b"DATA"):
                    self.wfile.write(b"354 go on\r\n")
                    content = b"".join(iter(self.rfile.readline, b".\r\n"))
                    message = email.message_from_bytes(content, policy=email.policy.default)
                    text = html.unescape(message.get_body().get_content())
                    received.append((message["Subject"], text))
                self.wfile.write(b"250 ok\r\n")

    with serving(socketserver.TCPServer(("127.0.0.1", 0), Smtp)) as port:
        yield port, received
