"""A stage's decoy must be as likely by habit as what was written, or it is no control."""

import interp
from interp.analyses.framework.work import Settings
from interp.analyses.signals.lens.choices import choices
from interp.families.arithmetic.family import procedure_problem
from interp.families.arithmetic.procedure import Call, parse_typed_procedure


def test_a_decoy_starts_like_another_value_of_the_response(tiny_folder):
    procedure = parse_typed_procedure("S3=S1+S2; S4=S3-S1; S5=S4+S2")
    problem, model = procedure_problem("p", Call(procedure, 11, 12)), interp.load(tiny_folder)
    made = choices(model, model.trace(problem, problem.solution()), Settings())
    values = [one for one in made if one.decision.stage in ("fetch", "result")]
    assert len(values) == 9
    for choice in values:
        written, decoy = (choice.options[choice.targets[name]] for name in ("written", "decoy"))
        assert {model.decode([written]), model.decode([decoy])} == {"1", "2"}
        assert len(choice.options) == 9
