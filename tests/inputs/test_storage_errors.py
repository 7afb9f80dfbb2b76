"""What the storage or the machine does wrong is never a reject."""

import errno
import gzip
import io
import random
import zipfile

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from urllib3.exceptions import SSLError

from newsmill.inputs import reading
from newsmill.inputs.files import input_file, sources
from newsmill.inputs.settings import InputSettings
from newsmill.warehouse.storage import s3
from newsmill.warehouse.storage.contract import StorageError
from newsmill.warehouse.storage.disk import Disk

USERS = [random.Random(n).randbytes(50).hex() for n in range(3000)]
CSV = ("user,item,ts\n" + "".join(f"{user},a,1741000000\n" for user in USERS)).encode()


def packed(form):
    file = io.BytesIO()
    if form == "parquet":
        pq.write_table(pa.table({"user": USERS, "item": USERS, "ts": [1741000000] * 3000}), file)
    elif form == "zip":
        with zipfile.ZipFile(file, "w") as archive:
            archive.writestr("log.csv", CSV)
    else:
        return {"csv": CSV, "gzip": gzip.compress(CSV), "zstd": pa.compress(CSV, "zstd", True)}[
            form
        ]
    return file.getvalue()


@pytest.mark.parametrize("form", ["csv", "gzip", "zstd", "zip", "parquet"])
@pytest.mark.parametrize("error", [SSLError("bad record mac"), OSError(errno.EIO, "I/O error")])
def test_a_failure_at_any_read_is_a_storage_error(read, monkeypatch, form, error):
    content, left = packed(form), 0

    class Flaky(io.BytesIO):
        def read(self, size):
            nonlocal left
            left -= 1
            if left == 0:
                raise error
            return super().read(size)

    monkeypatch.setattr(Disk, "open", lambda *_: Flaky(content))
    assert len(read(content, "clicks").clicks) == 3000
    for failing in range(1, 1 - left):
        left = failing
        with pytest.raises(StorageError, match="input can't be read"):
            read(content, "clicks")


def test_a_full_temporary_folder_is_no_reject(read, monkeypatch):
    def refuse():
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(input_file.tempfile, "TemporaryFile", refuse)
    with pytest.raises(StorageError, match="No space left"):
        read(gzip.compress(packed("parquet")), "clicks")


def test_a_file_is_read_as_far_as_it_was_listed(tmp_path):
    def clicks():
        return sum(len(rows) for _, rows in reading.read(piece, "clicks", InputSettings()))

    (path := tmp_path / "log.csv").write_bytes(CSV)
    [source] = sources.find(str(path))
    [piece], digest = sources.split(source), sources.digest(source)
    path.write_bytes(CSV + b"late,a,1741000000\n")
    assert (clicks(), sources.digest(source)) == (3000, digest)
    path.write_bytes(CSV[:-5])
    with pytest.raises(StorageError, match="changed while it was read"):
        clicks()


def test_a_download_that_urllib3_breaks_off_is_repeated(monkeypatch):
    failures = 0

    class Client:
        def client(self, *_, **__):
            return self

        def get_object(self, **_):
            return {"Body": self}

        def read(self):
            nonlocal failures
            if (failures := failures - 1) >= 0:
                raise SSLError("bad record mac")
            return b"content"

    monkeypatch.setattr(s3.boto3, "Session", Client)
    bucket, failures = s3.Bucket("s3", "lake"), 2
    assert bucket.read("s3://lake/log.csv") == b"content"
    failures = s3.ATTEMPTS
    with pytest.raises(StorageError, match="keeps breaking off"):
        bucket.read("s3://lake/log.csv")
