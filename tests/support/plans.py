import json


def step(tool, /, **arguments):
    return {"tool_call": {"type": tool, **arguments}}


def ref(index, field=None):
    return {"step_index_zero_indexed": index} | ({"field": field} if field else {})


def plan(*steps, **fields):
    return json.dumps({"rationale": "Because.", **fields, "steps": steps})
