"""The prompt and the response that come with a problem, in the form in which a model met them."""

import re
from dataclasses import replace

from interp.errors import InterpError, notify
from interp.families.problem import Problem
from interp.model.tokens import Tokenizer
from interp.reading.sentences import PLAIN_THINK_OPEN, THINK_CLOSE, THINK_OPEN

_TURN_MARK = re.compile(r"\s*(<[|｜][^<>\s]{1,40}>|<start_of_turn>|<bos>|<s>|\[INST\])")
_ANY_OPENING = re.compile(f"{THINK_OPEN}|{PLAIN_THINK_OPEN}")
_THOUGHT = re.compile(
    rf"(?:\s*(?P<opening>{THINK_OPEN}))?(?P<thought>.*?)(?:(?P<closing>{THINK_CLOSE})|\Z)", re.S
)


class PlainText(Problem):
    """A text that the model reads as it is, and that has no right answer."""


def plain_problem(text: str, tokenizer: Tokenizer | None) -> Problem:
    """A string as a problem: no chat template, no wording of ours, and so far no response."""
    if tokenizer is None:
        raise InterpError(
            "A server puts its chat template around any text, so it cannot continue a plain one. "
            "Give it an interp.Problem."
        )
    if not text:
        raise InterpError("A plain text needs at least one character for the model to read.")
    return PlainText(text, answer="", answer_type="text", prompt=text, response="")


def prompt_for(tokenizer: Tokenizer, problem: Problem) -> str:
    """The text that the model reads before its response, with every special token in it.

    A problem has both a `prompt` and `given_messages` if its file does not say whether that text
    is the whole prompt or the user's turn alone. The marks of the chat template tell.
    """
    prompt = problem.prompt
    if not prompt:
        return tokenizer.render(problem.messages).text
    if isinstance(problem, PlainText):
        # SentencePiece puts a space before a text, but not after a start token that is spelled out.
        bos = "" if prompt.startswith(tokenizer.bos) else tokenizer.bos
        usual, spaced = tokenizer.ids(bos) + tokenizer.ids(prompt), f"{bos} {prompt}"
        needs_space = tokenizer.ids(bos + prompt) != usual == tokenizer.ids(spaced)
        return spaced if needs_space else bos + prompt
    if tokenizer.chat and not tokenizer.is_rendered(prompt):
        if mark := _TURN_MARK.match(prompt.removeprefix(tokenizer.bos)):
            raise InterpError(
                f"The prompt of problem {problem.id} starts with {mark[1]!r}, which this model's "
                "chat template does not write. Give the conversation as `messages`, or pass "
                "--no-chat to have the model read that very text."
            )
        if problem.given_messages:
            notify(
                "A `prompt` with no mark of the model's chat template is read as the user's turn, "
                "through that template. If the model read that very text, pass --no-chat."
            )
            return tokenizer.render(problem.given_messages).text
    return prompt if prompt.startswith(tokenizer.bos) else tokenizer.bos + prompt


def as_seen(tokenizer: Tokenizer, problem: Problem, prompt: str) -> Problem:
    """The problem with the response that the model reads after `prompt`."""
    response = response_for(tokenizer, problem, prompt)
    if response is None or response == problem.response:
        return problem
    # With its opening gone, only this tells an unfinished thought from a reply.
    unfinished = not re.search(THINK_CLOSE, response)
    return replace(problem, response=response, cut_off=problem.cut_off or unfinished)


def response_for(tokenizer: Tokenizer, problem: Problem, prompt: str) -> str | None:
    """The problem's response, with its thought opened once and under this model's own marks.

    Servers store a thought apart from the reply and without its marks, so the marks in a file say
    little about those that the model wrote.
    """
    response = problem.response
    marks = tokenizer.template.thought_marks if tokenizer.template else None
    if response is None or marks is None or not (parts := _THOUGHT.match(response)):
        return response
    opening, thought, closing = parts["opening"], parts["thought"], parts["closing"] or ""
    reply, (model_opening, model_closing) = response[parts.end() :], marks
    if prompt.rstrip().endswith(model_closing.strip()):
        if opening == model_opening.strip():
            raise InterpError(
                f"The response of problem {problem.id} opens a thought, but its prompt has closed "
                "the thought. Turn thinking on, as with --chat-template-arg enable_thinking=true."
            )
        return response
    if re.search(rf"(?:{THINK_OPEN})\s*\Z", prompt):
        if not opening:
            # A finished reply that was stored without its thought follows an empty one.
            is_literal = problem.cut_off or (problem.prompt and prompt.endswith(problem.prompt))
            is_thought = closing or _ANY_OPENING.search(response) or not response.strip()
            return response if is_literal or is_thought else model_closing + response
        model_opening = ""
    elif opening:
        # Marks that the prompt asks for, such as <thinking>, are ordinary text.
        if opening == model_opening.strip() or opening in prompt:
            return response
    elif closing != model_closing.strip() or re.search(THINK_OPEN, thought):
        return response
    if closing and closing != model_closing.strip():
        thought, closing, reply = thought.rstrip(), model_closing, reply.lstrip()
    return model_opening + thought.lstrip() + closing + reply
