"""The four model APIs as the scripted server speaks them: how a request is read, and an answer written."""

import json
import time
from dataclasses import dataclass, field
from urllib.parse import unquote

from dokimi.records.chat import Usage


@dataclass
class Call:
    """One request, whatever its protocol."""

    protocol: str
    path: str
    headers: dict  # names in lower case
    body: dict
    model: str = ""
    system: str = ""
    prompt: str = ""
    text: str = ""
    tools: list = field(default_factory=list)
    results: list = field(default_factory=list)
    schema: dict | None = None
    max_tokens: int | None = None


def tokens(text):
    return (len(text.encode()) + 3) // 4


def _text(content):
    if isinstance(content, list):
        return "\n".join(block["text"] for block in content if "text" in block)
    return content or ""


def _strings(value):
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _strings(item)


_ENDINGS = {
    "/chat/completions": "chat",
    "/responses": "responses",
    "/messages": "messages",
    "awPredict": "messages",
    "/converse": "converse",
}


def read_call(path, headers, content):
    protocol = next((name for end, name in _ENDINGS.items() if path.split("?")[0].endswith(end)), "other")
    body = json.loads(content) if content.startswith(b"{") else {}
    call = Call(protocol, path, headers, body, body.get("model", ""))
    if protocol == "other":
        call.text = content.decode()
        return call
    turns = body.get("messages") or body.get("input") or []
    turns = [{"role": "user", "content": turns}] if isinstance(turns, str) else turns
    tools = body.get("tools") or body.get("toolConfig", {}).get("tools", [])
    system = [body.get("system"), body.get("instructions")]
    system += [turn.get("content") for turn in turns if turn.get("role") in ("system", "developer")]
    call.system = "\n".join(_text(part) for part in system if part)
    call.prompt = next((_text(turn["content"]) for turn in turns if turn.get("role") == "user"), "")
    call.text = "\n".join(_strings([body.get("system"), body.get("instructions"), tools, turns]))
    named = (tool.get("function") or tool.get("toolSpec") or tool for tool in tools)
    call.tools = [tool["name"] for tool in named if "name" in tool]
    for turn in turns:
        if turn.get("role") == "tool" or turn.get("type", "").endswith("_call_output"):
            call.results.append(_text(turn.get("content") or turn.get("output")))
        elif isinstance(turn.get("content"), list):
            results = (
                b.get("toolResult", b) for b in turn["content"] if {"toolResult", "tool_use_id"} & set(b)
            )
            call.results += [_text(result.get("content")) for result in results]
    if protocol == "converse":
        call.model = unquote(path.split("/")[-2])
        call.max_tokens = body.get("inferenceConfig", {}).get("maxTokens")
        if form := body.get("outputConfig", {}).get("textFormat"):
            call.schema = json.loads(form["structure"]["jsonSchema"]["schema"])
        return call
    call.model = call.model or unquote(path.split("/")[-1].split(":")[0])
    call.max_tokens = (
        body.get("max_tokens") or body.get("max_completion_tokens") or body.get("max_output_tokens")
    )
    form = (body.get("text") or body.get("output_config") or {}).get("format")
    call.schema = (form or body.get("response_format", {}).get("json_schema") or {}).get("schema")
    return call


