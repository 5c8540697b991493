package cluster

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/singleflight"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/sandbox/backend/kubernetes/link"
	"hermes-supervisor/internal/version"
)

const (
	// A request may be slow for as long as the cluster answers pings, of which the first goes out after pingAfter.
	requestTimeout = 2 * time.Minute
	pingAfter      = 500 * time.Millisecond
	pingEvery      = time.Second
	pingTimeout    = 7 * time.Second
	// manifestNamespace is the one that deploy/kubernetes.yaml makes for sandboxes.
	manifestNamespace = "hermes-sandboxes"
	// maxQuoted bounds how much of a cluster's or a container's own words goes into a message.
	maxQuoted = 2048
)

// client is one namespace of one cluster.
type client struct {
	config    *rest.Config
	api       *rest.RESTClient
	namespace string
}

// newClient reads the credentials anew, so that a renewed one counts at once. client-go shares the connections.
func newClient(kubeconfig, namespace string) (*client, error) {
	config, usual, err := loadConfig(kubeconfig)
	if err != nil {
		return nil, sandbox.Errorf(sandbox.CodeNoEngine, "%w", err)
	}
	scheme := runtime.NewScheme()
	metav1.AddToGroupVersion(scheme, corev1.SchemeGroupVersion) // Only failures are decoded by it.
	config.GroupVersion, config.APIPath = &corev1.SchemeGroupVersion, "/api"
	config.NegotiatedSerializer = serializer.NewCodecFactory(scheme).WithoutConversion()
	config.UserAgent, config.WarningHandler = "hermes-supervisor/"+version.Version, rest.NoWarnings{}
	config.QPS = -1 // The server's own fairness applies.
	api, err := rest.RESTClientFor(config)
	if err != nil {
		return nil, sandbox.Errorf(sandbox.CodeNoEngine, "cannot use the credentials for the cluster at %s: %w", config.Host, err)
	}
	return &client{config: config, api: api, namespace: cmp.Or(namespace, usual)}, nil
}

// loadConfig never falls back from one source of credentials to another, which may lead to another cluster.
func loadConfig(kubeconfig string) (config *rest.Config, namespace string, err error) {
	if kubeconfig == "" {
		if config, err = rest.InClusterConfig(); errors.Is(err, rest.ErrNotInCluster) {
			return nil, "", errors.New("there is no Kubernetes cluster to use: this is not a pod, and KUBECONFIG is not set; set it to the path of a kubeconfig")
		} else if err != nil {
			return nil, "", fmt.Errorf("this pod has no credentials for its cluster (%w); give it a service account and its token, as deploy/kubernetes.yaml does, or set KUBECONFIG", err)
		}
		return config, manifestNamespace, nil
	}
	rules := &clientcmd.ClientConfigLoadingRules{Precedence: filepath.SplitList(kubeconfig)}
	merged, err := rules.Load()
	if err == nil && !slices.ContainsFunc(rules.Precedence, func(file string) bool { _, err = os.Stat(file); return err == nil }) {
		return nil, "", fmt.Errorf("KUBECONFIG names no file: %w", err)
	}
	if err == nil {
		chosen := clientcmd.NewNonInteractiveClientConfig(*merged, "", &clientcmd.ConfigOverrides{}, nil)
		if config, err = chosen.ClientConfig(); err == nil {
			namespace, _, err = chosen.Namespace()
		}
	}
	if clientcmd.IsEmptyConfig(err) {
		err = errors.New("it has no current-context that leads to a cluster")
	}
	if err != nil {
		return nil, "", fmt.Errorf("cannot use KUBECONFIG (%s): %w", kubeconfig, err)
	}
	return config, namespace, nil
}

// resource is a kind of object: its name in URLs, under its group's path.
type resource struct{ group, name string }

var (
	pods     = resource{"/api/v1", "pods"}
	claims   = resource{"/api/v1", "persistentvolumeclaims"}
	events   = resource{"/api/v1", "events"}
	policies = resource{"/apis/networking.k8s.io/v1", "networkpolicies"}
)

// at starts a request about a kind of object or, with a name, about one.
func (c *client) at(method string, kind resource, name ...string) *rest.Request {
	return c.api.Verb(method).AbsPath(append([]string{kind.group, "namespaces", c.namespace, kind.name}, name...)...)
}

// with gives a request a body.
func with[C ~string, T any](r *rest.Request, contentType C, body T) *rest.Request {
	data, _ := json.Marshal(body) // Every type of the API encodes.
	return r.SetHeader("Content-Type", string(contentType)).Body(data)
}

// answers counts the requests that have succeeded.
var answers atomic.Int64

