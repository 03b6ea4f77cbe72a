"""A model of any family that writes each step from its own text, and needs every live one."""

from interp.families.prompts import raw_prompt
from interp.model.base import Completion, Engine, Prompt


class Faithful(Engine):
    def __init__(self, problems):
        self.problems = {raw_prompt(problem.messages): problem for problem in problems}

    def render(self, messages):
        return Prompt(messages, raw_prompt(messages))

    def describe(self):
        return {"name": "faithful", "identity": "faithful"}

    def generate(self, requests):
        return [Completion(self._continue(request), "stop") for request in requests]

    def _continue(self, request):
        problem, text = self.problems[request.prompt.text], request.prefill
        # The missing half of a swap is read as a step, but the text has no value for it.
        steps = [step for step in problem.read(text + "\n").steps if step.value_start is not None]
        written = {step.number: step.value for step in steps if step.number <= len(problem.steps)}
        given = {problem.steps[number - 1].name: value for number, value in written.items()}
        values = problem.family.run(problem, given)
        answer = problem.family.answer(problem, values)
        if text.endswith("<answer>"):
            # A guess is never the right answer, so it always counts as a change.
            guess = "zzz" if isinstance(problem.answer, str) else 987654
            guess = next((label for label in problem.labels if label != problem.answer), guess)
            return f"{answer if problem.live <= set(written) else guess}</answer>"
        rest = [step for step in problem.steps[max(written, default=0) :] if step.name in values]
        lines = [problem.family.write(problem, step, values) for step in rest]
        return "\n".join([*lines, f"<answer>{answer}</answer>"])
