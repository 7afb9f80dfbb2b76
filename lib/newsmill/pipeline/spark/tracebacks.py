"""Silences the tracebacks that PySpark prints when a Java that we started ends.

The call that was cut off still raises, and the run reports that in one line.
"""

import logging
import sys
from typing import Any

from pyspark import SparkContext

CUT_OFF = "Exception while sending command."


def silence(context: SparkContext) -> None:
    # py4j logs this to the root logger, not to its own.
    logging.root.addFilter(_is_not_cut_off)
    accumulators = context._accumulatorServer
    print_error = accumulators.handle_error

    def handle_error(request: Any, client_address: Any) -> None:
        if not isinstance(sys.exception(), EOFError | ConnectionError):
            print_error(request, client_address)

    accumulators.handle_error = handle_error  # type: ignore[method-assign]


def _is_not_cut_off(record: logging.LogRecord) -> bool:
    return record.msg != CUT_OFF
