#include "cli/mcp/tools.h"
#include "objects/yaml.h"

namespace sandbar::cli {
namespace {

constexpr std::string_view kToolCatalog = R"yaml(
- name: create_sandbox
  description: >-
    Make an isolated Linux sandbox, and give its id. The default template is Debian with bash,
    Python, pip, git, curl and passwordless sudo. It ends after going unused for a while.
  annotations: {destructiveHint: false}
  inputSchema:
    type: object
    properties:
      template: {type: string, description: "A template or an image, if not the default"}
      env: &env
        type: object
        additionalProperties: {type: string}
        description: Environment variables
- name: list_sandboxes
  description: List the sandboxes that these tools can use.
  annotations: {readOnlyHint: true}
  inputSchema: {type: object, properties: {}}
- name: run_command
  description: >-
    Run a shell command in a sandbox, and give its exit code and output. Files last between
    commands; variables and the working directory do not. To leave a server running, end the
    command with & and send its output to a file. The middle of long output is left out.
  inputSchema:
    type: object
    required: [sandbox_id, command]
    properties:
      sandbox_id: &id {type: string, description: As create_sandbox gave it}
      command: {type: string}
      cwd: {type: string, description: "The working directory, if not home"}
      env: *env
      timeout_seconds:
        {type: integer, default: 120, description: "After which it is killed: 1 to 3600"}
- name: read_file
  description: Read up to 64 KiB of a file in a sandbox. What is not UTF-8 comes as base64.
  annotations: {readOnlyHint: true}
  inputSchema:
    type: object
    required: [sandbox_id, path]
    properties:
      sandbox_id: *id
      path: &path {type: string, description: "Absolute, or from home"}
      offset: {type: integer, default: 0, description: "In bytes, such as an earlier next_offset"}
- name: write_file
  description: Make or replace a file in a sandbox, and the folders above it.
  annotations: {idempotentHint: true}
  inputSchema:
    type: object
    required: [sandbox_id, path, content]
    properties:
      sandbox_id: *id
      path: *path
      content: {type: string}
      encoding: {type: string, enum: [utf-8, base64], default: utf-8}
- name: list_files
  description: List up to 1000 entries of a folder in a sandbox.
  annotations: {readOnlyHint: true}
  inputSchema:
    type: object
    required: [sandbox_id]
    properties:
      sandbox_id: *id
      path: {<<: *path, default: "."}
- name: get_url
  description: Give the URL at which a web server on a sandbox's port can be opened.
  annotations: {readOnlyHint: true}
  inputSchema:
    type: object
    required: [sandbox_id, port]
    properties: {sandbox_id: *id, port: {type: integer}}
- name: fork_sandbox
  description: >-
    Clone a sandbox with its files, and where the server can, its running processes. Use it to
    try something without harm to the original.
  annotations: {destructiveHint: false}
  inputSchema: &only_id
    type: object
    required: [sandbox_id]
    properties: {sandbox_id: *id}
- name: pause_sandbox
  description: Keep a sandbox for later, with no deadline. Its next use wakes it.
  annotations: {destructiveHint: false}
  inputSchema: *only_id
- name: kill_sandbox
  description: End a sandbox, and lose all that is in it.
  inputSchema: *only_id
)yaml";

}  // namespace

const JsonArray& Tools::all() {
  static const JsonArray kTools = parse_yaml(kToolCatalog).value().front().as_array();
  return kTools;
}

JsonView Tools::named(std::string_view name) {
  for (const JsonView tool : all()) {
    if (tool["name"].text() == name) return tool;
  }
  return {};
}

}  // namespace sandbar::cli
