"""The template `code-interpreter-v1`, through the SDKs of E2B's code interpreter."""

import base64
import os
import subprocess
from pathlib import Path

import httpx
import pytest
from e2b import SandboxException, TimeoutException
from e2b_code_interpreter import Sandbox

from harness import REPO, wait_until

TEMPLATE = "code-interpreter-v1"
HARD_TEXT = "a'b\"c\\ $(d)\n\té!"


@pytest.fixture(scope="module")
def interpreter(endpoint):
    """One sandbox for all tests, since kernels are dear."""
    if endpoint.on_cluster:
        archive = REPO / "build/share/sandbar/code-interpreter.tar"
        endpoint.load_image("sandbar/code-interpreter", archive)
        endpoint.apply((REPO / "deploy/code-interpreter.yaml").read_text().split("---")[0])
        wait_until(lambda: endpoint.http("GET", f"/templates/aliases/{TEMPLATE}").is_success)
    patience = {"e2b.agents.kruise.io/claim-timeout-seconds": "170"}
    options = {"metadata": patience, "request_timeout": 170, **endpoint.sdk_options}
    with Sandbox.create(envs={"OWN": HARD_TEXT}, **options) as sandbox:
        if not endpoint.on_cluster:
            wait_until(lambda: endpoint.get("sbs", TEMPLATE), "the first use to make a pool")
            endpoint.delete("sbs", TEMPLATE)
        yield sandbox


def printed(execution):
    assert execution.error is None
    return "".join(execution.logs.stdout)


def test_python_keeps_its_state_and_reports_errors(interpreter):
    first = interpreter.run_code("import sys; x = 41; print('é☃'); print('e', file=sys.stderr)")
    assert (first.logs.stdout, first.logs.stderr) == (["é☃\n"], ["e\n"])
    second = interpreter.run_code("x + 1")
    assert (second.text, second.execution_count) == ("42", first.execution_count + 1)
    error = interpreter.run_code("def f(): 1 / 0\nf()").error
    assert (error.name, error.value) == ("ZeroDivisionError", "division by zero")
    assert "in f()" in error.traceback


def test_output_comes_while_the_code_runs(interpreter, name):
    code = f"import os, time\nprint(1)\nwhile not os.path.exists('{name}'): time.sleep(0.01)"
    execution = interpreter.run_code(code, on_stdout=lambda _: interpreter.files.write(name, ""))
    assert printed(execution) == "1\n"


def test_rich_results(interpreter):
    table = "import pandas as pd\nt = pd.DataFrame({'a': [1.5, None], 'b': pd.Timestamp(0)})\nt"
    [result] = interpreter.run_code(table).results
    assert result.data == {"a": [1.5, None], "b": ["1970-01-01T00:00:00"] * 2}
    assert "<table" in result.html
    plot = "import matplotlib.pyplot as plt\nplt.bar(['x', 'y'], [1, 2]); plt.show()"
    [result] = interpreter.run_code(plot).results
    assert base64.b64decode(result.png).startswith(b"\x89PNG")
    assert [(bar.label, bar.value) for bar in result.chart.elements] == [("x", 1), ("y", 2)]
    assert interpreter.run_code("{'k': [1, float('nan')]}").results[0].json == {"k": [1, None]}


@pytest.mark.parametrize(
    ("language", "code"),
    [
        ("python", "import os; print(os.getenv('OWN'), os.getenv('RUN', 'unset'))"),
        ("bash", 'echo "$OWN" "${RUN-unset}"'),
        (
            "js",
            "require('process').stdout.write("
            "`${process.env.OWN} ${process.env.RUN ?? 'unset'}\\n`)",
        ),
    ],
    ids=["python", "bash", "js"],
)
def test_variables_stay_text_and_last_one_run(interpreter, language, code):
    envs = {"OWN": "own", "RUN": HARD_TEXT}
    assert printed(interpreter.run_code(code, language, envs=envs)) == f"own {HARD_TEXT}\n"
    assert printed(interpreter.run_code(code, language)) == f"{HARD_TEXT} unset\n"


def test_errors_of_other_languages(interpreter):
    assert interpreter.run_code("(exit 3)", "bash").error.value == "3"
    assert interpreter.run_code("null.x", "js").error.name == "TypeError"
    assert interpreter.run_code("const = ;", "js").error is not None
    with pytest.raises(SandboxException, match="install a Jupyter kernel"):
        interpreter.run_code("1", "cobol")


def test_a_client_that_leaves_interrupts_its_code(interpreter):
    interpreter.run_code("import time; kept = 7")
    with pytest.raises(TimeoutException):
        interpreter.run_code("time.sleep(600)", timeout=0.5)
    assert interpreter.run_code("kept").text == "7"


def test_javascript_output_is_whole_however_much_of_it_waits(interpreter):
    run = interpreter.run_code("for (let n = 0; n < 2000; n++) console.log(n); 7", language="js")
    assert (printed(run).split(), run.text) == ([str(n) for n in range(2000)], "7")


def test_contexts(interpreter):
    context = interpreter.create_code_context(cwd="/tmp", language="ts")
    assert interpreter.list_code_contexts()[-1].id == context.id
    assert interpreter.run_code("let x: string = Deno.cwd(); x", context=context).text == "/tmp"
    interpreter.restart_code_context(context)
    assert interpreter.run_code("typeof x", context=context).text == "undefined"
    assert (
        interpreter.run_code("Deno.kill(Deno.pid, 9)", context=context).error.name == "KernelDied"
    )
    assert interpreter.run_code("await 1", context=context).text == "1"
    interpreter.remove_code_context(context)
    with pytest.raises(SandboxException, match="was not found"):
        interpreter.run_code("1", context=context)


def test_without_the_token_nothing_runs(endpoint, interpreter):
    def post(path, token=None, **body):
        headers = {"E2b-Sandbox-Id": interpreter.sandbox_id, "E2b-Sandbox-Port": "49999"}
        headers |= {"X-Access-Token": token} if token else {}
        return httpx.post(endpoint.env["E2B_SANDBOX_URL"] + path, headers=headers, json=body)

    def kernels():
        return interpreter.commands.run("ls /run | grep -c kernel-").stdout

    before = kernels()
    assert [post("/execute", token, code="1").status_code for token in [None, "x"]] == [401, 401]
    assert post("/contexts", cwd="/tmp\nimport os").status_code == 400
    assert post("/contexts", language=5).status_code == 400
    assert post("/contexts").status_code == 200
    assert kernels() == before


def test_the_javascript_sdk(endpoint, interpreter):
    script = """
        import { Sandbox } from "@e2b/code-interpreter";
        const sandbox = await Sandbox.connect(process.argv[1]);
        const run = await sandbox.runCode("print('☃' * 100000); [float('inf')]");
        const whole = run.logs.stdout.join("") === "☃".repeat(100000) + "\\n";
        console.log(whole, JSON.stringify(run.results[0].json));
    """
    shown = subprocess.check_output(
        ["node", "--input-type=module", "-e", script, interpreter.sandbox_id],
        cwd=Path(__file__).with_name("js"),
        env=os.environ | endpoint.env,
        text=True,
    )
    assert shown == "true [null]\n"
