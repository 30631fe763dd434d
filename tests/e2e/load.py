"""Users of the Python SDK who go on through faults, and keep a ledger of what was acknowledged."""

import collections
import math
import random
import re
import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor

from e2b import (
    E2B,
    SandboxException,
    SandboxNotFoundException,
    SandboxQuery,
    VolumeNotFoundException,
)

from harness import output, wait_until
from ledger import Ledger

# Timeouts are whole days, so that no delay makes one look like another.
DAY = 86400
MOST_DAYS = 29
FILE = "file-"
START = "setsid -f sleep infinity < /dev/null &> /dev/null; until pgrep -x sleep; do :; done"
UNCACHE = f"sync -f .; for f in {FILE}*; do dd if=$f iflag=nocache count=0; done &> /dev/null"
SURVEY = f"echo mark:$MARK; pgrep -x sleep > /dev/null && echo process:up; grep -sH . {FILE}*; :"


def word():
    return uuid.uuid4().hex[:12]


class User:
    """Makes one request at a time, of things that are all its own. An action raises on failure."""

    def __init__(self, load, seed):
        self.endpoint, self.ledger, self.load = load.endpoint, load.ledger, load
        self.sdk = E2B(**self.endpoint.sdk_options, retries=0)
        self.random = random.Random(seed)
        self.sandboxes, self.snapshots, self.volumes = [], [], []
        self.keys = {}
        self.ended = collections.defaultdict(list)
        self.order = None  # The mark of a create that has had no answer.
        self.successes = 0

    def with_state(self, state):
        """Those whose state is not in doubt."""
        every = self.sandboxes
        return [one for one in every if self.ledger.values(one.sandbox_id, "state") == {state}]

    def choose(self):
        """An action and its arguments. What is in doubt is taken up again, as a client would."""
        running = self.with_state("running")
        dying = [s for s in self.sandboxes if None in self.ledger.values(s.sandbox_id, "state")]
        asleep = [one for one in self.sandboxes if one not in running + dying]
        choices = [
            (6, self.create, [None] * (len(self.sandboxes) < 2)),
            (6, self.write, running),
            (3, self.set_timeout, running),
            (2, self.start_process, running),
            (2, self.pause, running),
            (3, self.wake, asleep),
            (3, self.audit_sandbox, self.sandboxes),
            (2, self.kill, self.sandboxes),
            (1, self.snapshot, running * (not self.snapshots)),
            (0.5, self.delete_snapshot, self.snapshots),
            (0.5, self.make_key, [None] * (not self.keys)),
            (0.3, self.revoke_key, list(self.keys)),
            (1, self.make_volume, [None] * (not self.volumes)),
            (1, self.write_volume, self.volumes),
            (0.2, self.destroy_volume, self.volumes),
        ]
        possible = [choice for choice in choices if choice[2]]
        [(_, action, subjects)] = self.random.choices(possible, [one[0] for one in possible])
        subject = self.random.choice(subjects)
        return action, [] if subject is None else [subject]

    def create(self):
        self.order = mark = self.order or word()
        made = self.sdk.Sandbox.create(
            timeout=DAY, envs={"MARK": mark}, metadata=self.load.label, idempotency_key=mark
        )
        self.order = None
        self.ledger.note(made.sandbox_id, state="running", days=1, mark=mark)
        self.sandboxes.append(made)

    def write(self, sandbox):
        name, text = FILE + word(), word()
        with self.ledger.changing(sandbox.sandbox_id, **{name: text}):
            sandbox.files.write(name, text)

    def set_timeout(self, sandbox):
        days = self.random.randint(1, MOST_DAYS)
        with self.ledger.changing(sandbox.sandbox_id, days=days):
            sandbox.set_timeout(days * DAY)

    def start_process(self, sandbox):
        with self.ledger.changing(sandbox.sandbox_id, process="up"):
            output(sandbox, START)

    def pause(self, sandbox):
        level = self.random.choice(self.load.pause_levels)
        if level == "filesystem":
            self.ledger.doubt(sandbox.sandbox_id, process=None)
        with self.ledger.changing(sandbox.sandbox_id, state="paused"):
            assert sandbox.pause(api_headers={"X-Sandbar-State-Level": level})
        if level == "filesystem":
            self.ledger.note(sandbox.sandbox_id, process=None)

    def wake(self, sandbox):
        # The longest, so that the deadline is the same if the sandbox was awake after all.
        with self.ledger.changing(sandbox.sandbox_id, state="running", days=MOST_DAYS):
            sandbox.connect(MOST_DAYS * DAY)

    def kill(self, sandbox):
        self.audit_sandbox(sandbox)
        with self.ledger.changing(sandbox.sandbox_id, state=None):
            sandbox.kill()
        self.sandboxes.remove(sandbox)
        self.ended[self.audit_state].append(sandbox)

    def audit_state(self, sandbox):
        try:
            info = sandbox.get_info()
        except SandboxNotFoundException:
            self.ledger.see(sandbox.sandbox_id, state=None)
            return None
        self.ledger.see(sandbox.sandbox_id, state=info.state.value)
        if info.state.value == "running":
            days = math.floor((info.end_at.timestamp() - time.time()) / DAY + 0.5)
            self.ledger.see(sandbox.sandbox_id, days=days)
        return info.state.value

    def audit_sandbox(self, sandbox):
        if self.audit_state(sandbox) and sandbox in self.with_state("running"):
            self.audit_content(sandbox.sandbox_id, sandbox, "mark", "process")

    def audit_content(self, subject, sandbox, *aspects):
        found = dict(line.split(":") for line in output(sandbox, self.load.survey).splitlines())
        every = [*aspects, *self.ledger.aspects(subject, FILE)]
        self.ledger.see(subject, **{aspect: found.get(aspect) for aspect in every})

    def snapshot(self, sandbox):
        made = sandbox.create_snapshot().snapshot_id
        self.ledger.note(made, exists=True)
        for aspect in ("mark", FILE):
            self.ledger.copy(sandbox.sandbox_id, made, aspect)
        self.snapshots.append(made)

    def delete_snapshot(self, snapshot):
        if self.ledger.values(snapshot, "exists") == {True}:
            self.audit_snapshot(snapshot)
        with self.ledger.changing(snapshot, exists=False):
            self.sdk.Sandbox.delete_snapshot(snapshot)
        self.snapshots.remove(snapshot)
        self.ended[self.audit_snapshot].append(snapshot)

    def audit_snapshot(self, snapshot):
        pages, listed = self.sdk.Sandbox.list_snapshots(), []
        while pages.has_next:
            listed += [one.snapshot_id for one in pages.next_items()]
        self.ledger.see(snapshot, exists=snapshot in listed)
        if snapshot not in listed:
            return
        label = {"clone-of": re.sub(r"\W", "", snapshot)}
        for stray in self.load.listed(label):
            self.sdk.Sandbox.kill(stray)
        with self.sdk.Sandbox.create(snapshot, metadata=label) as clone:
            self.audit_content(snapshot, clone, "mark")

    def ask(self, method, path, expected, **options):
        """The SDK has no calls for keys."""
        reply = self.endpoint.http(method, path, **options)
        if reply.status_code not in expected:
            raise SandboxException(f"{reply.status_code}: {reply.text}")
        return reply

    def make_key(self):
        made = self.ask("POST", "/api-keys", [201], json={"name": self.load.name}).json()
        self.ledger.note(made["id"], accepted=True)
        self.keys[made["id"]] = self.load.secrets[made["id"]] = made["key"]

    def revoke_key(self, key):
        self.audit_key(key)
        with self.ledger.changing(key, accepted=False):
            self.ask("DELETE", f"/api-keys/{key}", [204, 404])
        del self.keys[key]
        self.ended[self.audit_key].append(key)

    def audit_key(self, key):
        reply = self.ask("GET", "/teams", [200, 401], headers={"X-API-Key": self.load.secrets[key]})
        self.ledger.see(key, accepted=reply.is_success)

    def make_volume(self):
        made = self.sdk.Volume.create(f"{self.load.name}-{word()}")
        self.ledger.note(made.volume_id, exists=True)
        self.volumes.append(made)

    def write_volume(self, volume):
        name, text = FILE + word(), word()
        with self.ledger.changing(volume.volume_id, **{name: text}):
            volume.write_file(f"/{name}", text, api_url=self.endpoint.url)

    def destroy_volume(self, volume):
        if self.ledger.values(volume.volume_id, "exists") == {True}:
            self.audit_volume(volume)
        with self.ledger.changing(volume.volume_id, exists=False):
            self.sdk.Volume.destroy(volume.volume_id)
        self.volumes.remove(volume)
        self.ended[self.audit_volume].append(volume)

    def audit_volume(self, volume):
        try:
            self.sdk.Volume.get_info(volume.volume_id)
        except VolumeNotFoundException:
            self.ledger.see(volume.volume_id, exists=False)
            return
        self.ledger.see(volume.volume_id, exists=True)
        if names := self.ledger.aspects(volume.volume_id, FILE):
            here = {"api_url": self.endpoint.url}
            present = {entry.name for entry in volume.list("/", **here)}
            for name in names:
                text = volume.read_file(f"/{name}", **here) if name in present else None
                self.ledger.see(volume.volume_id, **{name: text})

    def attempt(self, action, *arguments):
        """Returns the failure, if any."""
        try:
            action(*arguments)
        except (
            Exception
        ) as failure:  # A fault may show as any error of the SDK or of its transport.
            self.load.count(action, failure)
            return failure
        self.load.count(action, None)
        self.successes += 1
        return None

    def work(self):
        while not self.load.stopping.wait(self.load.pace):
            action, arguments = self.choose()
            if self.attempt(action, *arguments):
                self.load.stopping.wait(0.05)

    def insist(self, action, *arguments, patience=60):
        """Once the faults have stopped, every request must come to succeed."""
        deadline = time.monotonic() + patience
        while failure := self.attempt(action, *arguments):
            if self.ledger.breaches or time.monotonic() > deadline:
                self.ledger.breaches.append(f"{action.__name__}{arguments} fails: {failure!r}")
                return
            time.sleep(0.2)

    def settle(self):
        """Checks all that it has or had, and removes the first."""
        if self.order:
            self.insist(self.create)
        for sandbox in list(self.sandboxes):
            if None not in self.ledger.values(sandbox.sandbox_id, "state"):
                self.insist(self.audit_state, sandbox)
                if sandbox not in self.with_state("running"):
                    self.insist(self.wake, sandbox)
            self.insist(self.kill, sandbox)
        for remove, things in [
            (self.delete_snapshot, self.snapshots),
            (self.revoke_key, self.keys),
            (self.destroy_volume, self.volumes),
        ]:
            for thing in list(things):
                self.insist(remove, thing)
        for audit, things in self.ended.items():
            for thing in things:
                self.insist(audit, thing)


