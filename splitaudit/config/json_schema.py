"""The JSON Schemas of a config and of the files that the commands write."""

import re
from inspect import cleandoc
from typing import Any

from pydantic.json_schema import GenerateJsonSchema

from splitaudit.audit.registry import all_checks
from splitaudit.config.schema import STEPS, STRATEGIES, Config
from splitaudit.results import LEVELS, Audit, ResultFile
from splitaudit.studies import STUDIES

Schema = dict[str, Any]
RESULTS: dict[str, type[ResultFile]] = {
    "alerts": Audit,
    **{study.name: study.load("result", study.record) for study in STUDIES},
}
"""The record of each JSON file, by the file's name."""


class _Generator(GenerateJsonSchema):
    """Pydantic's generator, without the titles that only repeat the fields' names."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def generate_inner(self, schema: Any) -> Schema:
        """Names bounds as JSON Schema does, where Pydantic leaves its own `le` or `ge`."""
        names = self.ValidationsMapping.numeric
        return {names.get(key, key): part for key, part in super().generate_inner(schema).items()}

    def tagged_union_schema(self, schema: Any) -> Schema:
        """A union as `anyOf`: a split need not name its strategy, so it may fit several."""
        return {"anyOf": super().tagged_union_schema(schema)["oneOf"]}


def schema_of(name: str) -> Schema:
    """The JSON Schema of the config, or of the file NAME.json."""
    if name == "config":
        return config_schema()
    schema = RESULTS[name].model_json_schema(mode="serialization", schema_generator=_Generator)
    schema["required"].insert(0, "schema_version")
    return {"$schema": _Generator.schema_dialect, **schema, "title": f"splitaudit {name}.json"}


def config_schema() -> Schema:
    """The schema of what people may write: the models, their short forms, and `extends`."""
    schema = Config.model_json_schema(schema_generator=_Generator)
    keys, models = schema["properties"], schema["$defs"]
    for model in models.values():
        for key, field in model.get("properties", {}).items():
            for form in field.get("anyOf", [field]):
                if form.get("type") == "array" and key != "dates":  # One value needs no list.
                    form["type"] = ["array", "string", "number", "boolean"]
    for options in (*STEPS.values(), *STRATEGIES.values()):
        _describe(models[options.__name__], options)
    for strategy in STRATEGIES.values():
        models[strategy.__name__].pop("required", None)  # They may be inherited.
    keys["preprocess"]["items"]["required"] = ["step"]
    for level in LEVELS:
        models["Setting"]["properties"][level]["anyOf"].append({"enum": ["off", False]})
    models["Check"] = {"anyOf": [{"$ref": "#/$defs/Setting"}, {"enum": ["off", "on", False, True]}]}
    entry = {"$ref": "#/$defs/Check"}
    keys["checks"] = {
        "type": ["object", "null"],
        "properties": dict.fromkeys(all_checks(), entry),
        "additionalProperties": entry,
    }
    keys["preprocess"]["type"] = ["array", "null"]
    keys["split"]["anyOf"].append({"const": "none"})
    keys["extends"] = {"type": "string", "description": "A preset, or a file beside this one."}
    return {"$schema": _Generator.schema_dialect, **schema, "title": "splitaudit config"}


def _describe(model: Schema, options: type) -> None:
    """Describe a step or strategy by its docstring's summary, and each key by its `Args` entry."""
    model["description"] = model["description"].partition("\n")[0]
    docstrings = "\n".join(cleandoc(base.__doc__ or "") for base in options.__mro__)
    for key, field in model["properties"].items():
        if entry := re.search(rf"^    {key}: (.*(\n {{8}}.*)*)", docstrings, re.MULTILINE):
            field["description"] = " ".join(entry[1].split())
