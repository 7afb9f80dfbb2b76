"""Each call that the code makes to AWS is allowed, as far as reading the policies can tell."""

import ast
import re
from datetime import UTC, datetime
from fnmatch import fnmatchcase
from pathlib import Path

import botocore.session
import pytest
import yaml
from botocore import xform_name
from newsmill_tasks.cluster import cluster_request
from newsmill_tasks.config import load

PROJECT = Path(__file__).parents[2]
ROLES = yaml.load((PROJECT / "emr/roles.yaml").read_text(), yaml.BaseLoader)["Resources"]
CONFIG = load(PROJECT / "emr/dags/newsmill.toml")
REQUEST = cluster_request(CONFIG.emr, datetime(2025, 3, 10, tzinfo=UTC))
DAGS = list((PROJECT / "emr/dags").rglob("*.py"))
BUCKET = "arn:aws:s3:::example-news"
CLUSTER = "arn:aws:elasticmapreduce:eu-west-1:1:cluster/j-1"
PARAMETERS = {"Partition": "aws", "Region": "eu-west-1", "AccountId": "1", "Bucket": "example-news"}
# S3 authorises these calls by actions of other names.
S3_ACTIONS = {
    "HeadObject": ["GetObject"],
    "CopyObject": ["GetObject", "PutObject"],
    "DeleteObjects": ["DeleteObject"],
    "ListObjectsV2": ["ListBucket"],
}


def calls(service, files):
    """Give the service's operations that are named in the files, as methods or to a paginator."""
    nodes = [node for file in files for node in ast.walk(ast.parse(file.read_text()))]
    words = {node.attr for node in nodes if isinstance(node, ast.Attribute)}
    words |= {node.value for node in nodes if isinstance(node, ast.Constant)}
    model = botocore.session.Session().get_service_model(service)
    return {name for name in model.operation_names if xform_name(name) in words}


def listed(value):
    return value if isinstance(value, list) else [value]


def matches(value, patterns):
    filled = (re.sub(r"\$\{(?:AWS::)?(\w+)}", lambda m: PARAMETERS[m[1]], p) for p in patterns)
    return value is not None and any(fnmatchcase(value, pattern) for pattern in filled)


def allows(name, action, resource, facts=None):
    """Tell whether a policy, or a role's own policies, allow a request with these facts."""
    properties = ROLES[name]["Properties"]
    policies = properties.get("Policies", [properties])
    return any(
        statement["Effect"] == "Allow"
        and action in statement["Action"]
        and matches(resource, listed(statement["Resource"]))
        and all(
            matches((facts or {}).get(key), listed(values))
            for condition in statement.get("Condition", {}).values()
            for key, values in condition.items()
        )
        for policy in policies
        for statement in policy["PolicyDocument"]["Statement"]
    )


def tagged(*prefixes):
    return {f"{p}/{tag['Key']}": tag["Value"] for p in prefixes for tag in REQUEST["Tags"]}


OWN = tagged("aws:ResourceTag", "elasticmapreduce:ResourceTag")


def test_the_scheduler_may_start_a_tagged_cluster_with_both_roles():
    assert allows("SchedulerPolicy", "elasticmapreduce:RunJobFlow", "*", tagged("aws:RequestTag"))
    assert allows("SchedulerPolicy", "elasticmapreduce:AddTags", CLUSTER, OWN)
    for role, service in (("ServiceRole", "elasticmapreduce"), ("NodeRole", "ec2")):
        facts = {"iam:PassedToService": f"{service}.amazonaws.com"}
        assert allows("SchedulerPolicy", "iam:PassRole", f"{role}.Arn", facts)


def test_the_scheduler_may_make_each_call_of_the_dags_but_only_to_its_own_clusters():
    made = calls("emr", DAGS)
    assert {"RunJobFlow", "CancelSteps"} < made
    for call in made - {"RunJobFlow"} | {"AddTags"}:
        action = f"elasticmapreduce:{call}"
        assert allows("SchedulerPolicy", action, CLUSTER, OWN), call
        assert not allows("SchedulerPolicy", action, CLUSTER, tagged("aws:RequestTag")), call


def test_the_scheduler_reads_summaries_and_learns_that_one_is_missing():
    assert calls("s3", DAGS) == {"GetObject"}
    assert allows("SchedulerPolicy", "s3:GetObject", f"{BUCKET}/warehouse/summaries/night.json")
    assert allows("SchedulerPolicy", "s3:ListBucket", BUCKET)
    assert not allows("SchedulerPolicy", "s3:GetObject", f"{BUCKET}/warehouse/tables/clicks")


@pytest.mark.parametrize("folder", ["warehouse", "lists"])
def test_newsmill_may_make_each_of_its_calls_to_s3(folder):
    made = calls("s3", [PROJECT / "lib/newsmill/warehouse/storage/s3.py"])
    assert {"PutObject", "ListObjectsV2"} < made
    for action in (action for call in made for action in S3_ACTIONS.get(call, [call])):
        resource = BUCKET if action == "ListBucket" else f"{BUCKET}/{folder}/file"
        assert allows("WarehousePolicy", f"s3:{action}", resource), action


def test_the_nodes_may_make_each_call_of_the_bootstrap():
    made = set(re.findall(r"^ *aws (\S+ \S+)", (PROJECT / "emr/bootstrap.sh").read_text(), re.M))
    assert made == {"s3 cp", "secretsmanager get-secret-value"}
    assert "WarehousePolicy" in ROLES["NodeRole"]["Properties"]["ManagedPolicyArns"]
    assert allows("WarehousePolicy", "s3:ListBucket", BUCKET)
    assert allows("NodeRole", "s3:GetObject", f"{BUCKET}/deployment/jobs/ingest.py")
    action, secrets = "secretsmanager:GetSecretValue", "arn:aws:secretsmanager:eu-west-1:1:secret"
    assert allows("NodeRole", action, f"{secrets}:newsmill/valkey-a1B2c3")
    assert not allows("NodeRole", action, f"{secrets}:payroll-a1B2c3")


def test_the_cluster_names_the_roles_of_the_template():
    assert REQUEST["ServiceRole"] == ROLES["ServiceRole"]["Properties"]["RoleName"]
    assert REQUEST["JobFlowRole"] == ROLES["NodeProfile"]["Properties"]["InstanceProfileName"]
