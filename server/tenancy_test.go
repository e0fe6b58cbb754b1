package server

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/plimsoll-dev/plimsoll/internal/process/transport"
	"github.com/plimsoll-dev/plimsoll/internal/testing/testcert"
	pb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/decision/v1"
)

// twoClusters share one provider, behind mutual TLS.
func twoClusters(t *testing.T, cloud *cloud, authority *testcert.Authority) *rig {
	mine := cloud.as(t, "p", "mine-*")
	theirs := Provider{Name: mine.Name, Conn: mine.Conn, Groups: []string{"theirs"}}
	return startWith(t, Config{Clusters: []Cluster{cluster("me", mine), cluster("them", theirs)}}, authority.Issue("server", time.Hour))
}

func TestCertificateNamesTheCluster(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		authority := testcert.NewAuthority(t)
		r := twoClusters(t, newCloud(group("mine-a", 0), group("theirs", 0)), authority)
		me, foreign := authority.Issue("me", time.Hour), testcert.NewAuthority(t).Issue("me", time.Hour)
		foreign.CAFile = me.CAFile
		for name, tc := range map[string]struct {
			security transport.Security
			asked    string
			want     codes.Code
		}{
			"its own cluster":    {me, "me", codes.OK},
			"no cluster named":   {me, "", codes.OK},
			"the wrong cluster":  {me, "them", codes.PermissionDenied},
			"an unknown cluster": {authority.Issue("stranger", time.Hour), "", codes.PermissionDenied},
			"no common name":     {authority.Issue("", time.Hour), "me", codes.Unauthenticated},
			"an expired one":     {authority.Issue("me", -time.Minute), "me", codes.Unavailable},
			"a wrong authority":  {foreign, "me", codes.Unavailable},
			"no certificate":     {transport.Security{}, "me", codes.Unavailable},
		} {
			client := pb.NewDecisionServiceClient(r.dial(tc.security))
			response, err := client.Plan(t.Context(), &pb.PlanRequest{Cluster: tc.asked})
			if status.Code(err) != tc.want || err == nil && statusIn(response.GetPlan(), "mine-a") == nil {
				t.Errorf("%s: Plan gave %v, %v; want %v", name, response, err, tc.want)
			}
			if tc.want == codes.Unavailable {
				continue // There is no connection to open a stream on.
			}
			a := connect(t, client, opening{hello: &pb.Hello{Cluster: tc.asked}})
			pass(time.Second)
			if status.Code(a.end()) != tc.want || (len(a.seen()) > 0) != (tc.want == codes.OK) {
				t.Errorf("%s: Sync gave %d rounds and %v; want %v", name, len(a.seen()), a.end(), tc.want)
			}
		}
	})
}

func TestNoLedgerReachesAnotherClustersGroups(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		authority := testcert.NewAuthority(t)
		cloud := newCloud(group("mine-a", 1), group("mine-b", 0), group("nobodys", 0), group("theirs", 1))
		client := pb.NewDecisionServiceClient(twoClusters(t, cloud, authority).dial(authority.Issue("me", time.Hour)))

		innocent := connect(t, client, opening{snapshot: pods(pending("web", "nobodys"))})
		connect(t, client, opening{ledger: ledgerWith(
			deletion("mine-a", "mine-a-0", "theirs-0"), growth("mine-b", 0, 1), growth("nobodys", 0, 5), growth("theirs", 1, 5),
		)})
		connect(t, client, opening{ledger: ledgerWith(deletion("theirs", "theirs-0"))})
		pass(time.Minute)

		expectChanges(t, cloud, "grow mine-b 0>1")
		for _, round := range innocent.seen() {
			if text := round.String(); strings.Contains(text, "theirs") || !strings.Contains(text, "mine-a") {
				t.Fatalf("the agent was sent %s", text)
			}
		}
	})
}

func TestConfigIsChecked(t *testing.T) {
	owning := func(groups ...string) Provider { return Provider{Name: "p", Conn: &grpc.ClientConn{}, Groups: groups} }
	pair := func(a, b Provider) []Cluster { return []Cluster{cluster("one", a), cluster("two", b)} }
	for _, tc := range []struct {
		clusters []Cluster
		want     string
	}{
		{pair(owning("web"), owning("web-2", "webs*")), ""},
		{pair(owning("a-*", "a-b"), owning("a", "b-*")), ""},
		{pair(owning("web"), owning("web")), "two clusters"},
		{pair(owning("web*"), owning("web")), "two clusters"},
		{pair(owning("web-a*"), owning("we*")), "two clusters"},
		{pair(owning(), owning("web")), "two clusters"},
		{pair(owning("a*b"), owning("c")), "one * at its end"},
		{pair(owning(""), owning("c")), "want a name"},
		{pair(Provider{Name: "p"}, owning("c")), "no connection"},
		{[]Cluster{cluster("one", owning("a"), owning("b"))}, "given twice"},
		{[]Cluster{cluster("one"), cluster("one")}, "two clusters are named"},
		{[]Cluster{cluster("")}, "no name"},
		{[]Cluster{{Name: "unset"}}, "cluster unset: "},
		{nil, "no cluster"},
	} {
		server, err := New(Config{Clusters: tc.clusters})
		if err == nil {
			server.Close()
		}
		if (err == nil) != (tc.want == "") || err != nil && !strings.Contains(err.Error(), tc.want) {
			t.Errorf("got %v, want %q", err, tc.want)
		}
	}
}
