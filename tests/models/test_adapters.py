import json

import pytest

from dokimi.errors import FatalError, InfraError, InputError
from dokimi.records.chat import Message, Request, Tool, ToolCall, Usage
from tests.support.model_server import Answer

PROTOCOLS = ["gateway/m", "openai/m", "anthropic/m", "bedrock/anthropic.m"]
STREAMED = "anthropic/m@max"
READ = Tool("read", "Reads a file.", {"type": "object", "properties": {"path": {"type": "string"}}})
SCHEMA = {
    "type": "object",
    "properties": {"passed": {"type": "boolean"}},
    "required": ["passed"],
    "additionalProperties": False,
}
each_protocol = pytest.mark.parametrize("model", [*PROTOCOLS, STREAMED])


@pytest.mark.parametrize("model", [*PROTOCOLS, STREAMED, "azure/m", "vertex/m", "openrouter/m", "ollama/m"])
def test_text_goes_and_comes_back(rig, model):
    run = rig(lambda call: call.prompt[::-1], model)
    reply = run.ask("鷺 🦩\r\n!")
    assert (reply.message.text, reply.stop) == ("!\n\r🦩 鷺", "end")
    [call] = run.server.calls
    assert (call.model, call.system) == (run.spec.name, "Be brief.")
    assert call.max_tokens and "temperature" not in call.body


@each_protocol
def test_each_kind_of_token_is_priced_once(rig, model):
    usage = rig([Answer("ok", usage=Usage(1000, 100, 20_000, 4000))], model).ask().usage
    assert usage == Usage(1000, 100, 20_000, 4000, pytest.approx(0.001 + 0.0005 + 0.002 + 0.005), 1)


@each_protocol
def test_a_tool_turn_goes_back_unchanged(rig, model):
    first = Answer("Looking.", [("read", {"path": "a"}), ("read", {"path": "b"})], thinking="opaque thought")
    run = rig([first, "Done."], model)
    caller, messages = run.caller(max_usd=5), [Message("user", "Go")]
    reply = caller.ask(Request("", messages, [READ]))
    assert reply.stop == "tools"
    assert [json.loads(call.arguments)["path"] for call in reply.message.calls] == ["a", "b"]
    native = json.dumps(reply.message.native)
    results = [
        Message("tool", f"text of {call.id}", call_id=call.id, failed=True) for call in reply.message.calls
    ]
    assert caller.ask(Request("", [*messages, reply.message, *results], [READ])).message.text == "Done."
    sent = run.server.calls[1]
    assert (sent.tools, sent.results) == (["read"], [result.text for result in results])
    assert "opaque thought" in native and native[1:-1] in json.dumps(sent.body)


@each_protocol
def test_a_turn_with_no_native_form_is_rebuilt(rig, model):
    run = rig(model=model)
    said = Message("assistant", calls=[ToolCall("c1", "read", '{"path": "notes.md"}')])
    run.caller().ask(Request("", [Message("user", "Go"), said, Message("tool", "x", call_id="c1")], [READ]))
    assert "notes.md" in run.server.calls[0].text and run.server.calls[0].results == ["x"]


@each_protocol
def test_structured_output(rig, model):
    run = rig(['{"passed": true}'], model)
    assert run.ask(schema=SCHEMA).message.text == '{"passed": true}'
    assert run.server.calls[0].schema == SCHEMA


@pytest.mark.parametrize(
    ("model", "marker", "single", "agent"),
    [("anthropic/m", "cache_control", 1, 2), ("bedrock/anthropic.m", "cachePoint", 1, 2)],
)
def test_the_system_prompt_is_cached_and_so_is_an_agents_conversation(rig, model, marker, single, agent):
    run = rig(model=model)
    run.ask(), run.ask(tools=[READ])
    assert [json.dumps(call.body).count(marker) for call in run.server.calls] == [single, agent]


@pytest.mark.parametrize("model", PROTOCOLS)
def test_effort_is_sent(rig, model):
    run = rig(model=f"{model}@low")
    run.ask()
    assert 'effort": "low"' in json.dumps(run.server.calls[0].body)


def test_openai_stores_nothing(rig):
    run = rig(model="openai/m")
    run.ask()
    assert run.server.calls[0].body["store"] is False


@pytest.mark.parametrize(
    ("model", "word", "stop"),
    [
        *[(model, word, word) for model in [*PROTOCOLS, STREAMED] for word in ("length", "refusal")],
        ("anthropic/m", "model_context_window_exceeded", "context"),
        ("anthropic/m", "schema_enforcement_failed", "end"),
        ("openai/m", "reasoning_deadline_exceeded", "length"),
        ("bedrock/m", "content_filtered", "refusal"),
        ("bedrock/m", "malformed_tool_use", "end"),
        ("bedrock/m", "malformed_model_output", "end"),
    ],
)
def test_the_tools_of_a_turn_cut_short_are_not_run(rig, model, word, stop):
    reply = rig([Answer("Part", [("read", {})], stop=word)], model).ask(tools=[READ])
    assert (reply.stop, reply.message) == (stop, Message("assistant", "Part"))


