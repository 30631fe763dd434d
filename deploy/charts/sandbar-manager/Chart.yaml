apiVersion: v2
name: sandbar-manager
description: Sandbar's E2B API and its gateway to sandboxes
version: 0.0.0  # deploy/package sets it.
kubeVersion: ">=1.28.0-0"
