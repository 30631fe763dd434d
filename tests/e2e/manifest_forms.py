"""Ways in which people write and save manifests. The objects are Leases, whose spec takes anything,
and NAME stands for a name of the file's own."""

import json

HEAD = "apiVersion: coordination.k8s.io/v1\nkind: Lease\nmetadata:\n  name: NAME\n"


def lease(spec, name="NAME"):
    """`spec` is YAML, and begins on line 6."""
    indented = "".join(f"  {line}" for line in spec.splitlines(keepends=True))
    return f"{HEAD.replace('NAME', name)}spec:\n{indented}\n"


def as_json(name="NAME", spec='{"a": 1}'):
    return (
        '{"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", '
        f'"metadata": {{"name": "{name}"}}, "spec": {spec}}}'
    )


def listed(kind, *items):
    return f"apiVersion: coordination.k8s.io/v1\nkind: {kind}\nitems: [{', '.join(items)}]\n"


SCALARS = r"""
    yes Yes YES yEs no NO on On off OFF y Y n N true True TRUE tRue false ~ null Null NULL nULL
    0 -0 +1 007 0644 -0644 0o644 0O17 08 0o8 0x1F 0X1f -0x1F 0x 0xG 0x_1 0b101 -0b101 0B1 0b2
    1_000 1__0 _1 1_ +_1 1e3 1E3 1e+3 1e-3 1e 1e_3 12e03 1e15 1e18 1e19 1e21 1e999 1e-999
    1.10 1.0 1. .5 -.5 +.5 ._5 .5_ .5_5 . .e1 0.1 0.30000000000000004 -0.0 1_0.5
    1.2.3 --1 +-1 0x1p2 inf .infinity
    9007199254740993 9223372036854775807 9223372036854775808 -9223372036854775808
    -9323372036854775809 18446744073709551615 18446744073709551616 0xFFFFFFFFFFFFFFFFF
    1:30 190:20:30 2026-01-02 2026-01-02T03:04:05Z 2Gi 100m 50% = << a#b a:b http://a:80/?b=c
    'yes' "1" 'it''s' "it\'s" "a\\'b" 'a\' a\'b "\x41\u00e9\U0001F600" "\e\0\N\_\L" é😀
""".split()  # noqa: SIM905

KEYS = "on No 80 -1 007 0x1F 1_000 1.10 1.0 1e3 1e6 1.5e-7 3.14159265358979 2026-01-02 '007' '<<'"

TAGGED = [
    "!!str 5",
    "!!str yes",
    "!!str",
    '!!int "5"',
    "!!int 0x10",
    "!!float 5",
    '!!bool "yes"',
    '!!null ""',
    "!!binary aGk=",
    "!!timestamp 2026-01-02",
    "!Ref 5",
    "! 5",
    "!<tag:yaml.org,2002:str> 5",
    "!!map {a: 1}",
    "!!set {a, b}",
    "!!omap [a: 1]",
]

SPECS = {
    **{f"value {text}": f"a: {text}" for text in SCALARS + TAGGED},
    **{f"key {text}": f"{text}: 1" for text in KEYS.split()},
    **{
        f"block {header}": f"a: {header}\n   one\n   two\n\n    # three\n   ---\n\nb: 1"
        for header in ["|", "|-", "|+", ">", ">-", ">+", "|2", ">1-", "| # note"]
    },
    "binary block": "a: !!binary |\n  aGVs\n  bG8=",
    "folded plain": "a: one\n  two\n\n  three",
    "folded quotes": 'a: "one\n  two\\\n  three"',
    "empty values": "a:\nb: []\nc: {}\nd:\n-\n- ''",
    "flow": "a: [b, {c: d,}, e: f, 'g':h,\n  i:j, ]",
    "tabs": "a:\t1\t# note\nb: c\td",
    "explicit key": "? a\n: 1",
    "repeated key": "a: {b: 1}\nc: 2\na: {d: 3}",
    "anchors": "a: &one [1, &two 2]\nb: *one\nc: *two\n*two : d",
    "anchor again": "a: &one 1\nb: &one [&one 2]\nc: *one",
    "merge first": "a: &one {b: 1, c: 2}\nd: {<<: *one, c: 3}",
    "merge last": "a: &one {b: 1, c: 2}\nd: {c: 3, <<: *one}",
    "merge list": "a: &one {b: 1}\nc: &two {b: 2, d: 2}\ne: {<<: [*one, *two]}",
    "merge twice": "a: {<<: {b: 1}, <<: {b: 2, c: 2}}",
    "merge tag": "a: {!!merge <<: {b: 1}}",
}