// send makes a request and decodes its answer. The errors of apierrors can still be recognised.
func send[T any](ctx context.Context, c *client, r *rest.Request) (*T, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	result := r.Do(ctx)
	if err := result.Error(); err != nil {
		return nil, c.explain(err)
	}
	answers.Add(1)
	data, _ := result.Raw() // Its error is the one above.
	var answer T
	if err := json.Unmarshal(data, &answer); err != nil {
		return nil, sandbox.Errorf(sandbox.CodeNoEngine, "what answers at %s is not a Kubernetes cluster: %w", c.config.Host, err)
	}
	return &answer, nil
}

// find returns nil for an object that is not there.
func find[T any](ctx context.Context, c *client, kind resource, name string) (*T, error) {
	object, err := send[T](ctx, c, c.at(http.MethodGet, kind, name))
	if apierrors.IsNotFound(err) {
		err = nil
	}
	return object, err
}

func create[T any](ctx context.Context, c *client, kind resource, object *T) (*T, error) {
	return send[T](ctx, c, with(c.at(http.MethodPost, kind), runtime.ContentTypeJSON, object))
}

// delete removes this very object, and not one that has taken its name since.
func (c *client) delete(ctx context.Context, kind resource, object *metav1.ObjectMeta) error {
	options := metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: &object.UID}}
	_, err := send[struct{}](ctx, c, with(c.at(http.MethodDelete, kind, object.Name), runtime.ContentTypeJSON, options))
	if apierrors.IsNotFound(err) || apierrors.IsConflict(err) {
		return nil
	}
	return err
}

// explain gives a failed request its code, and its fix.
func (c *client) explain(err error) error {
	_, answered := errors.AsType[*apierrors.StatusError](err)
	if request, ok := errors.AsType[*url.Error](err); ok {
		err = request.Err
	}
	switch {
	case errors.Is(err, context.Canceled):
		return err
	case apierrors.IsUnauthorized(err):
		return sandbox.Errorf(sandbox.CodeNoEngine, "the Kubernetes cluster at %s does not accept our credentials (%w); renew them", c.config.Host, err)
	case apierrors.IsForbidden(err) && strings.Contains(err.Error(), " cannot "): // A quota's refusal has the same status.
		return sandbox.Errorf(sandbox.CodePermission, "%w; bind the Role of deploy/kubernetes.yaml to that user in the namespace %s, or set terminal.kubernetes_namespace", err, c.namespace)
	case !answered, apierrors.IsServiceUnavailable(err):
		return sandbox.Errorf(sandbox.CodeNoEngine, "cannot reach the Kubernetes cluster at %s: %w", c.config.Host, err)
	}
	return err
}

// serverVersion is the answer at /version.
type serverVersion struct {
	GitVersion string `json:"gitVersion"`
}

// pings lets the calls that wait at the same time share one.
var pings singleflight.Group

// version fails within pingTimeout, even if a program that supplies the credentials hangs.
func (c *call) version(ctx context.Context) (string, error) {
	answered := pings.DoChan(c.Kubeconfig, func() (any, error) {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), pingTimeout+time.Second)
		defer cancel()
		return send[serverVersion](ctx, c.client, c.api.Get().AbsPath("/version").MaxRetries(0))
	})
	select {
	case answer := <-answered:
		if found, _ := answer.Val.(*serverVersion); found != nil {
			return found.GitVersion, nil
		}
		return "", answer.Err
	case <-ctx.Done():
		return "", ctx.Err()
	case <-time.After(pingTimeout):
		return "", sandbox.Errorf(sandbox.CodeNoEngine, "the Kubernetes cluster at %s did not answer within %s", c.config.Host, pingTimeout)
	}
}

func (c *call) ping(ctx context.Context) (link.Reply, error) {
	_, err := c.version(ctx)
	if sandbox.CodeOf(err) != sandbox.CodeNoEngine {
		err = nil // A server that is too busy for this, or forbids it, has answered.
	}
	return link.Reply{}, err
}

// watch returns when the cluster has stopped answering, or ctx has ended.
func (c *call) watch(ctx context.Context) error {
	for wait := pingAfter; ; wait = pingEvery {
		if err := sleep(ctx, wait); err != nil {
			return err
		}
		// A server that loses one ping and answers other requests is only busy.
		before := answers.Load()
		if _, err := c.ping(ctx); err != nil && answers.Load() == before {
			return err
		}
	}
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(d):
		return nil
	}
}

var errTimeout = errors.New("timed out")

// poll asks until it is done, less often as time goes on, so that many waits at once do not load the server.
func poll(ctx context.Context, timeout time.Duration, ask func() (done bool, err error)) error {
	for start := time.Now(); ; {
		if done, err := ask(); done || err != nil {
			return err
		}
		waited := time.Since(start)
		if waited > timeout {
			return errTimeout
		}
		if err := sleep(ctx, min(max(waited/10, 100*time.Millisecond), 3*time.Second)); err != nil {
			return err
		}
	}
}
