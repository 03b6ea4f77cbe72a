"""Why a response ended, from the words that servers and evaluation tools have for it."""

import re
from typing import Literal

#: `stop` is the model's own choice and `length` is a limit's, such as vLLM's on repetition.
#: `refused` is a filter or a call to a tool, and `error` a failure that another try may not have.
Ending = Literal["stop", "length", "refused", "error"]

_WORDS: dict[Ending, str] = {
    "stop": """stop stopped end end_turn eos eos_token eos_found eog_token stop_sequence
        stop_string_found matched_stop word complete completed finish finished given""",
    "length": """length limit max_tokens max_token max_new_tokens max_output_tokens max_length
        max_completion_tokens max_predicted_tokens_reached token_limit model_length truncated
        context_length context_length_reached context_length_exceeded model_context_window_exceeded
        error_limit repetition""",
    "refused": """content_filter content_filtered refusal safety recitation blocklist spii
        prohibited_content guardrail_intervened error_toxic tool_calls tool_call tool_use
        function_call""",
    "error": "error abort aborted cancelled failed timeout insufficient_system_resource",
}
_ENDINGS = {
    word.replace("_", ""): ending for ending, words in _WORDS.items() for word in words.split()
}


def ending(reason: str) -> Ending | None:
    """What a finish reason means, or None for a word that is not known, which the caller reports.

    >>> ending("MAX_TOKENS"), ending("FinishReason.STOP"), ending("tired")
    ('length', 'stop', None)
    """
    word = re.sub(r"[\s_-]", "", reason.rpartition(".")[2].casefold())
    return _ENDINGS.get(word.removeprefix("finishreason"))
