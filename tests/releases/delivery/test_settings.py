import pytest

from newsmill.errors import InputError
from newsmill.releases.delivery import DeliverySettings
from newsmill.settings import Settings


def assigned(assignment):
    settings = Settings([DeliverySettings])
    settings.assign(f"delivery.{assignment}")
    return settings.values()["delivery"]


@pytest.mark.parametrize(
    "assignment",
    [
        "valkey_url=redis://:s3cret@cache",
        "valkey_url=redis://s3cret@cache",
        "valkey_url=valkey://ann:s3cret/#?@cache:6379/0",
        "valkey_url=valkey://cache?db=1&password=s3cret",
        "valkey_url=valkey://cache?%70assword=s3cret",
        "valkey_url=valkeys://cache?ssl_password=s3cret",
        "valkey_url=unix://:s3cret@/run/valkey.sock",
        "valkey_url=cache:6379,password=s3cret",
        "folder=s3://key:s3cret/x@bucket/lists",
    ],
)
def test_a_password_is_refused_and_not_repeated(assignment):
    with pytest.raises(InputError) as refusal:
        assigned(assignment)
    assert assignment.partition("=")[0] in str(refusal.value)
    assert "s3cret" not in str(refusal.value)


@pytest.mark.parametrize(
    ("assignment", "cure"),
    [
        ("valkey_url=redis://:pw@cache", "NEWSMILL_VALKEY_PASSWORD"),
        ("valkey_url=cache:6379", "valkey://HOST:PORT/DB"),
        ("valkey_url=valkey://cache:99999", "valkey://HOST:PORT/DB"),
        ("valkey_url=valkey://cache/lists", "valkey://HOST:PORT/DB"),
        ("valkey_url=valkey://cache?ssl_ca_certs=ca.pem", "valkeys://"),
        ("folder=s3:/bucket/lists", "two slashes"),
        ("folder=gs://bucket/lists", "not supported"),
        ("valkey_prefix=news*", "only letters"),
        ("valkey_prefix=newsmill:reader", "only letters"),
        ("valkey_prefix=", "only letters"),
    ],
)
def test_a_bad_setting_is_refused_with_its_cure(assignment, cure):
    with pytest.raises(InputError, match=cure):
        assigned(assignment)


@pytest.mark.parametrize(
    ("key", "address"),
    [
        ("valkey_url", "rediss://a-1.cache.test:6380/2?username=ann&ssl_ca_certs=/ca.pem"),
        ("valkey_url", "valkey://[::1]"),
        ("valkey_url", "unix:///run/valkey.sock?db=1"),
        ("folder", "hdfs://namenode:8020/user/ann@site/lists"),
        ("folder", "s3://bucket/lists"),
    ],
)
def test_an_address_is_kept_as_given(key, address):
    assert assigned(f"{key}={address}")[key] == address


def test_a_relative_folder_is_stored_as_an_absolute_one(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert assigned("folder=lists")["folder"] == str(tmp_path / "lists")
