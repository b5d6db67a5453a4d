"""Damaged suites give tasks that are sound, or an error that names the file."""

import copy
import json
import tomllib

import msgspec
import pytest
import yaml
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from dokimi import graders
from dokimi.errors import InputError
from dokimi.records.tasks import Suite
from dokimi.repository.tree import Tree
from dokimi.suites import declared_skills, read_suite
from tests.suites.samples import DEPLOY, EVALS, SAMPLES, commit

ODD = [None, "", " ", ".", "..", "/", "../../..", "*", "**", "[", "(", "\0", "'", "file://", "{{", "SKILL.md"]
ODD += [0, -1, 1e308, "9" * 5000, True, "no", [], {}, [[]], [None], [{}], {"path": None}, {"type": []}]


class Edited(Tree):
    """A real tree, in which one file reads differently."""

    def __init__(self, tree, path, text):
        super().__init__(tree.git, tree.name)
        self.entries, self.edit = tree.entries, (path, text.encode())

    def read(self, path):
        return self.edit[1] if path == self.edit[0] else super().read(path)


def places(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places(value[key])


def toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{json.dumps(key)} = {toml(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(toml, value))}]"
    return json.dumps("" if value is None else value)


def damaged(data, path, text):
    if not path.endswith((".json", ".yaml", ".toml")):
        at = data.draw(st.integers(0, len(text)))
        return (
            text[:at]
            + data.draw(st.text(' \n"[{:-\\$=.*', max_size=3))
            + text[at + data.draw(st.integers(0, 9)) :]
        )
    top = [tomllib.loads(text) if path.endswith(".toml") else yaml.load(text, yaml.CSafeLoader)]
    for _ in range(data.draw(st.integers(1, 2))):
        spots = list(places(top))
        (owner, key), (other, name) = (spots[data.draw(st.integers(0, len(spots) - 1))] for _ in "ab")
        owner[key] = copy.deepcopy(data.draw(st.sampled_from([*ODD, other[name]])))
    if path.endswith(".toml") and isinstance(top[0], dict):
        return "\n".join(f"{json.dumps(key)} = {toml(item)}" for key, item in top[0].items())
    return json.dumps(top[0])


@pytest.mark.parametrize("name", SAMPLES)
def test_damaged_suites(repo, name):
    commit(repo, SAMPLES[name])
    whole = repo.tree()
    files = {path: text for path, text in SAMPLES[name].items() if path[0] != "/" and text != "{broken"}

    @settings(max_examples=100, suppress_health_check=list(HealthCheck))
    @given(st.sampled_from(list(files)), st.data())
    def check(path, data):
        tree = Edited(whole, f"{EVALS}/{path}", damaged(data, path, files[path]))
        assert all(isinstance(skill, str) for skill in declared_skills(tree, f"{EVALS}/{path}"))
        try:
            suite = read_suite(tree, DEPLOY)
        except InputError as error:
            assert error.message.startswith(EVALS)
            return
        assert msgspec.json.decode(msgspec.json.encode(suite), type=Suite) == suite
        assert len({task.id for task in suite.tasks}) == len(suite.tasks)
        for task in suite.tasks:
            assert task.not_run or task.assertions or task.reference or task.trigger is not None
            assert task.not_run or task.prompt.strip()
            assert not any(map(graders.problem, task.assertions))
            for placed in task.files | task.hidden | task.solution:
                assert not {"", ".", ".."} & set(placed.split("/"))
            assert whole.file("skills/deploy/SKILL.md") not in task.files.values()

    with whole.git:
        check()
