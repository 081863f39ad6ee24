"""Keeps Schemathesis from making Surehook look up or dial a host."""

import schemathesis


def replace_urls(value):
    if isinstance(value, dict):
        for name in ("url", "tokenUrl"):
            # Under --strict-urls, this is refused without a lookup or a connection.
            if isinstance(value.get(name), str):
                value[name] = "https://127.0.0.1/"
        value = list(value.values())
    if isinstance(value, list):
        for part in value:
            replace_urls(part)


@schemathesis.hook
def before_call(context, case, kwargs):
    replace_urls(case.body)
