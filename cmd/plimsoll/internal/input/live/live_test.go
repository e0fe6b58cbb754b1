package live_test

import (
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/plimsoll-dev/plimsoll/cmd/plimsoll/internal/input/live"
	"github.com/plimsoll-dev/plimsoll/internal/contract/deltas"
	"github.com/plimsoll-dev/plimsoll/internal/kube/kinds"
	"github.com/plimsoll-dev/plimsoll/internal/sim/simcluster"
	pb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/decision/v1"
)

// refuser answers every request for one resource with an error.
type refuser struct {
	next     http.RoundTripper
	resource string
	code     int
}

func (r refuser) RoundTrip(request *http.Request) (*http.Response, error) {
	if strings.Contains(request.URL.Path, "/"+r.resource) {
		return &http.Response{StatusCode: r.code, Body: io.NopCloser(strings.NewReader(""))}, nil
	}
	return r.next.RoundTrip(request)
}

func TestAKindThatCannotBeListed(t *testing.T) {
	// CSINodes stand in for an optional kind that is listed whole.
	table, optional := kinds.All, *kinds.ByID(pb.Kind_KIND_CSI_NODE)
	optional.Optional = true
	kinds.All = slices.DeleteFunc(slices.Clone(table), func(k *kinds.Kind) bool { return k.ID == optional.ID || !deltas.Baseline(k.ID) })
	kinds.All = append(kinds.All, &optional)
	defer func() { kinds.All = table }()

	cluster := simcluster.New(simcluster.Options{})
	cluster.With(func(s *simcluster.Store) { s.Put(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "a"}}) })
	for _, tc := range []struct {
		resource         string
		code             int
		failure, warning string
		unwatched        []pb.Kind
	}{
		{resource: "nothing"},
		{"pods", http.StatusForbidden, "listing pods", "", nil},
		{"daemonsets", http.StatusInternalServerError, "listing daemonsets", "", nil},
		{"daemonsets", http.StatusForbidden, "", "may not list daemonsets, so new nodes", []pb.Kind{pb.Kind_KIND_DAEMON_SET}},
		{"csinodes", http.StatusNotFound, "", "may not list csinodes, so volume", []pb.Kind{optional.ID}},
		{"csinodes", http.StatusInternalServerError, "", "cannot list csinodes (", []pb.Kind{optional.ID}},
		{"configmaps", http.StatusForbidden, "", "may not read the ConfigMaps", []pb.Kind{pb.Kind_KIND_CONFIG_MAP}},
	} {
		client, err := cluster.Client("cli", func(next http.RoundTripper) http.RoundTripper { return refuser{next, tc.resource, tc.code} })
		if err != nil {
			t.Fatal(err)
		}
		dump, err := live.Read(t.Context(), kinds.Clients{Typed: client}, "kube-system", "ledger")
		if err != nil || tc.failure != "" {
			if err == nil || tc.failure == "" || !strings.Contains(err.Error(), tc.failure) {
				t.Errorf("%v: got the error %v", tc, err)
			}
			continue
		}
		if len(dump.Warnings) != len(tc.unwatched) || !strings.Contains(strings.Join(dump.Warnings, ""), tc.warning) {
			t.Errorf("%v: got the warnings %q", tc, dump.Warnings)
		}
		if got := dump.Cluster; len(got.GetNodes()) != 1 || !slices.Equal(got.GetUnwatchedKinds(), tc.unwatched) || len(got.GetWatchedKinds()) > 0 {
			t.Errorf("%v: got %v", tc, got)
		}
	}
}
