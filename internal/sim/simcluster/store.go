package simcluster

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
)

// historyLength is the least number of changes from which a watch can resume. One that asks for
// more is told that its version has expired, and its client lists again.
const historyLength = 2000

// Object is a pointer to any built-in Kubernetes object.
type Object interface {
	metav1.Object
	runtime.Object
}

// Change is one write. Old is nil for a creation and New is nil for a removal.
type Change struct {
	// Actor is the name of the client that wrote. It is empty for a direct write to the store.
	Actor    string
	Old, New Object
	revision int
}

// Store holds the cluster's objects. A stored object is never modified: to change one, Put a copy.
type Store struct {
	tables   map[reflect.Type]*table
	revision int
	history  []Change
	watchers map[*watcher]bool
	// stopped holds the nodes whose kubelet is dead.
	stopped map[types.UID]bool
	// changed wakes the control plane.
	changed chan struct{}
	observe func(*Store, Change)
	// actor is the client whose request is being served.
	actor string
}

type table struct {
	objects map[types.NamespacedName]Object
	// sorted is objects in order of name, or nil after a write.
	sorted []Object
}

func newStore(observe func(*Store, Change)) *Store {
	return &Store{
		tables:   map[reflect.Type]*table{},
		revision: 1,
		watchers: map[*watcher]bool{},
		stopped:  map[types.UID]bool{},
		changed:  make(chan struct{}, 1),
		observe:  observe,
	}
}

// Get returns the named object, or nil.
func Get[T Object](s *Store, namespace, name string) T {
	object, _ := s.get(reflect.TypeFor[T](), namespace, name).(T)
	return object
}

// All returns the objects of one kind in order of namespace and name.
func All[T Object](s *Store) []T {
	stored := s.all(reflect.TypeFor[T]())
	objects := make([]T, len(stored))
	for i, object := range stored {
		objects[i], _ = object.(T)
	}
	return objects
}

// Put creates the object or replaces the one of its name, unconditionally, and keeps it.
func (s *Store) Put(object Object) {
	s.revision++
	if object.GetName() == "" {
		object.SetName(fmt.Sprintf("%s%05d", object.GetGenerateName(), s.revision))
	}
	kind := reflect.TypeOf(object)
	objects := s.table(kind)
	old := objects.objects[keyOf(object)]
	if old == nil {
		object.SetUID(types.UID("uid-" + strconv.Itoa(s.revision)))
		object.SetCreationTimestamp(wholeSeconds(time.Now()))
		if pod, ok := object.(*corev1.Pod); ok && pod.Status.Phase == "" {
			pod.Status.Phase = corev1.PodPending
		}
	} else {
		object.SetUID(old.GetUID())
		object.SetCreationTimestamp(old.GetCreationTimestamp())
	}
	object.SetResourceVersion(strconv.Itoa(s.revision))
	object.GetObjectKind().SetGroupVersionKind(kinds().byType[kind].gvk)
	objects.objects[keyOf(object)], objects.sorted = object, nil
	s.publish(Change{Old: old, New: object})
}

// Remove takes the object of this one's name out at once, if there is one.
func (s *Store) Remove(object Object) {
	objects := s.table(reflect.TypeOf(object))
	old := objects.objects[keyOf(object)]
	if old == nil {
		return
	}
	s.revision++
	delete(objects.objects, keyOf(object))
	delete(s.stopped, old.GetUID())
	objects.sorted = nil
	s.publish(Change{Old: old})
}

func (s *Store) publish(change Change) {
	change.Actor, change.revision = s.actor, s.revision
	if len(s.history) == 2*historyLength {
		s.history = slices.Clone(s.history[historyLength:])
	}
	s.history = append(s.history, change)
	for w := range s.watchers {
		w.offer(change)
	}
	switch cmp.Or(change.New, change.Old).(type) {
	case *corev1.Pod, *corev1.Node, *appsv1.ReplicaSet, *appsv1.DaemonSet, *policyv1.PodDisruptionBudget:
		signal(s.changed)
	}
	if s.observe != nil {
		s.observe(s, change)
	}
}

func (s *Store) table(kind reflect.Type) *table {
	if s.tables[kind] == nil {
		s.tables[kind] = &table{objects: map[types.NamespacedName]Object{}}
	}
	return s.tables[kind]
}

func (s *Store) get(kind reflect.Type, namespace, name string) Object {
	return s.table(kind).objects[types.NamespacedName{Namespace: namespace, Name: name}]
}

func (s *Store) all(kind reflect.Type) []Object {
	t := s.table(kind)
	if t.sorted == nil {
		t.sorted = slices.SortedFunc(maps.Values(t.objects), func(a, b Object) int {
			return cmp.Or(cmp.Compare(a.GetNamespace(), b.GetNamespace()), cmp.Compare(a.GetName(), b.GetName()))
		})
	}
	return t.sorted
}

func keyOf(object Object) types.NamespacedName {
	return types.NamespacedName{Namespace: object.GetNamespace(), Name: object.GetName()}
}

func clone[T Object](object T) T {
	copied, _ := object.DeepCopyObject().(T)
	return copied
}

// wholeSeconds is a time as the API carries it.
func wholeSeconds(t time.Time) metav1.Time {
	return metav1.NewTime(t.Truncate(time.Second))
}

func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
