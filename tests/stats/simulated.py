"""A run's measured tables with no model behind them, and knobs that plant known effects."""

import random
from collections import defaultdict
from dataclasses import dataclass
from itertools import product

import numpy as np

from interp.analyses.summary import derive
from interp.families.arithmetic.family import procedure_problem
from interp.families.arithmetic.suites import bounded_problems
from interp.families.prompts import Prompter, raw_prompt
from interp.stats.tables import Tables, _frame
from tests.scripted import to_table

CUE = "\n<answer>"
SPANS = ("instruction", "operands", "other_steps", "own_step", "prompt", "sink", "other")


@dataclass(frozen=True)
class Knobs:
    """With every `*_effect` at 0, signals and outcomes share nothing but position and length."""

    lengths: tuple[int, ...] = (3, 5, 8)
    look_backs: tuple[int, ...] = (1, 3)
    samples: int = 0  # sampled responses per problem, beside the greedy one
    failed: int = 0  # this many of the last problems have an `error`
    cut_off: int = 0  # this many of the first ones run out of tokens
    under_rate: float = 0.3
    error_rate: float = 0.08  # per step
    # The share of necessary and of sufficient steps. With None, the model copies the last number.
    necessity: float | None = None
    sufficiency: float | None = None
    # Written values reach rank 0 at this layer and the top 10 one layer before. None: near the top.
    formation_layer: int | None = None
    attention_drop: float = 0.4  # a quarter as much with shuffled steps
    operand_head: tuple[int, int] | None = (1, 1)
    position_effect: float = 1.0  # late steps are both more attended and more necessary
    graph_effect: float = 0.08  # steps attend more to their operands, which edits also reveal
    attention_effect: float = 0.0  # the answer attends more to steps that matter
    effect_layer: int | None = None  # ... in this layer only
    stop_effect: float = 0.0  # attention to the next instruction is lower where the model stops
    problem_noise: float = 0.0  # offsets per problem, drawn apart for signals and for outcomes