PLAIN = lease('a: é😀 # note\nb: |\n  one\n  two\nc: "one\n  two"')
OTHER = lease("a: 2", "NAME-2")
BOTH = f"{PLAIN}---\n{OTHER}"

# Both read these, to the same objects.
READ = {
    **{what: lease(spec) for what, spec in SPECS.items()},
    "CRLF": BOTH.replace("\n", "\r\n"),
    "CR": PLAIN.replace("\n", "\r"),
    "mark": f"\ufeff{BOTH}",
    "mark before dashes": f"\ufeff---\n{BOTH}",
    "marks of joined files": f"\ufeff{PLAIN}---\n\ufeff{OTHER}",
    "UTF-16LE": f"\ufeff{BOTH}".replace("\n", "\r\n").encode("utf-16-le"),
    "UTF-16BE": f"\ufeff{BOTH}".encode("utf-16-be"),
    "Latin-1 comment": f"# café\n{OTHER}".encode("latin-1"),
    "no last line end": lease("a: |\n  one").rstrip(),
    "empty documents": f"---\n---\n# none\n---\n{PLAIN}---\nnull\n---\n\n---\n{OTHER}---\n",
    "comments on dashes": f"--- # one\n{PLAIN}---# two\n{OTHER}--- \t\n",
    "dots": f"{PLAIN}...\n---\n{OTHER}...\n",
    "indented": "".join(f"    {line}\n" for line in PLAIN.splitlines()),
    "flow document": "{apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: {name: NAME}}",
    "JSON": json.dumps(json.loads(as_json()), indent="\t").replace("\n", "\r\n"),
    "JSON with a mark": f"\ufeff{as_json()}",
    "JSON in UTF-16": f"\ufeff{as_json()}".encode("utf-16-le"),
    "JSON escapes": as_json(spec=r'{"a": "\ud83d\ude00\/\"\\", "yes": "no"}'),
    "JSON numbers": as_json(spec='{"a": [2.0, 1e3, 1E-2, -0, 0.1, 1.7976931348623157e308, null]}'),
    "JSON repeated key": as_json(spec='{"a": 1, "a": 2}'),
    "JSON last comma": as_json(spec='{"a": 1,}'),
    "JSON lines": f"{as_json()}\n{as_json('NAME-2')}\n{as_json('NAME-3')}\n",
    "JSON run together": as_json() + as_json("NAME-2"),
    "JSON between dashes": f"{as_json()}\n---\n{as_json('NAME-2')}\n---\n",
    "JSON, then YAML": f"{as_json()}\n---\n{OTHER}",
    "JSON, then a comment": f"{as_json()}\n# note\n",
    "List": listed("List", as_json(), as_json("NAME-2")),
    "typed List": listed("LeaseList", "{metadata: {name: NAME}, spec: {a: 1}}"),
    "empty Lists": f"{listed('List')}---\napiVersion: v1\nkind: List\nitems:\n---\n{OTHER}",
}

BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))

# Neither reads these. Each comes with the line that Sandbar names.
REFUSED = {
    **{
        f"value {text}": (lease(f"a: {text}"), 6)
        for text in [
            *(".inf", "-.INF", ".nan", "!!int a", "!!int 1.5", "!!bool 1", "!!null a"),
            *("!!binary '*'", "*absent", "&one [*one]", "b: c", "@b", "`b`", "%b", "- b", "\x01"),
            *("{{ .Values.b }}", r'"\d"', '"b" c', "[b]]", "{<<: 1}", "{<<: [[]]}", "{[b]: c}"),
        ]
    },
    "null key": (lease("~: 1"), 6),
    "tab indent": (lease("a:\n") + "\tb: 1\n", 8),
    "uneven indent": (lease("a:\n    b: 1\n  c: 2"), 8),
    "open quote": (lease('a: "b'), 6),
    "anchor of another document": (f"&one ~\n---\n{lease('a: *one')}", 8),
    "alias bomb": (lease(BOMB), 22),
    "JSON cut short": (as_json()[:-1], 1),
    "JSON array": (f"[{as_json()}]", 1),
    "words": ("# note\njust words\n", 2),
}

# kubectl takes these, and loses a part.
DAMAGED = {
    "Latin-1 value": (lease("a: café").encode("latin-1"), 6),
    "dots without dashes": (f"{lease('a: 1')}...\n{OTHER}", 8),
}
