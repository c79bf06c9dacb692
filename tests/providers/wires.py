"""Writes one answer in each wire format, as its vendor would."""

import json
import struct
from dataclasses import dataclass
from zlib import crc32

from serve_app.events import Reasoning, Text, ToolCall

SIGNATURE = "c2lnbmVk"


def as_json(value):
    """Half a surrogate pair becomes an escape, and the rest stays UTF-8."""
    return json.dumps(value, ensure_ascii=False).encode(errors="backslashreplace")


def halves(text):
    return [text[: len(text) // 2], text[len(text) // 2 :]]


def joined(said, kind):
    return "".join(part.text for part in said if type(part) is kind)


def calls_in(said):
    return [part for part in said if type(part) is ToolCall]


def blocks_in(said):
    """Runs of text and of reasoning, and each call alone."""
    blocks = []
    for part in said:
        if blocks and type(part) is type(blocks[-1][0]) is not ToolCall:
            blocks[-1].append(part)
        else:
            blocks.append([part])
    return blocks


class Wire:
    """A stream is `opening`, then `closing`. Every answer counts 3 tokens in and 7 out."""

    def stream(self, said, finish="stop"):
        return self.framed(self.opening(said) + self.closing(finish))

    def framed(self, messages):
        return b"".join(map(self.frame, messages))

    def frame(self, message):
        return self.wrap(message, as_json(message))

    def __repr__(self):
        return type(self).__name__


@dataclass(repr=False)
class Chat(Wire):
    """`gemini` and `mistral` write reasoning and calls in those vendors' ways."""

    style: str = ""
    content_type = "text/event-stream"
    filtered = "content_filter"

    def wrap(self, message, data):
        return b"data: %s\n\n" % (message.encode() if message == "[DONE]" else data)

    def chunk(self, delta, finish=None):
        choice = {"index": 0, "delta": delta, "finish_reason": finish}
        return {"id": "c", "object": "chat.completion.chunk", "model": "m", "choices": [choice]}

    def call(self, call):
        function = {"name": call.name, "arguments": call.arguments}
        signed = {"extra_content": {"google": {"thought_signature": SIGNATURE}}}
        whole = {"id": call.id, "type": "function", "function": function}
        return whole | (signed if self.style == "gemini" else {})

    def opening(self, said):
        deltas, thinking = [{"role": "assistant", "content": ""}], False
        for part in said:
            if type(part) is ToolCall and self.style == "gemini":
                deltas.append({"tool_calls": [self.call(part)]})
            elif type(part) is ToolCall:
                at = {"index": calls_in(said).index(part)}
                first = self.call(part) | {"function": {"name": part.name, "arguments": ""}}
                rest = [{"function": {"arguments": half}} for half in halves(part.arguments)]
                deltas += [{"tool_calls": [at | piece]} for piece in (first, *rest)]
            elif type(part) is Text:
                deltas.append({"content": "</thought>" * thinking + part.text})
                thinking = False
            elif self.style == "gemini":
                marks = {"extra_content": {"google": {"thought": True}}}
                deltas.append({"content": "<thought>" * (not thinking) + part.text} | marks)
                thinking = True
            elif self.style == "mistral":
                inner = [{"type": "text", "text": part.text}]
                deltas.append({"content": [{"type": "thinking", "thinking": inner}]})
            else:
                deltas.append({"reasoning": part.text})
        return [self.chunk(delta) for delta in deltas]

    def usage(self):
        shown = 2 if self.style == "gemini" else 7
        return {"prompt_tokens": 3, "completion_tokens": shown, "total_tokens": 10}

    def closing(self, finish):
        finish = "stop" if (self.style, finish) == ("gemini", "tool_calls") else finish
        return [self.chunk({}, finish), {"choices": [], "usage": self.usage()}, "[DONE]"]

    def whole(self, said, finish="stop"):
        message = {
            "role": "assistant",
            "content": joined(said, Text),
            "reasoning_content": joined(said, Reasoning),
            "tool_calls": [self.call(call) for call in calls_in(said)],
        }
        return {"choices": [{"message": message, "finish_reason": finish}], "usage": self.usage()}

    def error(self, words):
        return {"error": {"message": words, "type": "server_error", "code": None}}

    def breakdown(self, words):
        return self.framed([self.error(words), "[DONE]"])


class Messages(Wire):
    content_type = "text/event-stream"
    filtered = "refusal"
    reasons = {"stop": "end_turn", "length": "max_tokens", "tool_calls": "tool_use"}
    usage = {"input_tokens": 1, "cache_read_input_tokens": 2, "output_tokens": 1}

    def wrap(self, message, data):
        return b"event: %s\ndata: %s\n\n" % (message["type"].encode(), data)

    def block(self, parts):
        if type(call := parts[0]) is ToolCall:
            arguments = json.loads(call.arguments)
            return {"type": "tool_use", "id": call.id, "name": call.name, "input": arguments}
        if type(parts[0]) is Text:
            return {"type": "text", "text": joined(parts, Text)}
        return {"type": "thinking", "thinking": joined(parts, Reasoning), "signature": SIGNATURE}

    def opening(self, said):
        message = {"id": "m", "type": "message", "role": "assistant", "model": "m", "content": []}
        events = [{"type": "message_start", "message": message | {"usage": self.usage}}]
        for index, parts in enumerate(blocks_in(said)):
            if type(parts[0]) is ToolCall:
                start = self.block(parts) | {"input": {}}
                pieces = halves(parts[0].arguments)
                deltas = [{"type": "input_json_delta", "partial_json": piece} for piece in pieces]
            elif type(parts[0]) is Text:
                start = {"type": "text", "text": ""}
                deltas = [{"type": "text_delta", "text": part.text} for part in parts]
            else:
                start = {"type": "thinking", "thinking": "", "signature": ""}
                deltas = [{"type": "thinking_delta", "thinking": part.text} for part in parts]
                deltas.append({"type": "signature_delta", "signature": SIGNATURE})
            events += [
                {"type": "content_block_start", "index": index, "content_block": start},
                {"type": "ping"},
                *({"type": "content_block_delta", "index": index, "delta": d} for d in deltas),
                {"type": "content_block_stop", "index": index},
            ]
        return events

    def closing(self, finish):
        delta = {"stop_reason": self.reasons.get(finish, finish), "stop_sequence": None}
        usage = {"input_tokens": None, "output_tokens": 7}
        return [{"type": "message_delta", "delta": delta, "usage": usage}, {"type": "message_stop"}]

    def whole(self, said, finish="stop"):
        return {
            "type": "message",
            "content": [self.block(parts) for parts in blocks_in(said)],
            "stop_reason": self.reasons[finish],
            "usage": self.usage | {"output_tokens": 7},
        }

    def error(self, words):
        return {"type": "error", "error": {"type": "overloaded_error", "message": words}}

    def breakdown(self, words):
        return self.frame(self.error(words))


def aws_frame(headers, payload):
    head = b"".join(
        struct.pack(f">B{len(name)}sBH", len(name), name.encode(), 7, len(value)) + value.encode()
        for name, value in headers.items()
    )
    lengths = struct.pack(">II", len(head) + len(payload) + 16, len(head))
    frame = lengths + crc32(lengths).to_bytes(4) + head + payload
    return frame + crc32(frame).to_bytes(4)


class Converse(Wire):
    """The key `event` of a message goes into its frame's headers."""

    content_type = "application/vnd.amazon.eventstream"
    filtered = "guardrail_intervened"
    usage = {"inputTokens": 1, "cacheReadInputTokens": 2, "outputTokens": 7, "totalTokens": 10}

    def wrap(self, message, data):
        headers = {":event-type": message["event"], ":content-type": "application/json"}
        return aws_frame(headers | {":message-type": "event"}, data)

    def opening(self, said):
        events = [{"event": "messageStart", "role": "assistant"}]
        for index, parts in enumerate(blocks_in(said)):
            at = {"contentBlockIndex": index}
            if type(call := parts[0]) is ToolCall:
                start = {"toolUse": {"toolUseId": call.id, "name": call.name}}
                events.append({"event": "contentBlockStart", "start": start} | at)
                deltas = [{"toolUse": {"input": piece}} for piece in halves(call.arguments)]
            elif type(parts[0]) is Text:
                deltas = [{"text": part.text} for part in parts]
            else:
                deltas = [{"reasoningContent": {"text": part.text}} for part in parts]
                deltas.append({"reasoningContent": {"signature": SIGNATURE}})
            events += [{"event": "contentBlockDelta", "delta": delta} | at for delta in deltas]
            events.append({"event": "contentBlockStop"} | at)
        return events

    def closing(self, finish):
        return [
            {"event": "messageStop", "stopReason": Messages.reasons.get(finish, finish)},
            {"event": "metadata", "usage": self.usage, "metrics": {"latencyMs": 1}},
        ]

    def whole(self, said, finish="stop"):
        def block(parts):
            if type(call := parts[0]) is ToolCall:
                use = {"toolUseId": call.id, "name": call.name}
                return {"toolUse": use | {"input": json.loads(call.arguments)}}
            signed = {"text": joined(parts, Reasoning), "signature": SIGNATURE}
            thought = {"reasoningContent": {"reasoningText": signed}}
            return {"text": joined(parts, Text)} if type(parts[0]) is Text else thought

        message = {"role": "assistant", "content": [block(parts) for parts in blocks_in(said)]}
        stop = {"stopReason": Messages.reasons[finish]}
        return {"output": {"message": message}, "usage": self.usage} | stop

    def error(self, words):
        return {"message": words}

    def breakdown(self, words, kind="modelStreamErrorException"):
        headers = {":exception-type": kind, ":message-type": "exception"}
        return aws_frame(headers, as_json(self.error(words)))


class Ollama(Wire):
    content_type = "application/x-ndjson"
    filtered = None

    def wrap(self, message, data):
        return data + b"\n"

    def line(self, said):
        message = {"role": "assistant", "content": joined(said, Text)}
        if thinking := joined(said, Reasoning):
            message["thinking"] = thinking
        for call in calls_in(said):
            function = {"name": call.name, "arguments": json.loads(call.arguments)}
            message.setdefault("tool_calls", []).append({"id": call.id, "function": function})
        return {"model": "m", "message": message, "done": False}

    def opening(self, said):
        return [self.line([part]) for part in said]

    def closing(self, finish):
        return [self.whole([], finish)]

    def whole(self, said, finish="stop"):
        end = {"done": True, "done_reason": finish.replace("tool_calls", "stop")}
        return self.line(said) | end | {"prompt_eval_count": 3, "eval_count": 7}

    def error(self, words):
        return {"error": words}

    def breakdown(self, words):
        return self.frame(self.error(words))
