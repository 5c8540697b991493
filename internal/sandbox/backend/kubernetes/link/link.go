// Package link is the protocol between the Kubernetes driver and the program kubelink, which alone links client-go.
//
// kubelink inherits a socket as descriptor 3, and ends when that and all of its calls are closed. A call is
// one message there, which carries two more sockets. On the first the driver sends a Request and reads
// Replies, as JSON; closing it cancels the call. The second is the stream of an OpConnect.
package link

import (
	"time"

	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/sandbox/backend/driver"
	"hermes-supervisor/internal/sandbox/settings"
)

// Name is the backend's value of terminal.backend.
const Name = "kubernetes"

// Op is what a call does.
type Op string

// The operations, and the part of a Reply that each fills in.
const (
	OpPing     Op = "ping"
	OpConnect  Op = "connect"  // Pods has the one that it entered.
	OpStatus   Op = "status"   // Status
	OpList     Op = "list"     // Pods
	OpRemove   Op = "remove"   // It removes what OpList would list.
	OpDiagnose Op = "diagnose" // Diagnosis, and Pods for the whole namespace.
)

// Owner says whose a pod is. In a search, an empty field matches any.
type Owner struct {
	Install, Profile, Task string
	// Process is set for a pod that ends with the process that made it.
	Process string
}

// Request is one call.
type Request struct {
	Op Op
	// Kubeconfig is a value of KUBECONFIG. Without one, the credentials are the pod's own.
	Kubeconfig string
	// Namespace empty is the one that goes with the credentials.
	Namespace string
	Owner     Owner
	Plan      Plan

	// For OpConnect.
	Purpose   sandbox.Purpose
	Previous  string
	Reinstall bool
	Sandboxd  string

	// UID narrows OpList and OpRemove to one pod, and Shared leaves out the pods of other processes than Owner's.
	UID    string
	Shared bool
	// Purge removes the claims too. NoWait returns once the cluster has the order.
	Purge, NoWait bool
}

// Plan is a sandbox as its settings describe it. A limit of 0 is none.
type Plan struct {
	settings.Kubernetes
	Image string
	// Fallback is the image to run in the place of one that cannot be pulled.
	Fallback                             string
	MilliCPU, MemoryMB, DiskMB, ShmBytes int64
	Persistent                           bool
	// CutOff takes the network away, and Filtered has sandboxd stand in for it.
	CutOff, Filtered bool
	// User, if set, takes the place of the image's.
	User *User
	// Strict replaces a pod that differs in any way, where otherwise a new image would wait for a reset.
	Strict bool
	// Reset is the command that resets this sandbox, for messages.
	Reset string
}

// User is a pair of ids.
type User struct{ UID, GID int64 }

// Reply is an Event, which more replies follow, or else the result. After the result of an OpConnect
// comes one more when the stream ends.
type Reply struct {
	Event     *sandbox.Event
	Err       *sandbox.Error
	Pods      []Pod
	Status    sandbox.Status
	Diagnosis Diagnosis
}

// The states of a pod, beside sandbox.StateRunning.
const (
	StatePending  = "pending"
	StateExited   = "exited"
	StateRemoving = "removing"
)

// Pod is a sandbox's pod.
type Pod struct {
	Sandbox            sandbox.Sandbox
	Namespace, Process string
	Install            string
	// Since is when it ended or, before that, when it was made.
	Since time.Time
	// Limits are those of the sandbox's container.
	Limits sandbox.Usage
	// Fits is set by OpConnect if a command would change nothing about it.
	Fits bool
}

// Diagnosis is what the cluster says of a plan, with nothing made.
type Diagnosis struct {
	Host, Platform string
	Advice         []driver.Advice
}
