package simcluster

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"time"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

func (s *Store) create(r *request) (runtime.Object, error) {
	object := r.kind.empty()
	if err := r.decode(object); err != nil {
		return nil, err
	}
	object.SetNamespace(r.namespace)
	if object.GetResourceVersion() != "" {
		return nil, apierrors.NewBadRequest("a new object cannot have a resourceVersion")
	}
	if s.get(r.kind.pointer, r.namespace, object.GetName()) != nil {
		return nil, apierrors.NewAlreadyExists(r.kind.resource.GroupResource(), object.GetName())
	}
	if err := validate(r.kind, object); err != nil {
		return nil, err
	}
	s.Put(object)
	return object, nil
}

func (s *Store) update(r *request, stored Object) (runtime.Object, error) {
	object := r.kind.empty()
	if err := r.decode(object); err != nil {
		return nil, err
	}
	return s.replace(r, stored, object)
}

func (s *Store) patch(r *request, stored Object) (runtime.Object, error) {
	data, err := json.Marshal(stored)
	if err != nil {
		return nil, fmt.Errorf("patch %s: %w", r.name, err)
	}
	object := r.kind.empty()
	switch types.PatchType(r.contentType) {
	case types.StrategicMergePatchType:
		data, err = strategicpatch.StrategicMergePatch(data, r.body, object)
	case types.MergePatchType:
		data, err = jsonpatch.MergePatch(data, r.body)
	case types.JSONPatchType:
		var operations jsonpatch.Patch
		if operations, err = jsonpatch.DecodePatch(r.body); err == nil {
			data, err = operations.Apply(data)
		}
	default:
		return nil, apierrors.NewBadRequest(r.contentType + " is not simulated")
	}
	if err == nil {
		err = json.Unmarshal(data, object)
	}
	if err != nil {
		problem := field.Invalid(field.NewPath("patch"), string(r.body), err.Error())
		return nil, apierrors.NewInvalid(r.kind.gvk.GroupKind(), r.name, field.ErrorList{problem})
	}
	return s.replace(r, stored, object)
}

// replace stores object if the UID and the version that it names, if any, are the stored ones.
func (s *Store) replace(r *request, stored, object Object) (runtime.Object, error) {
	var expected metav1.Preconditions
	if uid := object.GetUID(); uid != "" {
		expected.UID = &uid
	}
	if version := object.GetResourceVersion(); version != "" {
		expected.ResourceVersion = &version
	}
	if err := checkPreconditions(r, stored, &expected); err != nil {
		return nil, err
	}
	if object.GetName() != r.name {
		return nil, apierrors.NewBadRequest("the object's name is not the one in the path")
	}
	// The status is written through its subresource, and nothing else is.
	if r.subresource == "status" {
		object = withStatusOf(clone(stored), object)
	} else {
		object = withStatusOf(object, stored)
	}
	object.SetNamespace(r.namespace)
	object.SetDeletionTimestamp(stored.GetDeletionTimestamp())
	if pod, ok := object.(*corev1.Pod); ok && dropsToleration(stored.(*corev1.Pod), pod) {
		problem := field.Forbidden(field.NewPath("spec", "tolerations"), "a toleration cannot be taken away")
		return nil, apierrors.NewInvalid(r.kind.gvk.GroupKind(), r.name, field.ErrorList{problem})
	}
	if err := validate(r.kind, object); err != nil {
		return nil, err
	}
	s.Put(object)
	return object, nil
}

func dropsToleration(before, after *corev1.Pod) bool {
	return slices.ContainsFunc(before.Spec.Tolerations, func(old corev1.Toleration) bool {
		return !slices.ContainsFunc(after.Spec.Tolerations, func(t corev1.Toleration) bool { return t.MatchToleration(&old) })
	})
}

func withStatusOf(object, source Object) Object {
	if status := reflect.ValueOf(object).Elem().FieldByName("Status"); status.IsValid() {
		status.Set(reflect.ValueOf(source).Elem().FieldByName("Status"))
	}
	return object
}

func (s *Store) delete(r *request, stored Object) error {
	var options metav1.DeleteOptions
	if len(r.body) > 0 {
		if err := r.decode(&options); err != nil {
			return err
		}
	}
	if err := checkPreconditions(r, stored, options.Preconditions); err != nil {
		return err
	}
	if pod, ok := stored.(*corev1.Pod); ok {
		s.terminate(pod, options.GracePeriodSeconds)
	} else {
		s.Remove(stored)
	}
	return nil
}

// terminate deletes a pod: gracefully if a kubelet has to stop it, and otherwise at once.
func (s *Store) terminate(pod *corev1.Pod, graceSeconds *int64) {
	grace := int64(corev1.DefaultTerminationGracePeriodSeconds)
	if graceSeconds != nil {
		grace = *graceSeconds
	} else if pod.Spec.TerminationGracePeriodSeconds != nil {
		grace = *pod.Spec.TerminationGracePeriodSeconds
	}
	switch {
	case grace == 0 || pod.Spec.NodeName == "" || finished(pod):
		s.Remove(pod)
	case pod.DeletionTimestamp == nil:
		pod = clone(pod)
		pod.DeletionTimestamp = new(wholeSeconds(time.Now().Add(time.Duration(grace) * time.Second)))
		pod.DeletionGracePeriodSeconds = &grace
		s.Put(pod)
	}
}

func checkPreconditions(r *request, stored Object, expected *metav1.Preconditions) error {
	var err error
	switch {
	case expected == nil:
		return nil
	case expected.UID != nil && *expected.UID != stored.GetUID():
		err = fmt.Errorf("its UID is %s, not %s", stored.GetUID(), *expected.UID)
	case expected.ResourceVersion != nil && *expected.ResourceVersion != stored.GetResourceVersion():
		err = errors.New("the object has been modified")
	default:
		return nil
	}
	return apierrors.NewConflict(r.kind.resource.GroupResource(), r.name, err)
}

// validate makes those of the API server's checks that an autoscaler's writes could fail.
func validate(k kind, object Object) error {
	var problems field.ErrorList
	if object.GetName() == "" && object.GetGenerateName() == "" {
		problems = append(problems, field.Required(field.NewPath("metadata", "name"), ""))
	}
	switch object := object.(type) {
	case *corev1.Node:
		seen := map[corev1.Taint]bool{}
		for i, taint := range object.Spec.Taints {
			key := corev1.Taint{Key: taint.Key, Effect: taint.Effect}
			if seen[key] {
				problems = append(problems, field.Duplicate(field.NewPath("spec", "taints").Index(i), taint.Key))
			}
			seen[key] = true
		}
	case *corev1.ConfigMap:
		size := 0
		for _, value := range object.Data {
			size += len(value)
		}
		for _, value := range object.BinaryData {
			size += len(value)
		}
		if size > corev1.MaxSecretSize {
			problems = append(problems, field.TooLong(field.NewPath("data"), "", corev1.MaxSecretSize))
		}
	}
	if problems != nil {
		return apierrors.NewInvalid(k.gvk.GroupKind(), object.GetName(), problems)
	}
	return nil
}
