"""Readers' attributes from a file and from the server, through refreshes and `forget`."""

import newsmill
from live_site import Site
from small_site import NOW, command, copy_of, table


def held(warehouse):
    return {user: " ".join(own) for user, own in table(warehouse, "readers").to_numpy()}


def test_a_refresh_patches_the_table_and_forget_removes_a_reader(spark, released, tmp_path, capsys):
    warehouse, path = copy_of(released, tmp_path), tmp_path / "readers.csv"
    address = warehouse.root.address
    path.write_text("user_id,edition,newsletter\nann,north,true\nbob,south,true\n")
    newsmill.refresh(address, readers=path, until=NOW, quiet=True)
    with Site(warehouse, tmp_path) as site:
        site.serve().client.put("/users/ann", json={"attributes": {"newsletter": False}})
        newsmill.refresh(address, readers=path, until=NOW, quiet=True)
        expected = {"ann": "edition:north newsletter:false", "bob": "edition:south newsletter:true"}
        assert held(warehouse) == expected
        assert warehouse.version("readers", warehouse.releases.last().tables["readers"]).patch_files
        assert " ".join(site.serve().service.reader_attributes("ann")) == expected["ann"]

    command(capsys, "forget", "ann", "-w", address)
    assert list(held(warehouse)) == ["bob"]
    assert set(table(warehouse, "reader_statements")["user_id"]) == {"bob"}
    assert not any(b"ann" in warehouse.live.read(name) for name in warehouse.live.sizes())
