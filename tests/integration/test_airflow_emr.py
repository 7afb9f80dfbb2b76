"""The EMR DAG against moto, which keeps clusters and steps but never runs one."""

import json
import os
import subprocess
import uuid
from contextlib import closing
from datetime import UTC, datetime
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import urlsplit

import boto3
import pytest
import yaml

from integration.scheduling import BIN, NIGHTLY, Airflow, serving
from integration.servers import ROOT
from newsmill.warehouse.records import Summary

WHEN = datetime(2025, 3, 10, 2, tzinfo=UTC)
NAME = "nightly-20250310T020000Z"
WAREHOUSE = 'the "desk\'s" {% warehouse %}'
REGION = "us-east-1"
ROLES = ROOT / "emr/roles.yaml"
ONCE = ("success", 1)
WELL = {"clean": ("COMPLETED", None), "publish": ("COMPLETED", {"status": "published"})}


class Cluster:
    """Stands between Airflow and moto's EMR, and ends each step as a test says.

    An ending is a step's state, and the fields of the summary that it leaves, if any.
    """

    def __init__(self, airflow, endpoint):
        self.airflow, self.endpoint = airflow, endpoint
        self.s3, self.emr = map(boto3.Session(region_name=REGION).client, ["s3", "emr"])
        self.bucket = uuid.uuid4().hex
        self.s3.create_bucket(Bucket=self.bucket)
        self.calls, self.steps, self.states, self.id = [], [], {}, None

    def run(self, endings, **settings):
        """Run the DAG. `endings` has one for each attempt of a step, after which it goes well."""
        self.endings, root = endings, f"s3://{self.bucket}"
        places = {"deployment": f"{root}/deployment", "logs": f"{root}/logs", "subnet": "subnet-1"}
        timing = {"schedule": "0 2 * * *", "retries": 1, "retry_minutes": 0}
        config = {
            "warehouse": f"{root}/{WAREHOUSE}",
            "inputs": {"clicks": [f"{root}/inputs/$day.json"]},
            "emr": {"region": REGION, **places, **timing, **settings},
        }
        with serving(HTTPServer(("127.0.0.1", 0), self._handler())) as port:
            outcome = self.airflow.test(
                "newsmill_emr", WHEN, config, AWS_ENDPOINT_URL_EMR=f"http://127.0.0.1:{port}"
            )
        status = self.emr.describe_cluster(ClusterId=self.id)["Cluster"]["Status"]
        assert status["State"] == "TERMINATED"
        assert self.calls[-1] == "TerminateJobFlows"
        assert {f"elasticmapreduce:{call}" for call in self.calls} <= scheduler_actions()
        return outcome

    def write_summary(self, fields):
        summary = Summary(name=NAME, **fields).model_dump_json()
        self.s3.put_object(
            Bucket=self.bucket, Key=f"{WAREHOUSE}/summaries/{NAME}.json", Body=summary
        )

    def _answer(self, call, request, headers):
        self.calls.append(call)
        # moto lacks a group's own Configurations, and CancelSteps.
        for group in request.get("Instances", {}).get("InstanceGroups", []):
            group.pop("Configurations", None)
        answer = {} if call == "CancelSteps" else self._ask_moto(request, headers)
        if call == "RunJobFlow":
            self.id = answer["JobFlowId"]
        elif call == "AddJobFlowSteps":
            self._end(*request["Steps"], *answer["StepIds"])
        elif call == "DescribeStep":
            answer["Step"]["Status"]["State"] = self.states[request["StepId"]]
        return answer

    def _ask_moto(self, request, headers):
        with closing(HTTPConnection(urlsplit(self.endpoint).netloc)) as moto:
            moto.request("POST", "/", json.dumps(request), headers)
            response = moto.getresponse()
            assert response.status == 200, response.read()
            return json.loads(response.read() or "{}")

    def _end(self, step, step_id):
        self.steps.append(step)
        well = WELL.get(step["Name"], ("COMPLETED", {"status": "built"}))
        state, summary = (self.endings.get(step["Name"]) or [well]).pop(0)
        self.states[step_id] = state
        if summary:
            self.write_summary(summary)
        if state == "CANCELLED":
            self.emr.terminate_job_flows(JobFlowIds=[self.id])

    def _handler(cluster):
        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                del self.headers["Content-Length"]
                call = self.headers["X-Amz-Target"].partition(".")[2]
                answer = cluster._answer(call, request, dict(self.headers))
                self.send_response(200)
                self.end_headers()
                self.wfile.write(json.dumps(answer).encode())

        return Handler


