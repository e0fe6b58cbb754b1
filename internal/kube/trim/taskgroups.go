package trim

import (
	"encoding/json"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

// unreadableTaskGroups replaces text that could hold anything. It is not JSON either, so whoever
// reads it still learns that the annotation is broken.
const unreadableTaskGroups = "unreadable"

// taskGroup is the part of a YuniKorn task group that decides where its placeholders fit. The
// annotations that a task group hands to them are left out.
type taskGroup struct {
	Name         string                            `json:"name"`
	MinMember    int32                             `json:"minMember"`
	MinResource  map[string]resource.Quantity      `json:"minResource,omitempty"`
	Labels       map[string]string                 `json:"labels,omitempty"`
	NodeSelector map[string]string                 `json:"nodeSelector,omitempty"`
	Tolerations  []corev1.Toleration               `json:"tolerations,omitempty"`
	Affinity     *corev1.Affinity                  `json:"affinity,omitempty"`
	Spreads      []corev1.TopologySpreadConstraint `json:"topologySpreadConstraints,omitempty"`
}

func taskGroups(text string) string {
	if text == "" {
		return ""
	}
	var groups []taskGroup
	if err := json.Unmarshal([]byte(text), &groups); err != nil {
		return unreadableTaskGroups
	}
	trimmed, err := json.Marshal(groups)
	if err != nil {
		return unreadableTaskGroups
	}
	return string(trimmed)
}
