"""A release's lists, copied to where the website reads them. It starts no Spark session."""

from newsmill.releases.delivery.destinations import deliver, deliver_takedowns
from newsmill.releases.delivery.settings import DeliverySettings

__all__ = ["DeliverySettings", "deliver", "deliver_takedowns"]
