"""Holds the fake GitHub's recorded traffic to GitHub's own API description. Prints the operations that it saw.

A request must be valid, with no unknown member or parameter. An answer may lack members, because the fake gives only
those that are read, but each that it has must be described and of the right type.
"""

import json
import re
import sys
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl

from openapi_schema_validator import OAS30Validator

SPEC = json.loads(Path(sys.argv[1]).read_text())


def resolved(node: Any) -> Any:
    while "$ref" in node:
        path, node = node["$ref"].split("/")[1:], SPEC
        for key in path:
            node = node[key]
    return node


def strict(schema: Any, *, is_answer: bool) -> Any:
    schema = dict(resolved(schema))
    schema.pop("discriminator", None)
    if is_answer:
        schema.pop("required", None)
    alternatives = [it for key in ("oneOf", "anyOf", "allOf") for it in schema.pop(key, [])]
    if alternatives and "properties" not in schema:
        schema["anyOf"] = [strict(it, is_answer=is_answer) for it in alternatives]
    if "items" in schema:
        schema["items"] = strict(schema["items"], is_answer=is_answer)
    if schema.get("properties"):
        schema["properties"] = {key: strict(it, is_answer=is_answer) for key, it in schema["properties"].items()}
        schema.setdefault("additionalProperties", False)
    return schema


def operation_of(call: Any) -> Any:
    method = call["method"].lower()
    for template in sorted(SPEC["paths"], key=lambda it: it.count("{")):
        # A git ref has slashes in it.
        pattern = re.sub(r"\{[^}]+\}", "[^/]+", template.replace("/git/ref/{ref}", "/git/ref/.+"))
        if method in SPEC["paths"][template] and re.fullmatch(pattern, call["path"]):
            return SPEC["paths"][template][method]
    sys.exit(f"{call['method']} {call['path']} is not in the description")


def check(call: Any) -> str:
    operation = operation_of(call)
    known = {resolved(parameter)["name"] for parameter in operation.get("parameters", [])}
    if unknown := {name for name, _ in parse_qsl(call["query"])} - known:
        sys.exit(f"{call['path']} has no parameters {unknown}")
    if call["request"] is not None or operation.get("requestBody", {}).get("required"):
        schema = operation["requestBody"]["content"]["application/json"]["schema"]
        OAS30Validator(strict(schema, is_answer=False)).validate(call["request"])
    if call["status"] < 300:
        answer = resolved(operation["responses"][str(call["status"])])
        if call["response"] is not None:
            schema = answer["content"]["application/json"]["schema"]
            OAS30Validator(strict(schema, is_answer=True)).validate(call["response"])
    return str(operation["operationId"])


if __name__ == "__main__":
    print(json.dumps(sorted({check(call) for call in json.loads(Path(sys.argv[2]).read_text())})))
