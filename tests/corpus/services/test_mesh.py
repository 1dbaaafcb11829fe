from datetime import date

import pytest

from foregraph.corpus import ServiceError, fetch, import_files
from foregraph.corpus.services.mesh import cache_file, cached_mesh

LAST_YEAR = date.today().year - 1


@pytest.fixture(autouse=True)
def _local(services, monkeypatch, tmp_path):
    monkeypatch.setenv("FOREGRAPH_MESH_URL", services.url)
    monkeypatch.setenv("FOREGRAPH_CACHE", str(tmp_path / "cache"))


@pytest.fixture
def served(services, mesh_xml):
    services.mesh = {f"{kind}{LAST_YEAR}.gz": text for kind, text in mesh_xml.items()}
    return services


def test_the_newest_edition_is_downloaded_once(served):
    served.mesh[f"desc{LAST_YEAR + 1}.gz"] = "<!DOCTYPE html><html>No such page</html>"
    served.faults["mesh_file"] = [None, None, (200, "<DescriptorRecordSet><Descr"), "drop"]
    first, asked = cached_mesh(), len(served.requests)
    assert {"MESH:D008687", "MESH:C575881"} < set(first["id"])
    assert cached_mesh().equals(first)
    assert len(served.requests) == asked

    cache_file().write_bytes(b"damaged")
    assert cached_mesh().equals(first)


def test_fetch_adds_mesh_unless_told_not_to(served, record, tmp_path):
    served.records = [record(1)]
    plain = fetch("study", tmp_path / "plain", mesh=False)
    assert f"foregraph corpus vocabulary {tmp_path / 'plain'} mesh" in plain.summary()
    assert not served.asked("mesh_file")
    types = fetch("study", tmp_path / "typed").read().concepts["type"]
    assert types.to_list() == ["Disease; Symptom", "Chemical"]


def test_without_the_server_fetch_goes_on_and_an_import_that_asked_stops(
    services, record, write_xml, tmp_path, caplog
):
    services.records = [record(1)]
    assert fetch("study", tmp_path / "fetched").counts["papers"] == 1
    assert "MeSH was not added" in caplog.text
    with pytest.raises(ServiceError, match="give that file"):
        import_files(write_xml("a.xml", [record(1)]), tmp_path / "imported", vocabulary="mesh")
    assert not (tmp_path / "imported").exists()
