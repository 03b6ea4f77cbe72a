"""Chat requests to an OpenAI-compatible server. A passing failure is tried again."""

import base64
import itertools
import math
import random
import re
import threading
import time
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

from pydantic import AliasPath, BaseModel, Field, ValidationError

from interp.errors import InterpError, import_extra, notify
from interp.families.prompts import Messages
from interp.model.server.keys import key_variable, openai_headers, read_key
from interp.model.server.sampling import Sampling
from interp.reading.endings import ending
from interp.reading.sentences import THINK_CLOSE, THINK_OPEN

# These statuses blame the request itself.
_BAD_REQUEST = (400, 413, 422)
_BUSY = (408, 409, 429)
# In seconds. The user is told of a wait that is longer than the first, and the second is too long.
_QUIET_WAIT, _LONGEST_WAIT = 60, 3600
# The timeout is for this many tokens of a reply's budget.
_TOKENS_PER_TIMEOUT = 256
# A first try may be this many times slower than the server has been.
_SLOWER = 4
#: Room for a thinking model to finish a trivial task.
ROOM_TO_THINK = 1024
PROBE: Messages = (
    {"role": "user", "content": "Copy this sentence: The quick brown fox jumps over the lazy dog."},
)


class RequestError(Exception):
    """One request got no usable reply. `status` is the HTTP status, if there was one.

    A `passing` failure is one that the same request may not meet later.
    """

    def __init__(self, cause: str, status: int | None = None, passing: bool = False):
        super().__init__(cause)
        self.status, self.passing = status, passing


@dataclass(frozen=True)
class Reply:
    """`reasoning` is the thought that the server split off. `thinks` covers a hidden one too."""

    content: str
    reasoning: str = ""
    cut_off: bool = False
    thinks: bool = False
    prompt_tokens: int | None = None
    model: str | None = None


class _Chunk(BaseModel):
    """Mistral's reasoning models give their content as a list of texts and thoughts."""

    text: str = ""
    thinking: "str | list[_Chunk]" = ""


def _joined(content: str | list[_Chunk] | None) -> str:
    return content if isinstance(content, str) else "".join(chunk.text for chunk in content or ())


class _Message(BaseModel):
    content: str | list[_Chunk] | None = None
    reasoning: str | None = None
    reasoning_content: str | None = None
    refusal: str | None = None


class _Usage(BaseModel):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    completion_tokens_details: dict[str, Any] | None = None


class _Body(BaseModel):
    message: _Message = Field(validation_alias=AliasPath("choices", 0, "message"))
    reason: str | None = Field(None, validation_alias=AliasPath("choices", 0, "finish_reason"))
    usage: _Usage | None = None
    model: str | None = None


def public_url(url: str) -> str:
    """The URL without the parts that can hold a secret.

    >>> public_url("https://me:secret@example.org/v1/?key=secret")
    'https://example.org/v1'
    """
    try:
        parts = urlsplit(url.strip())
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid:
        raise InterpError("The server's URL must be like http://localhost:8000/v1.")
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path.rstrip('/')}"


