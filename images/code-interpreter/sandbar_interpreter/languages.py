"""What differs between kernels: their names, and the code that sets them up."""

import json
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from jupyter_client.kernelspec import find_kernel_specs

# None removes a variable.
Changes = Mapping[str, str | None]


class Refusal(Exception):
    """A request that cannot be honoured. Its text is for the caller."""


def python_variables(changes: Changes) -> str:
    environ = "__import__('os').environ"
    return "\n".join(
        f"{environ}.pop({name!a}, None)" if value is None else f"{environ}[{name!a}] = {value!a}"
        for name, value in changes.items()
    )


def javascript_variables(changes: Changes) -> str:
    return "\n".join(
        f"Deno.env.delete({json.dumps(name)});"
        if value is None
        else f"Deno.env.set({json.dumps(name)}, {json.dumps(value)});"
        for name, value in changes.items()
    )


def is_shell_name(name: str) -> bool:
    return re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name) is not None


def shell_word(text: str) -> str:
    """It is typed at a terminal, to which tabs and control characters mean something."""
    return "$'" + "".join(f"\\x{byte:02x}" for byte in text.encode()) + "'"


def bash_variables(changes: Changes) -> str:
    return "; ".join(
        f"builtin unset {name}" if value is None else f"builtin export {name}={shell_word(value)}"
        for name, value in changes.items()
        if is_shell_name(name)
    )


# Deno's kernel has no `require`, and passes on only what goes through `console`.
NODE_HABITS = """
globalThis.require = process.getBuiltinModule("module").createRequire(Deno.cwd() + "/");
for (const name of ["stdout", "stderr"]) {
  const decoder = new TextDecoder();
  process[name].write = (piece, ...rest) => {
    const text = typeof piece === "string" ? piece : decoder.decode(piece, { stream: true });
    Deno.jupyter.broadcast("stream", { name, text });
    rest.find((argument) => typeof argument === "function")?.();
    return true;
  };
}
"""

# Deno's kernel calls itself idle while output still waits in its queue. This goes in behind that.
FLUSHED = "sandbar_flushed"
DENO_FLUSH = f'await Deno.jupyter.broadcast("{FLUSHED}", {{}})'


@dataclass(frozen=True)
class Language:
    name: str
    kernel: str
    # Without it, a kernel keeps the variables that it was started with.
    set_variables: Callable[[Changes], str] | None = None
    prelude: str = ""
    transport: str = "tcp"
    flush: str = ""  # Code that sends the message FLUSHED after all earlier output.


BUILT_IN = {
    language.name: language
    for language in [
        Language("python", "python", python_variables, "pass", "ipc"),
        Language("bash", "bash", bash_variables, transport="ipc"),
        Language("javascript", "javascript", javascript_variables, NODE_HABITS, flush=DENO_FLUSH),
        Language("typescript", "javascript", javascript_variables, NODE_HABITS, flush=DENO_FLUSH),
    ]
}
ALIASES = {"js": "javascript", "ts": "typescript"}


def find_language(name: str) -> Language:
    """A built-in one, or any whose kernel has been installed under that name."""
    name = name.strip().lower()
    name = ALIASES.get(name, name)
    if name in BUILT_IN:
        return BUILT_IN[name]
    if name in find_kernel_specs():
        return Language(name, name)
    raise Refusal(
        f"language {name[:64]!a} is not one of {', '.join(BUILT_IN)}: "
        "install a Jupyter kernel of that name in the sandbox or its template"
    )


def check_variables(language: Language, variables: Mapping[str, str]) -> None:
    for name, value in variables.items():
        if language.set_variables is None:
            raise Refusal(f"env_vars: {language.name} takes only the sandbox's variables")
        if not name or "=" in name or (language.name == "bash" and not is_shell_name(name)):
            raise Refusal(f"env_vars: {name[:64]!a} cannot be the name of a variable")
        if re.search("[\0\ud800-\udfff]", name + value):
            raise Refusal(f"env_vars: {name[:64]!a} holds a NUL or half a surrogate pair")
