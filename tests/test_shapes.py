import numpy as np
import pytest
import torch
from jaxtyping import TypeCheckError

from interp.model.engine.anatomy import Anatomy
from interp.model.engine.decoding import choose
from interp.model.engine.readout import Readout


def test_the_shapes_of_functions_methods_and_dataclasses_are_checked():
    with pytest.raises(TypeCheckError):
        choose(np.zeros((1, 3)), [None])
    with pytest.raises(TypeCheckError):
        Anatomy.logits(None, torch.zeros(()))
    rank, top = torch.zeros(2, dtype=torch.long), torch.zeros(1, 1, dtype=torch.long)
    assert Readout(torch.zeros(2), rank, top).rank is rank
    with pytest.raises(TypeCheckError):
        Readout(torch.zeros(3), rank, top)
