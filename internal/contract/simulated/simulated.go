// Package simulated bounds the nodes that a decision models though they do not exist. A few bytes
// can claim any number of them, and each costs memory.
package simulated

const (
	// MaxNodes is the most that one cluster may have on the way, a round's purchases included.
	MaxNodes = 50_000
	// maxDaemonPods bounds the DaemonSet pods that are modelled on them.
	maxDaemonPods = 3_000_000
)

// Nodes is the limit for a cluster with so many DaemonSets.
func Nodes(daemonSets int) int { return min(MaxNodes, maxDaemonPods/max(daemonSets, 1)) }

// Unbought is how much of a limit may go to nodes that Plimsoll did not ask for, so that no listing
// leaves it unable to buy.
func Unbought(limit int) int { return limit / 2 }
