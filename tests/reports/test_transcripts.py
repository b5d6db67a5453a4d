import msgspec

from dokimi.records.cells import Output, Trace
from dokimi.records.chat import Message
from dokimi.reports.html import transcripts


def texts(packed, id):
    return [packed.texts[body] for _, _, body in packed.traces[id].steps]


def test_the_size_is_bounded_and_the_telling_transcripts_stay_whole(monkeypatch):
    monkeypatch.setattr(transcripts, "ROOM", 300_000)
    traces = (Trace(str(n), Output(f"start {n} {'x' * 30_000} end {n}")) for n in range(300))
    packed = transcripts.pack(traces, {str(n) for n in range(300)}, {"299"})
    assert len(msgspec.json.encode(packed)) < 360_000
    assert [id for id, trace in packed.traces.items() if not trace.shortened] == ["299"]
    (text,) = texts(packed, "7")
    assert text.startswith("start 7") and "characters left out" in text and text.endswith("end 7")


def test_a_long_conversation_keeps_its_ends():
    messages = [Message("assistant", f"turn {n}") for n in range(5000)]
    packed = transcripts.pack([Trace("a", Output("turn 4999", messages))], {"a"}, set())
    assert packed.traces["a"].shortened
    assert texts(packed, "a")[0] == "turn 0" and texts(packed, "a")[-1] == "turn 4999"
    assert any("steps left out" in text for text in packed.texts)


def test_repeated_text_is_held_once_and_strays_are_dropped():
    packed = transcripts.pack((Trace(id, Output("the same")) for id in "abc"), {"a", "b"}, set())
    assert list(packed.traces) == ["a", "b"]
    assert packed.texts.count("the same") == 1


def test_a_cut_never_shows_part_of_a_secret(secret):
    packed = transcripts.pack([Trace("a", Output(secret * 10_000))], {"a"}, set())
    assert not any(part in texts(packed, "a")[0] for part in ("dummy", "ghij"))


def test_written_files_are_shown_unless_binary():
    output = Output("", written={"a.txt": "鷺".encode(), "b.png": b"\x89\0\xff"})
    assert texts(transcripts.pack([Trace("a", output)], {"a"}, set()), "a") == ["鷺", "3 bytes"]
