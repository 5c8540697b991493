// Command kubelink talks to a Kubernetes cluster for hermesctl, which starts it when a sandbox is a pod.
// It is a program of its own so that no other has to link client-go.
package main

import (
	"os"

	"hermes-supervisor/internal/sandbox/backend/kubernetes/cluster"
)

func main() { os.Exit(cluster.Main()) }
