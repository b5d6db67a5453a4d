"""A `record` plan fans out by whole subjects."""

import json

from tests.experiments.lab import download
from tests.support.cli import config, skill, suite


def test_shards_of_subjects_give_the_result_of_one_run(repo, call, model, tmp_path):
    names = ("a", "b", "c")
    repo.commit(config(budget={"pr_max_usd": 20}))
    repo.commit({path: text for name in names for path, text in (skill(name) | suite(name)).items()})
    out = call("plan", "--flow", "record").expect(0).out
    jobs = json.loads(call("matrix", "--github-json", "--shards", 2, json=False).stdout)["include"]
    assert sorted(job["size"] for job in jobs) == [1, 2] and sum(job["max_usd"] for job in jobs) <= 20

    def scores(ran):
        keys = ("subject", "task", "arm", "rep", "score")
        return [[cell[key] for key in keys] for cell in ran.file("result")["cells"]]

    whole = scores(call("run").expect(0))
    for job in jobs:
        assert call("reduce").expect(5).json["error"]["code"] == "missing_shard"
        assert call("gate").json["verdict"] != "pass"
        download(own := tmp_path / job["filter"], out, "plan.json", "matrix.json")
        call("run", "--filter", job["filter"], "--out-dir", own, "--cache-dir", own / "store").expect(0)
        download(out, own, "shards")
    merged = call("reduce").expect(0)
    assert scores(merged) == whole and len((out / "traces.jsonl").read_text().splitlines()) == len(whole)
    assert set(call("gate").expect(0, "pass").subjects) == {f"skill/{name}" for name in names}

    (out / "shards/2/result.json").write_bytes((out / "shards/1/result.json").read_bytes())
    assert call("reduce").expect(4).json["error"]["code"] == "foreign_cell"
    call("plan", "--flow", "measure").expect(0)
    assert "fan out" in call("matrix").expect(2).json["error"]["message"]
