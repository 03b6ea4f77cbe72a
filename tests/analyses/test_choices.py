import numpy as np
import pandas as pd
import pytest

from interp.analyses.circuits.repair.measure import best_setting, stop_directions
from interp.stats.tables import Tables
from tests.analyses.planted import POSITION, SIGNAL_LAYER, STOP, planted

pytestmark = pytest.mark.slow


def test_the_stop_direction_is_the_planted_one_and_not_position():
    directions = stop_directions(planted())
    assert np.argmax(directions[SIGNAL_LAYER]) == STOP
    # Stops come late, so an unmatched difference would be several units along POSITION.
    assert abs(directions[SIGNAL_LAYER][POSITION]) < 0.7
    assert np.abs(directions[-1]).max() < 0.7


def test_stops_that_all_share_a_position_are_compared_unmatched():
    ids = {"problem_id": ["a", "b"], "source_id": ["a", "b"]}
    problems = pd.DataFrame(ids).assign(split="dev", num_steps=3, look_back=1, error=None)
    problems = problems.assign(execution="under", under_cause="stopped_early")
    steps = pd.DataFrame({"problem_id": ["a", "b"], "step": 1, "start": 0})
    vectors = [[1.0, 0.0], [4.0, 2.0], [3.0, 0.0], [6.0, 2.0]]
    rows = pd.DataFrame({"problem_id": list("aabb"), "step": [0, 1, 0, 1], "vector": vectors})
    rows = rows.assign(model="trained", prompt="trace", role="boundary", layer=0)
    tables = Tables({"problems": problems, "steps": steps, "activations": rows}, {})
    assert stop_directions(tables)[0] == pytest.approx([3, 2])


def test_the_best_setting_has_the_most_exact_runs_that_were_not_cut_off():
    def cut(rows):
        return rows.assign(
            finish_reason=np.where(rows["setting"] == "strength 2", "length", "stop")
        )

    assert best_setting(planted()) == "strength 2"
    assert best_setting(planted(changed={"reruns": cut})) == "strength 4"


@pytest.mark.parametrize(
    "tables",
    [
        lambda: Tables({}, {}),
        lambda: planted(without=["activations", "reruns"]),
        lambda: planted(changed={"problems": lambda rows: rows.assign(split="test")}),
    ],
)
def test_nothing_is_chosen_without_dev_measurements(tables):
    run = tables()
    assert (stop_directions(run), best_setting(run)) == ({}, None)
