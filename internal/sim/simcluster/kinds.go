package simcluster

import (
	"reflect"
	"sync"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"
)

// kind ties a Go type to its names in the API.
type kind struct {
	gvk      schema.GroupVersionKind
	resource schema.GroupVersionResource
	pointer  reflect.Type
}

func (k kind) empty() Object {
	object, _ := reflect.New(k.pointer.Elem()).Interface().(Object)
	object.GetObjectKind().SetGroupVersionKind(k.gvk)
	return object
}

type kindIndex struct {
	byType     map[reflect.Type]kind
	byResource map[schema.GroupVersionResource]kind
}

// kinds indexes every kind that client-go knows, so that all of them can be stored.
var kinds = sync.OnceValue(func() kindIndex {
	index := kindIndex{map[reflect.Type]kind{}, map[schema.GroupVersionResource]kind{}}
	for gvk, structType := range scheme.Scheme.AllKnownTypes() {
		pointer := reflect.PointerTo(structType)
		if pointer.Implements(reflect.TypeFor[Object]()) {
			resource, _ := meta.UnsafeGuessKindToResource(gvk)
			index.byType[pointer] = kind{gvk, resource, pointer}
			index.byResource[resource] = index.byType[pointer]
		}
	}
	return index
})
