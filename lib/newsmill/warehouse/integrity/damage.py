"""The error for a stored file that is missing or has changed, and the cure for each kind."""

from newsmill.errors import NewsmillError

REBUILD = "newsmill run rebuilds it."
RESTORE = "Restore it from a backup."
GIVE_AGAIN = "Restore it from a backup, or give its source to newsmill run again."
DROP_INPUT = (
    "It holds input, which can't be rebuilt. Restore it from a backup. Without one, run "
    "newsmill clean --drop-damaged, and give the input files to newsmill run again."
)
REMOVE = "Remove it, and run again."

MISMATCH = "is damaged: it does not match its checksum"


class DamagedFile(NewsmillError):
    def __init__(self, address: str, fault: str, cure: str) -> None:
        super().__init__(address, fault, cure)
        self.address = address
        self.finding = f"{address} {fault}."
        self.cure = cure

    def __str__(self) -> str:
        return f"{self.finding} {self.cure}"
