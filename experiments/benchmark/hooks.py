"""What hooks add to the time of generation.

python experiments/benchmark/hooks.py [--steps 5] [--n 8] [--repeats 3] [--case focus]

Each case gets a newly loaded model, so that none finds another's tokens cached, and loading is not
timed. The hooks change nothing, so every case writes the same texts. For that, `focus` works out
its keys at every position and is then given all the others too.
"""

import argparse
import re
import statistics
import time

import interp


def named_value(trace: interp.Trace) -> list[object]:
    """The open step's instruction, and the value written for the last name in its line."""
    names = re.findall(r"\w+", trace.text.rpartition("\n")[2])
    numbers = [trace.problem.numbers[name] for name in names if name in trace.problem.numbers]
    return [interp.at(len(trace.steps) + 1, "instruction"), interp.at(numbers[-1:], "value")]


def cases(model: interp.Model) -> dict[str, list[interp.Hook]]:
    middle = f"blocks.{model.attention_layers[len(model.attention_layers) // 2]}"
    patterns = [f"blocks.{layer}.attn.hook_pattern" for layer in model.attention_layers]
    places = {
        "heads of one layer, one step": (f"{middle}.attn.hook_z", interp.at(step=3)),
        "residual, every boundary": (f"{middle}.hook_resid_post", interp.at(part="boundary")),
        "patterns of all layers, every step": (patterns, interp.at()),
    }
    hooked = {name: [interp.Hook(site, lambda x: x, at)] for name, (site, at) in places.items()}
    # Three heads in each of seven layers, as far as the model has them.
    layers = model.attention_layers[len(model.attention_layers) // 2 :][:7]
    heads = [(layer, head) for layer in layers for head in range(min(3, model.heads))]
    focus = interp.focus(heads, lambda trace: [*named_value(trace), range(len(trace.ids))])
    return {"no hook": [], **hooked, f"focus of {len(heads)} heads, every step": [focus]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-360M-Instruct")
    parser.add_argument("--dtype", default="float32")
    parser.add_argument("--family", default="arithmetic")
    parser.add_argument("--steps", type=int, default=5)
    parser.add_argument("--n", type=int, default=8)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--case", default="", help="Only the cases whose name holds this.")
    options = parser.parse_args()
    suite = {"suite": "bounded"} if options.family == "arithmetic" else {}
    problems = interp.problems(
        options.family, steps=options.steps, n=options.n, example_steps=[6, 4], **suite
    )

    def timed(hooks: list[interp.Hook]) -> tuple[float, list[str]]:
        model = interp.load(options.model, dtype=options.dtype)
        started = time.perf_counter()
        traces = model.generate(problems, hooks)
        return time.perf_counter() - started, [trace.text for trace in traces]

    unhooked = None
    print("case,seconds,ratio,same_texts")
    for name, hooks in cases(interp.load(options.model, dtype=options.dtype)).items():
        if hooks and options.case not in name:
            continue
        times, texts = zip(*(timed(hooks) for _ in range(options.repeats)), strict=True)
        seconds = statistics.median(times)
        unhooked = unhooked or (seconds, texts[0])
        print(f'"{name}",{seconds:.2f},{seconds / unhooked[0]:.2f},{texts[0] == unhooked[1]}')


if __name__ == "__main__":
    main()
