"""Prints docs/settings.md from the settings' declarations: `make settings-page`."""

import inspect
import json

from newsmill.sections import SECTIONS

INTRODUCTION = """\
# Settings

<!-- Written by `make settings-page`. To change an entry, change the field's docstring. -->

Every command takes `--conf FILE` and `--set section.key=value`. Both may be repeated. Files apply
in order, and then the `--set` flags. A value is TOML or bare text. A misspelt key is an error that
suggests the right one. Settings hold for one command, so keep yours in a file.

```sh
newsmill run --conf conf/local.toml --set plsi.classes=128 --set inputs.timezone=Europe/Berlin
```

| File | Holds |
|---|---|
| `conf/local.toml` | the settings that one machine is most likely to need, at their defaults |
| `conf/yarn.toml` | a starting point for `spark-submit` on YARN, not tested on a cluster |
| `conf/paper.toml` | the values of Lange (2020) and Das et al. (2007) |
"""


def page() -> str:
    lines = [INTRODUCTION]
    for section in SECTIONS:
        lines += [f"## `[{section.section}]`", "", inspect.getdoc(section) or "", ""]
        lines += ["| Key | Default | Meaning |", "|---|---|---|"]
        for key, default in section().model_dump(mode="json").items():
            meaning = " ".join((section.model_fields[key].description or "").split())
            shown = "unset" if default is None else f"`{json.dumps(default, ensure_ascii=False)}`"
            lines.append(f"| `{key}` | {shown} | {meaning} |")
        lines.append("")
    return "\n".join(lines)


if __name__ == "__main__":
    print(page(), end="")
