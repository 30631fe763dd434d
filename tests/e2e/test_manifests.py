"""`sandbar apply` reads manifests as kubectl does, and says where they are wrong."""

import json
import re
import subprocess
from decimal import Decimal

import pytest
import yaml

from harness import REPO
from manifest_forms import DAMAGED, READ, REFUSED, lease

EXAMPLES = [*sorted((REPO / "examples").rglob("*.yaml")), REPO / "tests/e2e/wide_pod.yaml"]


def save(content, file):
    """With the file's stem for NAME."""
    data = content if isinstance(content, bytes) else content.encode()
    for encoding in ["utf-8", "utf-16-le", "utf-16-be"]:
        data = data.replace("NAME".encode(encoding), file.stem.encode(encoding))
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(data)
    return file


def specs_of(objects):
    """As text, in which 1, 1.0 and true differ."""
    return {one["metadata"]["name"]: json.dumps(one.get("spec"), sort_keys=True) for one in objects}


def read_by_kubectl(*arguments):
    """It needs no server for this, and goes on past a file that it cannot read."""
    command = ["kubectl", "label", "--local", "-o", "json", "a=b", *arguments]
    text = subprocess.run(command, capture_output=True, text=True, check=False).stdout
    objects = [json.loads(one) for one in re.findall(r"^\{\n.*?^\}\n", text, re.M | re.S)]
    return specs_of(objects)


def read_by_sandbar(server, namespace, *arguments):
    server.cli("apply", "-n", namespace, *arguments)
    listing = server.cli("get", "leases", "-n", namespace, "-o", "json").stdout
    server.cli("delete", "-n", namespace, *arguments)
    # Go writes a large whole number without an exponent.
    return specs_of(json.loads(listing, parse_float=whole_below_1e21)["items"])


def whole_below_1e21(text):
    number = float(text)
    return int(Decimal(text)) if 2**63 <= abs(number) < 1e21 else number


def test_each_form_means_what_it_means_to_kubectl(server, name, tmp_path):
    files = {what: save(READ[what], tmp_path / f"f{at}.yaml") for at, what in enumerate(READ)}

    def by_form(specs):
        return {
            what: [specs[name] for name in sorted(specs) if name.split("-")[0] == file.stem]
            for what, file in files.items()
        }

    theirs = by_form(read_by_kubectl("-f", tmp_path))
    assert [what for what, specs in theirs.items() if not specs] == []
    assert by_form(read_by_sandbar(server, name, "-f", tmp_path)) == theirs


@pytest.mark.parametrize(("forms", "kubectl_takes"), [(REFUSED, 0), (DAMAGED, len(DAMAGED))])
def test_what_cannot_be_read_whole_is_refused_with_its_line(server, tmp_path, forms, kubectl_takes):
    for at, (what, (content, line)) in enumerate(forms.items()):
        file = save(content, tmp_path / f"f{at}.yaml")
        result = server.cli("apply", "-f", file, check=False)
        assert (result.returncode, result.stdout) == (1, ""), what
        assert result.stderr.startswith(f"sandbar: {file}: line "), what
        assert re.search(rf"line {line}\b", result.stderr), (what, result.stderr)
    assert len(read_by_kubectl("-f", tmp_path)) == kubectl_takes


@pytest.mark.parametrize(
    "arguments",
    [
        "-f .",
        "-R -f .",
        "-f a.yaml -f sub",
        "-f a.yaml,e.txt",
        "-f *.y*ml -f sub/*.json",
        "-R -f s?b",
    ],
)
def test_the_same_files_are_found(server, name, tmp_path, monkeypatch, arguments):
    inner = ["sub/f.json", "sub/in/g.yaml", "h.yaml/i.yaml"]
    for file in ["a.yaml", "b.yml", "c.json", "d.YAML", "e.txt", *inner]:
        save(lease("a: 1"), tmp_path / file)
    (tmp_path / "sub/up").symlink_to(tmp_path)
    monkeypatch.chdir(tmp_path)
    theirs = read_by_kubectl(*arguments.split())
    assert theirs
    assert read_by_sandbar(server, name, *arguments.split()) == theirs


def test_a_file_of_namespaces_alone_is_no_error(server):
    assert server.apply("{apiVersion: v1, kind: Namespace, metadata: {name: a}}").stdout == ""


def test_a_repeated_key_gets_a_warning(server, name):
    result = server.apply(lease("a: 1\na: 2", name))
    server.delete("leases", name)
    assert result.stderr.startswith('Warning: stdin: line 7: the key "a" is repeated')


# Their keys are their author's own.
MAPS = {"labels", "annotations", "matchLabels", "envVars", "limits", "requests"}
# Without these an object has no kind or name, and kubectl too says only that.
IDENTITY = {("apiVersion",), ("kind",), ("metadata",), ("metadata", "name")}
# It is checked on each Sandbox that it is merged into.
PATCH = ("spec", "patch")


def fields_in(node, path=()):
    if isinstance(node, yaml.SequenceNode):
        for item in node.value:
            yield from fields_in(item, path)
    elif isinstance(node, yaml.MappingNode) and path != PATCH and not MAPS & set(path):
        for key, value in node.value:
            if (*path, key.value) not in IDENTITY:
                yield key
            yield from fields_in(value, (*path, key.value))


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda file: f"{file.parent.name}/{file.stem}")
def test_each_misspelt_field_is_named_with_its_line(server, name, tmp_path, example):
    text = example.read_text()
    expected = []
    for document in yaml.compose_all(text):
        start, end = document.start_mark.index, document.end_mark.index
        for key in fields_in(document):
            at = key.end_mark.index
            file = tmp_path / f"{len(expected):03}.yaml"
            file.write_text("\n" * document.start_mark.line + f"{text[start:at]}x{text[at:end]}")
            line = key.start_mark.line + 1
            # A patch's entry without its name cannot be merged, so it gets no further.
            named = rf'unknown field "(.*\.)?{key.value}x"|Patches.*must have its {key.value}'
            expected.append(f"sandbar: {file}: line {line}: .*({named})")
    result = server.cli("apply", "-n", name, "-f", tmp_path, check=False)
    assert result.stdout == ""
    pairs = zip(expected, result.stderr.splitlines(), strict=True)
    assert [(pattern, said) for pattern, said in pairs if not re.match(pattern, said)] == []
