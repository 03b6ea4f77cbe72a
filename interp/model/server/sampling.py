"""The settings that go with every request, cut down to those that the server accepts."""

import re
from collections.abc import Mapping
from typing import Any

# What a request leaves out, vLLM takes from the model's generation config and llama.cpp from its
# own defaults. These values turn each setting off, as it is for a local model.
_NEUTRAL = {
    "top_p": 1.0,
    "top_k": -1,
    "min_p": 0.0,
    "repetition_penalty": 1.0,
    "repeat_penalty": 1.0,
    "presence_penalty": 0.0,
    "frequency_penalty": 0.0,
}


class Sampling:
    def __init__(self, chat_template_args: Mapping[str, Any]):
        self.chat_template_args = dict(chat_template_args)
        self.fields: dict[str, Any] = {"temperature": 0, **_NEUTRAL}
        self._budget_name = "max_tokens"

    @property
    def greedy(self) -> bool:
        """False if the server takes no temperature, and so samples at its own."""
        return "temperature" in self.fields

    def body(self, max_tokens: int, fields: Mapping[str, Any]) -> dict[str, Any]:
        """A request's settings, with `fields` in place of the usual ones."""
        body: dict[str, Any] = {self._budget_name: max_tokens, **self.fields}
        if self.chat_template_args:
            body["chat_template_kwargs"] = self.chat_template_args
        body |= fields
        if not self.greedy:
            body.pop("temperature", None)
        return body

    def give_way(self, complaint: str) -> bool:
        """Change what a server has complained of. False if nothing is left to change."""
        words = set(re.findall(r"\w+", complaint))
        neutral = self.fields.keys() & _NEUTRAL.keys()
        # OpenAI's reasoning models know the budget only by its newer name.
        if "max_completion_tokens" in words and self._budget_name == "max_tokens":
            self._budget_name = "max_completion_tokens"
            return True
        # Some servers do not say which field they mind.
        refused = neutral & words or self.fields.keys() & words or neutral
        self.fields = {name: value for name, value in self.fields.items() if name not in refused}
        return bool(refused)
