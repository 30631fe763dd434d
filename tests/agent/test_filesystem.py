import os

import pytest

from agent_harness import as_user, frame, refused, until


def watch(agent, **options):
    """A function that gives the events since its last call."""
    watcher = agent.fs("CreateWatcher", path="~", **options)

    def poll():
        events = agent.fs("GetWatcherEvents", **watcher)["events"]
        return [(event["type"].removeprefix("EVENT_TYPE_"), event["name"]) for event in events]

    return poll


def test_stat(agent):
    agent.upload("a.txt", b"four")
    os.utime(agent.home / "a.txt", (0, 86400.5))
    assert agent.fs("Stat", path="~/x/../a.txt")["entry"] == {
        "name": "a.txt",
        "path": f"{agent.home}/a.txt",
        "type": "FILE_TYPE_FILE",
        "size": "4",
        "mode": 0o644,
        "permissions": "-rw-r--r--",
        "owner": "user",
        "group": "user",
        "modifiedTime": "1970-01-02T00:00:00.500000Z",
    }
    assert agent.fs("Stat", path="/../..")["entry"]["name"] == "/"
    for missing in ("missing", "a.txt/below"):
        with refused("not_found"):
            agent.fs("Stat", path=missing)
    with refused("invalid_argument", "NUL"):
        agent.fs("Stat", path="a.txt\0x")


def test_a_link_reports_its_target(agent):
    agent.run("mkdir d; ln -s d to-d; ln -s gone broken; ln -s loop loop")
    for name, kind, target in [
        ("to-d", "DIRECTORY", "d"),
        ("broken", "SYMLINK", "gone"),
        ("loop", "SYMLINK", "loop"),
    ]:
        entry = agent.fs("Stat", path=name)["entry"]
        assert (entry["type"], entry["isSymlink"]) == (f"FILE_TYPE_{kind}", True)
        assert entry["symlinkTarget"] == f"{agent.home}/{target}"


def test_make_dir(agent):
    assert agent.fs("MakeDir", path="a/b")["entry"]["permissions"] == "drwxr-xr-x"
    assert (agent.home / "a").stat().st_uid == 1000
    assert agent.fs("MakeDir", as_user("root"), path=f"{agent.home}/c")["entry"]["owner"] == "root"
    with refused("already_exists"):
        agent.fs("MakeDir", path="a")
    (agent.home / "file").touch()
    for path in ("file", "file/below"):
        with refused("invalid_argument", "not a directory"):
            agent.fs("MakeDir", path=path)


def test_move(agent):
    agent.upload("a", b"data")
    assert agent.fs("Move", source="a", destination="new/b")["entry"]["name"] == "b"
    assert (agent.home / "new/b").read_bytes() == b"data"
    with refused("not_found"):
        agent.fs("Move", source="a", destination="other/b")
    assert os.listdir(agent.home) == ["new"]


def test_remove_takes_a_tree_and_follows_no_link(agent):
    agent.run("mkdir -p keep tree/{1..30}; touch keep/f tree/{1..30}/{1..200}; ln -s ~/keep tree/l")
    agent.run("cd tree; for i in {1..30}; do n=$(printf %0200d $i); mkdir $n; cd $n; done")
    for path in ("tree", "tree", "keep/f/below"):
        assert agent.fs("Remove", path=path) == {}
    assert [path.name for path in agent.home.rglob("*")] == ["keep", "f"]


def test_remove_needs_a_path(agent):
    with refused("invalid_argument", "required"):
        agent.fs("Remove")
    assert agent.home.exists()


def test_list_dir_goes_depth_first_by_name(agent):
    agent.run(r"mkdir -p d/b/deep; touch d/{c,a,b/x,b/deep/y} d/$'\xff'; ln -s b d/l; ln -s d top")

    def listing(path, **options):
        entries = agent.fs("ListDir", path=path, **options)["entries"]
        return " ".join(entry["path"].removeprefix(f"{agent.home}/{path}/") for entry in entries)

    assert listing("d") == listing("d", depth=0) == listing("top") == "a b c l \ufffd"
    assert listing("d", depth=2) == "a b b/deep b/x c l \ufffd"
    assert listing("d/b", depth="9") == "deep deep/y x"


@pytest.mark.parametrize("method", ["ListDir", "CreateWatcher"])
def test_only_a_folder_can_be_listed_or_watched(agent, method):
    os.mkfifo(agent.home / "fifo")
    with refused("not_found"):
        agent.fs(method, path="missing")
    with refused("invalid_argument"):
        agent.fs(method, path="fifo")


def test_a_watcher_reports_each_kind_of_event(agent):
    poll = watch(agent)
    agent.upload("a", b"x")
    assert poll() == [("CREATE", "a"), ("CHMOD", "a"), ("WRITE", "a")]
    agent.run("mv a b; rm b; mkdir d; touch d/unseen")
    assert poll() == [("RENAME", "a"), ("CREATE", "b"), ("REMOVE", "b"), ("CREATE", "d")]
    assert poll() == []


