# Images, charts and manifests, and their way onto kubectl's current cluster. See docs/kubernetes.md.
.PHONY: images charts install deploy undeploy helm-install deploy-tools \
	docker-build docker-build-controller docker-build-task-executor docker-build-base \
	docker-push docker-push-controller docker-push-task-executor docker-push-base \
	docker-build-interpreter docker-push-interpreter

SANDBAR_IMG = $(or $(CONTROLLER_IMG),$(IMG))

images: programs
	for recipe in sandbar task-executor base code-interpreter; do deploy/image build $$recipe || exit; done

charts: programs deploy-tools
	deploy/package build/dist $(SANDBAR_IMG)

docker-build docker-build-controller: programs deploy-tools
	deploy/image build sandbar $(SANDBAR_IMG)
docker-push docker-push-controller: deploy-tools
	deploy/image push sandbar $(SANDBAR_IMG)

docker-build-task-executor: programs deploy-tools
	deploy/image build task-executor $(or $(TASK_EXECUTOR_IMG),$(IMG))
docker-push-task-executor: deploy-tools
	deploy/image push task-executor $(or $(TASK_EXECUTOR_IMG),$(IMG))

docker-build-base: configure deploy-tools
	deploy/image build base $(IMG)
docker-push-base: deploy-tools
	deploy/image push base $(IMG)

docker-build-interpreter: configure deploy-tools
	deploy/image build code-interpreter $(IMG)
docker-push-interpreter: deploy-tools
	deploy/image push code-interpreter $(IMG)

install: programs deploy-tools
	deploy/install crds

deploy: charts
	deploy/install manifest build/dist

undeploy: charts
	deploy/install remove build/dist

helm-install: charts
	deploy/install charts build/dist

deploy-tools:
	tools/setup deploy
