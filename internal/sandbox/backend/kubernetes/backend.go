// Package kubernetes keeps a profile's sandboxes as pods, each with a claim for its files. It turns the
// settings into a plan and decides what to reap. The program kubelink, in package cluster, does the rest.
package kubernetes

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/sandbox/backend/driver"
	"hermes-supervisor/internal/sandbox/backend/install"
	"hermes-supervisor/internal/sandbox/backend/kubernetes/link"
	"hermes-supervisor/internal/sandbox/naming"
	"hermes-supervisor/internal/sandbox/settings"
	"hermes-supervisor/internal/sys/policy"
	"hermes-supervisor/internal/sys/safefile"
	"hermes-supervisor/internal/text/dotenv"
)

// Kind is this backend's entry in the registry.
func Kind() driver.Kind {
	return driver.Kind{
		Name: link.Name, CheckUse: checkUse, FiltersEgress: true, StopRemoves: true, RunState: filepath.Join(link.Name, recordName),
		RemoveCommand: "kubectl -n NAMESPACE delete pod", RemovesByName: true,
		New: func(p driver.Profile, sandboxd string) driver.Driver {
			return &Backend{
				profile: p, sandboxd: sandboxd, idFile: install.Of(p.Volume), process: naming.Hash(rand.Text()),
				helper: helper{program: filepath.Join(filepath.Dir(sandboxd), "kubelink")},
			}
		},
	}
}

// Backend is the driver.Driver of one profile.
type Backend struct {
	profile  driver.Profile
	sandboxd string
	idFile   install.File
	// process tells this Backend's unshared pods from those of any other.
	process string
	helper  helper

	mu    sync.Mutex
	alive *os.File // holds the lock that shows this process to be alive
	// unreachable is why the last call did not reach the cluster, if it did not. Ping repeats it until the time.
	unreachable error
	knownUntil  time.Time
}

// How long Ping goes by the last call. A gateway pings every few seconds, which must not start kubelink each time.
const (
	reachableFor   = time.Minute
	unreachableFor = 10 * time.Second
)

const kubeconfigVariable = "KUBECONFIG"

// kubeconfig reads the variable as all others are read: the environment, then .env. A kubeconfig can
// name a program to run, so an isolated profile has only root's.
func (b *Backend) kubeconfig() (string, error) {
	p, err := policy.InForce()
	if value := os.Getenv(kubeconfigVariable); err != nil || p != nil || value != "" {
		return value, err
	}
	file := filepath.Join(b.profile.Home, ".env")
	values, err := dotenv.Load(file)
	if text, _ := safefile.ReadText(file); err != nil && bytes.Contains(text, []byte(kubeconfigVariable)) {
		return "", err // The pod's own cluster must not stand in for the one that a broken file names.
	}
	files := filepath.SplitList(values[kubeconfigVariable])
	for i, file := range files {
		if !filepath.IsAbs(file) {
			files[i] = filepath.Join(b.profile.Home, strings.TrimPrefix(file, "~/"))
		}
	}
	return strings.Join(files, string(filepath.ListSeparator)), nil
}

// open starts a call, and notes for Ping whether it reached the cluster.
func (b *Backend) open(ctx context.Context, req link.Request, report func(sandbox.Event)) (c *call, reply link.Reply, err error) {
	if req.Kubeconfig, err = b.kubeconfig(); err != nil {
		return nil, reply, sandbox.Errorf(sandbox.CodeNoEngine, "cannot tell which cluster KUBECONFIG names: %w", err)
	}
	c, reply, err = b.helper.open(ctx, req, report)
	b.mu.Lock()
	defer b.mu.Unlock()
	if sandbox.CodeOf(err) == sandbox.CodeNoEngine {
		b.unreachable, b.knownUntil = err, time.Now().Add(unreachableFor)
	} else if err == nil {
		b.unreachable, b.knownUntil = nil, time.Now().Add(reachableFor)
	}
	return c, reply, err
}

// ask makes a call that has no stream.
func (b *Backend) ask(ctx context.Context, req link.Request) (link.Reply, error) {
	c, reply, err := b.open(ctx, req, func(sandbox.Event) {})
	if err == nil {
		c.close()
	}
	return reply, err
}

// Ping implements sandbox.Backend.
func (b *Backend) Ping(ctx context.Context) error {
	b.mu.Lock()
	err, isKnown := b.unreachable, time.Now().Before(b.knownUntil)
	b.mu.Unlock()
	if !isKnown {
		_, err = b.ask(ctx, link.Request{Op: link.OpPing})
	}
	return err
}

// owner stands for a task's pods or, with no task, for all of the profile's.
func (b *Backend) owner(task string) (link.Owner, error) {
	id, err := b.idFile.ID()
	return link.Owner{Install: naming.Hash(id), Profile: b.profile.Name, Task: task}, err
}

// request is about the pod that these settings give a task.
func (b *Backend) request(op link.Op, s settings.Settings, task string) (link.Request, error) {
	owner, err := b.owner(task)
	if !s.PersistAcrossProcesses {
		owner.Process = b.process
	}
	return link.Request{Op: op, Namespace: s.Kubernetes.Namespace, Owner: owner, Plan: plan(s, task)}, err
}

// recordName is the file that lists each value of kubernetes_namespace under which the profile has
// made a pod, so that its pods are found whatever the settings have become.
const recordName = "namespaces"

// defaultNamespace stands in the record for an empty value.
const defaultNamespace = "-"

func (b *Backend) recordFile() string {
	return filepath.Join(b.profile.Home, "sandboxes", link.Name, recordName)
}

func (b *Backend) recorded() (namespaces []string) {
	text, _ := safefile.ReadText(b.recordFile()) // It appears with the first pod.
	for name := range strings.FieldsSeq(string(text)) {
		if name == defaultNamespace {
			namespaces = append(namespaces, "")
		} else if settings.IsObjectName(name) {
			namespaces = append(namespaces, name)
		}
	}
	return namespaces
}

func (b *Backend) record(namespace string) error {
	if slices.Contains(b.recorded(), namespace) {
		return nil
	}
	if err := safefile.MkdirAll(filepath.Dir(b.recordFile()), 0o755); err != nil {
		return err
	}
	file, err := safefile.Open(b.recordFile(), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	_, err = file.WriteString(cmp.Or(namespace, defaultNamespace) + "\n")
	return errors.Join(err, file.Close())
}

// Unused implements sandbox.Optional.
func (b *Backend) Unused() bool { return len(b.recorded()) == 0 }

// inEachNamespace calls do wherever the profile may have pods. A namespace that it has left may be
// closed to it by now, so a failure there counts only if the cluster itself cannot be reached.
func (b *Backend) inEachNamespace(s settings.Settings, do func(namespace string) error) error {
	var done []string
	if s.Backend == link.Name {
		if err := do(s.Kubernetes.Namespace); err != nil {
			return err
		}
		done = append(done, s.Kubernetes.Namespace)
	}
	for _, namespace := range b.recorded() {
		if !slices.Contains(done, namespace) {
			if err := do(namespace); err != nil && sandbox.CodeOf(err) != sandbox.CodePermission {
				return err
			}
			done = append(done, namespace)
		}
	}
	return nil
}