def scheduler_actions():
    policy = yaml.load(ROLES.read_text(), yaml.BaseLoader)["Resources"]["SchedulerPolicy"]
    statements = policy["Properties"]["PolicyDocument"]["Statement"]
    return {action for statement in statements for action in statement["Action"]}


@pytest.fixture(scope="module")
def airflow(tmp_path_factory):
    return Airflow(tmp_path_factory.mktemp("airflow"))


@pytest.fixture
def cluster(airflow, s3):
    return Cluster(airflow, os.environ["AWS_ENDPOINT_URL"])


def test_a_night_runs_its_steps_in_order_and_retries_one_that_fails(cluster):
    lost = ("FAILED", {"status": "failed", "message": "An executor was lost."})
    outcome = cluster.run({"user_model": [lost]}, gpu_nodes=2)
    assert (outcome.state, outcome.alerts) == ("success", [])
    tasks = dict.fromkeys(["start_cluster", *NIGHTLY, "terminate_cluster"], ONCE)
    assert outcome.tasks == tasks | {"user_model": ("success", 2)}
    names = [step["Name"] for step in cluster.steps]
    assert names == [*NIGHTLY[:3], "user_model", "blend", "publish", "clean"]
    assert {
        f"--warehouse=s3://{cluster.bucket}/{WAREHOUSE}",
        f"--clicks=s3://{cluster.bucket}/inputs/$day.json",
        "--until=2025-03-10T02:00:00+00:00",
    } < set(cluster.steps[0]["HadoopJarStep"]["Args"])
    groups = cluster.emr.list_instance_groups(ClusterId=cluster.id)["InstanceGroups"]
    assert {group["Name"]: group["RequestedInstanceCount"] for group in groups}["gpus"] == 2


@pytest.mark.parametrize("step", ["ingest", "clean"])
def test_a_step_that_keeps_failing_fails_the_dag_whatever_an_old_summary_says(cluster, step):
    cluster.write_summary({"status": "held_back"})
    outcome = cluster.run({step: [("FAILED", None)] * 2})
    assert (outcome.state, outcome.tasks[step]) == ("failed", ("failed", 2))
    [(subject, text)] = outcome.alerts
    assert subject == f"newsmill_emr: {step} failed"
    assert f"s3://{cluster.bucket}/logs/{cluster.id}/" in text


def test_a_run_that_is_held_back_alerts_without_a_retry(cluster):
    held = {"status": "held_back", "message": "The hit rate fell.", "report": "s3://b/run-1.html"}
    outcome = cluster.run({"publish": [("FAILED", held)]})
    assert (outcome.state, outcome.tasks["publish"]) == ("failed", ("failed", 1))
    [(_, text)] = outcome.alerts
    assert "held back by the gate. The hit rate fell. Its report is s3://b/run-1.html" in text


def test_stale_lists_alert_without_a_retry_and_are_still_cleaned(cluster):
    stale = {"status": "published", "stale": ["No clicks came."]}
    outcome = cluster.run({"publish": [("COMPLETED", stale)]})
    assert (outcome.state, outcome.tasks["check_freshness"]) == ("failed", ("failed", 1))
    assert outcome.tasks["clean"] == ONCE
    [(_, text)] = outcome.alerts
    assert "The lists are stale. No clicks came." in text


def test_no_step_is_retried_on_a_cluster_that_has_ended(cluster):
    outcome = cluster.run({"ingest": [("CANCELLED", None)]})
    assert (outcome.state, outcome.tasks["ingest"]) == ("failed", ("failed", 1))
    [(_, text)] = outcome.alerts
    assert f"Cluster {cluster.id} has ended" in text


def test_a_step_that_never_ends_is_cancelled(cluster):
    outcome = cluster.run({"ingest": [("RUNNING", None)]}, retries=0, timeout_minutes=0.5)
    assert (outcome.state, outcome.tasks["ingest"]) == ("failed", ("failed", 1))
    assert cluster.calls[-2] == "CancelSteps"


def test_the_roles_pass_cloudformations_linter():
    checked = subprocess.run(
        [BIN / "cfn-lint", "--include-checks", "I", "--template", ROLES],
        capture_output=True,
        text=True,
    )
    assert checked.returncode == 0, checked.stdout + checked.stderr
