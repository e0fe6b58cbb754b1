package holdclient

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"

	"github.com/plimsoll-dev/plimsoll/internal/kube/hold"
)

// The errors of [Steer] after which the same call cannot succeed.
var (
	ErrOvertaken = errors.New("the pod has gone, has been bound or has other tolerations by now")
	ErrRefused   = errors.New("the toleration was refused")
)

// Pod names the very pod to steer.
type Pod struct {
	Namespace, Name, UID string
	// Tolerations is how many it has, of any kind.
	Tolerations int
}

// Steer gives a pod the hold's toleration, if it is unbound and still as described. So it is safe to repeat.
func Steer(ctx context.Context, client kubernetes.Interface, pod Pod, id uint64) error {
	patch, err := json.Marshal(steeringPatch(pod, hold.Toleration(id)))
	if err != nil {
		return err
	}
	pods := client.CoreV1().Pods(pod.Namespace)
	patched, refusal := pods.Patch(ctx, pod.Name, types.JSONPatchType, patch, metav1.PatchOptions{})
	switch {
	case refusal == nil && steeredTo(patched, id):
		return nil
	case refusal == nil:
		return fmt.Errorf("%w: the API server took the patch, and admission left it out", ErrRefused)
	case !apierrors.IsForbidden(refusal) && !apierrors.IsInvalid(refusal) && !apierrors.IsBadRequest(refusal) && !apierrors.IsNotFound(refusal):
		return refusal
	}
	// A test that fails looks like any other refusal. The agent may list pods, but not get one.
	live, err := pods.List(ctx, metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector("metadata.name", pod.Name).String()})
	switch {
	case err != nil:
		return errors.Join(refusal, err)
	case len(live.Items) == 0 || string(live.Items[0].UID) != pod.UID:
		return ErrOvertaken
	case steeredTo(&live.Items[0], id):
		return nil
	case live.Items[0].Spec.NodeName != "" || len(live.Items[0].Spec.Tolerations) != pod.Tolerations:
		return ErrOvertaken
	}
	return fmt.Errorf("%w: %w", ErrRefused, refusal)
}

func steeredTo(pod *corev1.Pod, id uint64) bool {
	last, _ := hold.Tolerated(pod.Spec.Tolerations)
	return last == id
}

type operation struct {
	Op    string `json:"op"`
	Path  string `json:"path"`
	Value any    `json:"value"`
}

// steeringPatch is a JSON patch, since the list is atomic. It does not test the pod's version, which
// changes whenever the scheduler tries again. To the API server, a field that is missing equals null.
func steeringPatch(pod Pod, toleration corev1.Toleration) []operation {
	const list = "/spec/tolerations"
	tests := []operation{{"test", "/metadata/uid", pod.UID}, {"test", "/spec/nodeName", nil}}
	if pod.Tolerations == 0 {
		return append(tests, operation{"test", list, nil}, operation{"add", list, []corev1.Toleration{toleration}})
	}
	// No operation tests a length, so a marker goes on the end, and must turn up where the end should be.
	end := list + "/" + strconv.Itoa(pod.Tolerations)
	return append(tests, operation{"add", list + "/-", "end"}, operation{"test", end, "end"}, operation{"replace", end, toleration})
}