def test_a_recursive_watcher_follows_new_and_moved_folders(agent):
    poll = watch(agent, recursive=True)
    agent.run("mkdir -p a/b/c; : >a/b/c/f")
    seen = set()
    made = {("CREATE", name) for name in ("a", "a/b", "a/b/c", "a/b/c/f")}
    until(lambda: seen.update(poll()) or seen >= made)
    (agent.home / "a").rename(agent.home / "z")
    assert poll()[-2:] == [("RENAME", "a"), ("CREATE", "z")]
    until(lambda: (agent.home / "z/b/c/f").chmod(0o600) or poll() == [("CHMOD", "z/b/c/f")])
    (agent.home / "z").rename(agent.folder / "outside")
    (agent.folder / "outside/b/c/f").unlink()
    assert poll() == [("RENAME", "z")]


def test_watchers_of_one_folder_are_independent(agent):
    first = agent.fs("CreateWatcher", path="~")
    (agent.home / "before").mkdir()
    poll = watch(agent)
    agent.fs("RemoveWatcher", **first)
    (agent.home / "after").mkdir()
    assert poll() == [("CREATE", "after")]
    for method in ("GetWatcherEvents", "RemoveWatcher"):
        with refused("not_found"):
            agent.fs(method, **first)


def test_a_watch_streams_until_its_client_leaves(agent):
    request = frame({"path": "~", "includeEntry": True})
    headers = {"Keepalive-Ping-Interval": "1"}
    stream = agent.open_stream("/filesystem.Filesystem/WatchDir", request, headers)
    assert next(stream) == {"start": {}}
    assert next(stream) == {"keepalive": {}}
    (agent.home / "d").mkdir()
    assert next(stream)["filesystem"]["entry"]["type"] == "FILE_TYPE_DIRECTORY"
    (agent.home / "d").rmdir()
    assert next(stream) == {"filesystem": {"name": "d", "type": "EVENT_TYPE_REMOVE"}}
    stream.close()
    until(lambda: "anon_inode:inotify" not in agent.descriptors())


def test_a_watcher_that_is_not_polled_says_that_it_gave_up(agent):
    poll = watch(agent)
    agent.run(f"touch {'x' * 240}{{1..5000}}")
    until(lambda: "anon_inode:inotify" not in agent.descriptors())
    assert poll()[0] == ("CREATE", "x" * 240 + "1")
    with refused("resource_exhausted", "not collected"):
        poll()


def test_watches_are_limited(agent):
    watchers = [agent.fs("CreateWatcher", path="~") for _ in range(128)]
    with refused("resource_exhausted", "128 watches"):
        agent.fs("CreateWatcher", path="~")
    as_json = {"Content-Type": "application/json"}
    reply = agent.request("POST", "/filesystem.Filesystem/CreateWatcher", "{}", as_json)
    assert (reply.status, reply.headers["Retry-After"]) == (429, "1")
    agent.fs("RemoveWatcher", **watchers[0])
    agent.run(f"mkdir {agent.folder}/small/{{1..8200}}", as_user("root"))
    with refused("resource_exhausted", "8192 directories"):
        agent.fs("CreateWatcher", path=f"{agent.folder}/small", recursive=True)
    assert agent.fs("CreateWatcher", path="~")["watcherId"]


def test_a_move_between_mounts_keeps_all_that_a_rename_would(agent):
    make = "mkdir -p t/in; echo x >t/in/f; chmod 4751 t/in/f; ln -s in/f t/l; mkfifo t/p"
    listing = "find . -printf '%p %y %m %u %l %T@\\n' | sort; cat l"
    before = agent.run(f"{make}; cd t; {listing}")
    agent.fs("Move", source="t", destination=f"{agent.folder}/small/moved")
    assert agent.run(f"cd {agent.folder}/small/moved; {listing}") == before
    assert agent.run(f"ls -A . {agent.folder}/small").split()[-2:] == [
        f"{agent.folder}/small:",
        "moved",
    ]
    assert not (agent.home / "t").exists()


def test_a_move_between_mounts_that_fails_leaves_only_the_source(agent):
    agent.run("mkdir t; head -c 2000000 /dev/zero >t/big")
    with refused("resource_exhausted", "No space left"):
        agent.fs("Move", source="t", destination=f"{agent.folder}/small/moved")
    holder = f"{agent.folder}/root/holder"
    agent.run(f"mkdir -p {holder}/m; mount -t tmpfs tmpfs {holder}/m", as_user("root"))
    with refused("invalid_argument", "mount point"):
        agent.fs("Move", source=holder, destination=f"{agent.folder}/small/moved")
    assert agent.run(f"ls -A {agent.folder}/small; ls -A; wc -c <t/big").split() == ["t", "2000000"]
