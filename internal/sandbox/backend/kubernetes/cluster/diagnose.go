package cluster

import (
	"context"
	"net/http"
	"strings"

	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"

	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/sandbox/backend/driver"
	"hermes-supervisor/internal/sandbox/backend/kubernetes/link"
)

// rights are those without which commands fail, as verb and resource.
var rights = []string{
	"get pods", "list pods", "create pods", "delete pods", "create pods/exec",
	"get persistentvolumeclaims", "list persistentvolumeclaims", "create persistentvolumeclaims", "delete persistentvolumeclaims",
}

// diagnose asks the cluster what it would say to the default task's pod and claim, and makes neither.
func (c *call) diagnose(ctx context.Context) (link.Reply, error) {
	version, err := c.version(ctx)
	if err != nil {
		return link.Reply{}, err
	}
	lacking, err := c.lackingRights(ctx)
	if err != nil {
		return link.Reply{}, err
	} else if len(lacking) > 0 {
		return link.Reply{}, sandbox.Errorf(sandbox.CodePermission, "the cluster does not let us %s in the namespace %s; "+
			"bind the Role of deploy/kubernetes.yaml there to our account, or set terminal.kubernetes_namespace", strings.Join(lacking, ", "), c.namespace)
	}
	advice := c.advise(ctx)
	c.Owner = link.Owner{}
	reply, err := c.list(ctx)
	reply.Diagnosis = link.Diagnosis{Host: c.config.Host, Platform: "Kubernetes " + version + ", namespace " + c.namespace, Advice: advice}
	return reply, err
}

func (c *call) lackingRights(ctx context.Context) (lacking []string, err error) {
	for _, right := range rights {
		asked := &authorizationv1.ResourceAttributes{Namespace: c.namespace}
		asked.Verb, asked.Resource, _ = strings.Cut(right, " ")
		asked.Resource, asked.Subresource, _ = strings.Cut(asked.Resource, "/")
		review := authorizationv1.SelfSubjectAccessReview{Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: asked}}
		answer, err := send[authorizationv1.SelfSubjectAccessReview](ctx, c.client,
			with(c.api.Post().AbsPath("/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"), runtime.ContentTypeJSON, review))
		if err != nil {
			return nil, err
		} else if !answer.Status.Allowed {
			lacking = append(lacking, right)
		}
	}
	return lacking, nil
}

func dryRun[T any](ctx context.Context, c *client, kind resource, object *T) (*T, error) {
	return send[T](ctx, c, with(c.at(http.MethodPost, kind).Param("dryRun", "All"), runtime.ContentTypeJSON, object))
}

func (c *call) advise(ctx context.Context) (advice []driver.Advice) {
	fails := func(err error, fix string) {
		advice = append(advice, driver.Advice{Problem: err.Error(), Fix: fix, Serious: true})
	}
	const makeRoom = "change the namespace's quota or rules, or the terminal: keys that it names"
	pod := newPod(c.Owner, c.Plan)
	if _, err := dryRun(ctx, c.client, pods, pod); err != nil && !apierrors.IsAlreadyExists(err) {
		fails(c.refused("pod", err), makeRoom)
	}
	if c.Plan.Persistent {
		switch claim, err := dryRun(ctx, c.client, claims, newClaim(c.Owner, c.Plan)); {
		case apierrors.IsAlreadyExists(err):
		case err != nil:
			fails(c.refused("claim", err), makeRoom)
		case claim.Spec.StorageClassName == nil:
			advice = append(advice, driver.Advice{
				Problem: "the cluster has no default storage class, so a task's claim binds only to a volume that someone has declared",
				Fix:     "set terminal.kubernetes_storage_class, or container_persistent: false to do without claims",
			})
		}
	}
	if c.Plan.CutOff {
		if err := c.checkPolicies(ctx, pod, false); err != nil {
			fails(err, "commands are refused until then")
		}
	}
	found, err := c.chosen(ctx)
	if err == nil && len(found) > 0 && stateOf(&found[0]) == link.StatePending && obstacleOf(&found[0]).text != "" {
		advice = append(advice, pendingAdvice(&found[0]))
	}
	return advice
}

func pendingAdvice(pod *corev1.Pod) driver.Advice {
	return driver.Advice{
		Problem: "the pod " + pod.Name + " cannot start: " + obstacleOf(pod).text, Serious: true,
		Fix: "`kubectl -n " + pod.Namespace + " describe pod " + pod.Name + "` says more",
	}
}
