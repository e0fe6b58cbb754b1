package decision

import (
	"time"

	"github.com/plimsoll-dev/plimsoll/decision/settings"
	pb "github.com/plimsoll-dev/plimsoll/proto/plimsoll/decision/v1"
)

// The functions here are the methods of the same names, with their input spelt out.

// inputOf takes a ledger with an id, which only an agent gives it, to mean that the round is live.
func inputOf(groups *pb.Groups, s settings.Settings, last *pb.Ledger, now time.Time) Input {
	return Input{Groups: groups, Settings: s, Ledger: last, Now: now, Live: last.GetId() != "", Steering: last.GetSteering() != nil}
}

// Decide is [Cluster.Decide], for a round that is live if the ledger has an id.
func Decide(c *Cluster, groups *pb.Groups, s settings.Settings, last *pb.Ledger, now time.Time) (*pb.Plan, *pb.Ledger, error) {
	return c.Decide(inputOf(groups, s, last, now))
}

// ExplainPod is [Cluster.ExplainPod] for the same round as [Decide].
func ExplainPod(c *Cluster, groups *pb.Groups, s settings.Settings, last *pb.Ledger, now time.Time, name string) (*pb.PodExplanation, error) {
	return c.ExplainPod(inputOf(groups, s, last, now), name)
}

// ExplainNode is [Cluster.ExplainNode] for the same round as [Decide].
func ExplainNode(c *Cluster, groups *pb.Groups, s settings.Settings, last *pb.Ledger, now time.Time, name string) (*pb.NodeExplanation, error) {
	return c.ExplainNode(inputOf(groups, s, last, now), name)
}

// CompareGroups is [Cluster.CompareGroups] for the same round as [Decide].
func CompareGroups(c *Cluster, groups *pb.Groups, s settings.Settings, last *pb.Ledger, now time.Time, a, b string) (*pb.Similarity, error) {
	return c.CompareGroups(inputOf(groups, s, last, now), a, b)
}
