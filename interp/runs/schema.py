"""The columns of each measured table. `docs/run-format.md` says what they mean.

Declaring them keeps a table's parts alike when one part happens to hold only missing values.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import pyarrow as pa

FORMAT_VERSION = 1

_TYPES = {
    "text": pa.string(),
    "int": pa.int32(),
    "bool": pa.bool_(),
    "float": pa.float64(),
    "single": pa.float32(),
    "ints": pa.list_(pa.int32()),
    "texts": pa.list_(pa.string()),
    "singles": pa.list_(pa.float32()),
    "halves": pa.list_(pa.float16()),
}


def _schema(columns: str) -> pa.Schema:
    """From `name:type` words. A bare name is text."""
    pairs = (word.partition(":") for word in columns.split())
    return pa.schema([(name, _TYPES[kind or "text"]) for name, _, kind in pairs])


_LENS = "problem_id step:int layer:int lens target logprob:single rank:int"

SCHEMAS = {
    "problems": _schema(
        """problem_id source_id sample:int split task family inputs:texts
        question algorithm x y num_steps:int
        look_back:int operation range number_type finite:bool expected prompt example_steps:ints
        response response_ids:ints finish_reason error first_answer answer_start:int
        answer_end:int answer_rule correct:bool correct_any:bool vacuous:bool answered:bool
        self_corrected:bool
        premature:bool answer_position:int copies_last:bool steps_executed:int execution
        under_cause paper_count:int paper_execution first_error first_error_step:int
        first_operand_error"""
    ),
    "steps": _schema(
        """problem_id step:int name live:bool operands:ints used:ints used_unclear:ints
        ambiguous:bool operand_values:texts operand_error
        expected written start:int end:int
        value_start:int value_end:int correct:bool consistent:bool error_kind necessary:bool
        sufficient:bool delete_score:float edit_changed:bool edit_score:float"""
    ),
    "interventions": _schema(
        """problem_id step:int kind draw:int prefill continuation finish_reason error mode answer
        changed:bool copied:bool logprob_change:float edited_value predicted
        predicted_change:bool follows_executor:bool"""
    ),
    "edit_effects": _schema(
        """problem_id step:int later_step:int operand:bool descendant:bool changed:bool
        predicted_change:bool follows_executor:bool logprob_change:float"""
    ),
    "direct": _schema("problem_id prompt response finish_reason error answer correct:bool"),
    "lens": _schema(f"{_LENS} text top_tokens:texts"),
    "answer_lens": _schema(f"{_LENS} text top_tokens:texts"),
    "answer_attention": _schema("problem_id step:int layer:int mass:single shuffled_mass:single"),
    "step_attention": _schema("problem_id step:int source:int layer:int mass:single"),
    "head_attention": _schema(
        """problem_id step:int query layer:int head:int instruction:single operands:single
        other_steps:single own_step:single prompt:single sink:single other:single"""
    ),
    "boundary_attention": _schema(
        "problem_id step:int layer:int next_instruction:single later_instructions:single"
    ),
    "edge_attention": _schema("problem_id step:int source:int query mass:singles"),
    "confidence": _schema("problem_id step:int value_entropy:single stop_logprob:single"),
    "activations": _schema("problem_id step:int model prompt role layer:int vector:halves"),
    "knockout": _schema(
        """problem_id step:int span source:int band head_set logprob_change:single"""
    ),
    "patching": _schema(
        """problem_id input kind span step:int layer:int logprob_change:single effect:single
        full_effect:single"""
    ),
    "reruns": _schema(
        """problem_id analysis condition setting response finish_reason correct:bool execution
        under_cause steps_executed:int wrong_operands:int"""
    ),
}


def to_table(name: str, rows: Sequence[Mapping[str, Any]] | Mapping[str, Any]) -> pa.Table:
    """Rows, or columns, as a table with every declared column. An undeclared one is a bug."""
    schema = SCHEMAS[name]
    given = set(rows) if isinstance(rows, Mapping) else {key for row in rows for key in row}
    if unknown := given - set(schema.names):
        raise KeyError(f"{name} has no column {sorted(unknown)}")
    if not isinstance(rows, Mapping):
        return pa.Table.from_pylist(list(rows), schema)
    length = len(next(iter(rows.values())))
    columns = [
        pa.array(rows[field.name], field.type, from_pandas=True)
        if field.name in rows
        else pa.nulls(length, field.type)
        for field in schema
    ]
    return pa.Table.from_arrays(columns, schema=schema)
