package main

import (
	"bytes"
	"errors"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/json"
	"sigs.k8s.io/yaml"
)

type manifest struct {
	service corev1.Service
	set     appsv1.StatefulSet
	// The rest is for sandboxes.
	namespace corev1.Namespace
	account   corev1.ServiceAccount
	defaults  corev1.ConfigMap
	role      rbacv1.Role
	binding   rbacv1.RoleBinding
	policies  []networkingv1.NetworkPolicy
}

func decode(text []byte) (m manifest, err error) {
	for document := range bytes.SplitSeq(text, []byte("\n---\n")) {
		var kind metav1.TypeMeta
		if err := yaml.Unmarshal(document, &kind); err != nil {
			return m, err
		}
		switch kind.GroupVersionKind() {
		case corev1.SchemeGroupVersion.WithKind("Service"):
			err = strictly(document, &m.service)
		case appsv1.SchemeGroupVersion.WithKind("StatefulSet"):
			err = strictly(document, &m.set)
		case corev1.SchemeGroupVersion.WithKind("Namespace"):
			err = strictly(document, &m.namespace)
		case corev1.SchemeGroupVersion.WithKind("ServiceAccount"):
			err = strictly(document, &m.account)
		case corev1.SchemeGroupVersion.WithKind("ConfigMap"):
			err = strictly(document, &m.defaults)
		case rbacv1.SchemeGroupVersion.WithKind("Role"):
			err = strictly(document, &m.role)
		case rbacv1.SchemeGroupVersion.WithKind("RoleBinding"):
			err = strictly(document, &m.binding)
		case networkingv1.SchemeGroupVersion.WithKind("NetworkPolicy"):
			m.policies = append(m.policies, networkingv1.NetworkPolicy{})
			err = strictly(document, &m.policies[len(m.policies)-1])
		default:
			err = fmt.Errorf("unexpected kind %s %s", kind.APIVersion, kind.Kind)
		}
		if err != nil {
			return m, err
		}
	}
	if len(m.set.Spec.Template.Spec.Containers) != 1 {
		return m, errors.New("there must be a StatefulSet with one container")
	}
	return m, nil
}

// strictly takes the API server's two steps, which refuse a key that is unknown, repeated or in another case.
func strictly[T any](document []byte, into *T) error {
	data, err := yaml.YAMLToJSONStrict(document)
	if err != nil {
		return err
	}
	refusals, err := json.UnmarshalStrict(data, into)
	return errors.Join(append(refusals, err)...)
}
