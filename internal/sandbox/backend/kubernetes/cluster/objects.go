package cluster

import (
	"cmp"
	"fmt"
	"maps"
	"runtime"
	"strings"

	corev1 "k8s.io/api/core/v1"
	quantity "k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"hermes-supervisor/internal/sandbox"
	"hermes-supervisor/internal/sandbox/backend/kubernetes/link"
	"hermes-supervisor/internal/sandbox/naming"
	"hermes-supervisor/internal/sandbox/settings"
	"hermes-supervisor/internal/sandbox/wire"
)

// The labels by which a sandbox is found, which are those of a container. The names of the profile and
// the task are also annotations, as they were typed.
const (
	labelAgent   = "hermes-agent"
	labelInstall = "hermes-install"
	labelProfile = "hermes-profile"
	labelTask    = "hermes-task-id"
	labelProcess = "hermes-process"
	// annotationShape is a hash of what only a new pod can change, and must change at once.
	annotationShape = "hermes-shape"
	// annotationImage is the image that was asked for, which a webhook may rewrite and a fallback replace.
	annotationImage    = "hermes-image"
	annotationFallback = "hermes-fallback"
	// annotationPlacement is a hash of the keys that bear only on where and how a pod starts.
	annotationPlacement = "hermes-placement"
	// annotationLimits is a hash of the limits that the pod itself may not show as they were asked for.
	annotationLimits = "hermes-limits"
	// annotationClass is the storage class that was asked for.
	annotationClass = "hermes-storage-class"
)

// A pod has two containers of the sandbox's image. The first holds it back while sandboxd is copied in
// and its network is checked. No file that a command wrote is on that one's PATH, so none can run yet.
const (
	setupContainer   = "setup"
	sandboxContainer = "sandbox"
	readyFile        = sandbox.SandboxdDir + "/ready"
	filesDir         = sandbox.SandboxdDir + "-files"
	home             = "/root"
	// filesGroup may write to the claim, whichever user the image has. It is nogroup or nobody.
	filesGroup = 65534
	// defaultClaimMB is for a container_disk of 0, since a claim must have a size.
	defaultClaimMB = 10 << 10
)

const awaitReady = `trap 'exit 143' TERM; until [ -e ` + readyFile + ` ]; do sleep 0.1 || sleep 1 || exit; done`

// seedFiles gives a new claim what the image has in the two folders that the claim will hide.
var seedFiles = fmt.Sprintf(`seed() {
	[ -d "$2" ] && return
	rm -rf "$2.new" && mkdir "$2.new" || exit
	case $1 in / | '') ;; *) cp -a "$1/." "$2.new" 2>/dev/null ;; esac
	chgrp %d "$2.new"; chmod g=rwx,g-s "$2.new"
	mv "$2.new" "$2" || exit
}
seed %s %[3]s/workspace; seed "$HOME" %[3]s/home
`, filesGroup, settings.Workspace, filesDir)

// labelValue is naming.Clean, with the letter or digit at each end that a cluster demands.
func labelValue(name string) string {
	const most = 63 - len("-") - 16
	clean := naming.Clean(name)
	if trimmed := strings.Trim(clean, "-_."); trimmed != clean {
		return strings.TrimLeft(trimmed[:min(len(trimmed), most)]+"-"+naming.Hash(clean), "-")
	}
	return clean
}

func labelsOf(owner link.Owner) map[string]string {
	labels := map[string]string{labelAgent: "1"}
	for label, value := range map[string]string{labelInstall: owner.Install, labelProfile: owner.Profile, labelTask: owner.Task, labelProcess: owner.Process} {
		if value != "" {
			labels[label] = labelValue(value)
		}
	}
	return labels
}

// metaOf names an object after its owner. The cluster keeps names unique, so racing callers make one.
func metaOf(owner link.Owner) metav1.ObjectMeta {
	return metav1.ObjectMeta{
		Name:   "hermes-" + naming.Hash(owner.Install, owner.Profile, naming.Clean(owner.Task), owner.Process),
		Labels: labelsOf(owner), Annotations: map[string]string{labelProfile: owner.Profile, labelTask: owner.Task},
	}
}

func megabytes(n int64) quantity.Quantity { return *quantity.NewQuantity(n<<20, quantity.BinarySI) }

