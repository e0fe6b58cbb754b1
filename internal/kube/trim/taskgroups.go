package trim

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/api/validation"

	"github.com/plimsoll-dev/plimsoll/internal/contract/quantity"
	"github.com/plimsoll-dev/plimsoll/internal/kube/aside"
)

// unreadableTaskGroups replaces text that could hold anything. It is not JSON either, so whoever
// reads it still learns that the annotation is broken.
const unreadableTaskGroups = "unreadable"

var errTaskGroupsTooLong = fmt.Errorf("it is longer than %d bytes", aside.MaxTaskGroupsBytes)

// taskGroup is the part of a YuniKorn task group that decides where its placeholders fit. The
// annotations that a task group hands to them are left out.
type taskGroup struct {
	Name         string                            `json:"name"`
	MinMember    int32                             `json:"minMember"`
	MinResource  map[string]boundedQuantity        `json:"minResource,omitempty"`
	Labels       map[string]string                 `json:"labels,omitempty"`
	NodeSelector map[string]string                 `json:"nodeSelector,omitempty"`
	Tolerations  []corev1.Toleration               `json:"tolerations,omitempty"`
	Affinity     *corev1.Affinity                  `json:"affinity,omitempty"`
	Spreads      []corev1.TopologySpreadConstraint `json:"topologySpreadConstraints,omitempty"`
}

// boundedQuantity is a quantity that is quick to decode, whatever its text.
type boundedQuantity struct{ resource.Quantity }

func (b *boundedQuantity) UnmarshalJSON(value []byte) (err error) {
	if string(value) == "null" {
		return nil
	}
	text := strings.TrimSpace(strings.Trim(string(value), `"`))
	if b.Quantity, err = quantity.Parse(text); err != nil {
		return fmt.Errorf("%.40q is not a quantity such as 2, 500m or 1Gi", text)
	}
	return nil
}

// taskGroups words its own errors, since those of the decoder can quote what must stay in the cluster.
func taskGroups(text string) (string, error) {
	if text == "" {
		return "", nil
	}
	if len(text) > validation.TotalAnnotationSizeLimitB {
		return "", errTaskGroupsTooLong
	}
	var groups []taskGroup
	if err := json.Unmarshal([]byte(text), &groups); err != nil {
		_, syntax := errors.AsType[*json.SyntaxError](err)
		if _, wrongType := errors.AsType[*json.UnmarshalTypeError](err); syntax || wrongType {
			return "", errors.New("it is no JSON list of task groups")
		}
		return "", err
	}
	trimmed, err := json.Marshal(groups)
	if len(trimmed) > aside.MaxTaskGroupsBytes {
		return "", errTaskGroupsTooLong
	}
	return string(trimmed), err
}
