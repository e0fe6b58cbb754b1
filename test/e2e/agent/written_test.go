//go:build e2e

package agent_test

import (
	"io"
	"net/http"
	"path"
	"strconv"
	"sync"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/plimsoll-dev/plimsoll/clients/agent"
)

// written keeps what agents write: Leases, ConfigMaps and events.
type written struct {
	mu       sync.Mutex
	revision int
	byPath   map[string]runtime.Object
	// leader holds the agents' Lease, and took it at the time elected.
	leader  string
	elected time.Time
}

func newWritten() *written { return &written{revision: 1, byPath: map[string]runtime.Object{}} }

func (s *written) version() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return strconv.Itoa(s.revision)
}

func (s *written) sinceElection() time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	return time.Since(s.elected)
}

// serve gets, creates or updates one object.
func (s *written) serve(r *http.Request) (code int, answer runtime.Object) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return refusal(http.StatusBadRequest)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	at := r.URL.Path
	if s.byPath[at] == nil && r.Method != http.MethodPost {
		return refusal(http.StatusNotFound)
	}
	if r.Method == http.MethodGet {
		return http.StatusOK, s.byPath[at]
	}
	object, kind, err := scheme.Codecs.UniversalDeserializer().Decode(body, nil, nil)
	if err != nil {
		return refusal(http.StatusBadRequest)
	}
	object.GetObjectKind().SetGroupVersionKind(*kind)
	meta := object.(metav1.Object)
	if r.Method == http.MethodPost {
		at = path.Join(at, meta.GetName())
	}
	if old, ok := s.byPath[at].(metav1.Object); ok && old.GetResourceVersion() != meta.GetResourceVersion() {
		return refusal(http.StatusConflict)
	}
	s.revision++
	meta.SetResourceVersion(strconv.Itoa(s.revision))
	s.byPath[at] = object
	if lease, ok := object.(*coordinationv1.Lease); ok && lease.Name == agent.DefaultLeaseName && *lease.Spec.HolderIdentity != s.leader {
		s.leader, s.elected = *lease.Spec.HolderIdentity, time.Now()
	}
	return http.StatusOK, object
}

func refusal(code int) (int, runtime.Object) {
	return code, &metav1.Status{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Status"}, Status: metav1.StatusFailure, Code: int32(code)}
}
