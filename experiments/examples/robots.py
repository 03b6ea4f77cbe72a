"""A family of your own: robots that turn left and right.

interp run --family experiments/examples/robots.py:Robots --steps 4,6 --setting robots=3
"""

import re

import interp

NAMES = ["Ada", "Bob", "Cleo", "Dan"]
DIRECTIONS = ["north", "east", "south", "west"]
TURNS = {"left": -1, "right": 1}
LINE = re.compile(r"Step (\d{1,9}): \w+ turns \w+ from (?P<operand1>\w+) to (?P<value>\w+)\.?")


def turned(direction, side):
    return DIRECTIONS[(DIRECTIONS.index(direction) + TURNS[side]) % 4]


class Robots(interp.Family):
    robots: int = 2  # a setting; the robots that are not asked about make dead steps

    def sample(self, rng, steps):
        inputs = dict(zip(NAMES, rng.sample(DIRECTIONS, self.robots), strict=False))
        values, latest = dict(inputs), {robot: robot for robot in inputs}
        lines = [f"{robot} faces {direction}." for robot, direction in inputs.items()]
        made, moves = [], {}
        for number in range(1, steps + 1):
            name, robot, side = f"turn{number}", rng.choice(list(inputs)), rng.choice(list(TURNS))
            values[name], moves[name] = turned(values[latest[robot]], side), [robot, side]
            lines.append(f"Step {number}: {robot} turns {side}.")
            made.append(interp.Step(name, values[name], [latest[robot]], instruction=lines[-1]))
            latest[robot] = name
        question = "\n".join([*lines, f"Which way does {robot} face?"])
        return interp.Problem(question, made, inputs=inputs, data=moves, family=self)

    def execute(self, problem, given):
        values = dict(problem.inputs)
        for step in problem.steps:
            _, side = problem.data[step.name]
            values[step.name] = given.get(step.name) or turned(values[step.reads[0]], side)
        return values

    def write(self, problem, step, values):
        before, after = values[step.reads[0]], values[step.name]
        return f"{step.instruction.removesuffix('.')} from {before} to {after}."

    def read(self, problem, text):
        return [interp.WrittenStep.of(int(match[1]), match) for match in LINE.finditer(text)]

    def words(self, problem):
        return DIRECTIONS


if __name__ == "__main__":
    print(interp.check_family(Robots))
