"""csi_plugin.py FOLDER: a CSI node plugin whose volumes are the folders in FOLDER.

It stages, wants a password to publish, and notes each call in FOLDER/calls. It runs among the
node's mounts until its input ends.
"""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
from google.protobuf import descriptor_pb2, json_format, message_factory

DRIVER = "folders.test"
PASSWORD = "only-for-the-plugin"
SOCKET = Path("/var/lib/kubelet/plugins/another-name/csi.sock")


def message_types():
    command = ["protoc", "--descriptor_set_out=/dev/stdout", "csi.proto"]
    compiled = subprocess.check_output(command, cwd=Path(__file__).parent)
    types = message_factory.GetMessages(descriptor_pb2.FileDescriptorSet.FromString(compiled).file)
    return {name.removeprefix("csi.v1."): made for name, made in types.items()}


def is_mounted(path):
    return f" {path} " in Path("/proc/self/mountinfo").read_text()


def bind(source, target):
    if not is_mounted(target):
        subprocess.run(["mount", "--bind", source, target], check=True)


def unbind(request, _):
    if is_mounted(request.path):
        subprocess.run(["umount", request.path], check=True)


def publish(request, context):
    if (given := request.secrets["password"]) != PASSWORD:
        context.abort(grpc.StatusCode.PERMISSION_DENIED, f"the password {given} is wrong")
    Path(request.target_path).mkdir(exist_ok=True)
    bind(request.staging_target_path, request.target_path)


def serve(folder):
    types = message_types()

    def stage(request, _):
        bind(folder / request.volume_id, request.staging_target_path)

    def handler(name, takes, act):
        def answer(request, context):
            with (folder / "calls").open("a") as calls:
                print(json.dumps([name, json_format.MessageToDict(request)]), file=calls)
            return (act(request, context) or types["Empty"]()).SerializeToString()

        return grpc.unary_unary_rpc_method_handler(answer, types[takes].FromString)

    staging = types["Abilities"](capabilities=[{"rpc": {"type": 2}}, {"rpc": {"type": 1}}])
    services = {
        "Identity": {"GetPluginInfo": ("Empty", lambda *_: types["Info"](name=DRIVER))},
        "Node": {
            "NodeGetCapabilities": ("Empty", lambda *_: staging),
            "NodeStageVolume": ("Stage", stage),
            "NodePublishVolume": ("Publish", publish),
            "NodeUnpublishVolume": ("Release", unbind),
            "NodeUnstageVolume": ("Release", unbind),
        },
    }
    server = grpc.server(ThreadPoolExecutor(1))
    for service, methods in services.items():
        handlers = {name: handler(name, *how) for name, how in methods.items()}
        generic = grpc.method_handlers_generic_handler(f"csi.v1.{service}", handlers)
        server.add_generic_rpc_handlers([generic])
    SOCKET.parent.mkdir(parents=True, exist_ok=True)
    server.add_insecure_port(f"unix:{SOCKET}")
    server.start()
    print("serving", flush=True)
    sys.stdin.read()
    server.stop(1).wait()


if __name__ == "__main__":
    serve(Path(sys.argv[1]))