class ChatClient:
    """Safe to share between threads. No message that it raises holds a secret."""

    def __init__(self, url: str, model: str, timeout: float, retries: int, sampling: Sampling):
        self.url = public_url(url)
        self.model, self.sampling = model, sampling
        self._openai = import_extra("openai", "server")
        parts = urlsplit(url.strip())
        self._key_variable, self._timeout = key_variable(self.url), timeout
        key = read_key(self._key_variable)
        login = [unquote(part or "") for part in (parts.username, parts.password)]
        basic = base64.b64encode(":".join(login).encode()).decode() if any(login) else ""
        query = dict(parse_qsl(parts.query))
        self._secrets = sorted({key, basic, *login, *query.values()} - {""}, key=len, reverse=True)
        headers: dict[str, Any] = {}
        if self._key_variable != "OPENAI_API_KEY":
            withheld = (name for name in openai_headers() if name.lower() != "authorization")
            headers = dict.fromkeys(withheld, self._openai.Omit())
            headers["Authorization"] = f"Bearer {key or 'none'}"
        self._client = self._openai.OpenAI(
            base_url=self.url,
            api_key=key or "none",  # The client insists on a key, and local servers need none.
            default_headers=headers | ({"Authorization": f"Basic {basic}"} if basic else {}),
            default_query=query,
            timeout=timeout,
            max_retries=0,
        )
        self._usage = Counter[str]()
        self.tokens_done = 0
        self._retries, self._last_reply = retries, 0.0
        self._timed_seconds, self._timed_tokens = 0.0, 0
        self._lock = threading.Lock()

    def connect(self) -> Reply:
        """The first request, which learns what the server accepts. A failure is the user's."""
        # At first without retries, so that a wrong address fails at once.
        retry, max_tokens = False, 32
        while True:
            try:
                return self.chat(PROBE, max_tokens, retry=retry)
            except RequestError as error:
                # OpenAI's reasoning models may refuse a budget that their hidden thought uses up.
                if "output limit" in str(error) and max_tokens < ROOM_TO_THINK:
                    max_tokens = ROOM_TO_THINK
                elif not retry if error.passing else self.sampling.give_way(str(error)):
                    retry = True
                else:
                    raise InterpError(f"Cannot run {self.model!r} at {self.url}. {error}") from None

    def chat(
        self,
        messages: Messages,
        max_tokens: int,
        fields: Mapping[str, Any] = {},
        *,
        retry: bool = True,
    ) -> Reply:
        """Greedy unless `fields` say otherwise. InterpError means that no request can succeed."""
        body, retries = self.sampling.body(max_tokens, fields), self._retries * retry
        longest = self._timeout * max(1, max_tokens / _TOKENS_PER_TIMEOUT)
        # A server that hangs shows early. One that is only slow gets all its time at the next try.
        pace = self._timed_seconds / self._timed_tokens if self._timed_tokens else math.inf
        timeout = min(longest, self._timeout + _SLOWER * pace * max_tokens) if retries else longest
        for attempt in itertools.count():
            started = time.monotonic()
            try:
                return self._read(self._post(messages, body, timeout), started)
            except self._openai.APIError as error:
                failure, seconds = self._explain(error), _retry_after(error)
                timed_out = isinstance(error, self._openai.APITimeoutError)
                status = getattr(error, "status_code", 500)
            # Raised out here, and so not chained: the client's own exception may quote the key.
            if timed_out and retry and self._last_reply < started:
                self._check_alive()
            if attempt == retries or (status < 500 and status not in _BUSY):
                break
            timeout = longest if timed_out else timeout
            self._wait(seconds or min(0.5 * 2**attempt, 8) * random.uniform(0.75, 1))
        raise failure

    def chat_within_context(
        self, messages: Messages, max_tokens: int, fields: Mapping[str, Any]
    ) -> Reply:
        """As `chat`, but a budget that the server has no room for is lowered to what it has."""
        try:
            return self.chat(messages, max_tokens, fields)
        except RequestError as error:
            if not _is_too_long(error):
                raise
            named = {int(number) for number in re.findall(r"\d+", str(error).replace(",", ""))}
        # This raises if the prompt alone is too long.
        shortest = self.chat(messages, 1, fields)
        # Every server words its complaint in its own way, but most name their limit in it. A
        # refusal costs no tokens, so each reading of those numbers is tried, the largest first.
        prompt_lengths = {shortest.prompt_tokens} if shortest.prompt_tokens else named
        taken = {0, *prompt_lengths, *(length + 1 for length in prompt_lengths)}
        budgets = {limit - length for limit in named for length in taken}
        budgets |= {int(max_tokens * 0.75**power) for power in range(1, 20)}
        for budget in sorted((b for b in budgets if 1 < b < max_tokens), reverse=True):
            try:
                return self.chat(messages, budget, fields)
            except RequestError as error:
                if not _is_too_long(error):
                    raise
        return shortest

    def listing(self) -> dict[str, Any]:
        """What the server's list of models says about ours, where it has such a list."""
        try:
            entries = self._client.get("/models", cast_to=object)["data"]
            # llama.cpp serves its one model under any name.
            ours = [entry for entry in entries if entry["id"] == self.model or len(entries) == 1]
        except (self._openai.APIError, ValueError, TypeError, KeyError):
            return {}
        return {key: entry[key] for entry in ours for key in ("root", "meta") if key in entry}

    def count(self, **amounts: int | None) -> None:
        with self._lock:
            self._usage.update({name: int(n) for name, n in amounts.items() if n})
            self.tokens_done += amounts.get("completion_tokens") or 0

    def take_usage(self) -> dict[str, int]:
        with self._lock:
            usage, self._usage = self._usage, Counter()
        return dict(usage)

    def _post(self, messages: Messages, body: Mapping[str, Any], timeout: float) -> str:
        return self._client.chat.completions.with_raw_response.create(
            model=self.model, messages=list(messages), extra_body=body, timeout=timeout
        ).text

    def _check_alive(self) -> None:
        """Stop the run if the server cannot write even one token. Every request would wait."""
        try:
            self._post(PROBE, self.sampling.body(1, {}), self._timeout)
        except self._openai.APIError as error:
            if not isinstance(error, self._openai.APITimeoutError):
                return
            raise InterpError(
                f"{self.url} has stopped answering. Restart it or, if it is only slow, raise "
                "--timeout. The same command then goes on."
            ) from None

    def _wait(self, seconds: float) -> None:
        asked = f"{self.url} asks for a wait of {seconds / 60:.0f} minutes"
        if seconds > _LONGEST_WAIT:
            raise InterpError(f"{asked}. Run the same command after that, and it goes on.")
        if seconds > _QUIET_WAIT:
            notify(f"{asked}, so the run pauses.")
        time.sleep(seconds)

    def _explain(self, error: Exception) -> Exception:
        if isinstance(error, self._openai.APITimeoutError):
            return RequestError("The request timed out.", passing=True)
        if isinstance(error, self._openai.APIConnectionError):
            cause = self._redact(str(error.__cause__ or error))
            if type(error.__cause__).__name__ == "ConnectError":
                return InterpError(f"Cannot reach {self.url} ({cause}). Is the server running?")
            return RequestError(f"The connection was lost ({cause}).", passing=True)
        status = getattr(error, "status_code", None)
        if status == 401:
            # Not in the server's words, which often quote a part of the key.
            return InterpError(
                f"{self.url} refused the API key (HTTP 401). Set {self._key_variable}."
            )
        body = getattr(error, "body", None) or str(error)
        said = body.get("message") or body.get("detail") or body if isinstance(body, dict) else body
        cause = f"HTTP {status}: {self._redact(str(said))}"
        if status == 404:
            return InterpError(
                f"{self.url} has no model {self.model!r}, or is not the API's root, "
                f"which usually ends in /v1 ({cause})."
            )
        return RequestError(cause, status, passing=status not in _BAD_REQUEST)

    def _redact(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, "***")
        return " ".join(text.split())[:300]

    def _read(self, text: str, started: float) -> Reply:
        try:
            body = _Body.model_validate_json(text)
        except ValidationError:
            cause = f"The reply is no chat completion: {self._redact(text)}"
            raise RequestError(cause, passing=True) from None
        usage = body.usage or _Usage()
        self.count(prompt_tokens=usage.prompt_tokens, completion_tokens=usage.completion_tokens)
        with self._lock:
            self._last_reply = time.monotonic()
            # The time of a shorter reply says little about the pace.
            if (tokens := usage.completion_tokens or 0) >= 16:
                self._timed_seconds += self._last_reply - started
                self._timed_tokens += tokens
        message = body.message
        reason = "refusal" if message.refusal else body.reason or "stop"
        end = ending(reason)
        if end in ("refused", "error"):
            cause = f"The server ended the reply with {reason!r}."
            raise RequestError(cause, passing=end == "error")
        if end is None:
            notify(
                f"The server gave the unknown finish reason {self._redact(reason)!r}. "
                "Such replies count as ended by the model."
            )
        content = _joined(message.content)
        reasoning = message.reasoning or message.reasoning_content or ""
        if isinstance(message.content, list):
            reasoning += "".join(_joined(chunk.thinking) for chunk in message.content)
        hidden = (usage.completion_tokens_details or {}).get("reasoning_tokens")
        return Reply(
            content,
            reasoning,
            cut_off=end == "length",
            thinks=bool(reasoning or hidden or re.search(f"{THINK_OPEN}|{THINK_CLOSE}", content)),
            prompt_tokens=usage.prompt_tokens,
            model=body.model,
        )


def _is_too_long(error: RequestError) -> bool:
    about_length = re.search("context|token|length|too long|too large", str(error), re.I)
    return error.status in _BAD_REQUEST and bool(about_length)


def _retry_after(error: Exception) -> float:
    """The seconds that a failed reply asks us to wait: its header is a number or a date."""
    headers = getattr(getattr(error, "response", None), "headers", {})
    wait = headers.get("retry-after", "")
    with suppress(ValueError):
        return max(0, float(headers.get("retry-after-ms", "")) / 1000)
    with suppress(ValueError):
        return max(0, float(wait))
    with suppress(ValueError):
        return max(0, parsedate_to_datetime(wait).timestamp() - time.time())
    return 0
