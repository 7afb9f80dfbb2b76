"""The error for a stored file that is missing or has changed, with the cure for its kind."""

from newsmill.errors import NewsmillError
from newsmill.warehouse.schemas import INPUTS, RESOURCES


class DamagedFile(NewsmillError):
    def __init__(self, root: str, path: str, fault: str) -> None:
        """`path` is relative to the warehouse at `root`."""
        super().__init__(root, path, fault)
        self.path = path
        self.finding = f"{root}/{path} {fault}."

    def __str__(self) -> str:
        return f"{self.finding} {_cure(self.path)}"


def _cure(path: str) -> str:
    table = path.split("/")[1] if path.startswith("data/") else None
    if table in RESOURCES:
        return "Restore it from a backup, or give its source to newsmill run again."
    if table in INPUTS:
        return "Restore it from a backup, or give the input files to a new warehouse."
    return "newsmill run rebuilds it."
