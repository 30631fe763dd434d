"""Builds a template that serves a web site, and asks a sandbox of it for the front page."""

from e2b import Sandbox, Template, default_build_logger, wait_for_port

template = (
    Template()
    .from_base_image()
    .set_envs({"PYTHONUNBUFFERED": "1"})
    .set_workdir("/srv")
    .copy("site", "site")
    .run_cmd("date >site/built.txt")
    .set_start_cmd("python3 -m http.server --directory site 8000", wait_for_port(8000))
)
Template.build(template, "web-site", memory_mb=512, on_build_logs=default_build_logger())

with Sandbox.create("web-site") as sandbox:
    print(sandbox.commands.run("curl -s localhost:8000").stdout)
