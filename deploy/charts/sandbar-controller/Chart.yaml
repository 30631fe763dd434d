apiVersion: v2
name: sandbar-controller
description: Sandbar's CRDs, controllers and webhooks
version: 0.0.0  # deploy/package sets it.
kubeVersion: ">=1.28.0-0"
