#!/usr/bin/env python3
"""Writes every file that follows from settings.toml. With --check it writes nothing, and fails if one is stale."""

import json
import re
import subprocess
import sys
import tomllib
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
NOTICE = "Generated from infra/settings/settings.toml. Change that, and run infra/settings/generate.py."
TEMPLATES = {"sending": "infra/template.yaml", "receiving": "infra/receiver.yaml"}
FUNCTIONS = {"sending": ["all", "api", "ingest", "sender", "sweeper"], "receiving": ["all", "receiver", "reconciler"]}

Value = str | int | bool | list[str]


@dataclass
class Setting:
    """One table of settings.toml, which describes the fields."""

    name: str
    default: Value
    description: str
    example: Value
    docs: str = ""
    values: list[Value] = field(default_factory=list)
    range: list[int] = field(default_factory=list)
    pattern: str = ""
    max_length: int = 0
    rule: str = ""
    sensitive: bool = False
    functions: str | list[str] = field(default_factory=list)
    variable: str = ""
    rust: str = ""
    sam_value: dict[str, str] = field(default_factory=dict)
    terraform_value: dict[str, str] = field(default_factory=dict)
    sam: dict[str, Any] = field(default_factory=dict)
    terraform: dict[str, Any] = field(default_factory=dict)
    # These two are for Terraform alone.
    nullable: bool = False
    condition: str = ""

    def __post_init__(self) -> None:
        self.functions = [self.functions] if isinstance(self.functions, str) else self.functions
        if self.functions and not self.variable:
            self.variable = f"SUREHOOK_{snake(self.name).upper()}"


def snake(name: str) -> str:
    return re.sub("(?<!^)(?=[A-Z])", "_", name).lower()


def read(side: str) -> list[Setting]:
    tables = tomllib.loads((ROOT / "infra/settings/settings.toml").read_text())
    settings = []
    for name, fields in (tables[side] | tables["both"]).items():
        try:
            setting = Setting(name, **fields)
        except TypeError as error:
            sys.exit(f"error: settings.toml: {name}: {error}")
        if unknown := set(setting.functions) - set(FUNCTIONS[side]):
            sys.exit(f"error: settings.toml: {name}: the {side} side has no function {unknown.pop()}")
        settings.append(setting)
    return settings


def parameter(setting: Setting) -> list[str]:
    setting = replace(setting, **setting.sam)
    if isinstance(setting.default, bool):
        setting = replace(setting, default=json.dumps(setting.default), values=["true", "false"])
    kind = {str: "String", int: "Number", list: "CommaDelimitedList"}[type(setting.default)]
    default = ",".join(setting.default) if isinstance(setting.default, list) else setting.default
    lines = [f"Type: {kind}", f"Default: {yaml_value(default)}"]
    if setting.sensitive:
        lines.append("NoEcho: true")
    if setting.values:
        lines.append(f"AllowedValues: [{', '.join(map(yaml_value, setting.values))}]")
    if setting.range:
        lines += [f"MinValue: {setting.range[0]}", f"MaxValue: {setting.range[1]}"]
    if setting.pattern:
        lines.append("AllowedPattern: '" + setting.pattern.replace("'", "''") + "'")
    if setting.max_length:
        lines.append(f"MaxLength: {setting.max_length}")
    if setting.pattern and setting.rule:
        lines.append(f"ConstraintDescription: {json.dumps(f'must be {setting.rule}')}")
    lines.append(f"Description: {json.dumps(setting.description)}")
    return [f"{setting.name}:", *(f"  {line}" for line in lines)]


def yaml_value(value: Value) -> str:
    """A plain word stays bare, since infra/bundle finds the architecture's lines by their text."""
    is_word = isinstance(value, str) and re.fullmatch(r"(?!(?i:true|false|yes|no|on|off|null)$)[A-Za-z]\w*", value)
    return str(value) if is_word else json.dumps(value)


def terraform_variable(setting: Setting, names: list[str]) -> str:
    setting = replace(setting, **setting.terraform)
    name = snake(setting.name)
    kind = {str: "string", int: "number", bool: "bool", list: "list(string)"}[type(setting.default)]
    description = re.sub(rf"(?<!{{)\b({'|'.join(names)})\b", lambda found: snake(found[1]), setting.description)
    lines = [
        f"description = {json.dumps(description)}",
        f"type        = {kind}",
        f"default     = {json.dumps(setting.default)}",
        f"nullable    = {json.dumps(setting.nullable)}",
    ]
    if setting.sensitive:
        lines.append("sensitive   = true")
    if check := terraform_check(setting):
        condition, rule = check
        message = json.dumps(f"{name} must be {rule}.")
        lines += ["validation {", f"  condition     = {condition}", f"  error_message = {message}", "}"]
    return "\n".join([f'variable "{name}" {{', *(f"  {line}" for line in lines), "}\n"])


def terraform_check(setting: Setting) -> tuple[str, str] | None:
    """The condition that a value must meet, and the words for it."""
    value = f"var.{snake(setting.name)}"
    conditions = [setting.condition] if setting.condition else []
    rule = setting.rule
    if setting.values:
        conditions.append(f"contains({json.dumps(setting.values)}, {value})")
        rule = rule or f"{', '.join(map(str, setting.values[:-1]))} or {setting.values[-1]}"
    if setting.range:
        least, most = setting.range
        conditions += [f"{value} >= {least}", f"{value} <= {most}", f"{value} % 1 == 0"]
        rule = rule or f"a whole number from {least} to {most}"
    if setting.pattern:
        conditions.append(f"can(regex({json.dumps(f'^({setting.pattern})$')}, {value}))")
    if setting.max_length:
        conditions.append(f"length({value}) <= {setting.max_length}")
    if not conditions:
        return None
    if not rule:
        sys.exit(f"error: settings.toml: {setting.name}: add a `rule` that says what it must be")
    condition = " && ".join(conditions)
    return (f"{value} == null ? true : {condition}", f"{rule}, or null") if setting.nullable else (condition, rule)