def test_a_paused_turn_is_resent_and_paid_for_twice(rig):
    run = rig([Answer("One, ", stop="pause_turn"), "two."], "anthropic/m")
    reply = run.ask()
    assert (reply.message.text, reply.usage.calls) == ("One, two.", 2)
    assert run.server.calls[1].body["messages"][-1]["role"] == "assistant"


@pytest.mark.parametrize(
    ("model", "error"),
    [
        ("gateway/m", "the request exceeds the available context size, try increasing it"),
        ("gateway/m", "maximum context length is 4096 tokens (9000 in the messages, 8192 in the completion)"),
        ("openai/m", {"code": "context_length_exceeded", "message": "Too much."}),
        ("anthropic/m", "prompt is too long: 1200000 tokens > 1000000 maximum"),
        ("bedrock/m", "Input is too long for requested model."),
    ],
)
def test_a_prompt_past_the_context_is_a_stop(rig, model, error):
    reply = rig(lambda call: Answer(status=400, error=error), model).ask()
    assert (reply.stop, reply.usage.usd) == ("context", 0)


@each_protocol
def test_each_sdk_leaves_retries_to_us(rig, hurried, model):
    failures = [Answer(status=429, headers={"Retry-After": "0"}), Answer(status=500), Answer(drop=True)]
    run = rig([*failures, Answer(body=b"<html>"), "ok"], model)
    assert run.ask(caller=run.caller(max_usd=5)).message.text == "ok"
    assert run.models.spent.calls == len(run.server.calls) == 5


@each_protocol
def test_a_stalled_provider_is_an_infrastructure_error(rig, setenv, hurried, model):
    setenv({"DOKIMI_MODEL_TIMEOUT": "0.2"})
    run = rig(lambda call: Answer(delay=60), model)
    with pytest.raises(InfraError) as caught:
        run.ask(caller=run.caller(seconds=0.1), max_tokens=22_000)
    assert caught.value.code == "provider_stalled"
    assert run.models.spent.usd > 2 * 22_000 * 5e-6


@pytest.mark.parametrize("model", PROTOCOLS)
def test_a_refused_key_is_fatal_and_not_repeated(rig, setenv, model):
    setenv({"DOKIMI_GATEWAY_KEY": "dummy-key-0123456789"})
    run = rig(lambda call: Answer(status=401, error="Bad key dummy-key-0123456789\x1b[31m"), model)
    with pytest.raises(FatalError, match=r"HTTP 401: Bad key \[redacted\] \[31m"):
        run.ask()
    assert len(run.server.calls) == 1


def test_openrouter_states_its_cost_and_errors_inside_200(rig, hurried):
    answers = [
        Answer(error={"code": 502}),
        Answer("ok", usage=Usage(9, 9, usd=0.003)),
        Answer(error={"code": 402}),
    ]
    run = rig(answers, "openrouter/m")
    assert run.ask().usage.usd == run.models.spent.usd == 0.003
    with pytest.raises(FatalError, match="credit"):
        run.ask()


def test_a_gateway_gets_nothing_of_the_openai_account(rig, setenv):
    setenv(
        {
            "OPENAI_API_KEY": "private-1",
            "OPENAI_ORG_ID": "private-2",
            "OPENAI_CUSTOM_HEADERS": "X-A: private-3",
        }
    )
    setenv({"OPENAI_ADMIN_KEY": "private-4", "DOKIMI_GATEWAY_KEY": ""})
    run = rig()
    run.ask()
    assert "private" not in str(run.server.calls[0].headers)
    assert "authorization" not in run.server.calls[0].headers


def test_a_gateway_key_is_sent_without_its_line_end(rig, setenv):
    setenv({"DOKIMI_GATEWAY_KEY": "gateway-key\r\n", "OPENAI_CUSTOM_HEADERS": "Authorization: private"})
    run = rig()
    run.ask()
    assert run.server.calls[0].headers["authorization"] == "Bearer gateway-key"


def test_a_key_that_no_header_can_hold_is_a_clear_error(rig, setenv):
    setenv({"DOKIMI_GATEWAY_KEY": "“gateway-key”"})
    with pytest.raises(InputError, match="DOKIMI_GATEWAY_KEY"):
        rig().ask()


@pytest.mark.parametrize("url", ["localhost:8000/v1", "ftp://127.0.0.1", "http://", "http://127.0.0.1:x"])
def test_a_bad_address_names_its_variable(rig, setenv, url):
    run = rig()
    setenv({"DOKIMI_GATEWAY_URL": url})
    with pytest.raises(InputError, match="DOKIMI_GATEWAY_URL"):
        run.ask()


def test_requests_adapt_to_a_particular_gateway(rig):
    def particular(call):
        if "max_tokens" in call.body:
            return Answer(
                status=400, error="'max_tokens' is not supported. Use 'max_completion_tokens' instead."
            )
        if call.schema:
            return Answer(status=400, error="This response_format type is unavailable now")
        if call.max_tokens > 4096:
            return Answer(status=400, error="max_tokens is too large: 8192.")
        return call.system

    assert '"passed"' in rig(particular).ask(schema=SCHEMA).message.text
