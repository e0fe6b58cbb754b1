package failover

import (
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/plimsoll-dev/plimsoll/internal/sim/simcluster"
	pb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/decision/v1"
	providerv1 "github.com/plimsoll-dev/plimsoll/proto/plimsoll/provider/v1"
)

// sabotage takes one of Plimsoll's safeguards away.
type sabotage string

const (
	intact        sabotage = ""
	privateLedger sabotage = "an agent keeps its ledger to itself"
	relativeGrow  sabotage = "the plugin ignores the target that a growth starts from"
	doubleVision  sabotage = "the server sees every pending pod twice"
	blindLook     sabotage = "the live look at a node finds no pods"
	noLimits      sabotage = "the server is not told the cluster's limit"
	noQuota       sabotage = "the server is not told the queue's quota"
	tightAgent    sabotage = "the agent allows fewer removals than the server"
	stickyTaints  sabotage = "taints cannot be taken off"
	noRestarts    sabotage = "what is killed stays dead"
)

func TestEveryPropertyCanFail(t *testing.T) {
	for _, c := range []struct {
		broken property
		by     sabotage
	}{
		{callsCommitted, privateLedger},
		{writesCommitted, privateLedger},
		{growsOnce, relativeGrow},
		{buysWhatIsDue, doubleVision},
		{buysWhatIsDue, noQuota},
		{sparesPods, blindLook},
		{keepsLimits, noLimits},
		{agreesOnLimits, tightAgent},
		{leavesNoTaint, stickyTaints},
		{converges, noRestarts},
	} {
		broken, by := c.broken, c.by
		t.Run(string(broken), func(t *testing.T) {
			t.Parallel()
			for seed := range uint64(500) {
				violations := runSeed(t, seed, by).audit.violations
				if i := slices.IndexFunc(violations, func(v violation) bool { return v.property == broken }); i >= 0 {
					t.Logf("when %s, seed %d shows: %s", by, seed, violations[i].detail)
					return
				}
			}
			t.Errorf("no seed notices when %s", by)
		})
	}
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(request *http.Request) (*http.Response, error) { return f(request) }

func (s sabotage) api(api http.RoundTripper) http.RoundTripper {
	if s == intact {
		return api
	}
	_, private := privateAPI()
	return roundTripper(func(r *http.Request) (*http.Response, error) {
		switch {
		case s == privateLedger && strings.Contains(r.URL.Path, "/configmaps"),
			s == blindLook && strings.Contains(r.URL.Query().Get("fieldSelector"), "spec.nodeName="):
			return private.RoundTrip(r)
		case s == stickyTaints && r.Method == http.MethodPatch && !addsTaint(r):
			return nil, errLost
		}
		return api.RoundTrip(r)
	})
}

func addsTaint(r *http.Request) bool {
	var patch strings.Builder
	if body, err := r.GetBody(); err == nil {
		must(io.Copy(&patch, body))
	}
	return strings.Contains(patch.String(), "NoSchedule")
}

func (s sabotage) providerRequest(w *world, request any) {
	if grow, ok := request.(*providerv1.GrowRequest); ok && s == relativeGrow {
		w.cluster.With(func(*simcluster.Store) {
			target := w.cloud.group(grow.GetGroup()).target
			grow.From, grow.To = target, target+grow.GetTo()-grow.GetFrom()
		})
	}
}

// streamMessage returns the bytes to send for a message.
func (s sabotage) streamMessage(message any) []byte {
	data := marshal(message)
	var request pb.SyncRequest
	if _, fromAgent := message.(*pb.SyncRequest); s != doubleVision || !fromAgent || proto.Unmarshal(data, &request) != nil {
		return data
	}
	delta := request.GetDelta().GetDelta()
	for _, pod := range delta.GetPods() {
		if pod.GetUnschedulable() {
			twin := proto.CloneOf(pod)
			twin.Name += "-twin"
			delta.Pods = append(delta.Pods, twin)
		}
	}
	return marshal(&request)
}