func newClaim(owner link.Owner, plan link.Plan) *corev1.PersistentVolumeClaim {
	owner.Process = ""
	claim := &corev1.PersistentVolumeClaim{ObjectMeta: metaOf(owner)}
	claim.Spec.AccessModes = []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce}
	claim.Spec.Resources.Requests = corev1.ResourceList{corev1.ResourceStorage: megabytes(cmp.Or(plan.DiskMB, defaultClaimMB))}
	if plan.StorageClass != "" {
		claim.Spec.StorageClassName, claim.Annotations[annotationClass] = &plan.StorageClass, plan.StorageClass
	}
	return claim
}

// claimDiffers names the keys that an existing claim does not have.
func claimDiffers(have, want *corev1.PersistentVolumeClaim) (keys []string) {
	// The cluster fills in its default class, so only the annotation tells that one was asked for.
	if class := want.Spec.StorageClassName; class == nil && have.Annotations[annotationClass] != "" ||
		class != nil && (have.Spec.StorageClassName == nil || *have.Spec.StorageClassName != *class) {
		keys = append(keys, "terminal.kubernetes_storage_class")
	}
	if !have.Spec.Resources.Requests.Storage().Equal(*want.Spec.Resources.Requests.Storage()) {
		keys = append(keys, "terminal.container_disk")
	}
	return keys
}

// resourcesOf asks for little: most sandboxes are idle, and a limit alone would reserve all of itself.
// The request is also the sandbox's share of a busy node's CPUs.
func resourcesOf(plan link.Plan) corev1.ResourceRequirements {
	const requestMilliCPU, requestMB = 25, 32
	r := corev1.ResourceRequirements{Limits: corev1.ResourceList{}, Requests: corev1.ResourceList{
		corev1.ResourceCPU: *quantity.NewMilliQuantity(min(cmp.Or(plan.MilliCPU, requestMilliCPU), requestMilliCPU), quantity.DecimalSI), corev1.ResourceMemory: megabytes(requestMB),
	}}
	if plan.MilliCPU > 0 {
		r.Limits[corev1.ResourceCPU] = *quantity.NewMilliQuantity(plan.MilliCPU, quantity.DecimalSI)
	}
	if plan.MemoryMB > 0 {
		r.Limits[corev1.ResourceMemory], r.Requests[corev1.ResourceMemory] = megabytes(plan.MemoryMB), megabytes(min(plan.MemoryMB, requestMB))
	}
	if plan.DiskMB > 0 {
		r.Limits[corev1.ResourceEphemeralStorage], r.Requests[corev1.ResourceEphemeralStorage] = megabytes(plan.DiskMB), megabytes(0)
	}
	return r
}

// newContainer is as hardened as the Docker backend's.
func newContainer(name string, plan link.Plan, command ...string) corev1.Container {
	kept := []corev1.Capability{"DAC_OVERRIDE", "CHOWN", "FOWNER"}
	if plan.User == nil {
		kept = append(kept, "SETUID", "SETGID", "KILL")
	}
	return corev1.Container{
		Name: name, Image: plan.Image, ImagePullPolicy: corev1.PullIfNotPresent, Command: command, WorkingDir: "/", Resources: resourcesOf(plan),
		TerminationMessagePolicy: corev1.TerminationMessageFallbackToLogsOnError,
		VolumeMounts:             []corev1.VolumeMount{{Name: "sandboxd", MountPath: sandbox.SandboxdDir}},
		SecurityContext: &corev1.SecurityContext{
			AllowPrivilegeEscalation: new(false), Capabilities: &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}, Add: kept},
		},
	}
}

func emptyDir(name string, dir corev1.EmptyDirVolumeSource) corev1.Volume {
	return corev1.Volume{Name: name, VolumeSource: corev1.VolumeSource{EmptyDir: &dir}}
}