class Turn:
    """An answer in each protocol's form."""

    def __init__(self, call, answer, number):
        self.model, self.number, self.text, self.thinking = call.model, number, answer.text, answer.thinking
        self.calls = [
            (f"call_{number}_{i}", name, given if isinstance(given, str) else json.dumps(given))
            for i, (name, given) in enumerate(answer.calls)
        ]
        self.stop = answer.stop or ("tools" if self.calls else "end")
        output = max(1, tokens(self.text + self.thinking + "".join(c[1] + c[2] for c in self.calls)))
        if call.max_tokens and output > call.max_tokens:
            self.text = self.text.encode()[: 4 * call.max_tokens].decode(errors="ignore")
            output, self.stop, self.calls = call.max_tokens, "length", []
        given = answer.usage if isinstance(answer.usage, Usage) else Usage(tokens(call.text), output)
        self.usage = Usage(given.input, given.output, given.cache_read, given.cache_write, given.usd, 1)

    def _stop(self, *words):
        return dict(zip(("end", "tools", "length", "refusal"), words, strict=True)).get(self.stop, self.stop)

    def _inclusive_usage(self, read, written):
        usage = self.usage
        return {
            f"{read}_tokens": usage.tokens - usage.output,
            f"{written}_tokens": usage.output,
            "total_tokens": usage.tokens,
            f"{read}_tokens_details": {
                "cached_tokens": usage.cache_read,
                "cache_write_tokens": usage.cache_write,
            },
            f"{written}_tokens_details": {"reasoning_tokens": 0},
            **({"cost": usage.usd} if usage.usd else {}),
        }

    def chat(self):
        message = {"role": "assistant", "content": self.text}
        if self.thinking:
            message["reasoning_content"] = self.thinking
        if self.calls:
            message["tool_calls"] = [
                {"id": key, "type": "function", "function": {"name": name, "arguments": given}}
                for key, name, given in self.calls
            ]
        stop = self._stop("stop", "tool_calls", "length", "content_filter")
        return {
            "id": f"chat_{self.number}",
            "object": "chat.completion",
            "created": int(time.time()),
            "model": self.model,
            "choices": [{"index": 0, "message": message, "finish_reason": stop}],
            "usage": self._inclusive_usage("prompt", "completion"),
        }

    def responses(self):
        output = []
        if self.thinking:
            output.append(
                {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": self.thinking}
            )
        if self.text:
            content = [{"type": "output_text", "text": self.text, "annotations": []}]
            message = {"type": "message", "id": f"msg_{self.number}", "role": "assistant", "content": content}
            output.append(
                {**message, "status": "completed", "phase": "commentary" if self.calls else "final_answer"}
            )
        output += [
            {"type": "custom_tool_call", "id": f"ctc_{key}", "call_id": key, "name": name, "input": given}
            if name == "exec"  # Codex's tool that takes JavaScript
            else {
                "type": "function_call",
                "id": f"fc_{key}",
                "call_id": key,
                "name": name,
                "arguments": given,
            }
            for key, name, given in self.calls
        ]
        reason = self._stop(None, None, "max_output_tokens", "content_filter")
        return {
            "id": f"resp_{self.number}",
            "object": "response",
            "created_at": int(time.time()),
            "model": self.model,
            "status": "incomplete" if reason else "completed",
            "incomplete_details": reason and {"reason": reason},
            "output": output,
            "usage": self._inclusive_usage("input", "output"),
        }

    def messages(self):
        content = (
            [{"type": "thinking", "thinking": self.thinking, "signature": "signed"}] if self.thinking else []
        )
        content += [{"type": "text", "text": self.text}] if self.text else []
        content += [
            {"type": "tool_use", "id": key, "name": name, "input": json.loads(given)}
            for key, name, given in self.calls
        ]
        return {
            "id": f"msg_{self.number}",
            "type": "message",
            "role": "assistant",
            "model": self.model,
            "content": content,
            "stop_reason": self._stop("end_turn", "tool_use", "max_tokens", "refusal"),
            "stop_sequence": None,
            "usage": {
                "input_tokens": self.usage.input,
                "output_tokens": self.usage.output,
                "cache_read_input_tokens": self.usage.cache_read,
                "cache_creation_input_tokens": self.usage.cache_write,
            },
        }

    def converse(self):
        thought = {"reasoningText": {"text": self.thinking, "signature": "signed"}}
        content = [{"reasoningContent": thought}] if self.thinking else []
        content += [{"text": self.text}] if self.text else []
        content += [
            {"toolUse": {"toolUseId": key, "name": name, "input": json.loads(given)}}
            for key, name, given in self.calls
        ]
        return {
            "output": {"message": {"role": "assistant", "content": content}},
            "stopReason": self._stop("end_turn", "tool_use", "max_tokens", "guardrail_intervened"),
            "usage": {
                "inputTokens": self.usage.input,
                "outputTokens": self.usage.output,
                "totalTokens": self.usage.tokens,
                "cacheReadInputTokens": self.usage.cache_read,
                "cacheWriteInputTokens": self.usage.cache_write,
            },
        }


def _event(kind, **data):
    return f"event: {kind}\ndata: {json.dumps({'type': kind, **data})}\n\n"


def _stream_messages(body):
    usage = body.get("usage")
    opening = {"usage": {**usage, "output_tokens": 1}} if usage else {}
    yield _event("message_start", message={**body, "content": [], "stop_reason": None, **opening})
    for index, block in enumerate(body["content"]):
        if block["type"] == "tool_use":
            empty, deltas = (
                {"input": {}},
                [{"type": "input_json_delta", "partial_json": json.dumps(block["input"])}],
            )
        else:
            empty = {key: "" for key in block if key != "type"}
            deltas = [{"type": f"{key}_delta", key: block[key]} for key in empty]
        yield _event("content_block_start", index=index, content_block={**block, **empty})
        yield from (_event("content_block_delta", index=index, delta=delta) for delta in deltas)
        yield _event("content_block_stop", index=index)
    closing = {"usage": {"output_tokens": usage["output_tokens"]}} if usage else {}
    yield _event(
        "message_delta", delta={"stop_reason": body["stop_reason"], "stop_sequence": None}, **closing
    )
    yield _event("message_stop")


def _stream_responses(body):
    yield _event("response.created", response={**body, "status": "in_progress", "output": [], "usage": None})
    for index, item in enumerate(body["output"]):
        yield _event("response.output_item.added", output_index=index, item=item)
        yield _event("response.output_item.done", output_index=index, item=item)
    yield _event(f"response.{body['status']}", response=body)


def _stream_chat(body):
    [choice] = body["choices"]
    delta = choice["message"]
    for index, call in enumerate(delta.get("tool_calls", [])):
        call["index"] = index
    choices = [{"index": 0, "delta": delta, "finish_reason": choice["finish_reason"]}]
    yield f"data: {json.dumps({**body, 'object': 'chat.completion.chunk', 'choices': choices})}\n\n"
    yield "data: [DONE]\n\n"


STREAMS = {"chat": _stream_chat, "responses": _stream_responses, "messages": _stream_messages}
