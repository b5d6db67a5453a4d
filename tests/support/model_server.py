"""A scripted model on loopback that speaks Chat Completions, Responses, Messages and Converse.

with ModelServer(lambda call: "Heron" if "staging" in call.prompt else Answer(status=500)) as server:
    run(env=server.env)
    assert len(server.calls) == 2
"""

import contextlib
import json
import socket
import threading
import time
from dataclasses import dataclass, field
from http import HTTPStatus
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


@dataclass
class Answer:
    text: str = ""
    calls: list = field(default_factory=list)  # (name, arguments); a string is sent as it is
    status: int = 200
    headers: dict = field(default_factory=dict)
    error: dict | str | None = None  # the `error` object, or its message
    body: dict | bytes | None = None  # the whole body, in place of the protocol's own
    delay: float = 0
    usage: Usage | bool = True  # True counts the text; False leaves usage out of the reply
    stop: str | None = None  # end, tools, length, refusal, or the protocol's own word
    thinking: str = ""
    drop: bool = False  # close the connection with no reply


def tokens(text):
    return (len(text.encode()) + 3) // 4


class ModelServer:
    def __init__(self, script=lambda call: "ok"):
        self.script = script
        self.calls = []
        self.usage = Usage()  # of answered calls
        self.in_flight = self.peak = 0
        self._lock = threading.Lock()
        self._dead = threading.Event()
        self._connections = set()
        self._listener = socket.create_server(("127.0.0.1", 0), backlog=1024)
        self.root = f"http://127.0.0.1:{self._listener.getsockname()[1]}"
        self.url = f"{self.root}/v1"
        self.env = {"DOKIMI_GATEWAY_URL": self.url}

    def env_for(self, provider):
        """Variables that point a provider here, with dummy keys."""
        key = "dummy-key-0123456789"
        return {
            "gateway": self.env,
            "anthropic": {"ANTHROPIC_BASE_URL": self.root, "ANTHROPIC_API_KEY": key},
            "openai": {"OPENAI_BASE_URL": self.url, "OPENAI_API_KEY": key},
            "azure": {"AZURE_OPENAI_ENDPOINT": self.root, "AZURE_OPENAI_API_KEY": key},
            "openrouter": {"OPENROUTER_BASE_URL": self.url, "OPENROUTER_API_KEY": key},
            "ollama": {"OLLAMA_HOST": self.root},
            "vertex": {
                "ANTHROPIC_VERTEX_BASE_URL": self.url,
                "ANTHROPIC_VERTEX_PROJECT_ID": "project",
                "CLOUDSDK_AUTH_ACCESS_TOKEN": key,
            },
            "bedrock": {
                "AWS_ENDPOINT_URL_BEDROCK_RUNTIME": self.root,
                "AWS_ACCESS_KEY_ID": "dummy-id-0123456789",
                "AWS_SECRET_ACCESS_KEY": key,
                "AWS_REGION": "us-east-1",
                "AWS_EC2_METADATA_DISABLED": "true",
            },
        }[provider]

    def __enter__(self):
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *error):
        self.die()

    def die(self):
        """Cuts every connection and refuses new ones. A script may call it."""
        self._dead.set()
        for connection in [self._listener, *self._connections.copy()]:
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                connection, _ = self._listener.accept()
                self._connections.add(connection)
                threading.Thread(target=self._serve, args=[connection], daemon=True).start()

    def _serve(self, connection):
        with contextlib.suppress(OSError), connection, connection.makefile("rb") as stream:
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while (line := stream.readline()) and not self._dead.is_set():
                headers = {}
                while header := stream.readline().strip():
                    name, _, value = header.decode("latin-1").partition(":")
                    headers[name.lower()] = value.strip()
                size = int(headers.get("content-length", 0))
                if len(content := stream.read(size)) < size:
                    break
                method, path, _ = line.decode().split()
                reply = self._reply(_read(path, headers, content))
                if reply is None:
                    break
                connection.sendall(
                    reply.partition(b"\r\n\r\n")[0] + b"\r\n\r\n" if method == "HEAD" else reply
                )
        self._connections.discard(connection)

    def _reply(self, call):
        with self._lock:
            self.calls.append(call)
            number = len(self.calls)
            self.in_flight += 1
            self.peak = max(self.peak, self.in_flight)
        try:
            answer = self.script(call)
            answer = Answer(answer) if isinstance(answer, str) else answer
            if answer.delay:
                self._dead.wait(answer.delay)
        finally:
            with self._lock:
                self.in_flight -= 1
        if answer.drop or self._dead.is_set():
            return None
        if answer.body is not None:
            return _http(answer, answer.body)
        if answer.status != 200 or answer.error or call.protocol == "other":
            error = answer.error or f"scripted {answer.status}"
            error = {"message": error} if isinstance(error, str) else error
            return _http(answer, error if call.protocol == "converse" else {"type": "error", "error": error})
        turn = _Turn(call, answer, number)
        with self._lock:
            self.usage += turn.usage
        body = getattr(turn, call.protocol)()
        if answer.usage is False:
            del body["usage"]
        if call.body.get("stream"):
            return _http(answer, "".join(_STREAMS[call.protocol](body)).encode(), "text/event-stream")
        return _http(answer, body)


def _http(answer, body, kind="application/json"):
    content = body if isinstance(body, bytes) else json.dumps(body).encode()
    headers = {"content-type": kind, "content-length": len(content), **answer.headers}
    lines = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
    phrase = HTTPStatus.OK.phrase if answer.status == 200 else "Scripted"
    return f"HTTP/1.1 {answer.status} {phrase}\r\n{lines}\r\n".encode() + content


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


def _read(path, headers, content):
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


class _Turn:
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


_STREAMS = {"chat": _stream_chat, "responses": _stream_responses, "messages": _stream_messages}
