"""The exception that fails a task without a retry. Airflow 3.2 moved it."""

try:
    from airflow.sdk.exceptions import AirflowFailException
except ImportError:
    from airflow.exceptions import AirflowFailException

__all__ = ["AirflowFailException"]