class Load:
    """Runs inside `with`, at whose end the ledger is checked and all that was made is removed."""

    def __init__(self, endpoint, seed=0, users=4, uncached=False):
        """With `uncached`, a sandbox's files are read back from its disk."""
        self.survey = f"{UNCACHE}; {SURVEY}" if uncached else SURVEY
        self.endpoint = endpoint
        self.ledger = Ledger()
        self.name = f"load-{word()}"
        self.label = {"load": self.name}
        self.secrets = {}
        self.pause_levels = ["freeze", "filesystem"] + ([] if endpoint.on_cluster else ["memory"])
        self.pace = 0.2 if endpoint.on_cluster else 0.02
        self.acknowledged, self.failures = collections.Counter(), collections.Counter()
        self.stopping = threading.Event()
        self.users = [User(self, f"{seed}-{number}") for number in range(users)]
        self.threads = ThreadPoolExecutor(users)

    def __enter__(self):
        self.working = [self.threads.submit(user.work) for user in self.users]
        try:
            self.wait_for_progress(5)
        except BaseException:
            self.stopping.set()
            raise
        return self

    def __exit__(self, failure, *_):
        with self.threads:
            self.stop()
            try:
                if not failure:
                    list(self.threads.map(User.settle, self.users))
                    self.remove_strays()
            finally:
                print(self.report())
        assert not self.ledger.breaches, "\n".join(self.ledger.breaches)

    def stop(self):
        self.stopping.set()
        for work in self.working:
            work.result()

    def count(self, action, failure):
        with self.ledger.lock:
            if failure:
                text = re.sub(r"[\w-]*\d[\w-]{3,}", "_", f"{type(failure).__name__}: {failure}")
                self.failures[action.__name__, text[:240]] += 1
            else:
                self.acknowledged[action.__name__] += 1

    def wait_for_progress(self, actions=1):
        """Until each user has had so many more successes."""
        goals = [(user, user.successes + actions) for user in self.users]
        wait_until(lambda: all(u.successes >= goal for u, goal in goals), "the load to go on", 120)

    def listed(self, label):
        pages, ids = self.users[0].sdk.Sandbox.list(SandboxQuery(metadata=label)), []
        while pages.has_next:
            ids += [one.sandbox_id for one in pages.next_items()]
        return ids

    def remove_strays(self):
        """Each create was repeated under its key, which only two replicas can take for two."""
        user = self.users[0]
        for stray in self.listed(self.label):
            if not self.endpoint.on_cluster:
                self.ledger.breaches.append(f"{stray} was made, and given to nobody")
            user.sdk.Sandbox.kill(stray)
        for volume in user.sdk.Volume.list():
            if volume.name.startswith(self.name):
                user.sdk.Volume.destroy(volume.volume_id)
        for key in user.ask("GET", "/api-keys", [200]).json():
            if key["name"] == self.name:
                user.ask("DELETE", f"/api-keys/{key['id']}", [204])

    def report(self):
        failures = sorted(self.failures.items(), key=lambda entry: (entry[0][1], entry[0][0]))
        return "\n".join(
            [
                f"acknowledged: {self.acknowledged.total()} {dict(self.acknowledged)}",
                f"facts checked: {self.ledger.checks}; breaches: {len(self.ledger.breaches)}",
                f"failed: {self.failures.total()}",
                *(f"{count:6} {action}: {text}" for (action, text), count in failures),
            ]
        )