// newSpec has all but the containers. A pod that ends is not restarted: the next command makes
// another at once, and says why, where the kubelet would wait longer each time.
func newSpec(plan link.Plan) corev1.PodSpec {
	spec := corev1.PodSpec{
		RestartPolicy: corev1.RestartPolicyNever, TerminationGracePeriodSeconds: new(int64(2)),
		AutomountServiceAccountToken: new(false), EnableServiceLinks: new(false),
		NodeSelector: map[string]string{corev1.LabelOSStable: "linux", corev1.LabelArchStable: runtime.GOARCH},
		Volumes:      []corev1.Volume{emptyDir("sandboxd", corev1.EmptyDirVolumeSource{})},
		SecurityContext: &corev1.PodSecurityContext{
			SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
			// The default would open every file to the group at each start.
			FSGroup: new(int64(filesGroup)), FSGroupChangePolicy: new(corev1.FSGroupChangeOnRootMismatch),
		},
	}
	maps.Copy(spec.NodeSelector, plan.NodeSelector)
	if user := plan.User; user != nil {
		spec.SecurityContext.RunAsUser, spec.SecurityContext.RunAsGroup = &user.UID, &user.GID
	}
	if plan.RuntimeClass != "" {
		spec.RuntimeClassName = &plan.RuntimeClass
	}
	for _, name := range plan.PullSecrets {
		spec.ImagePullSecrets = append(spec.ImagePullSecrets, corev1.LocalObjectReference{Name: name})
	}
	return spec
}

// newPod has no label for the NetworkPolicy yet; see cutOff.
func newPod(owner link.Owner, plan link.Plan) *corev1.Pod {
	pod := &corev1.Pod{ObjectMeta: metaOf(owner), Spec: newSpec(plan)}
	pod.Annotations[annotationShape] = naming.Hash(fmt.Sprint(plan.Persistent, plan.CutOff, plan.Filtered, plan.User), plan.RuntimeClass)
	pod.Annotations[annotationPlacement] = naming.Hash(fmt.Sprint(plan.NodeSelector, plan.PullSecrets))
	pod.Annotations[annotationLimits] = naming.Hash(fmt.Sprint(plan.DiskMB, plan.ShmBytes, plan.MilliCPU > 0, plan.MemoryMB > 0))
	pod.Annotations[annotationImage], pod.Annotations[annotationClass] = plan.Image, plan.StorageClass

	setup := newContainer(setupContainer, plan, "sh", "-c", seedFiles+awaitReady)
	setup.VolumeMounts = append(setup.VolumeMounts, corev1.VolumeMount{Name: "files", MountPath: filesDir})
	box := newContainer(sandboxContainer, plan, sandbox.SandboxdPath, "keep")
	box.VolumeMounts = append(box.VolumeMounts,
		corev1.VolumeMount{Name: "files", SubPath: "workspace", MountPath: settings.Workspace},
		corev1.VolumeMount{Name: "files", SubPath: "home", MountPath: home})
	// Git refuses a repository that belongs to someone else.
	env := []string{"HOME=" + home, "GIT_CONFIG_PARAMETERS='safe.directory=*'"}

	spec, files := &pod.Spec, emptyDir("files", corev1.EmptyDirVolumeSource{})
	if plan.Persistent {
		files.VolumeSource = corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: newClaim(owner, plan).Name}}
	}
	spec.Volumes = append(spec.Volumes, files)
	if plan.ShmBytes > 0 {
		spec.Volumes = append(spec.Volumes, emptyDir("shm", corev1.EmptyDirVolumeSource{
			Medium: corev1.StorageMediumMemory, SizeLimit: quantity.NewQuantity(plan.ShmBytes, quantity.BinarySI),
		}))
		box.VolumeMounts = append(box.VolumeMounts, corev1.VolumeMount{Name: "shm", MountPath: "/dev/shm"})
	}
	if plan.CutOff {
		spec.DNSPolicy, spec.DNSConfig = corev1.DNSNone, &corev1.PodDNSConfig{Nameservers: []string{wire.ResolverAddress}}
	}
	if plan.Filtered {
		// With this, sandboxd listens on 53, 80 and 443 as any user and with no capability.
		spec.SecurityContext.Sysctls = []corev1.Sysctl{{Name: "net.ipv4.ip_unprivileged_port_start", Value: "0"}}
		env = append(env, wire.ProxyEnv()...)
	}
	for _, pair := range env {
		name, value, _ := strings.Cut(pair, "=")
		box.Env = append(box.Env, corev1.EnvVar{Name: name, Value: value})
	}
	spec.InitContainers, spec.Containers = []corev1.Container{setup}, []corev1.Container{box}
	return pod
}

// useImage has a pod that is yet to be made run another image than the one that was asked for.
func useImage(pod *corev1.Pod, image string) {
	pod.Spec.InitContainers[0].Image, pod.Spec.Containers[0].Image, pod.Annotations[annotationFallback] = image, image, "1"
}