def simulated_run(problems=40, layers=6, heads=3, seed=0, **knobs):
    """The tables by name, and the contents of `run.json`. See `Knobs` for the keywords."""
    run = _Simulation(layers, heads, seed, Knobs(**knobs))
    cells = [(n, k) for n in run.knobs.lengths for k in run.knobs.look_backs]
    pools = [bounded_problems(n, k, -(-problems // len(cells)), seed) for n, k in cells]
    for index in range(problems):
        row, cell = divmod(index, len(cells))
        for sample in range(run.knobs.samples + 1):
            run.add(
                pools[cell][row],
                sample,
                split=("dev", "test")[(row + cell) % 2],
                failed=index >= problems - run.knobs.failed,
                cut_off=index < run.knobs.cut_off,
            )
    model = {
        "name": "simulated",
        "revision": None,
        "identity": f"simulated-{seed}",
        "dtype": "float32",
        "device": "cpu",
        "layers": layers,
        "heads": heads,
        "attention_layers": list(range(layers)),
        "training_step": None,
        "path": "packed",
        "path_reason": None,
    }
    info = {"format_version": 1, "study": {"seed": seed}, "model": model, "versions": {}}
    info |= {key: model[key] for key in ("revision", "dtype", "device")} | {"problems": problems}
    return {name: _frame(to_table(name, rows)) for name, rows in run.rows.items()}, info


def simulated_tables(*args, **options):
    return Tables(*simulated_run(*args, **options))


def derived_tables(frames, info):
    """The run with its derived tables."""
    tables = Tables(frames, info)
    return tables.including(derive(tables))


class _Simulation:
    def __init__(self, layers, heads, seed, knobs):
        self.layers, self.heads, self.knobs = layers, heads, knobs
        self.rng = random.Random(seed)
        self.arrays = np.random.default_rng(seed)
        self.rows = defaultdict(list)
        self.formed = knobs.formation_layer

    def put(self, table, **row):
        self.rows[table].append({"problem_id": self.id, **row})
        return self.rows[table][-1]

    def add(self, problem, sample, split, failed, cut_off):
        self.id = f"{problem.id}#{sample}" if sample else problem.id
        self.call = call = problem.data
        row = self.put(
            "problems",
            **problem.tags,
            source_id=problem.id,
            sample=sample,
            split=split,
            question=problem.question,
            algorithm=str(call.procedure),
            x=str(call.x),
            y=str(call.y),
            num_steps=len(call.procedure),
            finite=True,
            expected=str(call.result),
            prompt=raw_prompt(Prompter().messages(problem)),
            example_steps=[],
        )
        if failed:
            row.update(finish_reason="error", error="The server answered 500.")
            return
        row.update(self.respond(cut_off))
        if sample or cut_off:
            return
        self.offset = self.rng.gauss(0, self.knobs.problem_noise)
        self.importance = [self.rng.gauss(0, 1) for _ in self.lines]
        self.intervene()
        self.read_lens()
        self.attend()
        right = self.rng.random() < 0.15
        guess = str(call.result + (not right))
        self.put(
            "direct",
            prompt=raw_prompt(Prompter(trace=False).messages(problem)),
            response=f"<answer>{guess}</answer>",
            finish_reason="stop",
            answer=guess,
            correct=right,
        )

    def respond(self, cut_off):
        rng, call, length = self.rng, self.call, len(self.call.procedure)
        stops = cut_off or rng.random() < self.knobs.under_rate
        count = rng.randint(2, length - 1) if stops else length
        self.values, self.lines, self.steps = {1: call.x, 2: call.y}, [], []
        values, start = self.values, 0
        for step in call.procedure.instructions:
            truth = call.values[step.variable]
            row = self.put(
                "steps",
                step=step.step,
                live=step.step in call.procedure.live,
                operands=list(step.operand_steps),
                expected=str(truth),
                error_kind="ended_early",
            )
            if step.step > count:
                continue
            slip = rng.random() < self.knobs.error_rate
            left, right = values[step.left], values[step.right]
            value = (left + right if step.symbol == "+" else left - right) + 10 * slip
            values[step.variable] = value
            line = f"{step} = {left} {step.symbol} {right} = {value}"
            end = start + len(line)
            row.update(written=str(value), start=start, end=end, value_end=end)
            row.update(value_start=end - len(str(value)), correct=value == truth)
            row.update(consistent=not slip, error_kind="arithmetic" if slip else None)
            self.lines.append(line)
            self.steps.append(row)
            start = end + 1
        self.answer = values[count + 2]
        body = "\n".join(self.lines)
        wrong = [row for row in self.rows["steps"][-length:] if row["error_kind"]]
        right = not cut_off and self.answer == call.result
        result = {
            "response": body,
            "response_ids": list(range(len(body) // 2)),
            "finish_reason": "length" if cut_off else "stop",
            "correct": right,
            "correct_any": right,
            "answered": not cut_off,
            "self_corrected": False,
            "steps_executed": count,
            "execution": "under" if stops else "exact",
            "under_cause": "cut_off" if cut_off else "stopped_early" if stops else None,
            "paper_count": count - length,
            "paper_execution": "under" if count - length < -2 else "exact",
            "first_error": wrong[0]["error_kind"] if wrong else None,
            "first_error_step": wrong[0]["step"] if wrong else None,
        }
        if cut_off:
            return result
        return result | {
            "response": f"{body}{CUE}{self.answer}</answer>",
            "first_answer": str(self.answer),
            "answer_start": len(body + CUE),
            "answer_end": len(f"{body}{CUE}{self.answer}"),
            "premature": False,
            "answer_position": count,
            "copies_last": self.knobs.necessity is None or rng.random() < 0.3,
        }

    def prefill(self, kind, lines, changed, step=None, draw=None, **more):
        """One intervention. A copying model's changed answer is the prefill's last number."""
        last = lines[-1].split()[-1].rstrip(".") if lines else None
        copies = self.knobs.necessity is None and last not in (None, "", str(self.answer))
        other = last if copies else str(self.answer + 1)
        answer = other if changed else str(self.answer)
        row = {
            "prefill": "\n".join(lines) + CUE,
            "continuation": f"{answer}</answer>",
            "finish_reason": "stop",
            "mode": "prefill",
            "answer": answer,
            "changed": changed,
            "copied": answer == last,
            "logprob_change": -self.rng.uniform(3, 8) if changed else self.rng.gauss(0, 0.2),
        }
        self.put("interventions", kind=kind, step=step, draw=draw, **row | more)

    def intervene(self):
        rng, knobs, lines, count = self.rng, self.knobs, self.lines, len(self.lines)
        offset = rng.gauss(0, knobs.problem_noise)
        self.prefill("identity", lines, False, logprob_change=0.0)
        self.prefill("trailing", [*lines, "An unrelated number: 731"], knobs.necessity is None)
        for draw in range(3):
            order = rng.sample(lines, count)
            order = order[::-1] if order == lines else order
            self.prefill("shuffle", order, order[-1] != lines[-1], draw=draw)
        for t, row in enumerate(self.steps, 1):
            weight = self.importance[t - 1] + offset
            if knobs.necessity is None:
                necessary, sufficient = t == count and rng.random() < 0.92, t == count
            else:
                chance = knobs.necessity
                chance += np.tanh(weight) * min(chance, 1 - chance)
                necessary = bool(rng.random() < chance)
                sufficient = rng.random() < (knobs.sufficiency or 0)
            score = 0.4 * weight + knobs.position_effect * (t / count + 4 * (t == count))
            row.update(necessary=necessary, sufficient=sufficient, delete_score=score)
            without = lines[: t - 1] + lines[t:]
            self.prefill("delete", without, necessary, t, logprob_change=-score)
            self.prefill("only", [lines[t - 1]], not sufficient, t)
            self.prefill("truncate", lines[: t - 1], rng.random() < 0.9, t - 1)
            self.prefill("filler", ["..."] * (t - 1), rng.random() < 0.95, t - 1)
            for draw in range(2):
                prefill = "".join(f"{line}\n" for line in lines[: t - 1])
                changed = rng.random() < 0.6 * (1 - t / (count + 1))
                self.prefill("resample", [], changed, t, draw, prefill=prefill, logprob_change=None)
            self.edit(t, row, weight)

    def edit(self, t, row, weight):
        rng, call, count = self.rng, self.call, len(self.lines)
        edited = self.values[t + 2] + 7
        given = {index: value for index, value in self.values.items() if index < t + 2}
        before = call.procedure.execute(call.x, call.y, given | {t + 2: self.values[t + 2]})
        after = call.procedure.execute(call.x, call.y, given | {t + 2: edited})
        predicted = after[call.procedure.returns]
        should = predicted != before[call.procedure.returns]
        follows = rng.random() < 0.6
        answer = predicted if follows else max(predicted, self.answer) + 3
        score = 1 + 4 * should + weight + rng.gauss(0, 0.5)
        row.update(edit_changed=answer != self.answer, edit_score=score)
        line = f"{self.lines[t - 1].rpartition(' ')[0]} {edited}"
        self.prefill(
            "edit",
            [],
            answer != self.answer,
            t,
            prefill="\n".join([*self.lines[: t - 1], line]),
            continuation=f"{CUE}{answer}</answer>",
            answer=str(answer),
            logprob_change=-score,
            edited_value=str(edited),
            predicted=str(predicted),
            predicted_change=should,
            follows_executor=follows,
        )
        for later in range(t + 1, count + 1):
            operand = t in call.procedure.instructions[later - 1].operand_steps
            moves = after[later + 2] != before[later + 2]
            self.put(
                "edit_effects",
                step=t,
                later_step=later,
                operand=operand,
                descendant=later in procedure_problem("", call).descendants(t),
                changed=moves or not follows,
                predicted_change=moves,
                follows_executor=follows,
                logprob_change=rng.gauss(-5 * operand, 0.4),
            )

    def read_lens(self):
        for t, row in enumerate(self.steps, 1):
            self.curve("lens", t, "written", row["written"], True, not row["correct"])
            self.curve("lens", t, "expected", row["expected"], row["correct"], not row["correct"])
            self.curve("lens", t, "decoy", _decoy(row["written"]), False)
            self.stages(t, row["consistent"])
            self.curve("answer_lens", t, "written", str(self.answer), t == len(self.steps))
            self.curve("answer_lens", t, "decoy", _decoy(str(self.answer)), False)
        right = self.answer == self.call.result
        self.curve("answer_lens", None, "written", str(self.answer), True)
        self.curve("answer_lens", None, "expected", str(self.call.result), right)
        self.curve("answer_lens", None, "decoy", _decoy(str(self.answer)), False)

    def stages(self, step, right):
        """What is written leads from the last layer but one if fetched, and else from the last."""
        for stage in ("fetch", "result", "stop"):
            formed = self.layers - (2 if stage == "fetch" else 1)
            for target, layer in product(("written", "due", "decoy"), range(-1, self.layers)):
                leads = layer >= formed and (target == "written" or (target == "due" and right))
                labels = {"stage": stage, "right": right, "target": target, "layer": layer}
                self.put("stage_lens", step=step, **labels, leads=leads)

    def curve(self, table, step, target, text, forms, diverges=False):
        rng, formed = self.rng, self.formed
        if formed is None:
            formed = self.layers - 1 - rng.randint(0, self.layers // 4)
        for layer in range(-1, self.layers):
            rank = rng.randint(10, 5000)
            if layer >= formed - 1:
                rank = 0 if forms and layer >= formed else rng.randint(1, 9 if forms else 30)
            top = [text[0] if rank == 0 else " the", "1", "2", " ", "\n"]
            row = self.put(
                table,
                step=step,
                layer=layer,
                lens="logit",
                target=target,
                text=text,
                rank=rank,
                logprob=-1.5 * np.log1p(rank) - rng.random() * 0.5,
                top_tokens=top if target == "written" else None,
            )
            row["diverging_token"] = text[0] if diverges else None
            row["diverging_logprob"] = row["logprob"] if diverges else np.nan

    def attend(self):
        rng, knobs, count = self.rng, self.knobs, len(self.steps)
        length, third = len(self.call.procedure), max(1, self.layers // 3)
        habit = [self.offset + rng.gauss(0, 0.5) for _ in self.steps]
        for layer in range(self.layers):
            fall = np.clip((layer - third + 1) / max(1, self.layers - 2 * third + 1), 0, 1)
            effect = knobs.attention_effect * (knobs.effect_layer in (None, layer))
            for t, row in enumerate(self.steps, 1):
                lift = knobs.position_effect * (t / count + (t == count)) + habit[t - 1]
                lift += effect * self.importance[t - 1] + rng.gauss(0, 0.5)
                base = 0.5 / count / (1 + np.exp(1 - 0.5 * lift))
                self.put(
                    "answer_attention",
                    step=t,
                    layer=layer,
                    mass=base * (1 - knobs.attention_drop * fall),
                    shuffled_mass=base * (1 - knobs.attention_drop / 4 * fall),
                )
                for source in range(1, t):
                    pull = knobs.graph_effect * (source in row["operands"])
                    mass = (0.1 / (t - source) + pull) * rng.random()
                    self.put("step_attention", step=t, source=source, layer=layer, mass=mass)
                self.attend_by_head(t, layer, row["operands"])
            for t in range(min(count + 1, length)):
                lift = self.offset + rng.gauss(0, 1) - knobs.stop_effect * (t == count) - 0.1 * t
                self.put(
                    "boundary_attention",
                    step=t,
                    layer=layer,
                    next_instruction=0.2 / (1 + np.exp(-lift)),
                    later_instructions=0.01 * (length - t - 1) * rng.random(),
                )

    def attend_by_head(self, t, layer, operands):
        for query in ("step", "before_names"):
            masses = self.arrays.gamma([2, 1, 1, 2, 2, 8, 1], size=(self.heads, len(SPANS)))
            masses[:, 1] *= len(operands)
            masses[:, 2] *= t - 1 - len(operands)
            for head, mass in enumerate(masses):
                if (layer, head) == self.knobs.operand_head:
                    mass[1] *= 20 if query == "step" else 8
                shares = dict(zip(SPANS, (mass / mass.sum()).tolist(), strict=True))
                self.put("head_attention", step=t, query=query, layer=layer, head=head, **shares)


def _decoy(text):
    sign, digits = text[: text.startswith("-")], text.lstrip("-")
    return f"{sign}{int(digits[0]) % 9 + 1}{digits[1:]}"
