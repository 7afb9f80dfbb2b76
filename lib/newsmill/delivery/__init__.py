"""A release's lists, copied to where the website reads them. It starts no Spark session."""

from newsmill.delivery.destinations import deliver, deliver_takedowns
from newsmill.delivery.settings import DeliverySettings

__all__ = ["DeliverySettings", "deliver", "deliver_takedowns"]
