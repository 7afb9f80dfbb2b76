"""The server's tokens, and what each may do. They come from the environment."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, get_args

from newsmill.errors import InputError

Scope = Literal["lists", "events", "editing", "readers"]
SCOPES: frozenset[str] = frozenset(get_args(Scope))
# The first has every scope. The second starts the variables of named tokens.
TOKEN_VARIABLE, PREFIX = "NEWSMILL_API_TOKEN", "NEWSMILL_TOKEN_"
MIN_SECRET = 16
MAKE_SECRET = f"a secret of {MIN_SECRET} characters or more, such as one from: openssl rand -hex 24"


@dataclass(frozen=True)
class Token:
    name: str
    scopes: frozenset[str]
    secret: bytes = field(repr=False)


def read(environment: Mapping[str, str]) -> list[Token]:
    """Give the tokens that are set. No error quotes a value, since it may be a secret."""
    found: dict[str, Token] = {}
    if secret := environment.get(TOKEN_VARIABLE, "").strip():
        found[TOKEN_VARIABLE] = Token("api", SCOPES, _encoded(secret))
    for variable in sorted(name for name in environment if name.startswith(PREFIX)):
        found[variable] = _named(variable, environment[variable])
    owners: dict[bytes, str] = {}
    for variable, token in found.items():
        if len(token.secret) < MIN_SECRET:
            raise InputError(f"The secret in {variable} is too short. Give it {MAKE_SECRET}")
        if (other := owners.setdefault(token.secret, variable)) != variable:
            raise InputError(f"{other} and {variable} have the same secret. Give each its own.")
    return list(found.values())


def _named(variable: str, value: str) -> Token:
    name, (listed, colon, secret) = variable.removeprefix(PREFIX), value.partition(":")
    scopes = frozenset(re.findall(r"[^,\s]+", listed.lower()))
    if not (name and colon and scopes and scopes <= SCOPES):
        raise InputError(
            f"{variable} can't be read. Write it as {PREFIX}SITE=lists,events:SECRET. "
            f"The scopes are {', '.join(get_args(Scope))}."
        )
    return Token(name.lower(), scopes, _encoded(secret.strip()))


def _encoded(secret: str) -> bytes:
    return secret.encode(errors="surrogateescape")
