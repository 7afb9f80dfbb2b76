import logging
from unittest.mock import Mock

from py4j import protocol
from py4j.java_gateway import GatewayClient


def test_a_call_that_java_cuts_off_fails_without_a_logged_traceback(spark, caplog, monkeypatch):
    # Whether a Java that ends resets its connections or closes them is a matter of timing.
    reset = protocol.Py4JNetworkError("reset", ConnectionResetError(), protocol.ERROR_ON_RECEIVE)
    client, connection = GatewayClient(), Mock(**{"send_command.side_effect": reset})
    monkeypatch.setattr(client, "_get_connection", lambda: connection)
    assert client.send_command("anything") == protocol.ERROR
    logging.error("Another fault")
    assert caplog.messages == ["Another fault"]
