"""What the `base` template promises."""

import io
import zipfile

from harness import output


def wheel_of_hello():
    files = {
        "hello.py": "def main(): print('hello')",
        "hello-1.dist-info/METADATA": "Metadata-Version: 2.1\nName: hello\nVersion: 1\n",
        "hello-1.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n",
        "hello-1.dist-info/entry_points.txt": "[console_scripts]\nhello = hello:main\n",
        "hello-1.dist-info/RECORD": "",
    }
    wheel = io.BytesIO()
    with zipfile.ZipFile(wheel, "w") as archive:
        for path, text in files.items():
            archive.writestr(path, text)
    return wheel.getvalue()


def test_the_tools_work(sandbox):
    assert output(sandbox, "python -c 'print(1)' && python3 -c 'import ssl; print(2)'") == "1\n2"
    assert output(sandbox, "git init -q repo && git -C repo rev-parse --git-dir") == ".git"
    assert output(sandbox, "curl -s file:///etc/ssl/certs/ca-certificates.crt | grep -m1 BEGIN")
    assert output(sandbox, "locale charmap") == "UTF-8"


def test_pip_installs_a_program_onto_the_path(sandbox):
    sandbox.files.write("hello-1-py3-none-any.whl", wheel_of_hello())
    sandbox.commands.run("pip install --no-index hello-1-py3-none-any.whl")
    assert output(sandbox, "hello") == "hello"


def test_a_login_shell_starts_no_process(sandbox):
    # A process that has waited for a child counts that child's page faults.
    faults_of_children = 'read -ra stat </proc/$$/stat; echo "${stat[10]}"'
    for user in ["user", "root"]:
        assert output(sandbox, faults_of_children, user=user) == "0"
