"""An OpenAI-compatible server on loopback that treats a prefill in one of the ways seen in use."""

import json
import re
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

SENTENCE = "The quick brown fox jumps over the lazy dog."


def completion(content, finish_reason="stop", **message):
    choice = {"message": {"content": content, **message}, "finish_reason": finish_reason}
    return {"choices": [choice], "usage": {"prompt_tokens": 11, "completion_tokens": 3}}


def failure(status, message="no"):
    return status, {"error": {"message": message}}


class MockServer(ThreadingHTTPServer):
    """Answers probes as its `style` would, and other requests through `reply(body)`.

    A reply is a body, a status and a body (and a Retry-After), or "drop". `queue` holds replies
    that come first.
    """

    def __init__(self, style):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.style = set(style.split())
        self.reply = lambda body: completion("fine")
        self.refuse = lambda body: None
        self.queue = []
        self.bodies = []
        self.logins = []
        self.headers = []
        self.root = "weights-1"
        threading.Thread(target=self.serve_forever, args=(0.005,), daemon=True).start()

    def stop(self):
        self.shutdown()
        self.server_close()

    def answer(self, body):
        self.bodies.append(body)
        if self.queue:
            return self.queue.pop(0)
        if refusal := self.refuse(body):
            return refusal
        if SENTENCE in body["messages"][0]["content"]:
            return self._probe(body)
        return self.reply(body)

    def _probe(self, body):
        last = body["messages"][-1]
        prefill = last["content"] if last["role"] == "assistant" else ""
        flagged = body.get("continue_final_message") and not body["add_generation_prompt"]
        if "strict" in self.style and flagged:
            return failure(422, "Unexpected fields in the request")
        if "refuses" in self.style and prefill:
            return failure(400, "Assistant response prefill is incompatible with enable_thinking.")
        seen = "" if "drops" in self.style else prefill
        if "strips" in self.style:
            seen = seen.rpartition("</think>")[2]
        if "trims" in self.style:
            seen = seen.rstrip()
        closed = seen and ("closes" in self.style or ("flag" in self.style and not flagged))
        text = " over the lazy" if seen and not closed else SENTENCE
        if "hangs-up" in self.style and prefill:
            text = ""
        reply = completion((seen if "echoes" in self.style else "") + text)
        if "thinks" in self.style and not prefill:
            reply = completion(None, "length", reasoning="Hmm")
        if "sglang" in self.style and body.get("separate_reasoning") is False:
            reply = completion("Hmm", "length")
        if "opens-thought" in self.style and not prefill:
            short = body["max_tokens"] < 100
            reply = completion("Hmm", "length") if short else completion(f"Hmm</think>{SENTENCE}")
        if body.get("chat_template_kwargs", {}).get("enable_thinking") is False:
            seen += " no thought"
        # A closed turn costs one end token, the least that any template adds.
        reply["usage"]["prompt_tokens"] = 20 + len(re.findall(r"\w+|[^\w ]", seen)) + bool(closed)
        if "uncounted" in self.style:
            del reply["usage"]
        return reply


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self._send(200, {"data": [{"id": "model", "root": self.server.root}]})

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.logins.append(self.headers["Authorization"])
        reply = self.server.answer(body)
        if reply != "drop":
            self._send(*(reply if isinstance(reply, tuple) else (200, reply)))

    def _send(self, status, body, retry_after=None):
        self.server.headers += self.headers.items()
        data = (body if isinstance(body, str) else json.dumps(body)).encode()
        with suppress(ConnectionError):
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(data)))
            self.send_header(
                *("Retry-After", retry_after) if retry_after else ("Retry-After-Ms", "1")
            )
            self.end_headers()
            self.wfile.write(data)

    def log_message(self, *args):
        pass
