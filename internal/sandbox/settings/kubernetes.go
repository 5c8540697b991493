package settings

import (
	"strings"

	"go.yaml.in/yaml/v3"
)

// Kubernetes holds the keys of that backend. An empty one leaves the choice to the cluster.
type Kubernetes struct {
	Namespace, StorageClass, RuntimeClass string
	NodeSelector                          map[string]string
	PullSecrets                           []string
}

// isClustersChoice reports whether a key puts sandboxes on a cluster, and has its value from the container's
// environment. That is root's, as DOCKER_HOST is there, so isolation takes it for every profile with no pin.
func (s Settings) isClustersChoice(key string) bool {
	return (key == "backend" && s.Backend == "kubernetes" || strings.HasPrefix(key, "kubernetes_")) && s.Source(key) == Variable(key)+" in the environment"
}

// isMadeOf reports whether text has only letters, digits and, between those, these marks.
func isMadeOf(text, marks string) bool {
	return strings.Trim(text, marks) == text && !strings.ContainsFunc(text, func(c rune) bool {
		return (c < 'a' || c > 'z') && (c < 'A' || c > 'Z') && (c < '0' || c > '9') && !strings.ContainsRune(marks, c)
	})
}

// IsObjectName reports whether a cluster could have an object of this name. It is then safe in a URL.
func IsObjectName(name string) bool {
	return name != "" && len(name) <= 253 && isMadeOf(name, "-.") && name == strings.ToLower(name)
}

type objectName struct {
	to   *string
	kind string
}

func (f objectName) wants() string {
	return "the name of " + f.kind + ", in letters, digits and dashes"
}
func (f objectName) get() any { return *f.to }
func (f objectName) set(in input) bool {
	text, _ := in.scalar()
	*f.to = strings.ToLower(text)
	return (in.node == nil || in.node.Kind == yaml.ScalarNode) && (text == "" || IsObjectName(*f.to))
}

// listed reads a list, or text with commas between its items.
func listed(in input) (all []string, ok bool) {
	if text, _ := in.scalar(); (in.node == nil || in.node.Kind == yaml.ScalarNode) && !strings.HasPrefix(text, "[") {
		return strings.FieldsFunc(text, func(c rune) bool { return c == ',' }), true
	}
	ok = list{to: &all}.set(in)
	return all, ok
}

type secretNames struct{ to *[]string }

func (f secretNames) wants() string { return `a list of names of Secrets, such as ["registry-login"]` }
func (f secretNames) get() any      { return append([]string{}, *f.to...) }
func (f secretNames) set(in input) bool {
	all, ok := listed(in)
	*f.to = nil
	for _, name := range all {
		name = strings.ToLower(strings.TrimSpace(name))
		*f.to, ok = append(*f.to, name), ok && IsObjectName(name)
	}
	return ok
}

type nodeLabels struct{ to *map[string]string }

func (f nodeLabels) wants() string { return `a map of node labels, such as {"pool": "sandboxes"}` }
func (f nodeLabels) get() any      { return variables(f).get() }

// set also takes kubectl's form, LABEL=value.
func (f nodeLabels) set(in input) bool {
	*f.to = map[string]string{}
	valid := true
	put := func(label, value string, isWhole bool) {
		label, value = strings.TrimSpace(label), strings.TrimSpace(value)
		(*f.to)[label] = value
		valid = valid && isWhole && label != "" && isMadeOf(label, "-_./") && strings.Count(label, "/") <= 1 && len(value) <= 63 && isMadeOf(value, "-_.")
	}
	if node, ok := in.collection(); ok && node.Kind == yaml.MappingNode {
		for _, p := range pairs(node) {
			put(p.key.Value, p.value.Value, p.value.Kind == yaml.ScalarNode)
		}
		return valid
	}
	all, ok := listed(in)
	for _, item := range all {
		put(strings.Cut(item, "="))
	}
	return ok && valid
}