def terraform_file(side: str, settings: list[Setting]) -> str:
    names = [setting.name for setting in settings]
    parts = [f"# {NOTICE}\n", *(terraform_variable(setting, names) for setting in settings)]
    # A local for each function, since one function's value can depend on another function.
    environments = []
    for function in FUNCTIONS[side]:
        own = [setting for setting in settings if function in setting.functions]
        width = max((len(setting.variable) for setting in own), default=0)
        values = [(one.variable, one.terraform_value.get(function, f"var.{snake(one.name)}")) for one in own]
        lines = "".join(f"    {variable:{width}} = {value}\n" for variable, value in values)
        environments.append(f"  settings_of_{function} = {{\n{lines}  }}\n")
    return "\n".join([*parts, "locals {\n" + "\n".join(environments) + "}\n"])


def rust_field(setting: Setting) -> tuple[str, str] | None:
    """Its type, and the expression that reads it."""
    variable = json.dumps(setting.variable)
    if setting.rust.startswith("Option<"):
        return setting.rust, f"env.optional({variable})?"
    if setting.rust:
        return setting.rust, f"env.or_default({variable}, {json.dumps(setting.default)})?"
    if not setting.variable or isinstance(setting.default, str | list):
        return None
    if isinstance(setting.default, bool):
        return "bool", f"env.optional({variable})?.unwrap_or({json.dumps(setting.default)})"
    least, most = setting.range or [0, 2**32 - 1]
    return "u32", f"env.number({variable}, {setting.default}, {least}..={most})?"


def rust_file(settings: list[Setting]) -> str:
    fields = [(snake(one.name), one.description, *found) for one in settings if (found := rust_field(one))]
    declared = "".join(f"/// {description}\npub {name}: {kind},\n" for name, description, kind, _ in fields)
    reads = "".join(f"{name}: {reading},\n" for name, _, _, reading in fields)
    source = f"""//! {NOTICE}

        use surehook_core::value::invalid::Invalid;

        use crate::settings::environment::Environment;

        /// The settings of the sending side.
        #[derive(Debug, Clone)]
        pub struct Settings {{
        {declared}
        /// Whether endpoints may be on loopback. No template sets it, since it is for a laptop and for tests.
        pub allow_loopback: bool,
        }}

        impl Settings {{
        pub fn read(env: Environment<'_>) -> Result<Self, Invalid> {{
        Ok(Self {{ {reads} allow_loopback: env.optional("SUREHOOK_ALLOW_LOOPBACK")?.unwrap_or(false) }})
        }} }}"""
    rustfmt = ["rustfmt", "--edition", "2024"]
    return subprocess.run(rustfmt, input=source, cwd=ROOT, stdout=subprocess.PIPE, text=True, check=True).stdout


def docs_table(settings: list[Setting]) -> list[str]:
    rows = ["| parameter | variable | default | |", "|---|---|---|---|"]
    for setting in settings:
        default = setting.default if isinstance(setting.default, str) else json.dumps(setting.default)
        plain = setting.description[0].lower() + setting.description[1:].removesuffix(".")
        cells = [f"`{cell}`" if cell not in ("", "[]") else "" for cell in (setting.name, setting.variable, default)]
        rows.append(f"| {' | '.join(cells)} | {setting.docs or plain} |".replace("|  |", "| |"))
    return rows


def with_block(text: str, path: str, name: str, lines: list[str]) -> str:
    """Puts `lines` between the comments that begin and end the block `name`, indented as those are."""
    block = re.search(rf"^( *)[^\n]*\bbegin generated {name}\b[^\n]*\n(.*?)^[^\n]*\bend generated", text, re.M | re.S)
    if not block:
        sys.exit(f"error: {path} has lost the comments around its generated {name}")
    return text[: block.start(2)] + "".join(f"{block[1]}{line}\n" for line in lines) + text[block.end(2) :]


def generated_files() -> dict[str, str]:
    files = {"shared/service/src/settings/generated.rs": rust_file(read("sending"))}
    docs = (ROOT / "docs/deploy.md").read_text()
    for side, path in TEMPLATES.items():
        settings = read(side)
        template = (ROOT / path).read_text()
        template = with_block(template, path, "parameters", [line for one in settings for line in parameter(one)])
        for function in FUNCTIONS[side]:
            own = [one for one in settings if function in one.functions]
            variables = [f"{one.variable}: {one.sam_value.get(function, f'!Ref {one.name}')}" for one in own]
            template = with_block(template, path, f"settings of {function}", variables)
        files[path] = template
        files[f"infra/terraform/{side}/settings.tf"] = terraform_file(side, settings)
        docs = with_block(docs, "docs/deploy.md", f"{side} settings", docs_table(settings))
    return files | {"docs/deploy.md": docs}


def main() -> None:
    if sys.argv[1:] not in ([], ["--check"]):
        sys.exit(__doc__)
    files = {ROOT / path: text for path, text in generated_files().items()}
    stale = [path for path, text in files.items() if not path.exists() or path.read_text() != text]
    if stale and sys.argv[1:]:
        names = ", ".join(str(path.relative_to(ROOT)) for path in stale)
        sys.exit(f"error: {names} no longer follow from settings.toml; run infra/settings/generate.py")
    for path in stale:
        path.write_text(files[path])


if __name__ == "__main__":
    main()
