# Each target first installs what it needs and this machine lacks. See docs/development.md.
.PHONY: build programs run test test-vm simulate faults fuzz lint format bench bench-machine \
	bench-cluster cluster cluster-down package test-packages configure test-tools

COMPILE := tools/cmake --build --preset release
PROGRAMS := --target sandbar sandbar-agent sandbar-task-executor
# These need none of the programs, and so are made while those compile.
IMAGES := images/code-interpreter/build build/share/sandbar/code-interpreter.tar
EXECUTOR_IMAGE := images/task-executor/build build/share/sandbar/task-executor.tar

build: configure
	tools/at-once '$(COMPILE) $(PROGRAMS)' '$(IMAGES)' tools/setup-criu
	$(EXECUTOR_IMAGE)

programs: configure
	$(COMPILE) $(PROGRAMS)

package: programs
	$(EXECUTOR_IMAGE)
	packaging/build build/dist

test-packages: test-tools package
	tools/setup vm
	tools/as-root "to make a Debian in a temporary folder" tests/packages/run build/dist

# Under systemd, a scope of its own gives the server cgroups to hand on, and lets sandboxes outlive
# the login session.
OWN_SCOPE := $(if $(wildcard /run/systemd/system),systemd-run --quiet --scope -p Delegate=yes)

run: build
	@tools/as-root "to give sandboxes their namespaces, mounts and cgroups" \
		$(OWN_SCOPE) build/bin/sandbar serve $(ARGS)

test: configure
	tools/setup test --packages-only
	tools/at-once '$(COMPILE) $(PROGRAMS) kube_cluster_test simulate' '$(IMAGES)' 'tools/setup test'
	$(EXECUTOR_IMAGE)
	tools/check

lint: test-tools configure
	tools/lint

format: test-tools
	tools/lint --format

test-vm: test-tools build
	tools/setup vm
	tools/vm/run tools/e2e \
		$(addprefix tests/e2e/test_,checkpoints.py full_disk.py isolation.py limits.py pods.py \
		pod_changes.py restart.py)

SEEDS := 100000
simulate: configure
	$(COMPILE) --target simulate
	build/test/simulate 0 $(SEEDS)

FAULTS := --full-size --capture=no $(ARGS)
faults: test-tools build
	tools/e2e $(FAULTS) tests/e2e/test_faults.py tests/e2e/test_full_disk.py
	tools/e2e --cluster $(FAULTS) tests/e2e/cluster/test_cluster_faults.py

LIMIT := 60s
fuzz: configure test-tools
	tools/sanitized asan fuzz
	tools/isolated tools/fuzz $(LIMIT) $(ARGS)

bench bench-machine bench-cluster: test-tools build
	tools/setup bench
	$(COMPILE) --target kernel-floor
	bench/all $(patsubst bench-%,%,$(filter bench-%,$@))

cluster: test-tools build
	tools/test-cluster status || tools/test-cluster up
	tools/test-cluster install
	@echo "# These work in the shell that this starts: tools/test-cluster exec bash"

cluster-down:
	tools/test-cluster down

include deploy/targets.mk

configure:
	tools/setup build
	tools/cmake --preset release --log-level=WARNING

test-tools:
	tools/setup test

# Two set-ups at once would fight over apt's lock. Ninja uses every core anyway.
.NOTPARALLEL:
